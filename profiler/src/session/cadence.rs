//! How often the timers fire and the agent wakes.

use std::time::Duration;

use profiler_common::sizes;

use crate::pipeline::Round;

const LONGEST_SLEEP: Duration = Duration::from_millis(500);
/// The first sample of a process that gets a type is a copy, which wakes the agent.
const IDLE_SLEEP: Duration = Duration::from_secs(2);
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);
/// Replaced code spoils the kernel's walks until the agent wakes. It sleeps no longer than this part
/// of the time for which the newest code has been in use.
const NEW_CODE_PARTS: u32 = 30;
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

pub struct Cadence {
    cpus: u32,
    pub frequency: u32,
    /// Below 1 while the agent is over its budget.
    pub scale: f64,
}

impl Cadence {
    pub fn new(frequency: u32) -> Self {
        let cpus = aya::util::online_cpus().map_or(1, |cpus| cpus.len() as u32);
        Self { cpus, frequency, scale: 1.0 }
    }

    pub fn period_ns(&self) -> u64 {
        (1e9 / (f64::from(self.frequency) * self.scale)) as u64
    }

    /// 1 to 3% off, so that the timer cannot keep step with a periodic program. `lengthen` alternates,
    /// so that the rate is right on average.
    pub fn varied_period_ns(&self, lengthen: bool) -> u64 {
        let change = 0.01 + 0.02 * fastrand::f64();
        (self.period_ns() as f64 * if lengthen { 1.0 + change } else { 1.0 - change }) as u64
    }

    pub fn table_pages(&self) -> u32 {
        sizes::table_pages(self.cpus)
    }

    pub fn ring_bytes(&self) -> u32 {
        sizes::ring_bytes(self.cpus, self.frequency)
    }

    /// How long nothing wakes the agent after a round, so that copies are handled in bunches.
    pub fn pause(&self, round: Round, ring_bytes: u32) -> Duration {
        let most_bytes_a_second = sizes::most_bytes_a_second(self.cpus, self.frequency);
        let until_crowded =
            Duration::from_secs_f64(f64::from(ring_bytes / 8) / most_bytes_a_second as f64);
        if round.had_idle_copies { until_crowded.min(LONGEST_PAUSE) } else { Duration::ZERO }
    }

    /// How long the agent sleeps if nothing is urgent.
    pub fn sleep(round: Round, now_ns: u64) -> Duration {
        if !round.has_types {
            return IDLE_SLEEP;
        }
        let in_use = Duration::from_nanos(now_ns.saturating_sub(round.new_code_ns));
        (in_use / NEW_CODE_PARTS).clamp(SHORTEST_SLEEP, LONGEST_SLEEP)
    }
}
