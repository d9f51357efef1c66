//! The Firefox Profiler's processed format, which Perfetto reads too.
//!
//! It is a timeline, so every sample is kept until the end. Samples of an aggregated profile have
//! no times: they are laid end to end, inside their batch and their phase.

mod document;
mod lined_stacks;
mod tables;

use std::collections::BTreeMap;
use std::io::{self, Write};

use profiler_proto::Batch;
use rustc_hash::{FxHashMap, FxHashSet};

use self::document::Document;
use self::lined_stacks::{LinedStack, LinedStacks};
use crate::summary::Weight;
use crate::{Marker, Sample, Thread, Visitor};

/// In all threads' call trees together. Each takes about 35 bytes while the file is made.
const MAX_TREE_NODES: usize = 8_000_000;

/// Times are of the wall clock, which hosts share.
#[derive(Default)]
pub struct Firefox {
    /// Shows waits instead of CPU time.
    off_cpu: bool,
    stacks: LinedStacks,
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
    samples: Vec<(u64, LinedStack, Weight)>,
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
        let path = |&stack: &LinedStack| self.stacks.calls(stack).rev();
        let stacks = FxHashSet::from_iter(track.samples.iter().map(|sample| sample.1));
        let mut stacks = Vec::from_iter(stacks);
        stacks.sort_unstable_by(|one, other| path(one).cmp(path(other)));
        let shared = |[one, other]: &[LinedStack; 2]| {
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
        let (start, end) = self.span.unwrap_or_default();
        let origin = start.min(first_sample.unwrap_or(u64::MAX));
        let mut document =
            Document::begin(out, &self.stacks, origin..end, self.period_ns, self.off_cpu)?;
        let mut processes = Vec::from_iter(self.processes);
        processes.sort_by_key(|(_, process)| process.start.max(origin));
        for ((pid, _, process_type), process) in processes {
            document.add_process(pid, &process_type, process)?;
        }
        document.end()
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
