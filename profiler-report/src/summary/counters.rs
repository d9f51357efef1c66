//! The monitors' exact counters, added over batches.

use std::collections::BTreeMap;

use profiler_proto::{Batch, CounterGroup};

use super::{Weight, entry, increase};

/// The fields mean what those of [`CounterGroup`] do.
#[derive(Debug, Default)]
pub struct Counters {
    pub ticks: u64,
    pub user_ns: Option<u64>,
    pub system_ns: Option<u64>,
    pub durations: Vec<u64>,
    pub blocked_ns: Option<u64>,
    /// By waker and class.
    pub waits: BTreeMap<(String, String), Weight>,
    pub children: BTreeMap<String, Counters>,
}

impl Counters {
    pub(super) fn add(&mut self, batch: &Batch, group: &CounterGroup) {
        increase(&mut self.ticks, group.ticks);
        for (sum, amount) in [
            (&mut self.user_ns, group.user_ns),
            (&mut self.system_ns, group.system_ns),
            (&mut self.blocked_ns, group.blocked_ns),
        ] {
            if let Some(amount) = amount {
                increase(sum.get_or_insert(0), amount);
            }
        }
        self.durations.resize(self.durations.len().max(group.durations.len()), 0);
        for (sum, &count) in self.durations.iter_mut().zip(&group.durations) {
            increase(sum, count);
        }
        for wait in &group.waits {
            let key = (batch.string(wait.waker).into(), batch.string(wait.wait_class).into());
            *self.waits.entry(key).or_default() += Weight { ns: wait.time_ns, samples: wait.count };
        }
        for child in &group.children {
            entry(&mut self.children, batch.string(child.name)).add(batch, child);
        }
    }

    /// The longest activation used at least this much CPU, and less than twice that.
    pub fn longest_ms(&self) -> Option<u64> {
        let index = self.durations.iter().rposition(|&count| count > 0)?;
        Some(1 << index.min(63))
    }
}
