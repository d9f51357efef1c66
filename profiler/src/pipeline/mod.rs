//! From the stream of events to sealed windows: passes each stage's output to the next.
//!
//! ```text
//! kernel ─► processes ─► labels admit ─► stacks ─► labels ─► stalls, memory ─► window
//!   ▲           ▲                          │
//!   │       discovery                      │
//!   └────────── plans and tables ──────────┘
//! ```
//!
//! Nothing here waits for a target. Stages send such work to [`crate::workers`], and take the answers
//! in a later round. [`rounds`] has what ends a round or a window.

mod rounds;
#[cfg(test)]
mod tests;

use std::io;

use profiler_proto::loss::Unit;

pub use self::rounds::{GRACE, Round};
use crate::books::{MAPPINGS_LIMITED, SIDE_BAND_LOST, TIMER_THROTTLED, Work};
use crate::context::Context;
use crate::discovery::{self, Discovery};
use crate::kernel::{Event, EventKind, UserStack};
use crate::labels::Labels;
use crate::labels::selection::Selector;
use crate::memory::Memory;
use crate::model::ImageId;
use crate::names::{self, Namer};
use crate::processes::Change;
use crate::stacks::unwind::Tables;
use crate::stacks::{Admitted, Stacks, Unwound};
use crate::stalls::Stalls;
use crate::window::{Recorder, Settings};

pub struct Pipeline {
    pub cx: Context,
    pub discovery: Discovery,
    pub stacks: Stacks,
    pub labels: Labels,
    pub stalls: Stalls,
    pub memory: Memory,
    pub recorder: Recorder,
    /// The process table's output.
    changes: Vec<Change>,
    had_copies: bool,
}

impl Pipeline {
    pub fn new(
        cx: Context,
        selector: Selector,
        tables: Tables,
        names: names::Options,
        settings: Settings,
    ) -> io::Result<Self> {
        Ok(Self {
            discovery: Discovery::new(&cx.workers),
            stacks: Stacks::new(&cx, tables, Namer::start(names)?),
            labels: Labels::new(&cx, selector),
            stalls: Stalls::default(),
            memory: Memory::default(),
            recorder: Recorder::new(settings),
            changes: Vec::new(),
            had_copies: false,
            cx,
        })
    }

    pub fn handle(&mut self, event: Event) {
        self.reach(event.time_ns);
        let Self { cx, labels, .. } = self;
        match &event.kind {
            EventKind::WaitEnded(end) => return self.stalls.wait_ended(cx, labels, end),
            EventKind::Queued(queued) => return self.stalls.queued(queued),
            EventKind::HangSeen(hang) => return self.stalls.hang_seen(cx, hang),
            EventKind::ProbeHot(cookie) => return labels.probed.remove_hot(*cookie),
            EventKind::Throttled => return cx.books.lose(TIMER_THROTTLED, Unit::Events, 1),
            EventKind::SideBandLost { records } => {
                cx.processes.distrusted_ns = cx.now_ns;
                return cx.books.lose(SIDE_BAND_LOST, Unit::Events, *records);
            }
            EventKind::Released { .. } | EventKind::HeapHot
                if !self.discovery.awaits(event.pid) =>
            {
                return cx
                    .processes
                    .image_of(&event)
                    .into_iter()
                    .for_each(|id| self.pass_to_memory(id, &event));
            }
            EventKind::Sample(sample) => {
                cx.books.received += u64::from(sample.memory.is_none());
                self.had_copies |= matches!(sample.user_stack, UserStack::Unfinished(_));
            }
            EventKind::Mapped(_) => cx.books.effort.add(Work::Mapping, 1),
            EventKind::MappingsDropped(dropped) => {
                cx.books.effort.add(Work::Dropped, dropped.count);
                if let Some(image) = cx.processes.living(event.pid) {
                    cx.books.limited.note(
                        image.pid,
                        &image.facts.comm,
                        MAPPINGS_LIMITED,
                        dropped.count,
                    );
                    cx.books.lose(MAPPINGS_LIMITED, Unit::Events, dropped.count);
                }
            }
            _ => cx.books.effort.add(Work::Event, 1),
        }
        // Nearly all events are samples that change nothing in the table of processes.
        if matches!(&event.kind, EventKind::Sample(raw) if raw.memory.is_none())
            && !self.discovery.awaits(event.pid)
            && let Some(id) = cx.processes.image_of(&event)
            && let EventKind::Sample(raw) = event.kind
        {
            labels.sampled(cx, id, event.time_ns, raw);
            return self.pass_samples();
        }
        self.discovery.stop_waiting(&event).into_iter().for_each(|earlier| self.apply(earlier));
        self.apply(event);
    }

    /// Moves the stream's time on.
    fn reach(&mut self, time_ns: u64) {
        self.cx.now_ns = self.cx.now_ns.max(time_ns);
        self.labels.run_agenda(&mut self.cx);
        self.pass_samples();
    }

    fn apply(&mut self, event: Event) {
        if let Some(event) = self.discovery.pass(&mut self.cx, event) {
            self.cx.processes.apply(event, &mut self.changes);
            self.pass_changes();
        }
    }

    fn pass_changes(&mut self) {
        let mut changes = std::mem::take(&mut self.changes);
        for change in changes.drain(..) {
            if let Change::Passed(id, event) = &change {
                self.pass_to_memory(*id, event);
            }
            let Self { cx, labels, stacks, memory, .. } = self;
            match change {
                Change::Began(id) => {
                    discovery::complete(cx, id);
                    stacks.begin(cx, id);
                    labels.begin(cx, id, self.discovery.take_region(id));
                    memory.revisit(cx, id);
                }
                Change::Described(id) => {
                    discovery::complete(cx, id);
                    labels.decide(cx, id);
                }
                Change::MappedFile(id) => {
                    labels.probed.revisit(id);
                    stacks.mapped_file(id);
                    memory.revisit(cx, id);
                }
                Change::ReplacedCode(id) => stacks.code_replaced(id),
                Change::Passed(id, Event { kind: EventKind::Function(function), .. }) => {
                    stacks.interpreters.describe(cx, id, &function);
                }
                Change::Passed(id, event) => labels.take(cx, id, event).unwrap_or_default(),
                Change::Stranger(event) => self.discovery.look_up(cx, event, &mut self.changes),
                Change::Ended(id) => {
                    labels.end(cx, id);
                    memory.end(cx, id);
                    self.pass_samples();
                    self.stacks.end(id);
                }
            }
            self.pass_samples();
        }
        // Discovery may have made more.
        if self.changes.is_empty() { self.changes = changes } else { self.pass_changes() }
    }

    fn pass_to_memory(&mut self, id: ImageId, event: &Event) {
        let Self { cx, memory, .. } = self;
        match &event.kind {
            EventKind::Sample(raw) if raw.memory.is_some() => {
                memory.sampled(cx, id, event.time_ns, raw)
            }
            EventKind::Released { block } => memory.released(id, *block),
            EventKind::HeapHot => memory.heap_is_hot(cx, id),
            _ => None,
        };
    }

    #[inline]
    fn pass_samples(&mut self) {
        let (admitted, labelled) = (&self.labels.samples.admitted, &self.labels.samples.labelled);
        if admitted.len() + self.stacks.done.len() + labelled.len() + self.stalls.done.len() > 0 {
            self.pass_waiting_samples();
        }
    }

    fn pass_waiting_samples(&mut self) {
        let Self { cx, labels, stacks, stalls, memory, recorder, .. } = self;
        labels.samples.admitted.drain(..).for_each(|sample| stacks.add(cx, sample));
        let mut pass_on = |labels: &mut Labels, sample: Admitted, stack| match sample.raw.memory {
            None => stalls.add(labels, sample, stack),
            Some(_) => stalls.done.extend(memory.label(labels, sample, stack)),
        };
        let mut ended = Vec::new();
        for unwound in stacks.done.drain(..) {
            match unwound {
                Unwound::Sample(sample, stack)
                    if sample.subject.is_some() && labels.samples.labelled.is_empty() =>
                {
                    pass_on(labels, sample, stack)
                }
                Unwound::Sample(sample, stack) => labels.unwound(cx, sample, stack),
                Unwound::Ended(id) => ended.extend(labels.retire_later(cx, id).map(|()| id)),
            }
        }
        if !labels.samples.labelled.is_empty() {
            let labelled = std::mem::take(&mut labels.samples.labelled);
            labelled.into_iter().for_each(|(sample, stack)| pass_on(labels, sample, stack));
        }
        ended.into_iter().for_each(|id| stalls.end(id));
        for mut sample in stalls.done.drain(..) {
            cx.books.deliver(&sample);
            let activities =
                labels.annotations.activities(sample.subject.process.image, &sample.annotated);
            let activities = activities.and(sample.request.take());
            recorder.add(sample, activities);
        }
    }

    /// What is not needed after each event.
    fn pass_the_rest(&mut self) {
        let Self { cx, labels, stacks, stalls, memory, recorder, .. } = self;
        memory.replanned.drain(..).for_each(|id| stacks.plans.revisit(id));
        stalls.asides.drain(..).for_each(|aside| recorder.add_aside(aside));
        labels.retired.drain(..).for_each(|id| stacks.forget(cx, id));
        for id in std::mem::take(&mut labels.types.retyped) {
            stacks.retyped(cx, id, labels.types.typed(id).is_some());
            memory.revisit(cx, id);
        }
        std::mem::take(&mut labels.logs.done).into_iter().for_each(|logged| recorder.enter(logged));
        cx.books
            .new_losses
            .drain(..)
            .for_each(|(reason, unit, count)| recorder.lost(reason, unit, count));
    }
}
