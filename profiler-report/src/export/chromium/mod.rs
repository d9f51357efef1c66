//! Chromium's metrics log: a `SampledProfile` for each thread of each batch, written as it is read.

mod schema;

use std::collections::BTreeMap;
use std::io::{self, Write};

use md5::{Digest as _, Md5};
use profiler_proto::{Annotations, Batch, Frame};
use prost::Message as _;
use rustc_hash::FxHashMap;

use self::schema::MetadataItem;
use super::address_at;
use crate::stacks::module_name;
use crate::{Sample, Thread, Visitor};

const NS_PER_MS: u64 = 1_000_000;

/// A metadata item's `key` says what its name is. A value has no key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Value,
    Phase = 1,
    ParentPhase = 2,
    Activity = 3,
    ProcessType = 4,
    ThreadType = 5,
    Attribute = 6,
}

/// By the index of the name's hash.
type Metadata = BTreeMap<(i32, Kind), i64>;

pub struct Chromium<W> {
    out: W,
    open: Option<OpenProfile>,
}

#[derive(Default)]
struct OpenProfile {
    message: schema::SampledProfile,
    /// From the batch's indexes to the profile's.
    modules: FxHashMap<u32, i32>,
    stacks: FxHashMap<u32, i32>,
    names: FxHashMap<u64, i32>,
    annotations: Annotations,
    metadata: Metadata,
    /// The format counts times from the first sample.
    first_ns: Option<u64>,
    samples: u64,
    weight_ns: u64,
}

impl<W: Write> Chromium<W> {
    pub fn new(out: W) -> Self {
        Self { out, open: None }
    }

    /// Logs that follow one another are read as one.
    pub fn finish(&mut self) -> io::Result<()> {
        let Some(mut open) = self.open.take().filter(|open| open.samples > 0) else {
            return Ok(());
        };
        let period_ns = (open.weight_ns / open.samples).saturating_add(NS_PER_MS / 2);
        open.message.call_stack_profile.sampling_period_ms = milliseconds(period_ns).max(1);
        self.out.write_all(&schema::Log { sampled_profiles: vec![open.message] }.encode_to_vec())
    }
}

impl<W: Write> Visitor for Chromium<W> {
    fn thread(&mut self, thread: Thread<'_>) -> io::Result<()> {
        self.finish()?;
        self.open = (!thread.is_off_cpu()).then(|| OpenProfile::new(thread));
        Ok(())
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        if let Some(open) = &mut self.open {
            open.add(sample);
        }
        Ok(())
    }
}

impl OpenProfile {
    fn new(thread: Thread<'_>) -> Self {
        let batch = thread.batch;
        let mut open = Self::default();
        let types =
            [(thread.process_type(), Kind::ProcessType), (thread.thread_type(), Kind::ThreadType)];
        let attributes =
            thread.attributes().map(|(key, value)| (format!("{key}={value}"), Kind::Attribute));
        let names = types.into_iter().map(|(name, kind)| (name.to_owned(), kind)).chain(attributes);
        let profile_metadata =
            names.map(|(name, kind)| item((open.name(&name), kind), Some(1))).collect();
        let profile = &mut open.message.call_stack_profile;
        profile.profile_metadata = profile_metadata;
        profile.profile_duration_ms = milliseconds(batch.end_ns - batch.start_ns);
        open.message.ms_after_boot = batch.start_ns / NS_PER_MS;
        open.message.trigger_event = trigger_event(thread.trigger());
        open.message.process = process_kind(thread.process_type());
        open.message.thread = thread_kind(thread.thread_type());
        open
    }

    fn add(&mut self, sample: &Sample<'_>) {
        let batch = sample.thread.batch;
        self.samples = self.samples.saturating_add(sample.count);
        self.weight_ns = self.weight_ns.saturating_add(sample.weight_ns);
        let next = self.stacks.len() as i32;
        let stack_index = *self.stacks.entry(sample.stack).or_insert(next);
        if stack_index == next {
            let frames = sample.frames().map(|frame| self.location(batch, frame)).collect();
            self.message.call_stack_profile.stacks.push(schema::Stack { frames });
        }
        let first_ns = *self.first_ns.get_or_insert_with(|| {
            let first_ns = sample.time_ns.unwrap_or(batch.start_ns);
            self.message.call_stack_profile.profile_time_offset_ms =
                first_ns.saturating_sub(sample.thread.process.start_ns) / NS_PER_MS;
            first_ns
        });
        let since_first = |time: u64| milliseconds(time.saturating_sub(first_ns));
        let sample = schema::StackSample {
            stack_index,
            sample_time_offset_ms: sample.time_ns.map(since_first),
            metadata: self.changes(sample),
            count: (sample.count != 1).then(|| sample.count.try_into().unwrap_or(i32::MAX)),
        };
        self.message.call_stack_profile.stack_samples.push(sample);
    }

    /// What differs from the sample before. An item with no value is a removal.
    fn changes(&mut self, sample: &Sample<'_>) -> Vec<MetadataItem> {
        if self.annotations == *sample.annotations {
            return Vec::new();
        }
        self.annotations = sample.annotations.clone();
        let mut now = Metadata::new();
        let mut set = |name: &str, kind, value| now.insert((self.name(name), kind), value);
        for (name, order) in sample.phases().zip(1..) {
            set(name, Kind::Phase, order);
        }
        for (name, order) in sample.parent_phases().zip(1..) {
            set(name, Kind::ParentPhase, order);
        }
        for name in sample.activities() {
            set(name, Kind::Activity, 1);
        }
        for (name, value) in sample.values() {
            set(name, Kind::Value, value);
        }
        let before = std::mem::replace(&mut self.metadata, now);
        let removed = before.keys().filter(|it| !self.metadata.contains_key(it));
        let changed = self.metadata.iter().filter(|&(it, value)| before.get(it) != Some(value));
        removed
            .map(|&it| item(it, None))
            .chain(changed.map(|(&it, &value)| item(it, Some(value))))
            .collect()
    }

    fn name(&mut self, name: &str) -> i32 {
        let hashes = &mut self.message.call_stack_profile.metadata_name_hashes;
        *self.names.entry(hash(name)).or_insert_with_key(|&hash| {
            hashes.push(hash);
            hashes.len() as i32 - 1
        })
    }

    /// The format has no inlined calls, so the name is of the function that holds them.
    fn location(&mut self, batch: &Batch, frame: &Frame) -> schema::Location {
        let module = &batch.modules[frame.module as usize];
        let modules = &mut self.message.call_stack_profile.modules;
        let module_id_index = *self.modules.entry(frame.module).or_insert_with(|| {
            let build_id = match batch.string(module.build_id) {
                "" => String::new(),
                id => id.to_uppercase() + "0",
            };
            let name_md5_prefix = hash(module_name(batch, frame));
            modules.push(schema::ModuleIdentifier { build_id, name_md5_prefix });
            modules.len() as i32 - 1
        });
        schema::Location {
            address: address_at(module, frame.offset).wrapping_sub(module.base_address),
            module_id_index,
            function_name: frame.lines.last().map(|line| batch.string(line.function).into()),
        }
    }
}

fn item((name_hash_index, kind): (i32, Kind), value: Option<i64>) -> MetadataItem {
    MetadataItem { name_hash_index, value, key: (kind != Kind::Value).then_some(kind as i64) }
}

fn hash(name: &str) -> u64 {
    u64::from_be_bytes(*Md5::digest(name).first_chunk().expect("16 bytes"))
}

fn milliseconds(ns: u64) -> i32 {
    (ns / NS_PER_MS).try_into().unwrap_or(i32::MAX)
}

fn trigger_event(trigger: &str) -> i32 {
    match trigger {
        "periodic" | "continuous" => 1,
        "startup" => 4,
        "hang" => 6,
        _ => 0,
    }
}

fn first_segment(name: &str) -> &str {
    name.split_once('/').map_or(name, |(first, _)| first)
}

fn process_kind(process_type: &str) -> i32 {
    match first_segment(process_type) {
        "browser" => 1,
        "renderer" => 2,
        "gpu" => 3,
        "utility" => 4,
        "zygote" => 5,
        "network" => 10,
        _ => 9,
    }
}

fn thread_kind(thread_type: &str) -> i32 {
    match first_segment(thread_type) {
        "main" => 1,
        "io" => 6,
        "compositor" => 11,
        "pool" => 16,
        _ => 12,
    }
}
