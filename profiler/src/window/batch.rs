//! Fills one batch's tables, and goes on in another batch when it is full.

use std::sync::Arc;

use profiler_proto as proto;
use rustc_hash::FxHashMap;

use super::losses;
use super::sealed::Sealed;
use crate::books;
use crate::labels::annotations::{Declarations, Phase};
use crate::model::{Frame, Module, ProcessLabel, Stack};

const WRITER: &str = concat!("phaseprof ", env!("CARGO_PKG_VERSION"));
/// About what a small message takes once encoded, such as a marker or a line of a frame.
pub const ENTRY_BYTES: usize = 16;

/// The batch that is being filled.
#[derive(Default)]
pub struct Draft {
    tables: proto::Tables,
    strings: u32,
    /// These three are keyed by address. The sealed window keeps what they point to alive.
    modules: FxHashMap<usize, u32>,
    frames: FxHashMap<usize, u32>,
    stacks: FxHashMap<usize, u32>,
    /// By the addresses of a wait's stack and of its waker's, and its reason.
    waits: FxHashMap<(usize, usize, &'static str), u32>,
    process_indexes: FxHashMap<Arc<ProcessLabel>, u32>,
    processes: Vec<proto::Process>,
    pub profiles: Vec<proto::Profile>,
    pub unwound_in_kernel: u64,
    pub values_folded: u64,
    pub backward_left_off: u64,
    /// An estimate of the encoded size.
    pub bytes: usize,
}

impl Draft {
    pub fn string(&mut self, text: &str) -> u32 {
        let index = self.tables.string(text);
        if index > self.strings {
            self.strings = index;
            self.bytes += text.len() + 3;
        }
        index
    }

    pub fn stack(&mut self, stack: &Arc<Stack>) -> u32 {
        let address = Arc::as_ptr(stack).addr();
        if let Some(&index) = self.stacks.get(&address) {
            return index;
        }
        let encoded = self.encode_stack(stack, 0);
        *self.stacks.entry(address).or_insert(self.tables.stack(encoded))
    }

    pub fn wait_stack(
        &mut self,
        stack: &Arc<Stack>,
        waker: Option<&Arc<Stack>>,
        reason: &'static str,
    ) -> u32 {
        let key = (Arc::as_ptr(stack).addr(), waker.map_or(0, |it| Arc::as_ptr(it).addr()), reason);
        if let Some(&index) = self.waits.get(&key) {
            return index;
        }
        let mut encoded = self.encode_stack(stack, tracing_frames(stack));
        encoded.wait_reason = self.string(reason);
        if let Some(waker) = waker {
            let kernel_frames =
                waker.frames.iter().take_while(|it| it.kind == proto::frame::Kind::Kernel).count();
            encoded.waker_frames = self.encode_stack(waker, kernel_frames).frames;
        }
        *self.waits.entry(key).or_insert(self.tables.stack(encoded))
    }

    fn encode_stack(&mut self, stack: &Stack, skipped: usize) -> proto::Stack {
        self.bytes += ENTRY_BYTES + 3 * stack.frames.len();
        proto::Stack {
            frames: stack.frames[skipped..].iter().map(|frame| self.frame(frame)).collect(),
            end: self.string(stack.end.name()),
            runtime_gap: self.string(stack.runtime_gap.name()),
            ..proto::Stack::default()
        }
    }

    pub fn process(&mut self, label: &Arc<ProcessLabel>, declarations: &Declarations) -> u32 {
        if let Some(&index) = self.process_indexes.get(label) {
            return index;
        }
        // The agent's attributes say where a process runs, and the process cannot say otherwise.
        let agents = label.attributes.iter().map(|(key, value)| (*key, &**value));
        let [configured, environments] =
            [&label.configured_attributes, &label.environment_attributes]
                .map(|pairs| pairs.iter().map(|(key, value)| (&**key, &**value)));
        let own = declarations.attributes.iter().map(|(key, value)| (&**key, &**value));
        let mut pairs: Vec<(&str, &str)> = Vec::new();
        for pair in agents.chain(configured).chain(own).chain(environments) {
            if pairs.iter().all(|(taken, _)| *taken != pair.0) {
                pairs.push(pair);
            }
        }
        let attribute =
            |(key, value)| proto::Attribute { key: self.string(key), value: self.string(value) };
        let process = proto::Process {
            attributes: pairs.into_iter().map(attribute).collect(),
            pid: label.pid,
            id: self.string(&label.id),
            r#type: self.string(&label.process_type),
            name: self.string(&label.name),
            executable: self.string(&label.executable),
            start_ns: label.start_ns,
            phases: self.phases(&declarations.phases),
            parent_phases: self.phases(&declarations.parent_phases),
        };
        self.bytes += prost::Message::encoded_len(&process);
        let index = self.processes.len() as u32;
        self.processes.push(process);
        self.process_indexes.insert(label.clone(), index);
        index
    }

    fn phases(&mut self, phases: &[Phase]) -> Vec<proto::Phase> {
        let encode =
            |phase: &Phase| proto::Phase { name: self.string(&phase.name), time_ns: phase.time_ns };
        phases.iter().map(encode).collect()
    }

    fn frame(&mut self, frame: &Arc<Frame>) -> u32 {
        let address = Arc::as_ptr(frame).addr();
        if let Some(&index) = self.frames.get(&address) {
            return index;
        }
        let naming = frame.naming.wait();
        // Programs that read a perf map's names go on getting them.
        let twin = frame.twin.as_ref().map(|twin| twin.naming.wait());
        let twin = twin.and_then(|twin| Some((twin, &twin.lines.as_ref().ok()?.last()?.function)));
        let lines = naming.lines.as_deref().unwrap_or_default();
        let lines = (1..).zip(lines).map(|(nth, line)| proto::Line {
            function: self.string(
                twin.filter(|_| nth == lines.len()).map_or(&line.function, |(_, name)| name),
            ),
            file: line.file.as_deref().map_or(0, |file| self.string(file)),
            line: line.line,
            column: line.column,
        });
        let encoded = proto::Frame {
            lines: lines.collect(),
            module: match twin {
                Some((twin, _)) => self.add_module(&twin.module, naming.module.runtime),
                None => self.module(&naming.module),
            },
            offset: twin.map_or(naming.offset, |(twin, _)| twin.offset),
            kind: frame.kind.into(),
            unnamed_reason: naming.lines.as_ref().err().map_or(0, |reason| self.string(reason)),
        };
        self.bytes += ENTRY_BYTES * (1 + encoded.lines.len());
        let index = self.tables.frame(encoded);
        self.frames.insert(address, index);
        index
    }

    fn module(&mut self, module: &Arc<Module>) -> u32 {
        let address = Arc::as_ptr(module).addr();
        if let Some(&index) = self.modules.get(&address) {
            return index;
        }
        let index = self.add_module(module, module.runtime);
        self.modules.insert(address, index);
        index
    }

    fn add_module(&mut self, module: &Module, runtime: &str) -> u32 {
        let encoded = proto::Module {
            path: self.string(&module.path),
            build_id: self.string(&module.build_id),
            content_hash: self.string(&module.content_hash),
            segments: module.segments.clone(),
            base_address: module.base_address,
            runtime: self.string(runtime),
        };
        self.bytes += ENTRY_BYTES * (1 + encoded.segments.len());
        self.tables.module(encoded)
    }
}

/// How many frames of a wait's stack are those of the tracepoint that took it.
fn tracing_frames(stack: &Stack) -> usize {
    let is_scheduler = |frame: &Arc<Frame>| {
        frame.naming.wait().lines.iter().flatten().any(|line| &*line.function == "__schedule")
    };
    let kernel = stack.frames.iter().take_while(|frame| frame.kind == proto::frame::Kind::Kernel);
    kernel.take(8).position(is_scheduler).unwrap_or(0)
}

/// The batches of one window. All have its span, and each balances its own books.
pub struct Batches<'a> {
    sealed: &'a Sealed,
    take: &'a mut dyn FnMut(proto::Batch),
    pub draft: Draft,
}

impl<'a> Batches<'a> {
    pub fn new(sealed: &'a Sealed, take: &'a mut dyn FnMut(proto::Batch)) -> Self {
        Self { sealed, take, draft: Draft::default() }
    }

    pub fn is_full(&self) -> bool {
        self.draft.bytes >= self.sealed.settings.batch_bytes
    }

    pub fn start_another(&mut self) {
        let batch = self.close();
        (self.take)(batch);
    }

    /// The last batch carries the window's losses and counters.
    pub fn finish(mut self) {
        let counters = self.sealed.counters.encode(&mut |text| self.draft.string(text));
        let mut batch = proto::Batch { counters, ..self.close() };
        for lost in self.sealed.losses() {
            match books::is_of_memory(lost.reason) {
                true => batch.add_memory_loss(lost.reason, lost.unit, lost.count),
                false => batch.add_loss(lost.reason, lost.unit, lost.count),
            }
        }
        (self.take)(batch);
    }

    fn close(&mut self) -> proto::Batch {
        let draft = std::mem::take(&mut self.draft);
        let Sealed { settings, span, .. } = self.sealed;
        let mut batch = proto::Batch {
            id: random_id().into(),
            host: settings.host.to_string(),
            writer: WRITER.into(),
            architecture: std::env::consts::ARCH.into(),
            start_ns: span.start_ns,
            end_ns: span.end_ns,
            start_unix_ns: span.end_unix_ns.saturating_sub(span.end_ns - span.start_ns),
            end_unix_ns: span.end_unix_ns,
            period_ns: settings.period_ns,
            processes: draft.processes,
            profiles: draft.profiles,
            unwound_in_kernel: draft.unwound_in_kernel,
            ..draft.tables.into_batch()
        };
        batch.set_memory_apart();
        batch.samples_taken = batch.samples_delivered();
        let events = proto::loss::Unit::Events;
        batch.add_loss(losses::VALUES_FOLDED, events, draft.values_folded);
        batch.add_loss(losses::BACKWARD_LIMIT, events, draft.backward_left_off);
        batch
    }
}

/// Receivers drop a batch whose id they have seen, so ids must differ between hosts that started
/// alike. A generator seeded from the clock would not promise that.
fn random_id() -> [u8; 16] {
    let mut id = [0; 16];
    if rustix::rand::getrandom(&mut id, rustix::rand::GetRandomFlags::INSECURE) != Ok(id.len()) {
        fastrand::fill(&mut id);
    }
    id
}
