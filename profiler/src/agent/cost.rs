//! What the agent itself uses.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// The maps grow slowly, and asking for their size costs more than all else that an idle agent does.
const MAPS_INTERVAL: Duration = Duration::from_secs(30);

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
    map_bytes: u64,
    maps_due: Instant,
}

impl Meter {
    /// The maps must exist by now.
    pub fn start() -> Self {
        let now = Instant::now();
        Self { read_at: now, cpu: cpu_time(), maps: find_maps(), map_bytes: 0, maps_due: now }
    }

    pub fn read(&mut self) -> Cost {
        let (now, cpu) = (Instant::now(), cpu_time());
        if now >= self.maps_due {
            self.map_bytes = self.maps.iter().map(|map| field(map, "memlock:")).sum();
            self.maps_due = now + MAPS_INTERVAL;
        }
        Cost {
            elapsed: now - std::mem::replace(&mut self.read_at, now),
            cpu: cpu - std::mem::replace(&mut self.cpu, cpu),
            memory: anonymous_bytes().unwrap_or(0) + self.map_bytes,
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

fn anonymous_bytes() -> Option<u64> {
    let pages = fs::read_to_string("/proc/self/statm").ok()?;
    let mut pages = pages.split(' ').skip(1).map(|field| field.parse::<u64>().ok());
    let (resident, of_files) = (pages.next()??, pages.next()??);
    Some(resident.saturating_sub(of_files) * rustix::param::page_size() as u64)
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
