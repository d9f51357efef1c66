//! Where the time of some requests went, by the clock.

use serde::Serialize;

use super::{Markers, Summary};

/// The parts add up to the total, but for the noise of sampling.
#[derive(Serialize)]
pub struct WallTime {
    /// 0 where the requests are not selected by their intervals. The total is then that of the parts.
    pub intervals: u64,
    pub total_ns: u64,
    pub running_ns: u64,
    /// Waiting for a CPU. `None` where that was not recorded.
    pub queued_ns: Option<u64>,
    pub waits: Vec<WaitTime>,
    /// Intervals that began in an earlier batch, whose samples there could not be marked.
    pub sealed_ns: u64,
    /// What no other part accounts for.
    pub unknown_ns: u64,
}

#[derive(Serialize)]
pub struct WaitTime {
    pub wait_class: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub lock: String,
    pub weight_ns: u64,
    #[serde(skip)]
    pub title: String,
}

impl Summary {
    /// `None` unless requests are selected.
    pub fn wall_time(&self) -> Option<WallTime> {
        if self.filter.requests.is_empty() {
            return None;
        }
        let mut all = Markers::default();
        self.markers.values().for_each(|markers| all.merge(markers));
        let waits = self
            .waiting
            .by(|cause, _| Some((cause.class.clone(), cause.lock.clone(), cause.title())));
        let waits = waits.into_iter().map(|((wait_class, lock, title), time)| WaitTime {
            wait_class,
            lock,
            weight_ns: time.ns,
            title,
        });
        let (running_ns, intervals) = (self.all.cpu.total.ns, all.durations_ns.count);
        let known_ns = running_ns
            .saturating_add(self.all.off_cpu.total.ns)
            .saturating_add(all.queued_ns.unwrap_or(0));
        let total_ns = if intervals == 0 { known_ns } else { all.durations_ns.sum };
        // A wait that spans a cut is marked as a whole, so less than the sealed time may be missing.
        let sealed_ns = all.sealed_ns.min(total_ns.saturating_sub(known_ns));
        let unknown_ns = total_ns.saturating_sub(known_ns) - sealed_ns;
        Some(WallTime {
            intervals,
            total_ns,
            running_ns,
            queued_ns: all.queued_ns,
            waits: waits.collect(),
            sealed_ns,
            unknown_ns,
        })
    }
}
