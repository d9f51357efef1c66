//! Sorts a sealed window's entries into profiles, and writes each with its annotations.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use profiler_common::scheduler::WaitClass;
use profiler_proto::profile::Kind;
use profiler_proto::{self as proto, Annotations, ChangeEncoder};
use rustc_hash::FxHashMap;

use super::backward::Coverage;
use super::batch::{Batches, Draft, ENTRY_BYTES};
use super::entries::{HeldSample, Interval, Role};
use super::intervals::Intervals;
use super::sealed::{Purpose, Sealed};
use super::timeline::entries;
use super::wait_reasons::WaitReasons;
use super::wakers::Wakers;
use crate::labels::annotations::{Activities, Declarations, Phase};
use crate::model::{ImageId, Subject, TASK_PREFIX, Trigger};

/// How many different values one name can have in one process and window.
pub const MAX_DISTINCT_VALUES: usize = 256;

struct Group<'a> {
    subject: &'a Subject,
    kind: Kind,
    samples: Vec<&'a HeldSample>,
    markers: Vec<&'a Interval>,
}

/// In order of first appearance.
#[derive(Default)]
struct Groups<'a> {
    groups: Vec<Group<'a>>,
    by_value: HashMap<(&'a Subject, Kind), usize>,
    by_address: FxHashMap<(usize, Kind), usize>,
    last: usize,
}

impl<'a> Groups<'a> {
    fn of(&mut self, subject: &'a Arc<Subject>, kind: Kind) -> &mut Group<'a> {
        let is_of_last = |last: &Group| std::ptr::eq(last.subject, &**subject) && last.kind == kind;
        if self.groups.get(self.last).is_some_and(is_of_last) {
            return &mut self.groups[self.last];
        }
        let add = || {
            self.groups.push(Group { subject, kind, samples: Vec::new(), markers: Vec::new() });
            self.groups.len() - 1
        };
        let find = || *self.by_value.entry((subject, kind)).or_insert_with(add);
        self.last =
            *self.by_address.entry((Arc::as_ptr(subject).addr(), kind)).or_insert_with(find);
        &mut self.groups[self.last]
    }
}

pub fn write_all(sealed: &Sealed, batches: &mut Batches) {
    let completions = completions_by_thread(sealed);
    let (mut variety, mut reasons) = (Variety::default(), WaitReasons::default());
    let (intervals, wakers) =
        (Intervals::of(&sealed.content), Wakers::of(&sealed.content, &mut reasons));
    for mut group in groups(sealed) {
        let subject = group.subject;
        let image = subject.process.image;
        let declarations = sealed.content.declarations_of(image).cloned().unwrap_or_default();
        // A level is repeated in later windows, which know nothing of this one's intervals.
        let is_level = group.kind.is_level();
        let completed = completions.get(&(image, subject.inner_tid)).filter(|_| !is_level);
        let completed = completed.map_or(&[][..], Vec::as_slice);
        let (mut coverage, mut marked) = (Coverage::new(completed), intervals.of_thread(subject));
        let mut writer = Writer::new(sealed, &group, declarations.until(sealed.span.end_ns));
        group.samples.sort_by_key(|sample| sample.time_ns);
        group.markers.sort_by_key(|marker| marker.end_ns);
        writer.make_room(batches);
        let may_be_plain =
            !writer.ordered && group.kind == Kind::Cpu && completed.is_empty() && !marked.has_any;
        for sample in group.samples {
            writer.make_room(batches);
            let draft = &mut batches.draft;
            if may_be_plain && matches!(sample.activities, Activities::Nothing) {
                writer.add_plain(sample, draft);
                continue;
            }
            let mut annotations =
                annotate(sample, &writer.declarations, &mut coverage, &mut variety, draft);
            let within = |(name, rough_ns)| proto::Within { name: draft.string(name), rough_ns };
            if !is_level {
                annotations.request.within =
                    marked.around(sample).into_iter().map(within).collect();
            }
            draft.backward_left_off += std::mem::take(&mut marked.left_off);
            let stack = if sample.kind.wait().is_some() {
                let reason =
                    reasons.of(sample, marked.has_any, !annotations.request.within.is_empty());
                draft.wait_stack(&sample.stack, wakers.of_wait(sample), reason)
            } else {
                draft.stack(&sample.stack)
            };
            writer.add_sample(sample, stack, annotations, draft);
        }
        for marker in group.markers {
            writer.make_room(batches);
            writer.add_marker(marker, intervals.queued_ns(marker), &mut batches.draft);
        }
        writer.close(&mut batches.draft);
    }
}

fn groups(sealed: &Sealed) -> Vec<Group<'_>> {
    let content = &sealed.content;
    let mut groups = Groups::default();
    for sample in entries(&content.samples).filter(|sample| sealed.holds(sample.time_ns)) {
        // A snapshot is of time, and would take a hang's repeats for more samples.
        let is_left_out =
            sample.subject.trigger == Trigger::Hang || sample.kind.in_batches().is_memory();
        if sealed.purpose == Purpose::Snapshot && is_left_out {
            continue;
        }
        groups.of(&sample.subject, sample.kind.in_batches()).samples.push(sample);
    }
    for marker in entries(&content.markers).filter(|marker| sealed.holds(marker.end_ns)) {
        // In a snapshot the whole annotation reaches its samples.
        if sealed.purpose == Purpose::Window || marker.track.role != Role::SealedPart {
            groups.of(&marker.track.subject, Kind::Cpu).markers.push(marker);
        }
    }
    for (subject, kind, samples) in &sealed.levels {
        groups.of(subject, *kind);
        samples.iter().for_each(|sample| groups.of(&sample.subject, *kind).samples.push(sample));
    }
    let mut seen: HashSet<_> = groups.groups.iter().map(|group| &group.subject.process).collect();
    for presence in entries(&content.presences).filter(|presence| sealed.holds(presence.time_ns)) {
        if seen.insert(&presence.subject.process) {
            groups.of(&presence.subject, Kind::Cpu);
        }
    }
    groups.groups
}

fn completions_by_thread(sealed: &Sealed) -> HashMap<(ImageId, u32), Vec<&Interval>> {
    let mut threads = HashMap::<_, Vec<_>>::new();
    for interval in entries(&sealed.content.completions) {
        let subject = &interval.track.subject;
        threads.entry((subject.process.image, subject.inner_tid)).or_default().push(interval);
    }
    for intervals in threads.values_mut() {
        intervals.sort_by_key(|interval| interval.start_ns());
    }
    threads
}

/// The values that each name has had so far.
#[derive(Default)]
struct Variety<'a>(HashMap<(ImageId, &'a str), HashSet<i64>>);

impl<'a> Variety<'a> {
    fn admits(&mut self, image: ImageId, name: &'a str, value: i64) -> bool {
        let seen = self.0.entry((image, name)).or_default();
        seen.contains(&value) || (seen.len() < MAX_DISTINCT_VALUES && seen.insert(value))
    }
}

fn annotate<'a>(
    sample: &'a HeldSample,
    declarations: &Declarations,
    coverage: &mut Coverage,
    variety: &mut Variety<'a>,
    draft: &mut Draft,
) -> Annotations {
    let reached = |phases: &[Phase]| Phase::reached_by(phases, sample.time_ns) as u32;
    let mut annotations = Annotations {
        phases_reached: reached(&declarations.phases),
        parent_phases_reached: reached(&declarations.parent_phases),
        activities: coverage.at(sample.time_ns).map(|name| draft.string(name)).collect(),
        values: BTreeMap::new(),
        unknown: matches!(sample.activities, Activities::Unknown),
        request: proto::Request::default(),
    };
    draft.backward_left_off += std::mem::take(&mut coverage.left_off);
    if let Activities::Known(open) = &sample.activities {
        annotations.activities.extend(open.activities.iter().map(|name| draft.string(name)));
        if let Some(request) = &open.request {
            annotations
                .request
                .set_ids(request.trace_id, if request.trace_id == 0 { 0 } else { request.span_id });
            let label = |(key, value): &(String, String)| proto::Attribute {
                key: draft.string(key),
                value: draft.string(value),
            };
            annotations.request.labels = request.labels.iter().map(label).collect();
        }
        for (name, value) in open.values.iter().filter(|(name, _)| !name.starts_with(TASK_PREFIX)) {
            if variety.admits(sample.subject.process.image, name, *value) {
                annotations.values.insert(draft.string(name), *value);
            } else {
                draft.values_folded += 1;
            }
        }
    }
    annotations
}

/// What merged samples agree in, beside their annotations.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Alike {
    stack: u32,
    waker: u32,
    wait_class: u32,
}

/// Writes one profile, in as many batches as it takes.
struct Writer<'a> {
    sealed: &'a Sealed,
    subject: &'a Subject,
    kind: Kind,
    declarations: Declarations,
    ordered: bool,
    part: Part,
}

/// The part of a profile that is in the present batch.
#[derive(Default)]
struct Part {
    changes: ChangeEncoder,
    previous_ns: Option<u64>,
    samples: Vec<proto::Sample>,
    /// Counts and weights. Sorting by annotations keeps their changes few.
    merged: BTreeMap<Annotations, BTreeMap<Alike, (u64, u64)>>,
    /// The same for CPU samples that have only phases: by how many of the two kinds, and by their
    /// stack's address. Each has that stack's index first.
    plain: FxHashMap<([u32; 2], usize), (u32, u64, u64)>,
    markers: Vec<proto::Marker>,
}

impl<'a> Writer<'a> {
    fn new(sealed: &'a Sealed, group: &Group<'a>, declarations: Declarations) -> Self {
        let Group { subject, kind, .. } = *group;
        let ordered = (subject.ordered || sealed.purpose == Purpose::Snapshot) && !kind.is_memory();
        Self { sealed, subject, kind, declarations, ordered, part: Part::default() }
    }

    fn make_room(&mut self, batches: &mut Batches) {
        if batches.is_full() {
            let Part { samples, merged, plain, markers, .. } = &self.part;
            if samples.len() + merged.len() + plain.len() + markers.len() > 0 {
                self.close(&mut batches.draft);
            }
            if !batches.draft.profiles.is_empty() {
                batches.start_another();
            }
        }
    }

    /// Most samples are of this kind, and need no [`Annotations`] of their own.
    fn add_plain(&mut self, sample: &HeldSample, draft: &mut Draft) {
        let reached = |phases: &[Phase]| Phase::reached_by(phases, sample.time_ns) as u32;
        let Declarations { phases, parent_phases, .. } = &self.declarations;
        let key = ([reached(phases), reached(parent_phases)], Arc::as_ptr(&sample.stack).addr());
        draft.unwound_in_kernel +=
            u64::from(sample.unwound_in_kernel && self.trigger() != Trigger::Hang);
        let (_, count, weight_ns) = self.part.plain.entry(key).or_insert_with(|| {
            draft.bytes += ENTRY_BYTES;
            (draft.stack(&sample.stack), 0, 0)
        });
        (*count, *weight_ns) = (*count + 1, *weight_ns + sample.weight_ns);
    }

    fn add_sample(
        &mut self,
        sample: &HeldSample,
        stack: u32,
        annotations: Annotations,
        draft: &mut Draft,
    ) {
        let (waker, wait_class) = match sample.kind.wait() {
            Some(wait) => {
                (draft.string(&wait.waker), draft.string(WaitClass::name_of(wait.class.into())))
            }
            None => (0, 0),
        };
        draft.unwound_in_kernel +=
            u64::from(sample.unwound_in_kernel && self.trigger() != Trigger::Hang);
        let Annotations { values, activities, request, .. } = &annotations;
        let bytes = ENTRY_BYTES * (1 + values.len())
            + 4 * activities.len()
            + prost::Message::encoded_len(request);
        let part = &mut self.part;
        if self.ordered {
            let previous_ns = part.previous_ns.replace(sample.time_ns);
            draft.bytes += bytes;
            part.samples.push(proto::Sample {
                stack,
                count: 1,
                weight_ns: sample.weight_ns,
                time_delta_ns: since(previous_ns.unwrap_or(self.sealed.start_ns()), sample.time_ns),
                change: part.changes.encode(&annotations),
                waker,
                wait_class,
            });
        } else {
            let alike = Alike { stack, waker, wait_class };
            let (count, weight_ns) =
                part.merged.entry(annotations).or_default().entry(alike).or_default();
            draft.bytes += if *count == 0 { bytes } else { 0 };
            *count += 1;
            *weight_ns += sample.weight_ns;
        }
    }

    fn add_marker(&mut self, marker: &Interval, queued_ns: Option<u64>, draft: &mut Draft) {
        let (start_ns, name) = (self.sealed.start_ns(), &*marker.track.name);
        draft.bytes += ENTRY_BYTES;
        self.part.markers.push(proto::Marker {
            name: draft.string(name.strip_prefix(TASK_PREFIX).unwrap_or(name)),
            end_offset_ns: since(start_ns, marker.end_ns),
            duration_ns: marker.duration_ns,
            late: marker.end_ns <= start_ns,
            backward: marker.track.role == Role::SealedPart,
            queued_ns,
        });
    }

    fn close(&mut self, draft: &mut Draft) {
        let Part { mut changes, mut samples, mut merged, plain, markers, .. } =
            std::mem::take(&mut self.part);
        for (([phases_reached, parent_phases_reached], _), (stack, count, weight_ns)) in plain {
            let annotations =
                Annotations { phases_reached, parent_phases_reached, ..Annotations::default() };
            let alike = Alike { stack, waker: 0, wait_class: 0 };
            let sum = merged.entry(annotations).or_default().entry(alike).or_default();
            *sum = (sum.0 + count, sum.1 + weight_ns);
        }
        for (annotations, by_stack) in merged {
            samples.extend(by_stack.into_iter().map(|(alike, (count, weight_ns))| proto::Sample {
                stack: alike.stack,
                count,
                weight_ns,
                time_delta_ns: 0,
                change: changes.encode(&annotations),
                waker: alike.waker,
                wait_class: alike.wait_class,
            }));
        }
        let profile = proto::Profile {
            process: draft.process(&self.subject.process, &self.declarations),
            tid: self.subject.tid,
            thread_name: draft.string(&self.subject.thread_name),
            thread_type: draft.string(&self.subject.thread_type),
            trigger: draft.string(self.trigger().name()),
            kind: self.kind.into(),
            ordered: self.ordered,
            samples,
            markers,
            runtime_thread: draft
                .string(self.subject.runtime_thread.as_deref().unwrap_or_default()),
        };
        draft.bytes += 2 * ENTRY_BYTES;
        draft.profiles.push(profile);
    }

    fn trigger(&self) -> Trigger {
        match self.sealed.purpose {
            Purpose::Window => self.subject.trigger,
            Purpose::Snapshot => Trigger::Snapshot,
        }
    }
}

fn since(earlier_ns: u64, time_ns: u64) -> i64 {
    time_ns.wrapping_sub(earlier_ns) as i64
}
