//! Made-up batches, for tests and benchmarks.
//!
//! ```
//! use profiler_proto::example::BatchBuilder;
//!
//! let batch = BatchBuilder::new(0)
//!     .process(12, "worker")
//!     .phase("serve")
//!     .activities(&["flush"])
//!     .sample("main;handle;memcpy_[i];sys_write_[k]", 17)
//!     .build();
//! assert_eq!(batch.samples_delivered(), 17);
//! ```

use crate::*;

pub const PERIOD_NS: u64 = 10_000_000;
pub const WINDOW_NS: u64 = 10_000_000_000;
/// When window 0 starts, on the monotonic clock and on the wall clock (2026-01-01T00:00:00Z).
pub const START_NS: u64 = 1_000_000_000_000;
pub const START_UNIX_NS: u64 = 1_767_225_600_000_000_000;

/// Tells a batch as a story: each call applies to the latest process and thread, and samples move
/// the process's clock on.
pub struct BatchBuilder {
    tables: Tables,
    batch: Batch,
    ordered: bool,
    trigger: u32,
    runtime_gap: u32,
    now_ns: u64,
    last_sample_ns: u64,
    annotations: Annotations,
    encoder: ChangeEncoder,
}

impl BatchBuilder {
    /// The batch of window number `window`. Its id comes from that number and the host.
    pub fn new(window: u64) -> Self {
        let (start_ns, start_unix_ns) =
            (START_NS + window * WINDOW_NS, START_UNIX_NS + window * WINDOW_NS);
        let mut tables = Tables::new();
        let trigger = tables.string("manual");
        let batch = Batch {
            host: "example".into(),
            writer: "example".into(),
            start_ns,
            end_ns: start_ns + WINDOW_NS,
            start_unix_ns,
            end_unix_ns: start_unix_ns + WINDOW_NS,
            period_ns: PERIOD_NS,
            ..Batch::default()
        };
        let (annotations, encoder) = Default::default();
        let (now_ns, last_sample_ns) = (start_ns, start_ns);
        Self {
            tables,
            batch,
            ordered: false,
            trigger,
            runtime_gap: 0,
            now_ns,
            last_sample_ns,
            annotations,
            encoder,
        }
    }

    pub fn host(mut self, host: &str) -> Self {
        self.batch.host = host.into();
        self
    }

    /// For the processes and threads that follow.
    pub fn ordered(mut self, ordered: bool) -> Self {
        self.ordered = ordered;
        self
    }

    /// For the processes and threads that follow.
    pub fn trigger(mut self, trigger: &str) -> Self {
        self.trigger = self.tables.string(trigger);
        self
    }

    /// Begins a process, which started with the window, and its thread `main`.
    pub fn process(mut self, pid: u32, process_type: &str) -> Self {
        let name = self.tables.string(process_type);
        self.now_ns = self.batch.start_ns;
        self.batch.processes.push(Process {
            pid,
            id: self.tables.string(&format!("{}-{pid}", self.batch.host)),
            r#type: name,
            name,
            executable: self.tables.string("/usr/bin/app"),
            start_ns: self.now_ns,
            ..Process::default()
        });
        self.annotations = Annotations::default();
        self.thread(pid, "main", "main")
    }

    pub fn thread(mut self, tid: u32, name: &str, thread_type: &str) -> Self {
        let (thread_name, thread_type) =
            (self.tables.string(name), self.tables.string(thread_type));
        self.begin(Profile {
            process: self.batch.processes.len() as u32 - 1,
            tid,
            thread_name,
            thread_type,
            trigger: self.trigger,
            ordered: self.ordered,
            ..Profile::default()
        });
        self
    }

    /// What its runtime calls the thread.
    pub fn runtime_thread(mut self, name: &str) -> Self {
        self.current_profile().runtime_thread = self.tables.string(name);
        self
    }

    /// A sample whose stack lacks a runtime's frames.
    pub fn runtime_gap(mut self, folded: &str, reason: &str, count: u64) -> Self {
        self.runtime_gap = self.tables.string(reason);
        Self { runtime_gap: 0, ..self.sample(folded, count) }
    }

    pub fn attribute(mut self, key: &str, value: &str) -> Self {
        let attribute =
            Attribute { key: self.tables.string(key), value: self.tables.string(value) };
        self.current_process().attributes.push(attribute);
        self
    }

    pub fn phase(mut self, name: &str) -> Self {
        let phase = Phase { name: self.tables.string(name), time_ns: self.now_ns };
        self.current_process().phases.push(phase);
        self.annotations.phases_reached += 1;
        self
    }

    pub fn parent_phase(mut self, name: &str) -> Self {
        let phase = Phase { name: self.tables.string(name), time_ns: self.now_ns };
        self.current_process().parent_phases.push(phase);
        self.annotations.parent_phases_reached += 1;
        self
    }

    /// Replaces the activities of the samples that follow.
    pub fn activities(mut self, names: &[&str]) -> Self {
        self.annotations.activities = names.iter().map(|name| self.tables.string(name)).collect();
        self
    }

    /// Replaces the values of the samples that follow.
    pub fn values(mut self, values: &[(&str, i64)]) -> Self {
        let values = values.iter().map(|&(name, value)| (self.tables.string(name), value));
        self.annotations.values = values.collect();
        self
    }

    /// Replaces the ids of the samples that follow, and the intervals that they lie in.
    pub fn request(mut self, trace_id: u128, within: &[(&str, u64)]) -> Self {
        let within = within
            .iter()
            .map(|&(name, ns)| Within { name: self.tables.string(name), rough_ns: rough_ns(ns) });
        self.annotations.request = Request { within: within.collect(), ..Request::default() };
        self.annotations.request.set_ids(trace_id, trace_id as u64);
        self
    }

    /// `stack` is folded: root first, with the suffixes `_[k]`, `_[j]`, `_[i]`, and `_[p]` for
    /// Python. `?` has no name.
    pub fn sample(self, stack: &str, count: u64) -> Self {
        self.sample_ending(stack, "root", count)
    }

    pub fn sample_ending(mut self, stack: &str, end: &str, count: u64) -> Self {
        self.switch_to(profile::Kind::Cpu);
        let stack = self.stack(stack, end);
        let (samples, count) = if self.current_profile().ordered { (count, 1) } else { (1, count) };
        for _ in 0..samples {
            self.push(Sample { stack, count, weight_ns: count * PERIOD_NS, ..Sample::default() });
        }
        self
    }

    /// One off-CPU sample.
    pub fn wait(mut self, stack: &str, weight_ns: u64, waker: &str, class: &str) -> Self {
        self.switch_to(profile::Kind::OffCpu);
        let stack = self.stack(stack, "root");
        let (waker, wait_class) = (self.tables.string(waker), self.tables.string(class));
        self.push(Sample { stack, count: 1, weight_ns, waker, wait_class, ..Sample::default() });
        self
    }

    /// One sample of a kind of memory.
    pub fn memory(mut self, kind: profile::Kind, stack: &str, bytes: u64) -> Self {
        self.switch_to(kind);
        let stack = self.stack(stack, "root");
        self.push(Sample { stack, count: 1, weight_ns: bytes, ..Sample::default() });
        self
    }

    /// Gives the last wait a reason, and the stack of its waker.
    pub fn because(mut self, reason: &str, waker: &str) -> Self {
        let (wait_reason, waker) = (self.tables.string(reason), self.stack(waker, "root"));
        let own = self.current_profile().samples.last().expect("a wait comes first").stack;
        let waker_frames = self.tables.stack_at(waker).frames.clone();
        let stack = self.tables.stack(Stack {
            wait_reason,
            waker_frames,
            ..self.tables.stack_at(own).clone()
        });
        self.current_profile().samples.last_mut().expect("a wait comes first").stack = stack;
        self
    }

    /// A marker that ends now.
    pub fn marker(mut self, name: &str, duration_ns: u64) -> Self {
        self.switch_to(profile::Kind::Cpu);
        let end_offset_ns = (self.now_ns - self.batch.start_ns) as i64;
        let name = self.tables.string(name);
        let marker = Marker { name, end_offset_ns, duration_ns, ..Marker::default() };
        self.current_profile().markers.push(marker);
        self
    }

    pub fn lost(mut self, reason: &str, samples: u64) -> Self {
        self.batch.add_loss(reason, loss::Unit::Samples, samples);
        self
    }

    /// The books balance, and every whole CPU stack counts as unwound in the kernel.
    pub fn build(self) -> Batch {
        let Batch { version, strings, modules, frames, stacks, .. } = self.tables.into_batch();
        let mut batch = Batch { version, strings, modules, frames, stacks, ..self.batch };
        batch.profiles.retain(|profile| profile.samples.len() + profile.markers.len() > 0);
        batch.set_memory_apart();
        let host = u64::from(crc32fast::hash(batch.host.as_bytes()));
        batch.id = [host.to_be_bytes(), batch.start_ns.to_be_bytes()].concat();
        batch.samples_taken += batch.samples_delivered();
        let profiles = batch.profiles.iter().filter(|p| batch.string(p.trigger) != "hang");
        let is_whole = |s: &&Sample| batch.string(batch.stacks[s.stack as usize].end) == "root";
        let whole = profiles.flat_map(|profile| &profile.samples).filter(is_whole);
        batch.unwound_in_kernel = whole.map(|sample| sample.count).sum();
        batch
    }

    fn current_process(&mut self) -> &mut Process {
        self.batch.processes.last_mut().expect("`process` comes first")
    }

    fn current_profile(&mut self) -> &mut Profile {
        self.batch.profiles.last_mut().expect("`process` comes first")
    }

    fn begin(&mut self, profile: Profile) {
        self.batch.profiles.push(profile);
        self.encoder = ChangeEncoder::new();
        self.last_sample_ns = self.batch.start_ns;
    }

    fn switch_to(&mut self, kind: profile::Kind) {
        let current = self.current_profile();
        if current.kind() != kind {
            let next = Profile { kind: kind.into(), samples: vec![], markers: vec![], ..*current };
            self.begin(next);
        }
    }

    fn push(&mut self, mut sample: Sample) {
        sample.change = self.encoder.encode(&self.annotations);
        if self.current_profile().ordered {
            sample.time_delta_ns = (self.now_ns - self.last_sample_ns) as i64;
            self.last_sample_ns = self.now_ns;
        }
        self.now_ns += sample.weight_ns;
        self.current_profile().samples.push(sample);
    }

    fn stack(&mut self, folded: &str, end: &str) -> u32 {
        let (mut frames, mut lines) = (Vec::new(), Vec::new());
        let mut offset = 0;
        for entry in folded.rsplit(';').filter(|entry| !entry.is_empty()) {
            let (name, suffix) = entry.rsplit_once("_[").unwrap_or((entry, ""));
            let (kind, path, file) = match suffix {
                "k]" => (frame::Kind::Kernel, "[kernel]", ""),
                "j]" => (frame::Kind::Jit, "[jit]", ""),
                "p]" => (frame::Kind::Jit, "[python]", "app.py"),
                _ => (frame::Kind::User, "/usr/bin/app", "app.c"),
            };
            let hash = crc32fast::hash(name.as_bytes());
            offset = (offset + u64::from(hash)) % APP_TEXT.size;
            if name != "?" {
                let line = if file.is_empty() { 0 } else { 1 + hash % 500 };
                let (function, file) = (self.tables.string(name), self.tables.string(file));
                lines.push(Line { function, file, line, column: 0 });
            }
            if suffix != "i]" {
                let frame = Frame {
                    module: self.module(path),
                    offset: APP_TEXT.offset + std::mem::take(&mut offset),
                    kind: kind.into(),
                    unnamed_reason: if name == "?" { self.tables.string("no_symbols") } else { 0 },
                    lines: std::mem::take(&mut lines),
                };
                frames.push(self.tables.frame(frame));
            }
        }
        let end = self.tables.string(end);
        self.tables.stack(Stack { frames, end, runtime_gap: self.runtime_gap, ..Stack::default() })
    }

    fn module(&mut self, path: &str) -> u32 {
        let mut module = Module { path: self.tables.string(path), ..Module::default() };
        if !path.starts_with('[') {
            module.build_id = self.tables.string(APP_BUILD_ID);
            module.segments = vec![APP_TEXT];
        }
        if path == "[python]" {
            module.runtime = self.tables.string("python");
        }
        self.tables.module(module)
    }
}

pub const APP_BUILD_ID: &str = "00112233445566778899aabbccddeeff00112233";
const APP_TEXT: Segment = Segment { offset: 0x1000, address: 0x2000, size: 0x100_0000 };

/// A small service with something of everything: 200 CPU samples, one wait, two markers, 3 lost.
pub fn service(window: u64) -> Batch {
    service_in(BatchBuilder::new(window))
}

/// The same, on a builder whose host, order or trigger has been set.
pub fn service_in(builder: BatchBuilder) -> Batch {
    builder
        .process(100, "server")
        .attribute("version", "1.4")
        .phase("startup/config")
        .sample("main;load_config;parse", 15)
        .phase("startup/cache")
        .sample("main;warm_cache;hash_[i]", 25)
        .phase("serve")
        .sample("main;accept_loop;accept;sys_accept_[k]", 10)
        .process(101, "worker")
        .attribute("version", "1.4")
        .parent_phase("startup/config")
        .phase("load")
        .sample("main;load_model;read;sys_read_[k]", 30)
        .parent_phase("serve")
        .phase("serve")
        .activities(&["request"])
        .values(&[("queue", 3)])
        .sample("main;serve;handle;render", 70)
        .marker("paint", 2_000_000)
        .sample("main;serve;handle;script_[j]", 20)
        .marker("paint", 8_000_000)
        .thread(102, "io-0", "io")
        .activities(&["flush"])
        .values(&[("queue", 0)])
        .sample("start_thread;flush;compress", 28)
        .sample_ending("?;compress", "no_frame_pointer", 2)
        .wait("start_thread;flush;recv;schedule_[k]", 250_000_000, "server", "read")
        .lost("ring_full", 3)
        .build()
}
