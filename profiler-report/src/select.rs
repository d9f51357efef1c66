//! Walks a batch, and shows a visitor the samples and markers that a filter selects.

use std::borrow::Cow;
use std::io;

use profiler_proto::{self as proto, Annotations, Batch, Phase, Process, Profile, profile};

use crate::filter::{Filter, lies_under};

/// An error ends the reading.
pub trait Visitor {
    /// Comes before the batch's threads, unless the batch's host or window rules it out.
    fn batch(&mut self, _batch: &Batch) -> io::Result<()> {
        Ok(())
    }

    /// Comes before the thread's samples and markers, of which none may be selected.
    fn thread(&mut self, _thread: Thread<'_>) -> io::Result<()> {
        Ok(())
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()>;

    fn marker(&mut self, _marker: &Marker<'_>) -> io::Result<()> {
        Ok(())
    }

    /// It adds nothing up. So it is shown memory beside time, and with a kind nothing but that kind.
    fn lists_rows(&self) -> bool {
        false
    }

    /// Otherwise it is shown only each process's last level of memory.
    fn follows_levels(&self) -> bool {
        self.lists_rows()
    }

    /// A part of it that is to be shown every level all the same.
    fn history(&mut self) -> Option<&mut dyn Visitor> {
        None
    }
}

/// One profile: what a thread did in one batch, of one kind.
#[derive(Clone, Copy)]
pub struct Thread<'a> {
    pub batch: &'a Batch,
    pub process: &'a Process,
    pub profile: &'a Profile,
}

impl<'a> Thread<'a> {
    pub fn process_type(self) -> &'a str {
        self.batch.string(self.process.r#type)
    }

    pub fn process_id(self) -> &'a str {
        self.batch.string(self.process.id)
    }

    pub fn name(self) -> &'a str {
        self.batch.string(self.profile.thread_name)
    }

    /// What its runtime calls it, or nothing.
    pub fn runtime_name(self) -> &'a str {
        self.batch.string(self.profile.runtime_thread)
    }

    /// Both names, for people: `Thread-1 (work) [gunicorn]`.
    pub fn shown_name(self) -> Cow<'a, str> {
        match (self.runtime_name(), self.name()) {
            ("", name) | (name, "") => name.into(),
            // Linux keeps 15 bytes of the name that a runtime gives it.
            (own, kernels) if own.starts_with(kernels) => own.into(),
            (own, kernels) => format!("{own} [{kernels}]").into(),
        }
    }

    pub fn thread_type(self) -> &'a str {
        self.batch.string(self.profile.thread_type)
    }

    pub fn trigger(self) -> &'a str {
        self.batch.string(self.profile.trigger)
    }

    pub fn is_off_cpu(self) -> bool {
        self.profile.kind() == profile::Kind::OffCpu
    }

    pub fn attributes(self) -> impl Iterator<Item = (&'a str, &'a str)> + Clone {
        let pairs = self.process.attributes.iter();
        pairs.map(move |pair| (self.batch.string(pair.key), self.batch.string(pair.value)))
    }

    fn names(self, phases: &'a [Phase]) -> impl DoubleEndedIterator<Item = &'a str> + Clone {
        phases.iter().map(move |phase| self.batch.string(phase.name))
    }
}

pub struct Sample<'a> {
    pub thread: Thread<'a>,
    pub stack: u32,
    pub count: u64,
    /// For memory, it is in bytes.
    pub weight_ns: u64,
    /// Of the monotonic clock. Only ordered profiles have times.
    pub time_ns: Option<u64>,
    pub annotations: &'a Annotations,
    /// Both are empty on the CPU.
    pub waker: &'a str,
    pub wait_class: &'a str,
}

impl<'a> Sample<'a> {
    /// Leaf first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = &'a proto::Frame> + use<'a> {
        let batch = self.thread.batch;
        batch.stacks[self.stack as usize].frames.iter().map(|&frame| &batch.frames[frame as usize])
    }

    /// Those of the thread that ended a wait, where they are known.
    pub fn waker_frames(&self) -> impl DoubleEndedIterator<Item = &'a proto::Frame> + use<'a> {
        let batch = self.thread.batch;
        batch.stacks[self.stack as usize]
            .waker_frames
            .iter()
            .map(|&frame| &batch.frames[frame as usize])
    }

    /// It is a wait of a thread that had nothing to do.
    pub fn is_idle(&self) -> bool {
        self.wait_reason() == proto::IDLE
    }

    /// The kind of lock that was waited for, or nothing.
    pub fn lock(&self) -> &'a str {
        if self.is_idle() { "" } else { self.wait_reason() }
    }

    fn wait_reason(&self) -> &'a str {
        let batch = self.thread.batch;
        batch.string(batch.stacks[self.stack as usize].wait_reason)
    }

    /// In lower-case hex.
    pub fn trace_id(&self) -> Option<String> {
        self.annotations.request.trace_id().map(|id| format!("{id:032x}"))
    }

    pub fn span_id(&self) -> Option<String> {
        Some(self.annotations.request.span).filter(|&id| id != 0).map(|id| format!("{id:016x}"))
    }

    /// Go's pprof labels.
    pub fn labels(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let batch = self.thread.batch;
        self.annotations
            .request
            .labels
            .iter()
            .map(|it| (batch.string(it.key), batch.string(it.value)))
    }

    /// The names of the intervals that it lies in, with their rough lengths.
    pub fn within(&self) -> impl Iterator<Item = (&'a str, u64)> + use<'a> {
        let batch = self.thread.batch;
        self.annotations.request.within.iter().map(|it| (batch.string(it.name), it.rough_ns))
    }

    /// Why a runtime's frames are missing, or nothing.
    pub fn runtime_gap(&self) -> &'a str {
        let batch = self.thread.batch;
        batch.string(batch.stacks[self.stack as usize].runtime_gap)
    }

    pub fn stack_end(&self) -> &'a str {
        let batch = self.thread.batch;
        batch.string(batch.stacks[self.stack as usize].end)
    }

    /// In the order reached, so the last is the current one.
    pub fn phases(&self) -> impl DoubleEndedIterator<Item = &'a str> + Clone + use<'a> {
        let reached = self.annotations.phases_reached as usize;
        self.thread.names(&self.thread.process.phases[..reached])
    }

    pub fn parent_phases(&self) -> impl DoubleEndedIterator<Item = &'a str> + Clone + use<'a> {
        let reached = self.annotations.parent_phases_reached as usize;
        self.thread.names(&self.thread.process.parent_phases[..reached])
    }

    /// Sorted by name.
    pub fn activities(&self) -> Vec<&'a str> {
        let names = self.annotations.activities.iter();
        let mut names: Vec<_> = names.map(|&name| self.thread.batch.string(name)).collect();
        names.sort_unstable();
        names
    }

    /// Sorted by name.
    pub fn values(&self) -> Vec<(&'a str, i64)> {
        let named = |(&name, &value)| (self.thread.batch.string(name), value);
        let mut values: Vec<_> = self.annotations.values.iter().map(named).collect();
        values.sort_unstable();
        values
    }
}

/// Times are of the monotonic clock, and equal for an instant.
pub struct Marker<'a> {
    pub thread: Thread<'a>,
    pub name: &'a str,
    pub start_ns: u64,
    pub end_ns: u64,
    pub late: bool,
    /// It is the part of a backward annotation that lies in earlier batches.
    pub backward: bool,
    /// How long its thread waited for a CPU, where waits were recorded.
    pub queued_ns: Option<u64>,
}

/// Whether profiles of this trigger repeat samples that others hold.
pub(crate) fn is_repeat(trigger: &str) -> bool {
    matches!(trigger, "hang" | "snapshot")
}

fn any_of(wanted: &[String], matches: impl Fn(&str) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(|wanted| matches(wanted))
}

fn allows(wanted: &[String], name: &str) -> bool {
    any_of(wanted, |wanted| lies_under(name, wanted))
}

fn allows_phases<'a>(
    [current, after, before]: [&[String]; 3],
    reached: impl DoubleEndedIterator<Item = &'a str> + Clone,
) -> bool {
    let has_reached = |wanted: &String| reached.clone().any(|name| lies_under(name, wanted));
    any_of(current, |wanted| reached.clone().next_back().is_some_and(|it| lies_under(it, wanted)))
        && after.iter().all(has_reached)
        && !before.iter().any(has_reached)
}

impl Filter {
    /// Shows `visitor` what is selected in a [valid](Batch::validate) batch, and says how many
    /// samples and markers that was. Every reader comes through here, so this is where profiles of
    /// unknown kinds are skipped.
    pub fn visit(&self, batch: &Batch, visitor: &mut (impl Visitor + ?Sized)) -> io::Result<u64> {
        if !self.selects_batch(batch) {
            return Ok(0);
        }
        let batch = &*batch.without_unknown_kinds();
        visitor.batch(batch)?;
        let (mut selected, lists_rows) = (0, visitor.lists_rows());
        let shows_markers = self.kind.is_none_or(|kind| !lists_rows && !kind.is_level());
        for profile in batch.profiles.iter().chain(batch.memory_profiles()) {
            let process = &batch.processes[profile.process as usize];
            let thread = Thread { batch, process, profile };
            let is_usual = lists_rows || !profile.kind().is_memory();
            let is_of_kind = self.kind.map_or(is_usual, |kind| kind == profile.kind());
            let has_markers = shows_markers && !profile.markers.is_empty();
            if (is_of_kind || has_markers) && self.selects_thread(thread) {
                visitor.thread(thread)?;
                let samples = if is_of_kind { self.visit_samples(thread, visitor)? } else { 0 };
                let markers = if has_markers { self.visit_markers(thread, visitor)? } else { 0 };
                selected += samples + if is_of_kind { markers } else { 0 };
            }
        }
        Ok(selected)
    }

    fn visit_samples(
        &self,
        thread: Thread<'_>,
        visitor: &mut (impl Visitor + ?Sized),
    ) -> io::Result<u64> {
        let Thread { batch, profile, .. } = thread;
        let mut annotations = Annotations::default();
        let mut time_ns = profile.ordered.then_some(batch.start_ns);
        let (mut verdict, mut selected) = (None, 0);
        for stored in &profile.samples {
            if let Some(change) = &stored.change {
                annotations.apply(change);
                verdict = None;
            }
            time_ns = time_ns.map(|time| time.saturating_add_signed(stored.time_delta_ns));
            let sample = Sample {
                thread,
                stack: stored.stack,
                count: stored.count,
                weight_ns: stored.weight_ns,
                time_ns,
                annotations: &annotations,
                waker: batch.string(stored.waker),
                wait_class: batch.string(stored.wait_class),
            };
            if *verdict.get_or_insert_with(|| self.selects_annotations(&sample))
                && time_ns.is_none_or(|time| self.selects_time(batch.unix_ns(time)))
            {
                visitor.sample(&sample)?;
                selected += 1;
            }
        }
        Ok(selected)
    }

    /// A marker has the phases of its end. It has no activities, unless it stands for one.
    fn visit_markers(
        &self,
        thread: Thread<'_>,
        visitor: &mut (impl Visitor + ?Sized),
    ) -> io::Result<u64> {
        let Thread { batch, process, profile } = thread;
        let mut selected = 0;
        for stored in &profile.markers {
            let end_ns = batch.start_ns.saturating_add_signed(stored.end_offset_ns);
            let reached = |phases: &[Phase]| phases.partition_point(|it| it.time_ns <= end_ns);
            let (name, late, backward) = (batch.string(stored.name), stored.late, stored.backward);
            if self.selects_time(batch.unix_ns(end_ns))
                && any_of(&self.activities, |wanted| backward && lies_under(name, wanted))
                && self.requests.selects_marker(name, stored)
                && self.selects_phases(thread, reached(&process.phases))
                && self.selects_parent_phases(thread, reached(&process.parent_phases))
            {
                let start_ns = end_ns.saturating_sub(stored.duration_ns);
                visitor.marker(&Marker {
                    thread,
                    name,
                    start_ns,
                    end_ns,
                    late,
                    backward,
                    queued_ns: stored.queued_ns,
                })?;
                selected += 1;
            }
        }
        Ok(selected)
    }

    /// A snapshot's losses and window repeat other batches' too, so all of it is left out.
    fn selects_batch(&self, batch: &Batch) -> bool {
        let is_snapshot = |profile: &Profile| batch.string(profile.trigger) == "snapshot";
        let is_snapshot = !batch.profiles.is_empty() && batch.profiles.iter().all(is_snapshot);
        self.selects_host_and_window(batch) && (!is_snapshot || self.selects_trigger("snapshot"))
    }

    pub(crate) fn selects_host_and_window(&self, batch: &Batch) -> bool {
        allows(&self.hosts, &batch.host)
            && self.since_unix_ns.is_none_or(|since| batch.end_unix_ns > since)
            && self.until_unix_ns.is_none_or(|until| batch.start_unix_ns < until)
    }

    fn selects_trigger(&self, trigger: &str) -> bool {
        if self.triggers.is_empty() { !is_repeat(trigger) } else { allows(&self.triggers, trigger) }
    }

    pub fn selects_type(&self, process_type: &str) -> bool {
        allows(&self.types, process_type)
    }

    pub fn selects_thread(&self, thread: Thread<'_>) -> bool {
        let is_thread = |wanted: &str| {
            lies_under(thread.thread_type(), wanted)
                || lies_under(thread.name(), wanted)
                || (thread.profile.runtime_thread != 0 && lies_under(thread.runtime_name(), wanted))
                || wanted.parse() == Ok(thread.profile.tid)
        };
        let has_attribute = |(key, _): &(String, String)| {
            let value = thread.attributes().find(|(name, _)| name == key);
            let mut wanted = self.attributes.iter().filter(|(name, _)| name == key);
            value.is_some_and(|(_, value)| wanted.any(|(_, wanted)| lies_under(value, wanted)))
        };
        self.selects_trigger(thread.trigger())
            && self.selects_type(thread.process_type())
            && (self.pids.is_empty() || self.pids.contains(&thread.process.pid))
            && any_of(&self.threads, is_thread)
            && self.attributes.iter().all(has_attribute)
    }

    fn selects_annotations(&self, sample: &Sample<'_>) -> bool {
        let Sample { thread, annotations, .. } = *sample;
        let is_open = |wanted: &str| {
            annotations.activities.iter().any(|&name| lies_under(thread.batch.string(name), wanted))
        };
        self.selects_phases(thread, annotations.phases_reached as usize)
            && self.selects_parent_phases(thread, annotations.parent_phases_reached as usize)
            && any_of(&self.activities, is_open)
            && self.requests.selects(thread.batch, annotations)
    }

    /// Whether the time when the process has reached just `reached` of its phases is selected.
    pub fn selects_phases(&self, thread: Thread<'_>, reached: usize) -> bool {
        self.selects_reached(thread.names(&thread.process.phases[..reached]))
    }

    /// The same, by the phases' names.
    pub fn selects_reached<'a>(
        &self,
        reached: impl DoubleEndedIterator<Item = &'a str> + Clone,
    ) -> bool {
        allows_phases([&self.phases, &self.after, &self.before], reached)
    }

    fn selects_parent_phases(&self, thread: Thread<'_>, reached: usize) -> bool {
        let reached = thread.names(&thread.process.parent_phases[..reached]);
        allows_phases([&self.parent_phases, &self.parent_after, &self.parent_before], reached)
    }

    fn selects_time(&self, unix_ns: u64) -> bool {
        self.since_unix_ns.is_none_or(|since| unix_ns >= since)
            && self.until_unix_ns.is_none_or(|until| unix_ns < until)
    }
}
