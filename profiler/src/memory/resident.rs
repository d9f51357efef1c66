//! Makes the samples of a process's pages meet what the kernel counts as its anonymous memory.

use std::sync::Arc;

use profiler_common::stack_end::StackEnd;

use super::ledger::Owner;
use crate::labels::annotations::Activities;
use crate::model::{Frame, FrameKind, Line, Module, Naming, Origin, Stack, Subject};

#[derive(Default)]
pub struct Balance {
    /// The kernel's count, from just before the latest events were drained.
    pub counted_before: Option<u64>,
    /// What no sample stood for when the process was first seen.
    first_rest: Option<u64>,
    /// These two are of the latest count. Samples stand for too much where a part of a huge page is given
    /// back, or where a child keeps pages that its parent has let go of.
    rest: u64,
    kept_share: Option<f64>,
}

impl Balance {
    /// The count may have changed while the events were drained, and the estimate is of a moment between.
    pub fn meet(&mut self, estimate: u64, counted: u64) {
        let before = self.counted_before.take().unwrap_or(counted);
        let total = estimate.clamp(before.min(counted), before.max(counted));
        self.rest = total.saturating_sub(estimate);
        self.kept_share = (total < estimate).then(|| total as f64 / estimate as f64);
        self.first_rest.get_or_insert(self.rest);
    }

    pub fn is_known(&self) -> bool {
        self.first_rest.is_some()
    }

    /// Nothing can be counted after an exit. What the process had from the start is taken to have stayed.
    pub fn end(&mut self, origin: Origin) {
        (self.rest, self.kept_share) = (self.older(origin).1, None);
    }

    pub fn scaled(&self, bytes: u64) -> u64 {
        self.kept_share.map_or(bytes, |share| (bytes as f64 * share) as u64)
    }

    /// What no sample stands for, under names that say why.
    pub fn rest(
        &self,
        origin: Origin,
        subject: &Arc<Subject>,
    ) -> impl Iterator<Item = (Owner, u64)> {
        let older = self.older(origin);
        let parts = [older, ("[not sampled]", self.rest - older.1)].into_iter();
        parts.filter(|(_, bytes)| *bytes > 0).map(move |(name, bytes)| {
            let (subject, stack) = (subject.clone(), Arc::new(note(name)));
            (Owner { subject, stack, activities: Activities::Nothing }, bytes)
        })
    }

    fn older(&self, origin: Origin) -> (&'static str, u64) {
        let bytes = self.rest.min(self.first_rest.unwrap_or(0));
        match origin {
            Origin::Found { .. } => ("[before profiling]", bytes),
            Origin::Forked { .. } => ("[inherited at fork]", bytes),
            Origin::Execed { .. } => ("", 0),
        }
    }
}

fn note(name: &str) -> Stack {
    let module = Arc::new(Module { path: "[memory]".into(), ..Module::default() });
    let naming = Naming { module, offset: 0, lines: Ok([Line::of(name.into())].into()) };
    let frames = [Arc::new(Frame::named(FrameKind::User, naming))].into();
    Stack { frames, ..Stack::empty(StackEnd::NoUserStack) }
}
