//! Counts what was delivered and what was lost on the way to the recorder.

use std::collections::BTreeMap;
use std::sync::Arc;

use profiler_common::control::Counters;
use profiler_common::stack_end::StackEnd;
use profiler_proto::loss::Unit;

use super::Pipeline;
use crate::model::Sample;

const RING_FULL: &str = "ring_full";
pub(super) const EVENTS_LOST: &str = "events_lost";
const PROCESS_LIMIT: &str = "process_limit";
const UNACCOUNTED: &str = "unaccounted";
pub(super) const PROCESS_UNKNOWN: &str = "process_unknown";
pub(super) const SIDE_BAND_LOST: &str = "side_band_lost";
pub(super) const TIMER_THROTTLED: &str = "timer_throttled";
/// Without a configuration there can be any number of types. Further ones count in the total alone.
const MAX_TYPES: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub samples: u64,
    pub whole: u64,
    pub no_user_stack: u64,
    pub unwound_in_kernel: u64,
}

impl Tally {
    fn add(&mut self, sample: &Sample) {
        self.samples += 1;
        self.whole += u64::from(sample.stack.end == StackEnd::Root);
        self.no_user_stack += u64::from(sample.stack.end == StackEnd::NoUserStack);
        self.unwound_in_kernel += u64::from(sample.unwound_in_kernel);
    }

    /// `None` while no sample has had a user stack.
    pub fn whole_share(&self) -> Option<f64> {
        let with_stack = self.samples - self.no_user_stack;
        (with_stack > 0).then(|| self.whole as f64 / with_stack as f64)
    }
}

/// Since the start. The batches have these losses, and the recorder's own too.
#[derive(Clone, Debug, Default)]
pub struct Books {
    pub total: Tally,
    pub by_type: BTreeMap<Arc<str>, Tally>,
    pub lost: BTreeMap<&'static str, (Unit, u64)>,
    /// Samples that came out of the ring, selected or not.
    pub(super) received: u64,
    pub(super) copies_this_round: u64,
    kernel: Counters,
}

impl Books {
    pub(super) fn deliver(&mut self, sample: &Sample) {
        self.total.add(sample);
        let name = &sample.subject.process.process_type;
        if let Some(tally) = self.by_type.get_mut(name) {
            tally.add(sample);
        } else if self.by_type.len() < MAX_TYPES {
            self.by_type.entry(name.clone()).or_default().add(sample);
        }
    }
}

impl Pipeline {
    pub fn lose(&mut self, reason: &'static str, unit: Unit, count: u64) {
        if count > 0 {
            self.books.lost.entry(reason).or_insert((unit, 0)).1 += count;
            self.recorder.lost(reason, unit, count);
        }
    }

    /// Takes over what the kernel has counted as lost since the last call.
    pub fn account(&mut self, now: Counters) {
        let before = std::mem::replace(&mut self.books.kernel, now);
        self.lose(RING_FULL, Unit::Samples, now.ring_full - before.ring_full);
        self.lose(PROCESS_LIMIT, Unit::Events, now.process_limit - before.process_limit);
        self.lose(EVENTS_LOST, Unit::Events, now.events_lost - before.events_lost);
        if now.events_lost > before.events_lost {
            self.reconcile();
        }
    }

    /// Once sampling has stopped and the ring is empty, every sample that the kernel took must have
    /// arrived or been counted.
    pub fn close_books(&mut self, last: Counters) {
        self.account(last);
        let missing = last.samples_taken.saturating_sub(last.ring_full + self.books.received);
        self.lose(UNACCOUNTED, Unit::Samples, missing);
        for image in self.processes.iter() {
            if let Some(ended_ns) = image.ended_ns {
                self.recorder.ended(image.id, ended_ns);
            }
        }
    }

    pub(super) fn count_unfollowed(&mut self) {
        self.lose(PROCESS_LIMIT, Unit::Events, 1);
    }
}
