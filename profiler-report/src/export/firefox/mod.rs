//! The Firefox Profiler's processed format, which Perfetto reads too.
//!
//! It is a timeline, so every sample is kept until the end. Samples of an aggregated profile have
//! no times: they are laid end to end, inside their batch and their phase.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use fxprof_processed_profile as fx;
use fxprof_processed_profile::{CategoryColor, MarkerTiming, Timestamp};
use profiler_proto::Batch;
use profiler_proto::frame::Kind;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::frames::runtimes::is_runtime_module;
use crate::stacks::{StackId, Stacks};
use crate::summary::Weight;
use crate::{Marker, Sample, Thread, Visitor};

const NS_PER_MS: u64 = 1_000_000;
/// In all threads' call trees together. Each takes about 35 bytes while the file is made.
const MAX_TREE_NODES: usize = 8_000_000;

/// Times are of the wall clock, which hosts share.
#[derive(Default)]
pub struct Firefox {
    /// Shows waits instead of CPU time.
    off_cpu: bool,
    stacks: Stacks,
    /// By pid, id and type.
    processes: BTreeMap<(u32, String, String), Process>,
    span: Option<(u64, u64)>,
    period_ns: u64,
    current: Option<((u32, String, String), u32)>,
    /// Where the next sample with no time goes, for each count of phases reached.
    cursors: FxHashMap<usize, u64>,
    has_invented_times: bool,
}

#[derive(Default)]
struct Process {
    start: u64,
    last_seen: u64,
    phases: Vec<(String, u64)>,
    threads: BTreeMap<u32, Track>,
}

#[derive(Default)]
struct Track {
    name: String,
    samples: Vec<(u64, StackId, Weight)>,
    markers: Vec<(String, u64, u64)>,
}

impl Firefox {
    pub fn new(off_cpu: bool) -> Self {
        Self { off_cpu, ..Self::default() }
    }

    /// Whether some samples had no time of their own.
    pub fn has_invented_times(&self) -> bool {
        self.has_invented_times
    }

    fn track(&mut self) -> &mut Track {
        let (process, tid) = self.current.as_ref().expect("a thread comes first");
        let process = self.processes.get_mut(process).expect("entered with its thread");
        process.threads.entry(*tid).or_default()
    }

    fn invent_time(&mut self, sample: &Sample<'_>) -> u64 {
        self.has_invented_times = true;
        let Thread { batch, process, .. } = sample.thread;
        let reached = sample.annotations.phases_reached as usize;
        let start = process.phases[..reached].last().map_or(process.start_ns, |it| it.time_ns);
        let end = process.phases.get(reached).map_or(batch.end_ns, |next| next.time_ns);
        let cursor = self.cursors.entry(reached).or_insert(start.max(batch.start_ns));
        let time = (*cursor).min(end.saturating_sub(1));
        *cursor = cursor.saturating_add(sample.weight_ns);
        time
    }

    /// The size of the thread's call tree, found without building it.
    fn tree_nodes(&self, track: &Track) -> usize {
        let path = |&stack: &StackId| self.stacks.calls(stack).iter().rev();
        let stacks = FxHashSet::from_iter(track.samples.iter().map(|sample| sample.1));
        let mut stacks = Vec::from_iter(stacks);
        stacks.sort_unstable_by(|one, other| path(one).cmp(path(other)));
        let shared = |[one, other]: &[StackId; 2]| {
            path(one).zip(path(other)).take_while(|(one, other)| one == other).count()
        };
        let all: usize = stacks.iter().map(|stack| path(stack).len()).sum();
        all - stacks.array_windows().map(shared).sum::<usize>()
    }

    pub fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        let tracks = self.processes.values().flat_map(|process| process.threads.values());
        let nodes: usize = tracks.clone().map(|track| self.tree_nodes(track)).sum();
        if nodes > MAX_TREE_NODES {
            let message = format!(
                "the call trees would have {nodes} nodes, and the Firefox export takes \
                 {MAX_TREE_NODES}: select less with filters, or use --format folded or pprof"
            );
            return Err(io::Error::new(io::ErrorKind::OutOfMemory, message));
        }
        let first_sample = tracks.flat_map(|track| &track.samples).map(|sample| sample.0).min();
        let origin = self.span.unwrap_or_default().0.min(first_sample.unwrap_or(u64::MAX));
        let mut builder = Builder::new(&self.stacks, origin, self.period_ns, self.off_cpu);
        for ((pid, _, process_type), process) in self.processes {
            builder.add_process(pid, &process_type, process);
        }
        // Without these the viewer shows only the time that has samples, and hides the markers
        // outside it. The crate cannot write them.
        let end_ms = self.span.unwrap_or_default().1.saturating_sub(origin) as f64 / 1e6;
        write!(out, r#"{OPENING}"profilingStartTime":0,"profilingEndTime":{end_ms},"#)?;
        let rest = After { written: OPENING.as_bytes(), out };
        Ok(serde_json::to_writer(rest, &builder.profile)?)
    }
}

const OPENING: &str = r#"{"meta":{"#;

/// Passes on a text whose beginning has been written already.
struct After<'a> {
    written: &'a [u8],
    out: &'a mut dyn Write,
}

impl Write for After<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.written.is_empty() {
            return self.out.write(bytes);
        }
        let length = bytes.len().min(self.written.len());
        self.written = self.written.strip_prefix(&bytes[..length]).expect("`meta` comes first");
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl Visitor for Firefox {
    fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        let (start, end) = self.span.unwrap_or((u64::MAX, 0));
        self.span = Some((start.min(batch.start_unix_ns), end.max(batch.end_unix_ns)));
        self.period_ns = self.period_ns.max(batch.period_ns);
        self.stacks.begin_batch(batch);
        Ok(())
    }

    fn thread(&mut self, thread: Thread<'_>) -> io::Result<()> {
        let Thread { batch, process: stored, profile } = thread;
        let key = (stored.pid, thread.process_id().to_owned(), thread.process_type().to_owned());
        let start = batch.unix_ns(stored.start_ns);
        let process =
            self.processes.entry(key.clone()).or_insert(Process { start, ..Process::default() });
        process.last_seen = process.last_seen.max(batch.end_unix_ns);
        let new_phases = stored.phases.iter().skip(process.phases.len());
        process
            .phases
            .extend(new_phases.map(|it| (batch.string(it.name).into(), batch.unix_ns(it.time_ns))));
        self.current = Some((key, profile.tid));
        self.cursors.clear();
        self.track().name = thread.shown_name().into();
        Ok(())
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        if sample.thread.is_off_cpu() == self.off_cpu {
            let batch = sample.thread.batch;
            let time = batch.unix_ns(sample.time_ns.unwrap_or_else(|| self.invent_time(sample)));
            let stack = self.stacks.add(batch, sample.stack);
            self.track().samples.push((time, stack, Weight::of(sample)));
        }
        Ok(())
    }

    fn marker(&mut self, marker: &Marker<'_>) -> io::Result<()> {
        let [start, end] =
            [marker.start_ns, marker.end_ns].map(|it| marker.thread.batch.unix_ns(it));
        self.track().markers.push((marker.name.into(), start, end));
        Ok(())
    }
}

struct Builder<'a> {
    profile: fx::Profile,
    stacks: &'a Stacks,
    origin: u64,
    off_cpu: bool,
    user: fx::CategoryHandle,
    inlined: fx::CategoryHandle,
    kernel: fx::CategoryHandle,
    jit: fx::CategoryHandle,
    phase: MarkerKind,
    marker: MarkerKind,
}

type MarkerKind = (fx::MarkerTypeHandle, fx::CategoryHandle);

/// A marker that has a name and nothing more.
struct Named(MarkerKind, fx::StringHandle);

impl fx::Marker for Named {
    fn marker_type(&self, _: &mut fx::Profile) -> fx::MarkerTypeHandle {
        self.0.0
    }

    fn name(&self, _: &mut fx::Profile) -> fx::StringHandle {
        self.1
    }

    fn category(&self, _: &mut fx::Profile) -> fx::CategoryHandle {
        self.0.1
    }

    fn string_field_value(&self, _: u32) -> fx::StringHandle {
        unreachable!("the schema has no fields")
    }

    fn number_field_value(&self, _: u32) -> f64 {
        unreachable!("the schema has no fields")
    }
}

fn marker_kind(profile: &mut fx::Profile, name: &str, color: CategoryColor) -> MarkerKind {
    use fx::MarkerLocations as Shown;
    let schema = fx::RuntimeSchemaMarkerSchema {
        type_name: name.into(),
        description: None,
        locations: Shown::MARKER_CHART | Shown::MARKER_TABLE | Shown::TIMELINE_OVERVIEW,
        chart_label: Some("{marker.name}".into()),
        tooltip_label: None,
        table_label: None,
        fields: Vec::new(),
        graphs: Vec::new(),
    };
    (profile.register_marker_type(schema), profile.add_category(name, color))
}

impl<'a> Builder<'a> {
    fn new(stacks: &'a Stacks, origin: u64, period_ns: u64, off_cpu: bool) -> Self {
        let reference = Duration::from_nanos(origin);
        let mut profile = fx::Profile::new(
            "phaseprof",
            fx::ReferenceTimestamp::from_duration_since_unix_epoch(reference),
            fx::SamplingInterval::from_nanos(if period_ns == 0 { NS_PER_MS } else { period_ns }),
        );
        profile.set_symbolicated(true);
        Self {
            user: profile.add_category("User", CategoryColor::Yellow),
            inlined: profile.add_category("Inlined", CategoryColor::LightBlue),
            kernel: profile.add_category("Kernel", CategoryColor::Orange),
            jit: profile.add_category("JIT", CategoryColor::Green),
            phase: marker_kind(&mut profile, "Phase", CategoryColor::Purple),
            marker: marker_kind(&mut profile, "Marker", CategoryColor::Blue),
            profile,
            stacks,
            origin,
            off_cpu,
        }
    }

    fn time(&self, unix_ns: u64) -> Timestamp {
        Timestamp::from_nanos_since_reference(unix_ns.saturating_sub(self.origin))
    }

    /// A phase is an interval on the main thread, or on the first where that has no samples.
    fn add_process(&mut self, pid: u32, process_type: &str, process: Process) {
        let start = self.time(process.start);
        let handle = self.profile.add_process(process_type, pid, start);
        let threads = process.threads.into_iter();
        let mut threads: Vec<_> =
            threads.filter(|(_, it)| it.samples.len() + it.markers.len() > 0).collect();
        threads.sort_by_key(|&(tid, _)| tid != pid);
        for (index, (tid, track)) in threads.into_iter().enumerate() {
            let thread = self.profile.add_thread(handle, tid, start, tid == pid);
            self.add_track(thread, track);
            if index == 0 {
                let ends =
                    process.phases.iter().skip(1).map(|next| next.1).chain([process.last_seen]);
                for ((name, start), end) in process.phases.iter().zip(ends) {
                    self.add_marker(thread, self.phase, name, *start, end);
                }
            }
        }
    }

    fn add_track(&mut self, thread: fx::ThreadHandle, mut track: Track) {
        self.profile.set_thread_name(thread, &track.name);
        self.profile.set_thread_show_markers_in_timeline(thread, true);
        if self.off_cpu {
            self.profile.set_thread_samples_weight_type(thread, fx::WeightType::TracingMs);
        }
        track.samples.sort_by_key(|sample| sample.0);
        let (mut handles, mut spare_ns) = (FxHashMap::default(), 0_u64);
        for (time, stack, weight) in track.samples {
            let stack = *handles.entry(stack).or_insert_with(|| self.add_stack(thread, stack));
            let (cpu_ns, weight) = if self.off_cpu {
                // Weights are whole milliseconds, so the rest is carried to the next wait.
                let waited_ns = spare_ns.saturating_add(weight.ns);
                spare_ns = waited_ns % NS_PER_MS;
                (0, waited_ns / NS_PER_MS)
            } else {
                (weight.ns, weight.samples)
            };
            let (cpu, weight) =
                (fx::CpuDelta::from_nanos(cpu_ns), weight.try_into().unwrap_or(i32::MAX));
            self.profile.add_sample(thread, self.time(time), stack, cpu, weight);
        }
        for (name, start, end) in track.markers {
            self.add_marker(thread, self.marker, &name, start, end);
        }
    }

    fn add_stack(&mut self, thread: fx::ThreadHandle, stack: StackId) -> Option<fx::StackHandle> {
        let stacks = self.stacks;
        stacks.calls(stack).iter().rev().fold(None, |caller, call| {
            let function = stacks.function(call.function());
            let category = match function.kind {
                Kind::Kernel => self.kernel,
                Kind::Jit => self.jit,
                Kind::User if call.is_inlined() => self.inlined,
                Kind::User => self.user,
            };
            // The crate has no other place for a file. The viewer can show scripts' frames alone.
            let (label, flags) = match is_runtime_module(&function.path) {
                true => (&format!("{} ({})", function.name, function.file), fx::FrameFlags::IS_JS),
                false => (&function.name, fx::FrameFlags::empty()),
            };
            let frame = fx::FrameInfo {
                frame: fx::Frame::Label(self.profile.intern_string(label)),
                category_pair: category.into(),
                flags,
            };
            let frame = self.profile.intern_frame(thread, frame);
            Some(self.profile.intern_stack(thread, caller, frame))
        })
    }

    fn add_marker(
        &mut self,
        thread: fx::ThreadHandle,
        kind: MarkerKind,
        name: &str,
        start: u64,
        end: u64,
    ) {
        let timing = if start < end {
            MarkerTiming::Interval(self.time(start), self.time(end))
        } else {
            MarkerTiming::Instant(self.time(start))
        };
        let name = self.profile.intern_string(name);
        self.profile.add_marker(thread, timing, Named(kind, name));
    }
}
