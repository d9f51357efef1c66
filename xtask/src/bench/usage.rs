//! What a profiler costs: its threads' and its fetcher's CPU time, its BPF programs', and its memory with its maps.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::{FromRawFd as _, OwnedFd};

use anyhow::{Result, ensure};

use super::steal::until_calm;

const BPF_ENABLE_STATS: i32 = 32;

/// The kernel times every BPF program while this is held.
pub fn time_bpf_programs() -> Result<OwnedFd> {
    let run_time = 0u32;
    // SAFETY: the command reads one `u32`.
    let stats =
        unsafe { libc::syscall(libc::SYS_bpf, BPF_ENABLE_STATS, &run_time, size_of::<u32>()) };
    ensure!(stats >= 0, "cannot time BPF programs: {}", std::io::Error::last_os_error());
    // SAFETY: the descriptor is ours alone.
    Ok(unsafe { OwnedFd::from_raw_fd(stats as i32) })
}

/// Since the process's start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub process_ns: u64,
    pub bpf_ns: u64,
    /// Of the programs that a perf event runs.
    pub sampler_ns: u64,
    pub sampler_runs: u64,
    /// Its peak resident memory, and what the kernel charges for its maps and programs.
    pub bytes: u64,
    pub descriptors: usize,
    /// Of any map. In phaseprof that is the room in which one CPU builds a sample.
    pub largest_value_bytes: u64,
}

pub fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        line.strip_prefix(key)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok()
    })
}

/// The child that reads the targets' files for phaseprof.
fn fetcher_of(pid: u32) -> Option<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let children: String =
        threads.flat_map(|it| fs::read_to_string(it.path().join("children"))).collect();
    let is_fetcher = |child: &&str| {
        fs::read_to_string(format!("/proc/{child}/comm")).is_ok_and(|it| it == "phaseprof-fetch\n")
    };
    children.split_whitespace().find(is_fetcher)?.parse().ok()
}

pub fn cpu_ns(pid: u32) -> u64 {
    own_cpu_ns(pid) + fetcher_of(pid).map_or(0, own_cpu_ns)
}

fn own_cpu_ns(pid: u32) -> u64 {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to its last argument.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid as i32, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    assert!(is_read, "process {pid} has ended");
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// A ring buffer is mapped twice over, and is counted with the maps already.
fn mapped_maps_kib(pid: u32) -> Result<u64> {
    let mappings = fs::read_to_string(format!("/proc/{pid}/smaps"))?;
    Ok(mappings.split("anon_inode:bpf-map").skip(1).filter_map(|it| field(it, "Rss")).sum())
}

impl Usage {
    pub fn of(pid: u32) -> Result<Self> {
        const PERF_EVENT_PROGRAM: u64 = 7;
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let mut usage = Self {
            process_ns: cpu_ns(pid),
            bytes: (field(&status, "VmHWM").unwrap_or(0) - mapped_maps_kib(pid)?) << 10,
            ..Self::default()
        };
        // Its code is the profiler's own, and so is counted already.
        let fetcher =
            fetcher_of(pid).and_then(|it| fs::read_to_string(format!("/proc/{it}/status")).ok());
        usage.bytes += fetcher.and_then(|status| field(&status, "RssAnon")).unwrap_or(0) << 10;
        // Several descriptors can stand for one program or map.
        let mut objects = BTreeMap::new();
        for entry in fs::read_dir(format!("/proc/{pid}/fdinfo"))? {
            usage.descriptors += 1;
            let info = fs::read_to_string(entry?.path()).unwrap_or_default();
            if field(&info, "memlock").is_some() {
                objects.insert((field(&info, "prog_id"), field(&info, "map_id")), info);
            }
        }
        for info in objects.values() {
            let figure = |key| field(info, key).unwrap_or(0);
            usage.bytes += figure("memlock");
            usage.largest_value_bytes = usage.largest_value_bytes.max(figure("value_size"));
            usage.bpf_ns += figure("run_time_ns");
            if figure("prog_type") == PERF_EVENT_PROGRAM {
                usage.sampler_ns += figure("run_time_ns");
                usage.sampler_runs += figure("run_cnt");
            }
        }
        Ok(usage)
    }

    pub fn cpu_ns(&self) -> u64 {
        self.process_ns + self.bpf_ns
    }

    pub fn sample_us_since(&self, earlier: &Self) -> f64 {
        let runs = (self.sampler_runs - earlier.sampler_runs).max(1);
        (self.sampler_ns - earlier.sampler_ns) as f64 / runs as f64 / 1e3
    }

    pub fn mebibytes(&self) -> f64 {
        self.bytes as f64 / f64::from(1 << 20)
    }
}

/// The median of repeated figures, and their range.
pub fn spread(figures: impl IntoIterator<Item = f64>, decimals: usize) -> String {
    let mut figures: Vec<f64> = figures.into_iter().collect();
    figures.sort_by(f64::total_cmp);
    let (least, median, most) =
        (figures[0], figures[figures.len() / 2], figures[figures.len() - 1]);
    format!("{median:.decimals$} ({least:.decimals$} to {most:.decimals$})")
}

/// The mean of 20 or more figures, with its 95% confidence interval.
pub fn interval(figures: &[f64]) -> String {
    format!("{:+.1} ± {:.1}", mean(figures), half_interval(figures))
}

/// The same without the lowest and the highest fifth. The interval is Tukey and McLaughlin's: the error of
/// the figures with those fifths pulled in, over the share that is kept.
pub fn trimmed_interval(figures: &[f64]) -> String {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    let kept = &sorted[sorted.len() / 5..sorted.len() - sorted.len() / 5];
    let pulled_in = Vec::from_iter(sorted.iter().map(|it| it.clamp(kept[0], kept[kept.len() - 1])));
    let share = kept.len() as f64 / sorted.len() as f64;
    format!("{:+.1} ± {:.1}", mean(kept), half_interval(&pulled_in) / share)
}

fn mean(figures: &[f64]) -> f64 {
    figures.iter().sum::<f64>() / figures.len() as f64
}

fn half_interval(figures: &[f64]) -> f64 {
    const STUDENT_T: f64 = 2.1;
    let (count, mean) = (figures.len() as f64, mean(figures));
    let variance =
        figures.iter().map(|figure| (figure - mean).powi(2)).sum::<f64>() / (count - 1.0);
    STUDENT_T * (variance / count).sqrt()
}

/// By how many percent a figure changes, in pairs of runs in changing order. Each is a logarithm, since the
/// mean of noisy ratios is too high.
pub fn changes(
    pairs: u32,
    without: impl Fn() -> f64,
    with: impl Fn() -> Result<f64>,
) -> Result<Vec<f64>> {
    let change = |pair: u32| {
        let first = pair.is_multiple_of(2).then(&without);
        Ok(100.0 * (with()? / first.unwrap_or_else(&without)).ln())
    };
    (0..pairs).map(|pair| until_calm(|| change(pair))).collect()
}
