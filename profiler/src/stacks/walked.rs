//! The addresses of a sample's user frames, from the kernel's walk and the agent's.

use std::borrow::Cow;

use profiler_common::stack_end::StackEnd;

use super::code::{CodeAtTime, Opener};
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
}

impl<'a> Walked<'a> {
    /// `None` if the sample has a copy that is still to be walked.
    pub fn by_kernel(raw: &'a RawSample, space: &AddressSpace) -> Option<Self> {
        let UserStack::Walked(end) = raw.user_stack else { return None };
        let (addresses, end) = match stale_at(raw, space) {
            // The address is right, but the rule that led on from it was the old code's.
            Some(at) => (&raw.user()[..=at], StackEnd::StaleMapping),
            None => (raw.user(), end),
        };
        Some(Self {
            addresses: addresses.into(),
            end,
            by_kernel: addresses.len(),
            stack_pointers: Vec::new(),
        })
    }

    /// For a worker: it opens and parses files.
    pub fn to_the_end(
        raw: &RawSample,
        time_ns: u64,
        space: &AddressSpace,
        opener: &Opener,
        rules: &RuleCache,
    ) -> Walked<'static> {
        let mut stack_pointers = Vec::new();
        let (addresses, end, by_kernel) = match &raw.user_stack {
            UserStack::Walked(_) => Walked::by_kernel(raw, space)
                .map(|it| (it.addresses.into_owned(), it.end, it.by_kernel))
                .expect("the kernel has walked it"),
            UserStack::Unfinished(copy) => {
                let walked = if stale_at(raw, space).is_some() { &[] } else { raw.user() };
                let mut code = CodeAtTime { opener, space, time_ns };
                let (addresses, end);
                (addresses, stack_pointers, end) = unwind::finish(walked, copy, &mut code, rules);
                let by_kernel = walked.len().min(addresses.len());
                (addresses, end, by_kernel)
            }
        };
        Walked { addresses: addresses.into(), end, by_kernel, stack_pointers }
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
