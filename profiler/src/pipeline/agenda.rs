//! What is to be done for a process once the stream has reached some time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::model::ImageId;

/// Tasks that are due at the same time run in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    /// Read its facts again, `after_ns` after the last time, and decide its type anew.
    Reconsider { after_ns: u64 },
    /// The thread's labels are final.
    Release { tid: u32 },
    /// Its window ends.
    Replan,
    /// It has ended, and its last samples should be in.
    Retire,
}

#[derive(Default)]
pub struct Agenda(BinaryHeap<Reverse<(u64, Task, ImageId)>>);

impl Agenda {
    pub fn add(&mut self, due_ns: u64, image: ImageId, task: Task) {
        self.0.push(Reverse((due_ns, task, image)));
    }

    pub fn next_due(&mut self, now_ns: u64) -> Option<(u64, ImageId, Task)> {
        self.0.peek().filter(|Reverse((due_ns, ..))| *due_ns <= now_ns)?;
        self.0.pop().map(|Reverse((due_ns, task, image))| (due_ns, image, task))
    }
}
