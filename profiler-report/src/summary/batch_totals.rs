//! What batches say of themselves. A loss belongs to no process, so filters do not divide these.

use std::collections::{BTreeMap, BTreeSet};

use profiler_proto::loss::Unit;
use profiler_proto::{Batch, Loss};
use serde::{Deserialize, Deserializer, Serialize};

use super::{entry, increase};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct BatchTotals {
    pub batches: u64,
    pub hosts: BTreeSet<String>,
    /// Both are 0 where there is no batch.
    pub start_unix_ns: u64,
    pub end_unix_ns: u64,
    /// These count samples on and off the CPU: taken = delivered + lost.
    pub samples_taken: u64,
    pub samples_delivered: u64,
    pub samples_lost: u64,
    /// Of those delivered.
    pub with_user_stack: u64,
    pub unwound_in_kernel: u64,
    /// By reason.
    pub lost: BTreeMap<String, Lost>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Lost {
    pub count: u64,
    /// `samples`, `markers`, `batches` or `events`.
    #[serde(deserialize_with = "known_unit")]
    pub unit: UnitName,
}

/// Under its own name, serde would try to borrow it from the input.
type UnitName = &'static str;

fn known_unit<'de, D: Deserializer<'de>>(input: D) -> Result<UnitName, D::Error> {
    let name = String::deserialize(input)?;
    Ok(["samples", "markers", "batches"].into_iter().find(|&it| it == name).unwrap_or("events"))
}

impl BatchTotals {
    fn add_window(&mut self, batch: &Batch) {
        if self.batches == 0 || batch.start_unix_ns < self.start_unix_ns {
            self.start_unix_ns = batch.start_unix_ns;
        }
        self.end_unix_ns = self.end_unix_ns.max(batch.end_unix_ns);
        self.batches += 1;
        if !self.hosts.contains(&batch.host) {
            self.hosts.insert(batch.host.clone());
        }
    }

    /// The books of memory, in place of those of time.
    pub fn add_memory(&mut self, batch: &Batch) {
        // The last levels come again, with no id.
        if batch.id.is_empty() {
            return;
        }
        self.add_window(batch);
        let Some(memory) = &batch.memory else { return };
        increase(&mut self.samples_taken, memory.samples_taken);
        for loss in memory.lost.iter().filter(|loss| loss.unit == Unit::Samples as i32) {
            increase(&mut self.samples_lost, loss.count);
        }
        self.samples_delivered = self.samples_taken.saturating_sub(self.samples_lost);
        self.add_losses(&memory.lost);
    }

    pub fn add(&mut self, batch: &Batch) {
        self.add_window(batch);
        increase(&mut self.samples_taken, batch.samples_taken);
        increase(&mut self.samples_lost, batch.samples_lost());
        increase(&mut self.unwound_in_kernel, batch.unwound_in_kernel);
        let profiles = batch.profiles.iter().filter(|it| batch.string(it.trigger) != "hang");
        for sample in profiles.flat_map(|profile| &profile.samples) {
            increase(&mut self.samples_delivered, sample.count);
            if batch.string(batch.stacks[sample.stack as usize].end) != "no_user_stack" {
                increase(&mut self.with_user_stack, sample.count);
            }
        }
        self.add_losses(&batch.lost);
    }

    fn add_losses(&mut self, losses: &[Loss]) {
        for loss in losses {
            let lost = entry(&mut self.lost, &loss.reason);
            increase(&mut lost.count, loss.count);
            lost.unit = match Unit::try_from(loss.unit) {
                Ok(Unit::Samples) => "samples",
                Ok(Unit::Markers) => "markers",
                Ok(Unit::Batches) => "batches",
                Ok(Unit::Events) | Err(_) => "events",
            };
        }
    }

    pub fn merge(&mut self, other: Self) {
        if self.batches == 0 || (other.batches > 0 && other.start_unix_ns < self.start_unix_ns) {
            self.start_unix_ns = other.start_unix_ns;
        }
        self.end_unix_ns = self.end_unix_ns.max(other.end_unix_ns);
        self.hosts.extend(other.hosts);
        increase(&mut self.batches, other.batches);
        increase(&mut self.samples_taken, other.samples_taken);
        increase(&mut self.samples_delivered, other.samples_delivered);
        increase(&mut self.samples_lost, other.samples_lost);
        increase(&mut self.with_user_stack, other.with_user_stack);
        increase(&mut self.unwound_in_kernel, other.unwound_in_kernel);
        for (reason, Lost { count, unit }) in other.lost {
            let lost = self.lost.entry(reason).or_default();
            *lost = Lost { count: lost.count.saturating_add(count), unit };
        }
    }

    /// From 0 to 1. `None` where no sample has a user stack.
    pub fn in_kernel_share(&self) -> Option<f64> {
        let share = self.unwound_in_kernel as f64 / self.with_user_stack as f64;
        (self.with_user_stack > 0).then_some(share.min(1.0))
    }
}
