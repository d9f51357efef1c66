//! How often the timers fire and the agent wakes.

use std::time::Duration;

use profiler_common::sizes;

use crate::pipeline::Round;

/// A round starts with cold caches, so it costs nearly as much for few samples as for many. The first
/// sample of new code is a copy, which wakes the agent.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);
/// While a quiet log may fill, or a plan is about to run out.
const WATCHFUL_SLEEP: Duration = Duration::from_millis(500);
/// A longer round saves nothing more, and all its samples are in memory at once.
const ROUND_SAMPLES: u64 = 2000;
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);
/// Replaced code spoils the kernel's walks until the agent wakes. It sleeps no longer than this part
/// of the time for which the newest code has been in use.
const NEW_CODE_PARTS: u32 = 30;
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// Code that is new to the agent makes every sample a copy of its stack. So on a host that can take more
/// samples a second than the first of these, it begins with the second.
const EASED_RATES: (u32, u32) = (4000, 250);
/// Of samples that wait for their stacks: with less than the first the rate doubles, and with more than
/// the second it halves.
pub const BACKLOGS: (usize, usize) = (4 << 20, 8 << 20);

pub struct Cadence {
    cpus: u32,
    pub frequency: u32,
    /// Below 1 while the agent is over its budget.
    pub scale: f64,
    /// Below 1 while it gets to know a large host's code. `None` where the rate must be as asked.
    easing: Option<f64>,
}

impl Cadence {
    pub fn new(frequency: u32, eases: bool) -> Self {
        let cpus = aya::util::online_cpus().map_or(1, |cpus| cpus.len() as u32);
        Self::of(cpus, frequency, eases)
    }

    fn of(cpus: u32, frequency: u32, eases: bool) -> Self {
        let cadence = Self { cpus, frequency, scale: 1.0, easing: None };
        Self { easing: eases.then(|| cadence.least_easing()), ..cadence }
    }

    fn least_easing(&self) -> f64 {
        let rate = f64::from(self.cpus) * f64::from(self.frequency);
        if rate > EASED_RATES.0.into() { f64::from(EASED_RATES.1) / rate } else { 1.0 }
    }

    /// Says whether the period has changed.
    pub fn ease(&mut self, backlog_bytes: usize) -> bool {
        let Some(before) = self.easing else { return false };
        let factor = match backlog_bytes {
            bytes if bytes < BACKLOGS.0 => 2.0,
            bytes if bytes > BACKLOGS.1 => 0.5,
            _ => 1.0,
        };
        self.easing = Some((before * factor).clamp(self.least_easing(), 1.0));
        self.easing != Some(before)
    }

    pub fn period_ns(&self) -> u64 {
        (1e9 / (f64::from(self.frequency) * self.scale * self.easing.unwrap_or(1.0))) as u64
    }

    /// 1 to 3% off, so that the timer cannot keep step with a periodic program. `lengthen` alternates,
    /// so that the rate is right on average.
    pub fn varied_period_ns(&self, lengthen: bool) -> u64 {
        let change = 0.01 + 0.02 * fastrand::f64();
        (self.period_ns() as f64 * if lengthen { 1.0 + change } else { 1.0 - change }) as u64
    }

    pub fn table_pages(&self) -> u32 {
        sizes::table_pages(self.cpus, self.frequency)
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
    pub fn sleep(&self, round: Round, now_ns: u64) -> Duration {
        if !round.has_types {
            return LONGEST_SLEEP;
        }
        let in_use = Duration::from_nanos(now_ns.saturating_sub(round.new_code_ns));
        let until_replan = Duration::from_nanos(round.replan_ns.saturating_sub(now_ns));
        let longest = match round.has_logs {
            true => WATCHFUL_SLEEP,
            false => until_replan.clamp(WATCHFUL_SLEEP, LONGEST_SLEEP),
        };
        let until_full = Duration::from_nanos(ROUND_SAMPLES * self.period_ns()) / self.cpus;
        (in_use / NEW_CODE_PARTS).min(until_full).clamp(SHORTEST_SLEEP, longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rates(mut cadence: Cadence, backlogs_mib: &[usize]) -> Vec<u64> {
        let rate = |it: &Cadence| u64::from(it.cpus) * 1_000_000_000 / it.period_ns();
        let first = rate(&cadence);
        let later = backlogs_mib.iter().map(|mib| (cadence.ease(mib << 20), rate(&cadence)).1);
        [first].into_iter().chain(later).collect()
    }

    #[test]
    fn the_agent_sleeps_longest_while_code_is_old_and_nothing_is_due() {
        const SECOND: u64 = 1_000_000_000;
        let calm = Round {
            had_idle_copies: false,
            has_types: true,
            has_logs: false,
            new_code_ns: 0,
            replan_ns: u64::MAX,
        };
        let rounds = [
            calm,
            Round { new_code_ns: 97 * SECOND, ..calm },
            Round { has_logs: true, ..calm },
            Round { replan_ns: 101 * SECOND, ..calm },
            Round { replan_ns: 100 * SECOND, ..calm },
        ];
        let sleep =
            |cpus, round| Cadence::of(cpus, 100, false).sleep(round, 100 * SECOND).as_millis();
        assert_eq!(rounds.map(|round| sleep(2, round)), [2000, 100, 500, 1000, 500]);
        assert_eq!(sleep(200, calm), 100);
    }

    #[test]
    fn only_a_large_hosts_agent_follows_its_backlog() {
        let backlogs = [20, 0, 6, 0, 20, 0, 0, 0, 0, 0, 0, 0];
        assert_eq!(
            rates(Cadence::of(200, 100, true), &backlogs),
            [250, 250, 500, 500, 1000, 500, 1000, 2000, 4000, 8000, 16000, 20000, 20000]
        );
        assert_eq!(rates(Cadence::of(200, 100, false), &backlogs), [20000; 13]);
        assert_eq!(rates(Cadence::of(40, 100, true), &backlogs), [4000; 13]);
    }
}
