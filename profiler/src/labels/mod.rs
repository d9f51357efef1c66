//! Whose sample it is, and what the program was doing: types, thread types and annotations.
//!
//! A sample passes here twice. Before `stacks` it is admitted or dropped, so that no time goes into
//! the stacks of threads that are not profiled. Afterwards it gets its final labels.

pub mod annotations;
mod environments;
mod identity;
pub mod logs;
mod pods;
mod probed;
mod rereads;
mod runtime_names;
pub mod selection;
mod threads;
mod types;
mod uprobes;
mod young;

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use profiler_common::allowance::NOTICE_SPACING_NS;
use profiler_common::region::doorbell;
use profiler_common::runtime::Table;
use profiler_common::scheduler;

use self::annotations::Annotations;
use self::environments::Environments;
pub use self::identity::Identity;
use self::logs::{Logs, MARKERS_THINNED};
use self::pods::Pods;
use self::probed::Probed;
use self::rereads::Rereads;
use self::runtime_names::RuntimeNames;
use self::selection::Selector;
use self::threads::Thread;
use self::types::Types;
use self::young::YoungSamples;
use crate::agenda::Agenda;
use crate::books::{EVENTS_LIMITED, Work};
use crate::context::Context;
use crate::host::region::{OpenError, Region};
use crate::kernel::{Announcement, Event, EventKind, RawSample, until_nul};
use crate::model::{ImageId, Stack, text_of};
use crate::stacks::{Admitted, Generated};
use crate::workers::{Errands, Wake};

/// Tearing down an address space takes CPU time after the exit, which is the process's too.
const AFTERLIFE_NS: u64 = 1_000_000_000;

pub struct Labels {
    pub types: Types,
    pub annotations: Annotations,
    pub logs: Logs,
    pub probed: Probed,
    pub pods: Pods,
    pub samples: YoungSamples,
    /// The images of which no more samples will come.
    pub retired: Vec<ImageId>,
    rereads: Rereads,
    runtime_names: RuntimeNames,
    environments: Environments,
    agenda: Agenda<Chore>,
    /// Releases that wait for facts which are being read.
    postponed: Vec<(ImageId, u32)>,
    /// Retired, but typed: their markers may need their labels until the next cut.
    lingering: Vec<(ImageId, u64)>,
    regions: Errands<(ImageId, Result<Region, OpenError>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Chore {
    /// The thread's labels are final.
    Release {
        tid: u32,
    },
    /// The kernel may have dropped its latest messages and renames.
    CatchUp,
    Retire,
}

impl Labels {
    pub fn new(cx: &Context, selector: Selector) -> Self {
        let (annotations, logs, probed, samples, retired, agenda, postponed, lingering) =
            Default::default();
        let (types, rereads, regions) =
            (Types::new(selector), Rereads::new(&cx.workers), Errands::new(&cx.workers));
        Self {
            types,
            annotations,
            logs,
            probed,
            pods: Pods::default(),
            samples,
            retired,
            rereads,
            runtime_names: RuntimeNames::new(&cx.workers),
            environments: Environments::new(&cx.workers),
            agenda,
            postponed,
            lingering,
            regions,
        }
    }

    /// `region` is that of a process which was found running.
    pub fn begin(&mut self, cx: &mut Context, id: ImageId, region: Option<Region>) -> Option<()> {
        let mut placement = None;
        self.pods.place(cx.processes.get(id)?, &mut placement, cx.now_ns);
        self.types.begin(cx, id, region.as_ref(), placement);
        self.read_environment(cx, id);
        let image = cx.processes.get(id)?;
        self.annotations.started(id, image.pid, image.origin);
        region.into_iter().for_each(|region| self.annotations.adopt(id, region));
        self.rereads.begin(image, cx.now_ns);
        self.probed.revisit(id);
        Some(())
    }

    fn read_environment(&mut self, cx: &Context, id: ImageId) {
        if self.types.selector.reads_environments() && self.types.variables(id).is_none() {
            cx.processes.get(id).into_iter().for_each(|image| self.environments.ask(cx, image));
        }
    }

    /// Its environment or its pod is about to be known. That holds for all its samples, so they wait.
    fn is_awaited(&self, id: ImageId) -> bool {
        self.environments.is_under_way(id) || self.pods.is_awaited(id)
    }

    /// Call it after a change of facts or claims.
    pub fn decide(&mut self, cx: &mut Context, id: ImageId) {
        // The change is too late to apply back to these.
        self.release_postponed(cx, id);
        self.decide_for_all(cx, id);
    }

    fn decide_for_all(&mut self, cx: &mut Context, id: ImageId) {
        let was_awaited = self.is_awaited(id);
        if let Some((image, identity)) = cx.processes.get(id).zip(self.types.get_mut(id)) {
            self.pods.place(image, &mut identity.claims.placement, cx.now_ns);
        }
        if self.types.decide(cx, id) {
            self.probed.revisit(id);
            self.probed.reach_phases(id, &self.types, &mut self.annotations);
        }
        if was_awaited {
            self.release_unless_in_doubt(cx, id);
        }
    }

    /// Gives a process a type that outranks every other, or takes it away.
    pub fn tag(&mut self, cx: &mut Context, id: ImageId, name: Option<Arc<str>>) -> Option<()> {
        self.types.get_mut(id)?.claims.tag = name;
        self.decide(cx, id);
        Some(())
    }

    /// Decides every process's type anew, parents first.
    pub fn set_selector(&mut self, cx: &mut Context, selector: Selector) {
        self.types.selector = selector;
        let mut living: Vec<_> =
            cx.processes.iter_living().map(|it| (it.start_ns, it.id)).collect();
        living.sort_unstable();
        for (_, id) in living {
            self.read_environment(cx, id);
            self.types.inherit_anew(cx, id);
            self.decide(cx, id);
            self.types.retyped.push(id);
        }
    }

    /// Has the facts of some living processes read again.
    pub fn reread(&mut self, cx: &Context, wanted: impl Fn(&crate::processes::Image) -> bool) {
        for image in cx.processes.iter_living().filter(|image| wanted(image)) {
            self.rereads.ask(cx, image, Wake::AtOnce);
        }
    }

    pub fn take(
        &mut self,
        cx: &mut Context,
        id: ImageId,
        Event { time_ns, kind, .. }: Event,
    ) -> Option<()> {
        match kind {
            EventKind::Sample(raw) => self.sampled(cx, id, time_ns, raw)?,
            EventKind::Announced(announcement) => self.announced(cx, id, time_ns, &announcement)?,
            EventKind::Renamed { tid, name } => {
                self.types.get_mut(id)?.threads.entry(tid).rename(until_nul(&name), time_ns);
            }
            EventKind::ProbeHit(cookie) => {
                self.probed.hit(id, cookie, time_ns);
                self.probed.reach_phases(id, &self.types, &mut self.annotations);
            }
            EventKind::Limited { events } => {
                let image = cx.processes.get(id)?;
                cx.books.limited.note(image.pid, &image.facts.comm, EVENTS_LIMITED, events);
                self.agenda.add(time_ns + NOTICE_SPACING_NS, id, Chore::CatchUp);
            }
            _ => {}
        }
        Some(())
    }

    pub fn sampled(
        &mut self,
        cx: &mut Context,
        id: ImageId,
        time_ns: u64,
        raw: Box<RawSample>,
    ) -> Option<()> {
        let is_another =
            |thread: &Thread| thread.start_ns != 0 && thread.start_ns != raw.thread_start_ns;
        let mut identity = self.types.get_mut(id)?;
        if identity.threads.get(raw.tid).is_some_and(is_another) {
            self.samples.release(cx, &mut self.types, id, raw.tid, u64::MAX);
            cx.kernel.set_muted(raw.tid, None);
            identity = self.types.get_mut(id)?;
            *identity.threads.entry(raw.tid) = Thread::default();
        }
        let image = cx.processes.get(id)?;
        let has_type = identity.typed().is_some();
        let (tid, thread) = (raw.tid, identity.threads.seen(raw.tid, raw.inner_tid));
        thread.start_ns = raw.thread_start_ns;
        thread.declare(raw.declared_type(), || self.annotations.name(id, raw.declared_type()));
        // In the middle of an exec, the name is the next program's.
        if image.exec.is_none() {
            thread.has_name(until_nul(&raw.thread_name), time_ns);
        }
        if has_type {
            self.runtime_names.sampled(id, thread, &raw, tid == image.pid, time_ns);
        }

        let (subject, young_until_ns) =
            (identity.subject(image, tid, time_ns), image.young_until_ns(raw.thread_start_ns));
        cx.books
            .effort
            .add(if subject.is_some() { Work::Sample } else { Work::ProvisionalSample }, 1);
        // A runtime is found by walking stacks.
        let lacks_runtime = raw.runtime.as_ref().is_none_or(|it| it.head.thread_state == 0);
        let is_walked = subject.is_some()
            || (lacks_runtime && identity.typed().is_some_and(|it| it.policy.needs_runtime()));
        if cx.now_ns < young_until_ns || self.is_in_doubt(id) {
            if self.samples.hold(Admitted { image: id, time_ns, raw, subject: None }, is_walked) {
                self.agenda.add(young_until_ns, id, Chore::Release { tid });
            }
        } else if is_walked {
            self.samples.admitted.push(Admitted { image: id, time_ns, raw, subject });
        } else {
            self.types.mute(cx, id, time_ns, &raw);
        }
        Some(())
    }

    /// For a thread that a monitor counts, and that may never be sampled. `table` is its runtime's.
    pub fn runtime_name(
        &mut self,
        cx: &Context,
        id: ImageId,
        counted: &scheduler::Thread,
        table: &Table,
    ) -> Option<Poll<Option<Arc<str>>>> {
        let thread = self.types.get_mut(id)?.threads.seen(counted.tid, counted.inner_tid);
        self.runtime_names.counted(id, thread, counted, table, cx.now_ns);
        let is_awaited = thread.runtime_name().is_none() && self.runtime_names.is_awaited(id);
        Some(if is_awaited { Poll::Pending } else { Poll::Ready(thread.runtime_name().cloned()) })
    }

    /// What a worker is reading may give it other labels.
    fn is_in_doubt(&self, id: ImageId) -> bool {
        self.rereads.is_under_way(id) || self.runtime_names.is_awaited(id) || self.is_awaited(id)
    }

    fn announced(
        &mut self,
        cx: &mut Context,
        id: ImageId,
        time_ns: u64,
        heard: &Announcement,
    ) -> Option<()> {
        let (message, pid) = (&heard.message, cx.processes.get(id)?.pid);
        if self.annotations.announced(id, time_ns, message) {
            let (host, address, len) = (cx.host.clone(), message.region, message.region_len);
            self.regions.send(pid, Wake::AtOnce, move || (id, host.region(pid, address, len)));
        }
        let identity = self.types.get_mut(id)?;
        let thread = identity.threads.seen(heard.tid, heard.inner_tid);
        thread.has_name(until_nul(&heard.thread_name), time_ns);
        let text = || Some(text_of(message.text()).into());
        match message.kind {
            doorbell::kind::THREAD_TYPE => thread.declare(message.name, text),
            doorbell::kind::PROCESS_TYPE => {
                identity.claims.declared = text();
                self.decide(cx, id);
            }
            _ => {}
        }
        Some(())
    }

    /// Takes any sample back from `stacks`.
    pub fn unwound(&mut self, cx: &Context, sample: Admitted, stack: Arc<Stack>) {
        self.samples.unwound(cx, &mut self.types, sample, stack);
    }

    pub fn end(&mut self, cx: &mut Context, id: ImageId) {
        if !self.is_awaited(id) {
            for tid in self.samples.threads_of(id) {
                self.samples.release(cx, &mut self.types, id, tid, u64::MAX);
            }
        }
        self.types.changed.push(id);
        self.types.unmute(cx, id);
    }

    /// Its samples from before the end have come back from `stacks`.
    pub fn retire_later(&mut self, cx: &Context, id: ImageId) -> Option<()> {
        self.agenda.add(cx.processes.get(id)?.ended_ns? + AFTERLIFE_NS, id, Chore::Retire);
        Some(())
    }

    /// Does what is due by the stream's time.
    pub fn run_agenda(&mut self, cx: &mut Context) {
        let types = &self.types;
        self.rereads
            .ask_due(cx, cx.now_ns, |id| types.selector.has_rules() || types.typed(id).is_some());
        while let Some((due_ns, id, task)) = self.agenda.next_due(cx.now_ns) {
            match task {
                Chore::Release { tid } if self.is_in_doubt(id) => self.postponed.push((id, tid)),
                Chore::Release { tid } => {
                    self.samples.release(cx, &mut self.types, id, tid, u64::MAX)
                }
                Chore::CatchUp => self.catch_up(cx, id).unwrap_or_default(),
                Chore::Retire if self.is_awaited(id) => {
                    self.agenda.add(cx.now_ns + AFTERLIFE_NS, id, Chore::Retire)
                }
                Chore::Retire => self.retire(cx, id, due_ns).unwrap_or_default(),
            }
        }
    }

    fn release_unless_in_doubt(&mut self, cx: &Context, id: ImageId) {
        if !self.is_in_doubt(id) {
            self.release_postponed(cx, id);
        }
    }

    fn release_postponed(&mut self, cx: &Context, id: ImageId) {
        if self.is_awaited(id) {
            return;
        }
        for (_, tid) in self.postponed.extract_if(.., |(other, _)| *other == id) {
            self.samples.release(cx, &mut self.types, id, tid, u64::MAX);
        }
    }

    /// Names, phases and attributes are looked up in the region anyway, and samples have the rest.
    fn catch_up(&mut self, cx: &mut Context, id: ImageId) -> Option<()> {
        self.rereads.ask(cx, cx.processes.get(id).filter(|image| image.is_alive())?, Wake::No);
        let declared = Some(self.annotations.region(id)?.process_type()?.into());
        if std::mem::replace(&mut self.types.get_mut(id)?.claims.declared, declared.clone())
            != declared
        {
            self.decide(cx, id);
        }
        Some(())
    }

    fn retire(&mut self, cx: &mut Context, id: ImageId, time_ns: u64) -> Option<()> {
        let image = cx.processes.get(id)?;
        if cx.processes.by_pid(image.pid).is_some_and(|latest| latest.id == id) {
            cx.kernel.forget(image.pid, image.kernel_image);
        }
        self.annotations.ended(id, time_ns);
        self.retired.push(id);
        if self.types.typed(id).is_some() {
            self.lingering.push((id, time_ns));
        } else {
            self.types.remove(id);
            cx.processes.remove(id);
        }
        Some(())
    }

    /// Takes what the workers have finished.
    pub fn collect(&mut self, cx: &mut Context) {
        while let Some((id, opened)) = self.regions.next_answer() {
            self.annotations.opened(id, opened);
        }
        let mut learnt = self.pods.review(cx, &mut self.types);
        while let Some((id, variables)) = self.environments.next_answer(cx) {
            variables.and_then(|variables| self.types.set_variables(cx, id, variables));
            learnt.push(id);
        }
        for id in learnt {
            self.decide_for_all(cx, id);
            self.release_unless_in_doubt(cx, id);
        }
        while let Some((id, has_changed)) = self.rereads.apply_next(cx) {
            if has_changed {
                self.decide_for_all(cx, id);
            }
            self.release_unless_in_doubt(cx, id);
        }
        while let Some((id, names)) = self.runtime_names.next_answer() {
            if let Some(identity) = self.types.get_mut(id) {
                names
                    .into_iter()
                    .for_each(|(tid, name)| identity.threads.entry(tid).set_runtime_name(name));
            }
            self.release_unless_in_doubt(cx, id);
        }
    }

    /// Ends a round.
    pub fn dispatch(
        &mut self,
        cx: &Context,
        generated_of: impl Fn(ImageId) -> Option<Arc<Generated>>,
    ) {
        self.probed.request(cx, &self.types);
        self.runtime_names.dispatch(cx, generated_of);
        self.pods.dispatch();
    }

    /// Gives how soon the busiest log needs the next call.
    pub fn follow_logs(&mut self, cx: &mut Context, clock_ns: u64) -> Option<Duration> {
        let soon = self.logs.follow(clock_ns, &mut self.annotations, &mut (&mut self.types, &*cx));
        cx.books.effort.add(Work::Marker, self.logs.read);
        for (image, count) in
            self.logs.thinned.iter().filter_map(|(id, it)| Some((cx.processes.get(*id)?, it)))
        {
            cx.books.limited.note(image.pid, &image.facts.comm, MARKERS_THINNED, *count);
        }
        soon
    }

    /// Before a cut: what is selected up to `end_ns` waits no longer.
    pub fn release_samples(&mut self, cx: &Context, end_ns: u64) {
        self.samples.release_selected(cx, &mut self.types, end_ns, |id| self.pods.is_awaited(id));
    }

    /// The same for markers and phases.
    pub fn release_logs(&mut self, cx: &Context, end_ns: u64) {
        self.logs.settle(end_ns, &mut self.annotations, &mut (&mut self.types, cx));
    }

    /// Call it after each cut.
    pub fn sweep(&mut self, cx: &mut Context, cut_ns: u64) {
        self.runtime_names.sweep(cx);
        self.annotations.forget_ended(cut_ns);
        for (id, _) in self.lingering.extract_if(.., |(_, retired_ns)| *retired_ns <= cut_ns) {
            self.types.remove(id);
            cx.processes.remove(id);
        }
        self.types.sweep(cx, |id, tid| self.samples.has(id, tid));
        self.types.sweep_names(cx.now_ns).into_iter().for_each(|id| self.decide(cx, id));
        self.pods.sweep(cx.now_ns);
        self.probed.renew(cx);
    }
}
