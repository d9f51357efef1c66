//! Running totals of what the agent has sealed.

use std::collections::BTreeMap;

use profiler_proto::{Batch, profile};
use serde::{Deserialize, Serialize};

/// Services' names come and go for as long as the agent runs. Further ones count as `other`.
const MAX_TYPES: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub batches: u64,
    pub types: BTreeMap<String, Samples>,
    pub lost: BTreeMap<String, u64>,
    /// Of the latest window. A large one comes as several batches.
    end_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Samples {
    pub samples: u64,
    pub whole: u64,
    pub no_user_stack: u64,
    /// In the latest window.
    pub samples_per_second: f64,
}

impl Ledger {
    pub fn enter(&mut self, batch: &Batch) {
        self.batches += 1;
        if std::mem::replace(&mut self.end_ns, batch.end_ns) != batch.end_ns {
            self.types.values_mut().for_each(|totals| totals.samples_per_second = 0.0);
        }
        let seconds = batch.end_ns.saturating_sub(batch.start_ns).max(1) as f64 / 1e9;
        for profile in &batch.profiles {
            if profile.kind() != profile::Kind::Cpu || batch.string(profile.trigger) == "hang" {
                continue;
            }
            let name = batch.string(batch.processes[profile.process as usize].r#type);
            let has_room = self.types.len() < MAX_TYPES || self.types.contains_key(name);
            let totals =
                self.types.entry(if has_room { name } else { "other" }.to_owned()).or_default();
            for sample in &profile.samples {
                totals.samples += sample.count;
                totals.samples_per_second += sample.count as f64 / seconds;
                match batch.string(batch.stacks[sample.stack as usize].end) {
                    "root" => totals.whole += sample.count,
                    "no_user_stack" => totals.no_user_stack += sample.count,
                    _ => {}
                }
            }
        }
        for loss in batch.lost.iter().chain(batch.memory_losses()) {
            *self.lost.entry(loss.reason.clone()).or_default() += loss.count;
        }
    }
}

impl Samples {
    pub fn whole_share(&self) -> Option<f64> {
        let with_stack = self.samples - self.no_user_stack;
        (with_stack > 0).then(|| self.whole as f64 / with_stack as f64)
    }
}

impl std::iter::Sum for Samples {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            samples: sum.samples + part.samples,
            whole: sum.whole + part.whole,
            no_user_stack: sum.no_user_stack + part.no_user_stack,
            samples_per_second: sum.samples_per_second + part.samples_per_second,
        })
    }
}

#[cfg(test)]
mod tests {
    use profiler_proto::example::BatchBuilder;

    use super::*;

    #[test]
    fn totals_grow_and_rates_are_those_of_the_latest_window() {
        let mut ledger = Ledger::default();
        for (window, name, count) in [(0, "a", 70), (1, "b", 10), (1, "b", 20)] {
            ledger.enter(&BatchBuilder::new(window).process(1, name).sample("main", count).build());
        }
        let figures =
            |name: &str| (ledger.types[name].samples, ledger.types[name].samples_per_second);
        assert_eq!([figures("a"), figures("b")], [(70, 0.0), (30, 3.0)]);
    }
}
