//! What a thread's counters in the kernel have gained since they were last read.

use profiler_common::scheduler::{DURATIONS, Thread, Waits};

use super::{Counters, Waited};

/// How much of one thread has been added to its groups.
#[derive(Default)]
pub struct LastReading {
    ticks: u64,
    user_ns: u64,
    system_ns: u64,
    durations: [u64; DURATIONS],
}

/// A reading can be older than the last, as an entry is read while it changes or moves.
fn gain(last: &mut u64, reading: u64) -> u64 {
    let gain = reading.saturating_sub(*last);
    *last += gain;
    gain
}

impl LastReading {
    /// Whether the thread has run since.
    pub fn is_behind(&self, thread: &Thread) -> bool {
        thread.runtime_ns.saturating_sub(thread.first_runtime_ns) > self.user_ns + self.system_ns
    }

    pub fn advance(&mut self, thread: &Thread) -> Counters {
        let cpu_ns = thread.runtime_ns.saturating_sub(thread.first_runtime_ns);
        let new_ns = cpu_ns.saturating_sub(self.user_ns + self.system_ns);
        // As `getrusage` does: the exact sum is split as the kernel's samples are, and neither
        // part goes down when their ratio moves.
        let sampled_ns = u128::from(thread.sampled_user_ns) + u128::from(thread.sampled_system_ns);
        let due_ns = u128::from(cpu_ns) * u128::from(thread.sampled_system_ns) / sampled_ns.max(1);
        let system_ns = (due_ns as u64).saturating_sub(self.system_ns).min(new_ns);
        self.system_ns += system_ns;
        self.user_ns += new_ns - system_ns;
        Counters {
            ticks: gain(&mut self.ticks, thread.ticks),
            user_ns: new_ns - system_ns,
            system_ns,
            durations: std::array::from_fn(|at| {
                gain(&mut self.durations[at], thread.durations[at])
            }),
            ..Counters::default()
        }
    }
}

pub fn advance_waits(last: &mut Waits, waits: &Waits) -> Waited {
    Waited {
        count: gain(&mut last.count, waits.count),
        time_ns: gain(&mut last.time_ns, waits.time_ns),
        blocked_ns: gain(&mut last.blocked_ns, waits.blocked_ns),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_exact_time_as_the_samples_are_and_never_goes_down() {
        let mut last = LastReading::default();
        let mut read = |runtime_ns, sampled_user_ns, sampled_system_ns| {
            let thread = Thread { first_runtime_ns: 1000, runtime_ns, ..Thread::default() };
            let gain = last.advance(&Thread { sampled_user_ns, sampled_system_ns, ..thread });
            (gain.user_ns, gain.system_ns)
        };
        assert_eq!(read(1100, 0, 0), (100, 0));
        assert_eq!(read(1120, 0, 4), (0, 20));
        assert_eq!(read(1110, 0, 4), (0, 0));
        assert_eq!(read(1400, 12, 4), (200, 80));
    }
}
