//! Feeds a recorder with made-up events, and reads its batches back as plain values.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use profiler_common::region::doorbell::{MAX_TEXT, Message, kind};
use profiler_common::region::state::{State, Value};
use profiler_common::region::{MAGIC, NameId, VERSION};
use profiler_common::stack_end::StackEnd;
use profiler_proto::Batch;

use crate::host::region::{Record, RecordKind};
use crate::labels::annotations::Annotations;
use crate::labels::logs::{Logs, Subjects};
use crate::model::*;
use crate::window::{Reach, Recorder, Sealed, Settings};

pub const START: u64 = 1000;
pub const APP: ImageId = ImageId(1);
/// The labels refuse it.
pub const UNSELECTED: ImageId = ImageId(99);

pub struct Rig {
    pub recorder: Recorder,
    pub annotations: Annotations,
    logs: Logs,
    pub ordered: bool,
}

pub fn subject(image: ImageId, tid: u32, ordered: bool) -> Arc<Subject> {
    let process = Arc::new(ProcessLabel {
        image,
        pid: image.0 as u32,
        id: format!("process-{}", image.0),
        process_type: "worker".into(),
        name: "app".into(),
        executable: "/bin/app".into(),
        start_ns: START,
        attributes: vec![("unit", "app.service".into())],
        configured_attributes: Default::default(),
        environment_attributes: Default::default(),
    });
    let (thread_name, thread_type, trigger) = ("app".into(), "main".into(), Trigger::Manual);
    Arc::new(Subject {
        process,
        tid,
        inner_tid: tid,
        thread_name,
        runtime_thread: None,
        thread_type,
        trigger,
        ordered,
        off_cpu: false,
    })
}

fn stack(function: &str) -> Arc<Stack> {
    let line = Line::of(function.into());
    let naming = Naming { module: Arc::default(), offset: 0, lines: Ok([line].into()) };
    let frame = Frame::named(FrameKind::User, naming);
    Arc::new(Stack { frames: [Arc::new(frame)].into(), ..Stack::empty(StackEnd::Root) })
}

pub fn id_of(name: &str) -> NameId {
    profiler_common::region::names::id_of(name.as_bytes())
}

pub fn message(kind: u32, text: &str, value: &str) -> Message {
    let padded = |text: &str| std::array::from_fn(|i| *text.as_bytes().get(i).unwrap_or(&0));
    let (text_bytes, value_bytes): ([u8; MAX_TEXT], _) = (padded(text), padded(value));
    Message {
        version: VERSION,
        kind,
        region: 0,
        region_len: 0,
        time_ns: 0,
        name: id_of(text),
        index: 0,
        text_len: text.len() as u16,
        value_len: value.len() as u16,
        text: text_bytes,
        value: value_bytes,
    }
}

pub fn state(activities: &[&str], values: &[(&str, i64)]) -> State {
    let mut state = State::default();
    state.process.magic = MAGIC;
    for (entry, name) in state.thread.open.activities.iter_mut().zip(activities) {
        *entry = id_of(name);
    }
    for (entry, &(name, value)) in state.thread.open.values.iter_mut().zip(values) {
        *entry = Value { name: id_of(name), value };
    }
    state
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut Settings)) -> Self {
        let history = Reach { bytes: 64 << 20, age: Duration::MAX };
        let mut settings = Settings { history, ..Settings::new("host", START, 10) };
        adjust(&mut settings);
        let (annotations, logs) = Default::default();
        let mut rig = Self { recorder: Recorder::new(settings), annotations, logs, ordered: true };
        rig.start(APP, Origin::Found { parent: None });
        rig
    }

    pub fn start(&mut self, image: ImageId, origin: Origin) {
        self.annotations.started(image, image.0 as u32, origin);
    }

    pub fn intern(&mut self, image: ImageId, names: &[&str]) {
        for name in names {
            self.annotations.announced(image, START, &message(kind::NAME, name, ""));
        }
    }

    pub fn phase(&mut self, image: ImageId, name: &str, time_ns: u64) {
        self.intern(image, &[name]);
        let message = Message { time_ns, ..message(kind::PHASE, name, "") };
        self.annotations.announced(image, time_ns, &message);
    }

    pub fn sample(&mut self, image: ImageId, tid: u32, time_ns: u64) {
        self.sample_of(image, tid, time_ns, "work", Annotated::NoRegion);
    }

    pub fn doing(&mut self, image: ImageId, time_ns: u64, state: State) {
        self.sample_of(image, 1, time_ns, "work", Annotated::Read(state.into()));
    }

    pub fn sample_of(&mut self, image: ImageId, tid: u32, at: u64, leaf: &str, with: Annotated) {
        let activities = self.annotations.activities(image, &with);
        let sample = Sample {
            subject: subject(image, tid, self.ordered),
            time_ns: at,
            weight_ns: 10,
            stack: stack(leaf),
            unwound_in_kernel: true,
            annotated: with,
            request: None,
            kind: SampleKind::Cpu,
        };
        self.recorder.add(sample, activities);
    }

    pub fn mark(&mut self, image: ImageId, tid: u32, name: &str, start_ns: u64, end_ns: u64) {
        self.intern(image, &[name]);
        let (name, kind) = (id_of(name), RecordKind::Interval);
        self.logs.receive(image, Record { inner_tid: tid, kind, name, start_ns, end_ns });
    }

    pub fn completed(&mut self, tid: u32, name: &str, start_ns: u64, end_ns: u64) {
        self.intern(APP, &[name]);
        let (name, kind) = (id_of(name), RecordKind::Completed);
        self.logs.receive(APP, Record { inner_tid: tid, kind, name, start_ns, end_ns });
    }

    pub fn cut(&mut self, end_ns: u64) -> Seen {
        self.release_logs(end_ns);
        let sealed = self.recorder.cut(end_ns, end_ns + 1_000_000, &self.annotations);
        self.annotations.forget_ended(end_ns);
        Seen::of(sealed)
    }

    pub fn snapshot(&mut self, last_ns: u64, cut_ns: u64) -> Sealed {
        self.release_logs(cut_ns);
        self.recorder.snapshot(Duration::from_nanos(last_ns), cut_ns, cut_ns, &self.annotations)
    }

    fn release_logs(&mut self, end_ns: u64) {
        self.recorder.advance(end_ns);
        let mut subjects = AllButOne { ordered: self.ordered, known: BTreeMap::new() };
        self.logs.settle(end_ns, &mut self.annotations, &mut subjects);
        self.logs.done.drain(..).for_each(|logged| self.recorder.enter(logged));
    }
}

struct AllButOne {
    ordered: bool,
    known: BTreeMap<(ImageId, u32), Arc<Subject>>,
}

impl Subjects for AllButOne {
    fn subject(&mut self, image: ImageId, tid: u32, _: u64) -> Option<Arc<Subject>> {
        let known =
            self.known.entry((image, tid)).or_insert_with(|| subject(image, tid, self.ordered));
        (image != UNSELECTED).then(|| known.clone())
    }

    fn was_profiled(&self, image: ImageId) -> bool {
        image != UNSELECTED
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SeenSample {
    pub pid: u32,
    pub tid: u32,
    pub time_ns: Option<u64>,
    pub leaf: String,
    pub phases: Vec<String>,
    pub parent_phases: Vec<String>,
    pub activities: Vec<String>,
    pub values: BTreeMap<String, i64>,
    pub unknown: bool,
    pub count: u64,
    pub weight_ns: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SeenMarker {
    pub pid: u32,
    pub tid: u32,
    pub end_ns: u64,
    pub start_ns: u64,
    pub name: String,
    pub late: bool,
    pub backward: bool,
}

#[derive(Default)]
pub struct Seen {
    pub batches: Vec<Batch>,
    /// Sorted, as are the markers.
    pub samples: Vec<SeenSample>,
    pub markers: Vec<SeenMarker>,
}

impl Seen {
    /// Checks that every batch survives the wire, and balances its books.
    pub fn of(sealed: Sealed) -> Self {
        let mut seen = Self::default();
        for batch in sealed.into_batches() {
            let batch = profiler_proto::decode_body(&profiler_proto::encode_body(&batch)).unwrap();
            assert!(batch.is_balanced());
            batch.profiles.iter().for_each(|profile| seen.read(&batch, profile));
            seen.batches.push(batch);
        }
        seen.samples.sort();
        seen.markers.sort();
        seen
    }

    pub fn lost(&self, reason: &str) -> u64 {
        let losses = self.batches.iter().flat_map(|batch| &batch.lost);
        losses.filter(|loss| loss.reason == reason).map(|loss| loss.count).sum()
    }

    /// One list of each sample, as words.
    pub fn each(&self, list: impl Fn(&SeenSample) -> &Vec<String>) -> Vec<String> {
        self.samples.iter().map(|sample| list(sample).join(" ")).collect()
    }

    fn read(&mut self, batch: &Batch, profile: &profiler_proto::Profile) {
        let process = &batch.processes[profile.process as usize];
        let (pid, tid) = (process.pid, profile.tid);
        let text = |index| batch.string(index).to_owned();
        let first = |phases: &[profiler_proto::Phase], count| {
            phases[..count as usize].iter().map(|phase| text(phase.name)).collect()
        };
        for read in batch.samples(profile) {
            let (sample, with) = (read.sample, read.annotations);
            let leaf = &batch.frames[batch.stacks[sample.stack as usize].frames[0] as usize];
            let mut activities: Vec<_> = with.activities.iter().copied().map(text).collect();
            activities.sort();
            self.samples.push(SeenSample {
                pid,
                tid,
                time_ns: read.time_ns,
                leaf: text(leaf.lines[0].function),
                phases: first(&process.phases, with.phases_reached),
                parent_phases: first(&process.parent_phases, with.parent_phases_reached),
                activities,
                values: with.values.iter().map(|(&name, &value)| (text(name), value)).collect(),
                unknown: with.unknown,
                count: sample.count,
                weight_ns: sample.weight_ns,
            });
        }
        for marker in &profile.markers {
            let end_ns = batch.start_ns.saturating_add_signed(marker.end_offset_ns);
            let (start_ns, name) = (end_ns - marker.duration_ns, text(marker.name));
            let (late, backward) = (marker.late, marker.backward);
            self.markers.push(SeenMarker { pid, tid, end_ns, start_ns, name, late, backward });
        }
    }
}
