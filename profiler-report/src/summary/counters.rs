//! The monitors' exact counters, added over batches.

use std::collections::BTreeMap;

use profiler_proto::{Batch, CounterGroup};
use serde::{Deserialize, Serialize};

use super::{Weight, entry, increase};

/// The fields mean what those of [`CounterGroup`] do.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    pub ticks: u64,
    pub user_ns: Option<u64>,
    pub system_ns: Option<u64>,
    pub durations: Vec<u64>,
    pub blocked_ns: Option<u64>,
    /// By waker and class.
    #[serde(with = "crate::as_list")]
    pub waits: BTreeMap<(String, String), Weight>,
    pub children: BTreeMap<String, Counters>,
}

impl Counters {
    pub fn add(&mut self, batch: &Batch, group: &CounterGroup) {
        let times = [group.user_ns, group.system_ns, group.blocked_ns];
        self.add_numbers(group.ticks, times, &group.durations);
        for wait in &group.waits {
            let key = (batch.string(wait.waker).into(), batch.string(wait.wait_class).into());
            *self.waits.entry(key).or_default() += Weight { ns: wait.time_ns, samples: wait.count };
        }
        for child in &group.children {
            entry(&mut self.children, batch.string(child.name)).add(batch, child);
        }
    }

    pub fn merge(&mut self, other: Self) {
        let times = [other.user_ns, other.system_ns, other.blocked_ns];
        self.add_numbers(other.ticks, times, &other.durations);
        for (key, weight) in other.waits {
            *self.waits.entry(key).or_default() += weight;
        }
        for (name, child) in other.children {
            self.children.entry(name).or_default().merge(child);
        }
    }

    fn add_numbers(&mut self, ticks: u64, times: [Option<u64>; 3], durations: &[u64]) {
        increase(&mut self.ticks, ticks);
        let sums = [&mut self.user_ns, &mut self.system_ns, &mut self.blocked_ns];
        for (sum, amount) in sums.into_iter().zip(times) {
            if let Some(amount) = amount {
                increase(sum.get_or_insert(0), amount);
            }
        }
        self.durations.resize(self.durations.len().max(durations.len()), 0);
        for (sum, &count) in self.durations.iter_mut().zip(durations) {
            increase(sum, count);
        }
    }

    /// The longest activation used at least this much CPU, and less than twice that.
    pub fn longest_ms(&self) -> Option<u64> {
        let index = self.durations.iter().rposition(|&count| count > 0)?;
        Some(1 << index.min(63))
    }
}
