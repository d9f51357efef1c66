//! The steps that end a round or a window, in the order in which the stages need them.

use std::time::{Duration, Instant};

use profiler_common::control::Counters;
use profiler_proto::loss::Unit;
use rustc_hash::FxHashSet;

use super::Pipeline;
use crate::books::EVENTS_LOST;
use crate::window::Sealed;
use crate::workers::SLOW;

/// A cut gives the workers this long. What they have not finished goes into the next window.
pub const GRACE: Duration = Duration::from_millis(100);
/// The start gives them longer than a target can hold one question up.
const LONG_GRACE: Duration = Duration::from_secs(3);

/// What a round says about when the next one is worth its cost.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    /// Copies of stacks woke the agent, and nothing new for the kernel is likely to come of them.
    pub had_idle_copies: bool,
    pub has_types: bool,
    pub has_logs: bool,
    /// When the newest file in any plan was mapped.
    pub new_code_ns: u64,
    /// When the next plan has to be written anew.
    pub replan_ns: u64,
}

impl Pipeline {
    /// Begins a round: takes what the workers have finished.
    pub fn collect(&mut self) {
        while let Some(events) = self.discovery.enter_next(&mut self.cx, &mut self.changes) {
            self.pass_changes();
            events.into_iter().for_each(|event| self.apply(event));
        }
        self.labels.collect(&mut self.cx);
        self.stacks.collect(&mut self.cx);
        self.pass_samples();
    }

    /// Ends a round, in which every event up to `complete_ns` was handled, and tells the kernel what
    /// came of it.
    pub fn advance(&mut self, complete_ns: u64) -> Round {
        self.reach(complete_ns);
        self.stalls.review(&mut self.cx, &self.labels, || self.stacks.oldest_ns());
        self.dispatch();
        self.cx.kernel.set_caught_up(self.cx.now_ns);
        Round {
            had_idle_copies: std::mem::take(&mut self.had_copies) && !self.cx.workers.is_urgent(),
            has_types: self.labels.types.has_any(),
            has_logs: self.labels.annotations.has_logs(),
            new_code_ns: self.stacks.plans.new_code_ns,
            replan_ns: self.stacks.plans.next_due_ns(),
        }
    }

    /// Gives the workers and the kernel what has come up for them.
    pub fn dispatch(&mut self) {
        self.pass_changes();
        self.memory.tend(&mut self.cx, &mut self.labels);
        self.pass_samples();
        self.pass_the_rest();
        let Self { cx, labels, stacks, memory, .. } = self;
        labels.dispatch(cx, |id| stacks.generated(id));
        stacks.plans.publish(cx, |image, now_ns| {
            Some(memory.coarsen_plan(image.id, labels.types.schedule(image, now_ns)?))
        });
        stacks.dispatch(cx);
    }

    /// Returns when the workers have finished, or at the deadline.
    pub fn settle(&mut self, deadline: Instant) {
        self.dispatch();
        while self.cx.workers.await_news(deadline) {
            self.collect();
            self.dispatch();
            if Instant::now() >= deadline {
                return;
            }
        }
    }

    /// Follows what this process starts from now on, but not this process.
    pub fn follow_children(&mut self) {
        self.discovery.follow_children(&mut self.cx, &mut self.changes);
        self.dispatch();
    }

    /// Follows the running processes that `is_root` picks, and their descendants. No event is handled
    /// until they are known, so `meanwhile` is called often, to put events aside.
    pub fn follow_running(&mut self, is_root: impl Fn(u32) -> bool, mut meanwhile: impl FnMut()) {
        let mut seen = FxHashSet::default();
        // A child that is forked before its parent is entered shows in the next listing.
        for _ in 0..8 {
            if !self.discovery.look_for(&self.cx, &mut seen, &is_root) {
                break;
            }
            let deadline = Instant::now() + LONG_GRACE;
            while self.discovery.is_looking() && Instant::now() < deadline {
                self.settle(Instant::now() + SLOW);
                meanwhile();
            }
        }
    }

    /// Takes over what the kernel has counted as lost, and the runs of its programs that it skipped.
    pub fn account(&mut self, counters: Counters, missed_runs: u64, follows_all: bool) {
        if self.cx.books.account(counters) {
            self.discovery.reconcile(&mut self.cx, &mut self.changes);
        }
        if missed_runs > 0 {
            self.cx.books.lose(EVENTS_LOST, Unit::Events, missed_runs);
            self.discovery.recover(&mut self.cx, follows_all, &mut self.changes);
        }
        self.dispatch();
    }

    /// Gives how soon the busiest log needs the next call.
    pub fn follow_logs(&mut self, clock_ns: u64) -> Option<Duration> {
        self.recorder.advance(clock_ns);
        let soon = self.labels.follow_logs(&mut self.cx, clock_ns);
        self.pass_the_rest();
        soon
    }

    /// Before the last cut. `last` is what the kernel has counted in all. The samples that the workers
    /// have not finished within `grace` are counted as lost.
    pub fn close(&mut self, last: Counters, grace: Duration) {
        self.labels.pods.stop_waiting();
        self.finalize(self.cx.now_ns, grace);
        let Self { cx, labels, .. } = self;
        self.discovery.give_up(cx);
        self.stacks.give_up(cx);
        self.stalls.end_all(cx, labels);
        cx.books.close(last);
        for (id, ended_ns) in cx.processes.iter().filter_map(|it| Some((it.id, it.ended_ns?))) {
            labels.annotations.ended(id, ended_ns);
        }
    }

    /// Seals the window at `end_ns`. Call [`Self::follow_logs`] just before.
    pub fn cut(&mut self, end_ns: u64, end_unix_ns: u64) -> Sealed {
        self.finalize(end_ns, GRACE);
        let mut sealed = self.recorder.cut(end_ns, end_unix_ns, &self.labels.annotations);
        sealed.add_levels(self.memory.cut(&self.cx, &self.labels), &self.labels.annotations);
        self.labels.sweep(&mut self.cx, end_ns);
        self.stacks.sweep(&self.cx);
        self.dispatch();
        sealed
    }

    /// Repeats the `last` of time up to `cut_ns`. Call [`Self::follow_logs`] just before.
    pub fn snapshot(&mut self, last: Duration, cut_ns: u64, cut_unix_ns: u64) -> Sealed {
        self.finalize(cut_ns, GRACE);
        self.stacks.namer.flush();
        self.recorder.snapshot(last, cut_ns, cut_unix_ns, &self.labels.annotations)
    }

    /// Brings into the window what is known of the time up to `end_ns`.
    fn finalize(&mut self, end_ns: u64, grace: Duration) {
        let (deadline, now_ns) = (Instant::now() + grace, self.cx.now_ns);
        // A process that rewrote its title and then slept has had no sample to tell of that.
        if self.labels.types.selector.has_rules() {
            self.labels.reread(&self.cx, |image| image.young_until_ns(0) > now_ns);
        }
        self.settle(deadline);
        self.labels.release_samples(&self.cx, end_ns);
        self.settle(deadline);
        self.recorder.advance(end_ns);
        self.labels.release_logs(&self.cx, end_ns);
        self.pass_the_rest();
    }
}
