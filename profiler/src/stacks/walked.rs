//! The addresses of a sample's user frames, from the kernel's walk and the agent's.

use std::borrow::Cow;

use profiler_common::runtime::{family, jit};
use profiler_common::stack_end::StackEnd;

use super::code::CodeAtTime;
use super::unwind::{self, RuleCache};
use crate::kernel::{RawSample, UserStack};
use crate::processes::AddressSpace;

pub struct Walked<'a> {
    /// Leaf first.
    pub addresses: Cow<'a, [u64]>,
    pub end: StackEnd,
    /// How many of the addresses the kernel found.
    pub by_kernel: usize,
    /// The low halves of those of the last frames, which the agent found.
    stack_pointers: Vec<u32>,
    /// What a runtime's own step found among those.
    in_runtime: Vec<jit::Frame>,
}

impl<'a> Walked<'a> {
    /// `None` if the sample has a copy that is still to be walked.
    #[inline]
    pub fn by_kernel(raw: &'a RawSample, space: &AddressSpace) -> Option<Self> {
        let UserStack::Walked(end) = raw.user_stack else { return None };
        let (addresses, end) = match stale_at(raw, space) {
            // The address is right, but the rule that led on from it was the old code's.
            Some(at) => (&raw.user()[..=at], StackEnd::StaleMapping),
            None => (raw.user(), end),
        };
        let (stack_pointers, in_runtime) = Default::default();
        let walked = Self {
            addresses: addresses.into(),
            end,
            by_kernel: addresses.len(),
            stack_pointers,
            in_runtime,
        };
        Some(walked.with_creator(raw))
    }

    /// The call that started a goroutine stands as its outermost frame.
    #[inline(always)]
    fn with_creator(mut self, raw: &RawSample) -> Self {
        if let Some(creator) = raw.creator.filter(|_| self.end == StackEnd::Root) {
            self.addresses.to_mut().push(creator);
            self.stack_pointers.push(0);
        }
        self
    }

    /// For a worker: it opens and parses files.
    pub(super) fn to_the_end(
        raw: &RawSample,
        mut code: CodeAtTime,
        rules: &RuleCache,
    ) -> Walked<'static> {
        let UserStack::Unfinished(copy) = &raw.user_stack else {
            let walked = Walked::by_kernel(raw, code.space).expect("the kernel has walked it");
            return Walked { addresses: walked.addresses.into_owned().into(), ..walked };
        };
        let walked = if stale_at(raw, code.space).is_some() { &[] } else { raw.user() };
        let (unwind::Frames { addresses, stack_pointers, in_runtime }, end) =
            unwind::finish(walked, copy, &mut code, rules);
        let by_kernel = walked.len().min(addresses.len());
        Walked { addresses: addresses.into(), end, by_kernel, stack_pointers, in_runtime }
            .with_creator(raw)
    }

    /// How many of the frames are the kernel's own. The agent may have walked again from the leaf.
    pub fn kept_of_kernel(&self) -> usize {
        self.addresses.len() - self.stack_pointers.len()
    }

    /// The kernel's, and then the agent's.
    pub fn jit_frames<'b>(&'b self, raw: &'b RawSample) -> Cow<'b, [jit::Frame]> {
        let Some(seen) = &raw.runtime else { return self.in_runtime[..].into() };
        if family::of(seen.head.tag) != family::HOTSPOT || self.stack_pointers.is_empty() {
            return seen.jit_frames[..].into();
        }
        let kept = self.kept_of_kernel();
        let kernels = seen.jit_frames.iter().filter(|it| (it.place as usize) < kept);
        kernels.chain(&self.in_runtime).copied().collect()
    }

    /// The low half of a frame's, or 0 where the kernel did not send it.
    pub fn stack_pointer(&self, raw: &RawSample, depth: usize) -> u32 {
        match (depth + self.stack_pointers.len()).checked_sub(self.addresses.len()) {
            Some(at) => self.stack_pointers[at],
            None => raw
                .runtime
                .as_ref()
                .and_then(|it| it.stack_pointers.get(depth).copied())
                .unwrap_or(0),
        }
    }
}

/// The first frame whose code was replaced after the kernel had got the plan that it walked by.
fn stale_at(raw: &RawSample, space: &AddressSpace) -> Option<usize> {
    let is_stale =
        |address: &u64| space.find(*address).is_some_and(|it| it.replaced_ns > raw.generation);
    (space.replaced_ns > raw.generation).then(|| raw.user().iter().position(is_stale))?
}
