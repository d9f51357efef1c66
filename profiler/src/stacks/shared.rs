//! One allocation for equal stacks, whichever processes they are from. A pool's workers run the same code.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::model::{Frame, Stack};

/// For each window.
const MOST_STACKS: usize = 1 << 16;

#[derive(Default)]
pub struct SharedStacks(FxHashSet<ByFrames>);

struct ByFrames(Arc<Stack>);

impl SharedStacks {
    pub fn share(&mut self, stack: Stack) -> Arc<Stack> {
        let stack = ByFrames(Arc::new(stack));
        if let Some(known) = self.0.get(&stack) {
            return known.0.clone();
        }
        if self.0.len() < MOST_STACKS {
            self.0.insert(ByFrames(stack.0.clone()));
        }
        stack.0
    }
}

impl ByFrames {
    fn addresses(&self) -> impl Iterator<Item = *const Frame> {
        self.0.frames.iter().map(Arc::as_ptr)
    }
}

impl Hash for ByFrames {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.addresses().for_each(|address| address.hash(state));
    }
}

impl PartialEq for ByFrames {
    fn eq(&self, other: &Self) -> bool {
        (self.0.end, self.0.runtime_gap) == (other.0.end, other.0.runtime_gap)
            && self.addresses().eq(other.addresses())
    }
}

impl Eq for ByFrames {}

#[cfg(test)]
mod tests {
    use profiler_common::runtime::Gap;
    use profiler_common::stack_end::StackEnd;

    use super::*;
    use crate::model::FrameKind;

    #[test]
    fn stacks_are_one_only_if_their_frames_end_and_gap_are() {
        let frames = [(); 2].map(|()| Arc::new(Frame::to_be_named(FrameKind::User)));
        let mut shared = SharedStacks::default();
        let mut share = |order: &[usize], end, runtime_gap| {
            let frames = order.iter().map(|at| frames[*at].clone()).collect();
            shared.share(Stack { frames, end, runtime_gap })
        };
        let first = share(&[0, 1], StackEnd::Root, Gap::None);
        assert!(Arc::ptr_eq(&first, &share(&[0, 1], StackEnd::Root, Gap::None)));
        for other in [
            share(&[1, 0], StackEnd::Root, Gap::None),
            share(&[0], StackEnd::Root, Gap::None),
            share(&[0, 1], StackEnd::UnknownCode, Gap::None),
            share(&[0, 1], StackEnd::Root, Gap::OutOfStep),
        ] {
            assert!(!Arc::ptr_eq(&first, &other));
        }
    }
}
