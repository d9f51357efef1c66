//! A fleet's batches, each a random draw from one recording at a high rate.
//!
//! Stacks, names, types and threads are the recording's. Hosts, times, two phases and a version are
//! made up. A host sends what half a busy CPU gives at 99 Hz.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::process::Stdio;
use std::time::UNIX_EPOCH;

use anyhow::{Context as _, Result};
use profiler_proto::file::Reader;
use profiler_proto::{
    Attribute, Batch, Change, Frame, Line, Module, Phase, Process, Profile, Sample, Stack, Tables,
    encode_body,
};
use profiler_tests::phaseprof;
use profiler_tests::process::{Running, stdout_of};

use super::HOUR_NS;
use crate::bench::services::start_postgres;

pub const WINDOW_NS: u64 = 10_000_000_000;
pub const SAMPLES_PER_BATCH: u64 = 500;
pub const PHASE: &str = "serve";
const PERIOD_NS: u64 = 1_000_000_000 / 99;

pub struct Recording(Batch);

impl Recording {
    pub fn make() -> Result<Self> {
        record().map(Self)
    }
}

pub struct Fleet {
    pub hosts: u64,
    pub length_ns: u64,
    /// In order of time.
    pub bodies: Vec<Vec<u8>>,
    pub end_unix_ns: u64,
    pub distinct_stacks: usize,
    pub busiest_type: String,
    /// Of that type, in [`PHASE`].
    pub selected_samples: u64,
}

impl Fleet {
    /// It ends on an hour that is over.
    pub fn new(Recording(recording): &Recording, hosts: u64, windows: u64) -> Result<Self> {
        let (mut pool, mut by_type) = (Vec::new(), BTreeMap::<_, u64>::new());
        for (index, profile) in recording.profiles.iter().enumerate() {
            for sample in &profile.samples {
                pool.extend(vec![(index, sample.stack); sample.count as usize]);
                *by_type.entry(type_of(recording, profile)).or_default() += sample.count;
            }
        }
        let busiest = by_type.into_iter().max_by_key(|&(_, samples)| samples);
        let mut fleet = Self {
            hosts,
            length_ns: windows * WINDOW_NS,
            bodies: Vec::new(),
            end_unix_ns: (UNIX_EPOCH.elapsed()?.as_secs() - 60) / 3600 * HOUR_NS,
            distinct_stacks: recording.stacks.len(),
            busiest_type: busiest.context("the recording is empty")?.0.into(),
            selected_samples: 0,
        };
        let mut random = fastrand::Rng::with_seed(8);
        for (window, host) in (0..windows * hosts).map(|index| (index / hosts, index % hosts)) {
            let is_serving = (window + host) % 18 != 0;
            let mut drawn = Drawn::new();
            for _ in 0..SAMPLES_PER_BATCH {
                let (profile, stack) = pool[random.usize(..pool.len())];
                *drawn.entry(profile).or_default().entry(stack).or_default() += 1;
                let process_type = type_of(recording, &recording.profiles[profile]);
                fleet.selected_samples +=
                    u64::from(is_serving && process_type == fleet.busiest_type);
            }
            let start_unix_ns = fleet.end_unix_ns - (windows - window) * WINDOW_NS;
            let period_ns = PERIOD_NS * 98 / 100 + random.u64(..PERIOD_NS / 25);
            let copier = Copier { from: recording, tables: Tables::new(), frames: HashMap::new() };
            fleet.bodies.push(encode_body(&Batch {
                id: random.u128(..).to_le_bytes().into(),
                host: format!("db{host}"),
                start_ns: window * WINDOW_NS,
                end_ns: (window + 1) * WINDOW_NS,
                start_unix_ns,
                end_unix_ns: start_unix_ns + WINDOW_NS,
                ..copier.batch(&drawn, period_ns, is_serving, host)
            }));
        }
        Ok(fleet)
    }

    pub fn mean_body_bytes(&self) -> f64 {
        self.bodies.iter().map(Vec::len).sum::<usize>() as f64 / self.bodies.len() as f64
    }
}

fn type_of<'a>(batch: &'a Batch, profile: &Profile) -> &'a str {
    batch.string(batch.processes[profile.process as usize].r#type)
}

fn record() -> Result<Batch> {
    let folder = tempfile::tempdir()?;
    let (postgres, server) = start_postgres(folder.path());
    let mut pgbench = postgres.client("pgbench");
    pgbench.args(["-c", "8", "-T", "8"]).stdout(Stdio::null()).stderr(Stdio::null());
    let mut load = Running::start(&mut pgbench);
    fs::write(folder.path().join("types.toml"), "rule_sets = ['postgresql']")?;
    let words = "record -F 1999 -d 6s --config types.toml --type client -o recording.pb -p";
    let pids = format!("{},{}", server.pid(), load.pid());
    stdout_of(phaseprof().args(words.split(' ')).arg(pids).current_dir(&folder));
    load.0.wait()?;
    let batches: Result<Vec<_>, _> = Reader::open(folder.path().join("recording.pb"))?.collect();
    batches?.into_iter().max_by_key(Batch::samples_delivered).context("the recording is empty")
}

/// Counts of samples, by the recording's profile and stack.
type Drawn = BTreeMap<usize, BTreeMap<u32, u64>>;

/// Fills new tables with as much of the recording's as one batch needs.
struct Copier<'a> {
    from: &'a Batch,
    tables: Tables,
    frames: HashMap<u32, u32>,
}

impl Copier<'_> {
    fn batch(mut self, drawn: &Drawn, period_ns: u64, is_serving: bool, host: u64) -> Batch {
        let version = ["1.4", "1.5"][host as usize % 2];
        let (mut processes, mut profiles) = (Vec::new(), Vec::new());
        let phases = &["startup", PHASE][..1 + usize::from(is_serving)];
        for (&profile, counts) in drawn {
            let profile = &self.from.profiles[profile];
            let process = &self.from.processes[profile.process as usize];
            let phases_reached = Some(phases.len() as u32);
            let mut change = Some(Change { phases_reached, ..Change::default() });
            let sample = |(&stack, &count)| {
                let (stack, change) = (self.stack(stack), change.take());
                Sample {
                    stack,
                    count,
                    weight_ns: count * period_ns,
                    change: change.map(Box::new),
                    ..Sample::default()
                }
            };
            profiles.push(Profile {
                samples: counts.iter().map(sample).collect(),
                process: processes.len() as u32,
                tid: profile.tid,
                thread_name: self.string(profile.thread_name),
                thread_type: self.string(profile.thread_type),
                trigger: self.tables.string("continuous"),
                ..Profile::default()
            });
            let [key, value] = ["version", version].map(|text| self.tables.string(text));
            let phase = |name: &&str| Phase { name: self.tables.string(name), time_ns: 0 };
            processes.push(Process {
                phases: phases.iter().map(phase).collect(),
                pid: process.pid,
                id: self.tables.string(&format!("{host}-{}", self.from.string(process.id))),
                r#type: self.string(process.r#type),
                name: self.string(process.name),
                executable: self.string(process.executable),
                attributes: vec![Attribute { key, value }],
                ..Process::default()
            });
        }
        let samples_taken = SAMPLES_PER_BATCH;
        Batch { processes, profiles, samples_taken, period_ns, ..self.tables.into_batch() }
    }

    fn stack(&mut self, index: u32) -> u32 {
        let Stack { frames, end, runtime_gap, .. } = &self.from.stacks[index as usize];
        let frames = frames.iter().map(|&frame| self.frame(frame)).collect();
        let [end, runtime_gap] = [*end, *runtime_gap].map(|text| self.string(text));
        self.tables.stack(Stack { frames, end, runtime_gap, ..Stack::default() })
    }

    fn frame(&mut self, index: u32) -> u32 {
        if let Some(&copy) = self.frames.get(&index) {
            return copy;
        }
        let frame = &self.from.frames[index as usize];
        let line = |&Line { function, file, line, .. }: &Line| Line {
            function: self.string(function),
            file: self.string(file),
            line,
            column: 0,
        };
        let copy = Frame {
            lines: frame.lines.iter().map(line).collect(),
            module: self.module(frame.module),
            unnamed_reason: self.string(frame.unnamed_reason),
            ..*frame
        };
        *self.frames.entry(index).or_insert(self.tables.frame(copy))
    }

    fn module(&mut self, index: u32) -> u32 {
        let module = &self.from.modules[index as usize];
        let [path, build_id, content_hash] =
            [module.path, module.build_id, module.content_hash].map(|text| self.string(text));
        self.tables.module(Module { path, build_id, content_hash, runtime: 0, ..module.clone() })
    }

    fn string(&mut self, index: u32) -> u32 {
        self.tables.string(self.from.string(index))
    }
}
