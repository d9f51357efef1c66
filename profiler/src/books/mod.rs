//! Samples taken = delivered + lost, by named reason. Every stage enters its losses here.

mod effort;
mod limited;

use std::collections::BTreeMap;
use std::sync::Arc;

use profiler_common::control::Counters;
use profiler_common::stack_end::StackEnd;
use profiler_proto::loss::Unit;

pub use self::effort::{Effort, Work};
pub use self::limited::{LimitedLately, LimitedProcess};
use crate::model::{Sample, SampleKind};

const RING_FULL: &str = "ring_full";
const TASK_WAIT_MISSED: &str = "task_wait_missed";
const LABELS_LEFT_OFF: &str = "labels_left_off";
const UNACCOUNTED: &str = "unaccounted";
pub const BAD_ENVIRONMENT_ATTRIBUTE: &str = "bad_environment_attribute";
pub const EVENTS_LOST: &str = "events_lost";
pub const EVENTS_LIMITED: &str = "events_limited";
pub const MEMORY_LIMIT: &str = "memory_limit";
pub const MEMORY_MISSED: &str = "memory_missed";
pub const MAPPINGS_LIMITED: &str = "mappings_limited";
pub const PROCESS_LIMIT: &str = "process_limit";
pub const PROCESS_UNKNOWN: &str = "process_unknown";
pub const SIDE_BAND_LOST: &str = "side_band_lost";
pub const TIMER_THROTTLED: &str = "timer_throttled";
/// Without a configuration there can be any number of types. Further ones count in the total alone.
const MAX_TYPES: usize = 1024;

/// Memory has books of its own.
pub fn is_of_memory(reason: &str) -> bool {
    reason.starts_with("memory_") || reason.starts_with("heap_")
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleCounts {
    pub samples: u64,
    pub whole: u64,
    pub no_user_stack: u64,
    pub unwound_in_kernel: u64,
}

impl SampleCounts {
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

/// Since the start. The batches have these losses, and those of annotations and windows too.
#[derive(Clone, Debug, Default)]
pub struct Books {
    pub total: SampleCounts,
    pub by_type: BTreeMap<Arc<str>, SampleCounts>,
    pub lost: BTreeMap<&'static str, u64>,
    /// The losses that no window has yet.
    pub new_losses: Vec<(&'static str, Unit, u64)>,
    /// Samples that came out of the ring, selected or not.
    pub received: u64,
    pub effort: Effort,
    pub limited: LimitedLately,
    kernel: Counters,
}

impl Books {
    pub fn deliver(&mut self, sample: &Sample) {
        if let Some(request) = &sample.request {
            self.lose(LABELS_LEFT_OFF, Unit::Events, request.labels_left_off.into());
        }
        if sample.kind != SampleKind::Cpu || !sample.is_profiled() {
            return;
        }
        self.total.add(sample);
        let name = &sample.subject.process.process_type;
        if let Some(counts) = self.by_type.get_mut(name) {
            counts.add(sample);
        } else if self.by_type.len() < MAX_TYPES {
            self.by_type.entry(name.clone()).or_default().add(sample);
        }
    }

    pub fn lose(&mut self, reason: &'static str, unit: Unit, count: u64) {
        if count > 0 {
            *self.lost.entry(reason).or_default() += count;
            self.new_losses.push((reason, unit, count));
        }
    }

    /// Takes over what the kernel has counted since the last call. Says whether events were lost.
    pub fn account(&mut self, now: Counters) -> bool {
        let before = std::mem::replace(&mut self.kernel, now);
        self.lose(RING_FULL, Unit::Samples, now.ring_full - before.ring_full);
        self.lose(TASK_WAIT_MISSED, Unit::Events, now.task_waits_missed - before.task_waits_missed);
        self.lose(MEMORY_MISSED, Unit::Samples, now.memory_missed - before.memory_missed);
        self.lose(MEMORY_LIMIT, Unit::Samples, now.memory_limit - before.memory_limit);
        self.lose(PROCESS_LIMIT, Unit::Events, now.process_limit - before.process_limit);
        self.lose(EVENTS_LIMITED, Unit::Events, now.events_limited - before.events_limited);
        self.lose(EVENTS_LOST, Unit::Events, now.events_lost - before.events_lost);
        now.events_lost > before.events_lost
    }

    /// Once sampling has stopped and the ring is empty, every sample that the kernel took must have
    /// arrived or been counted.
    pub fn close(&mut self, last: Counters) {
        self.account(last);
        let missing = last.samples_taken.saturating_sub(last.ring_full + self.received);
        self.lose(UNACCOUNTED, Unit::Samples, missing);
    }
}
