//! What the agent itself uses.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// Since the previous reading.
    pub elapsed: Duration,
    /// In that time.
    pub cpu: Duration,
    /// Resident memory that no file backs, and the BPF maps.
    pub memory: u64,
}

pub struct Meter {
    read_at: Instant,
    cpu: Duration,
    /// The `fdinfo` of each BPF map.
    maps: Vec<PathBuf>,
}

impl Meter {
    /// The maps must exist by now.
    pub fn start() -> Self {
        Self { read_at: Instant::now(), cpu: cpu_time(), maps: find_maps() }
    }

    pub fn read(&mut self) -> Cost {
        let (now, cpu) = (Instant::now(), cpu_time());
        let heap = field(Path::new("/proc/self/status"), "RssAnon:") << 10;
        Cost {
            elapsed: now - std::mem::replace(&mut self.read_at, now),
            cpu: cpu - std::mem::replace(&mut self.cpu, cpu),
            memory: heap + self.maps.iter().map(|map| field(map, "memlock:")).sum::<u64>(),
        }
    }
}

impl Cost {
    /// Of one CPU.
    pub fn cpu_share(&self) -> f64 {
        if self.elapsed.is_zero() { 0.0 } else { self.cpu.div_duration_f64(self.elapsed) }
    }
}

pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

fn find_maps() -> Vec<PathBuf> {
    let descriptors = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let is_map = |path: PathBuf| path.read_link().is_ok_and(|it| it == *"anon_inode:bpf-map");
    let mut maps: Vec<PathBuf> = descriptors
        .filter(|descriptor| is_map(descriptor.path()))
        .map(|descriptor| Path::new("/proc/self/fdinfo").join(descriptor.file_name()))
        .collect();
    // A map can have several descriptors.
    maps.sort_by_cached_key(|map| field(map, "map_id:"));
    maps.dedup_by_key(|map| field(map, "map_id:"));
    maps
}

fn field(file: &Path, name: &str) -> u64 {
    let text = fs::read_to_string(file).unwrap_or_default();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    value.and_then(|value| value.parse().ok()).unwrap_or(0)
}
