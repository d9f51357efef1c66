//! What a stage is to do for a process once the stream has reached some time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::model::ImageId;

/// Tasks that are due at the same time come in their own order.
pub struct Agenda<Task>(BinaryHeap<Reverse<(u64, Task, ImageId)>>);

impl<Task: Ord> Default for Agenda<Task> {
    fn default() -> Self {
        Self(BinaryHeap::new())
    }
}

impl<Task: Ord> Agenda<Task> {
    pub fn add(&mut self, due_ns: u64, image: ImageId, task: Task) {
        self.0.push(Reverse((due_ns, task, image)));
    }

    pub fn first_ns(&self) -> Option<u64> {
        self.0.peek().map(|it| it.0.0)
    }

    pub fn next_due(&mut self, now_ns: u64) -> Option<(u64, ImageId, Task)> {
        self.0.peek().filter(|Reverse((due_ns, ..))| *due_ns <= now_ns)?;
        self.0.pop().map(|Reverse((due_ns, task, image))| (due_ns, image, task))
    }
}
