//! The kernel reads a frame's identity while the frame is there. The agent, when it walks a copy, reads
//! what is there by then. That is the same unless classes or code were freed meanwhile, which takes a
//! full collection.

use super::structs::Structs;
use crate::model::monotonic_ns;
use crate::runtimes::Pages;

#[derive(Default)]
pub struct Unloading {
    /// Where the VM counts the full collections that it has begun.
    counter: Option<u64>,
    count: u32,
    /// When that count was first read.
    since_ns: u64,
}

impl Unloading {
    pub fn find_counter(&mut self, structs: &Structs, memory: &mut Pages) -> Option<()> {
        let heap: u64 =
            memory.value(structs.at("Universe::_collectedHeap").ok()?).filter(|it| *it != 0)?;
        // It follows the count of all collections.
        self.counter =
            heap.checked_add(structs.at("CollectedHeap::_total_collections").ok()?)?.checked_add(4);
        Some(())
    }

    /// Call it often, since a count says nothing of the time before it was first read.
    pub fn look(&mut self, memory: &mut Pages) {
        if let Some(count) = self
            .counter
            .filter(|_| memory.is_connected())
            .and_then(|it| memory.value(it))
            .filter(|it| *it != self.count)
        {
            (self.count, self.since_ns) = (count, monotonic_ns());
        }
    }

    /// From `time_ns` until the task's end.
    pub fn is_none_since(&self, time_ns: u64, memory: &mut Pages) -> bool {
        self.counter.and_then(|counter| memory.pin_half(counter));
        self.since_ns <= time_ns
    }
}
