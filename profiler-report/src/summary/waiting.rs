//! Waits, summed by what they were for and by who ended them.

use rustc_hash::FxHashMap;

use super::Weight;
use crate::Sample;
use crate::stacks::{StackId, Stacks};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cause {
    pub class: String,
    /// Its kind, or empty.
    pub lock: String,
    pub waker: String,
    pub is_idle: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Wait {
    cause: usize,
    pub stack: StackId,
    pub waker: Option<StackId>,
}

#[derive(Default)]
pub struct Waiting {
    causes: profiler_proto::Numbered<Cause>,
    weights: FxHashMap<Wait, Weight>,
}

impl Cause {
    /// `read`, or `lock (gil)`.
    pub fn title(&self) -> String {
        if self.lock.is_empty() {
            self.class.clone()
        } else {
            format!("{} ({})", self.class, self.lock)
        }
    }
}

impl Waiting {
    pub fn add(&mut self, sample: &Sample<'_>, stack: StackId, stacks: &mut Stacks) {
        let [class, lock, waker] =
            [sample.wait_class, sample.lock(), sample.waker].map(String::from);
        let (cause, _) =
            self.causes.insert_full(Cause { class, lock, waker, is_idle: sample.is_idle() });
        let waker = stacks.add_waker(sample.thread.batch, sample.stack);
        *self.weights.entry(Wait { cause, stack, waker }).or_default() += Weight::of(sample);
    }

    /// Adds up the waits to which `key_of` gives a key. The longest come first.
    pub fn by<K: Ord>(
        &self,
        mut key_of: impl FnMut(&Cause, Wait) -> Option<K>,
    ) -> Vec<(K, Weight)> {
        let mut sums = std::collections::BTreeMap::<K, Weight>::new();
        for (&wait, &weight) in &self.weights {
            if let Some(key) = key_of(&self.causes[wait.cause], wait) {
                *sums.entry(key).or_default() += weight;
            }
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_by_key(|&(_, weight)| std::cmp::Reverse(weight));
        sums
    }

    pub fn idle(&self) -> Weight {
        self.by(|cause, _| cause.is_idle.then_some(())).pop().unwrap_or_default().1
    }
}
