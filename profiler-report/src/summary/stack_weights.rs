//! Samples summed by stack, and from there by function.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{entry, increase};
use crate::Sample;
use crate::stacks::{FunctionId, StackId, Stacks};

/// Some samples, and the time that they stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Weight {
    pub ns: u64,
    pub samples: u64,
}

impl Weight {
    pub fn of(sample: &Sample<'_>) -> Self {
        Self { ns: sample.weight_ns, samples: sample.count }
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        increase(&mut self.ns, other.ns);
        increase(&mut self.samples, other.samples);
    }
}

#[derive(Default)]
pub struct StackWeights {
    pub total: Weight,
    /// Samples that end at `root`.
    pub whole: u64,
    pub no_user_stack: u64,
    /// The other samples, by why their walk stopped.
    pub broken: BTreeMap<String, u64>,
    /// The samples that lack frames of a runtime, by why.
    pub runtime_gaps: BTreeMap<String, u64>,
    pub by_stack: FxHashMap<StackId, Weight>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionTime {
    pub function: FunctionId,
    /// With the function as the leaf.
    pub own: Weight,
    /// With the function anywhere in the stack, counted once however often it recurs.
    pub total: Weight,
}

impl StackWeights {
    pub fn add(&mut self, sample: &Sample<'_>, stack: StackId) {
        self.total += Weight::of(sample);
        *self.by_stack.entry(stack).or_default() += Weight::of(sample);
        let ending = match sample.stack_end() {
            "root" => &mut self.whole,
            "no_user_stack" => &mut self.no_user_stack,
            reason => entry(&mut self.broken, reason),
        };
        increase(ending, sample.count);
        if !sample.runtime_gap().is_empty() {
            increase(entry(&mut self.runtime_gaps, sample.runtime_gap()), sample.count);
        }
    }

    /// From 0 to 1. `None` where no sample has a user stack.
    pub fn whole_share(&self) -> Option<f64> {
        let with_stack = self.total.samples - self.no_user_stack;
        (with_stack > 0).then(|| self.whole as f64 / with_stack as f64)
    }

    /// From 0 to 1, of the same samples as [`Self::whole_share`].
    pub fn runtime_gap_share(&self) -> f64 {
        let gaps = self.runtime_gaps.values().copied().fold(0, u64::saturating_add);
        gaps as f64 / (self.total.samples - self.no_user_stack).max(gaps).max(1) as f64
    }

    /// Every function, the most self time first.
    pub fn functions(&self, stacks: &Stacks) -> Vec<FunctionTime> {
        let mut times = FxHashMap::<FunctionId, (FunctionTime, Option<StackId>)>::default();
        for (&stack, &weight) in &self.by_stack {
            for (depth, call) in stacks.calls(stack).iter().enumerate() {
                let (function, zero) = (call.function(), Weight::default());
                let fresh = (FunctionTime { function, own: zero, total: zero }, None);
                let (time, last_seen_in) = times.entry(function).or_insert(fresh);
                if depth == 0 {
                    time.own += weight;
                }
                if last_seen_in.replace(stack) != Some(stack) {
                    time.total += weight;
                }
            }
        }
        let mut times: Vec<_> = times.into_values().map(|(time, _)| time).collect();
        times.sort_unstable_by_key(|time| {
            (Reverse((time.own, time.total)), stacks.sort_key(time.function))
        });
        times
    }
}
