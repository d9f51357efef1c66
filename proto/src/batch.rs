//! A batch's strings, clock and books.

use crate::loss::Unit;
use crate::{Batch, Loss, Profile};

fn enter(lost: &mut Vec<Loss>, samples_taken: &mut u64, reason: &str, unit: Unit, count: u64) {
    if count == 0 {
        return;
    }
    if unit == Unit::Samples {
        *samples_taken = samples_taken.saturating_add(count);
    }
    match lost.iter_mut().find(|loss| loss.reason == reason && loss.unit == unit as i32) {
        Some(loss) => loss.count = loss.count.saturating_add(count),
        None => lost.push(Loss { reason: reason.to_owned(), unit: unit.into(), count }),
    }
}

impl Batch {
    pub fn string(&self, index: u32) -> &str {
        &self.strings[index as usize]
    }

    /// The wall-clock time of an instant of the host's monotonic clock.
    pub fn unix_ns(&self, time_ns: u64) -> u64 {
        self.start_unix_ns.saturating_add_signed(time_ns.wrapping_sub(self.start_ns) as i64)
    }

    /// Counts a loss. Lost samples were taken too, so they are added to `samples_taken`.
    pub fn add_loss(&mut self, reason: &str, unit: Unit, count: u64) {
        enter(&mut self.lost, &mut self.samples_taken, reason, unit, count);
    }

    pub fn add_memory_loss(&mut self, reason: &str, unit: Unit, count: u64) {
        let memory = self.memory.get_or_insert_default();
        enter(&mut memory.lost, &mut memory.samples_taken, reason, unit, count);
    }

    /// The samples that this batch holds, without the repeats in `hang` profiles.
    pub fn samples_delivered(&self) -> u64 {
        let is_counted = |profile: &&Profile| self.string(profile.trigger) != "hang";
        let samples = self.profiles.iter().filter(is_counted).flat_map(|profile| &profile.samples);
        samples.map(|sample| sample.count).fold(0, u64::saturating_add)
    }

    pub fn samples_lost(&self) -> u64 {
        let losses = self.lost.iter().filter(|loss| loss.unit == Unit::Samples as i32);
        losses.map(|loss| loss.count).fold(0, u64::saturating_add)
    }

    /// Whether every sample that was taken is either here or counted as lost.
    pub fn is_balanced(&self) -> bool {
        self.samples_delivered().checked_add(self.samples_lost()) == Some(self.samples_taken)
    }
}
