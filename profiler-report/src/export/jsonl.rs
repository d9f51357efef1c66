//! One JSON object for each sample or marker, written as it is read.

use std::collections::BTreeMap;
use std::io::{self, Write};

use profiler_proto::{Batch, Frame};
use serde::Serialize;

use crate::frames::runtimes;
use crate::stacks::{kind_name, module_name};
use crate::{Marker, Sample, Thread, Visitor};

pub struct Jsonl<W>(pub W);

#[derive(Serialize)]
struct Origin<'a> {
    host: &'a str,
    r#type: &'a str,
    pid: u32,
    process: &'a str,
    tid: u32,
    thread: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    runtime_thread: &'a str,
    thread_type: &'a str,
    trigger: &'a str,
    batch_start: u64,
    batch_end: u64,
}

#[derive(Serialize)]
struct SampleRow<'a> {
    kind: &'a str,
    count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    weight_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_ns: Option<u64>,
    #[serde(flatten)]
    origin: Origin<'a>,
    phases: Vec<&'a str>,
    parent_phases: Vec<&'a str>,
    activities: Vec<&'a str>,
    values: BTreeMap<&'a str, i64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    annotations_unknown: bool,
    attributes: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    span_id: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    during: BTreeMap<&'a str, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waker: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wait_class: Option<&'a str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    lock: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    idle: bool,
    stack_end: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    runtime_gap: &'a str,
    frames: Vec<FrameRow<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    waker_frames: Vec<FrameRow<'a>>,
}

#[derive(Clone, Copy, Serialize)]
struct FrameRow<'a> {
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    runtime: &'a str,
    module: &'a str,
    offset: u64,
    kind: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inlined: bool,
    #[serde(skip_serializing_if = "str::is_empty")]
    unnamed_reason: &'a str,
}

#[derive(Serialize)]
struct MarkerRow<'a> {
    kind: &'a str,
    name: &'a str,
    time_ns: u64,
    end_ns: u64,
    late: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    backward: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    queued_ns: Option<u64>,
    #[serde(flatten)]
    origin: Origin<'a>,
}

impl<W: Write> Jsonl<W> {
    fn write(&mut self, row: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.0, row)?;
        self.0.write_all(b"\n")
    }
}

impl<W: Write> Visitor for Jsonl<W> {
    fn lists_rows(&self) -> bool {
        true
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        let (thread, is_off_cpu) = (sample.thread, sample.thread.is_off_cpu());
        let (kind, mut frames, mut waker_frames) = (thread.profile.kind(), Vec::new(), Vec::new());
        sample.waker_frames().for_each(|frame| push_frame(thread.batch, frame, &mut waker_frames));
        sample.frames().for_each(|frame| push_frame(thread.batch, frame, &mut frames));
        self.write(&SampleRow {
            kind: kind.name(),
            count: sample.count,
            weight_ns: (!kind.is_memory()).then_some(sample.weight_ns),
            bytes: kind.is_memory().then_some(sample.weight_ns),
            time_ns: sample.time_ns,
            origin: origin(thread),
            phases: sample.phases().collect(),
            parent_phases: sample.parent_phases().collect(),
            activities: sample.activities(),
            values: sample.values().into_iter().collect(),
            annotations_unknown: sample.annotations.unknown,
            attributes: thread.attributes().collect(),
            trace_id: sample.trace_id(),
            span_id: sample.span_id(),
            labels: sample.labels().collect(),
            during: sample.within().collect(),
            lock: sample.lock(),
            idle: sample.is_idle(),
            waker: is_off_cpu.then_some(sample.waker),
            wait_class: is_off_cpu.then_some(sample.wait_class),
            stack_end: sample.stack_end(),
            runtime_gap: sample.runtime_gap(),
            frames,
            waker_frames,
        })
    }

    fn marker(&mut self, marker: &Marker<'_>) -> io::Result<()> {
        let Marker { thread, name, start_ns: time_ns, end_ns, late, backward, queued_ns } = *marker;
        let origin = origin(thread);
        self.write(&MarkerRow {
            kind: "marker",
            name,
            time_ns,
            end_ns,
            late,
            backward,
            queued_ns,
            origin,
        })
    }
}

fn origin(thread: Thread<'_>) -> Origin<'_> {
    Origin {
        host: &thread.batch.host,
        r#type: thread.process_type(),
        pid: thread.process.pid,
        process: thread.process_id(),
        tid: thread.profile.tid,
        thread: thread.name(),
        runtime_thread: thread.runtime_name(),
        thread_type: thread.thread_type(),
        trigger: thread.trigger(),
        batch_start: thread.batch.start_unix_ns,
        batch_end: thread.batch.end_unix_ns,
    }
}

fn push_frame<'a>(batch: &'a Batch, frame: &Frame, rows: &mut Vec<FrameRow<'a>>) {
    let place = FrameRow {
        name: None,
        runtime: runtimes::of_module(batch, &batch.modules[frame.module as usize]),
        module: module_name(batch, frame),
        offset: frame.offset,
        kind: kind_name(frame.kind()),
        file: "",
        line: None,
        inlined: false,
        unnamed_reason: batch.string(frame.unnamed_reason),
    };
    if frame.lines.is_empty() {
        rows.push(place);
    }
    rows.extend(frame.lines.iter().enumerate().map(|(depth, line)| FrameRow {
        name: Some(batch.string(line.function)),
        file: batch.string(line.file),
        line: (line.line > 0).then_some(line.line),
        inlined: depth + 1 < frame.lines.len(),
        ..place
    }));
}
