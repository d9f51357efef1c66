//! OpenTelemetry's profiles, in the layout of version 1.10. They are alpha upstream.
//!
//! The bytes are both an `ExportProfilesServiceRequest` and a `ProfilesData`. Each process is a
//! resource, with a profile for each kind. Without ids, the processes of
//! one type, host and container are one resource.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use md5::Digest as _;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::profiles::v1development as otlp;
use opentelemetry_proto::tonic::resource::v1::Resource;
use profiler_proto::frame::Kind;
use profiler_proto::{Batch, Numbered, profile};
use prost::Message as _;

use super::labels::{Activities, Label, Value};
use super::merged::{Link, Merged, Merger, SampleKey, memory_type};
use super::parts::{self, ID_KEYS, Ids, MAX_BYTES, MAX_SAMPLES, Part};
use super::signed;
use crate::frames::runtimes;
use crate::summary::Weight;
use crate::{Sample, Thread, Visitor};

pub struct Otlp(Merger);

/// The bodies of a batch's uploads, not compressed. One batch always gives the same bytes.
pub fn encode(batch: &Batch, ids: Ids) -> Vec<Vec<u8>> {
    let mut bodies = Vec::new();
    let make = |merger, number| message(merger, ids, number);
    let of_memory =
        BTreeSet::from_iter(batch.memory_profiles().map(|profile| Some(profile.kind())));
    for kind in [None].into_iter().chain(of_memory) {
        parts::split(batch, kind, |_| true, make, |message| bodies.push(message.encode_to_vec()));
    }
    bodies
}

impl Part for otlp::ProfilesData {
    /// Pyroscope measures the pprof that it makes of this, where each sample spells out its stack and
    /// its labels.
    fn fits(&self) -> bool {
        let stacks = self.dictionary.as_ref().map_or(&[][..], |tables| &tables.stack_table);
        let scopes = self.resource_profiles.iter().flat_map(|resource| &resource.scope_profiles);
        let samples = scopes.flat_map(|scope| &scope.profiles).flat_map(|profile| &profile.samples);
        let spelled_out = |sample: &otlp::Sample| {
            stacks[sample.stack_index as usize].encoded_len() + 8 * sample.attribute_indices.len()
        };
        samples.clone().count() <= MAX_SAMPLES
            && self.encoded_len() + samples.map(spelled_out).sum::<usize>() <= MAX_BYTES
    }
}

fn message(mut merger: Merger, ids: Ids, part: usize) -> otlp::ProfilesData {
    let words = WORDS.map(|word| merger.string(word));
    let mut merged = merger.finish();
    merged.relabel(|labels, strings, add| with_conventions(labels, strings, add, ids));
    merged.mark_as_part(part);
    let mut encoder = Encoder {
        merged: &merged,
        words,
        attributes: Numbered::default(),
        links: Numbered::default(),
    };
    let resources: Vec<_> = merged.label_sets.iter().map(|it| encoder.resource_of(it)).collect();
    let mut by_resource = BTreeMap::<_, Vec<_>>::new();
    for &(key, weight) in &merged.samples {
        by_resource.entry(&resources[key.labels as usize]).or_default().push((key, weight));
    }
    let resource_profiles = by_resource.iter().map(|(key, it)| encoder.resource(key, it)).collect();
    otlp::ProfilesData { resource_profiles, dictionary: Some(encoder.dictionary()) }
}

/// Our labels that OpenTelemetry's conventions have a name for, on a sample and on a resource.
const SAMPLE_CONVENTIONS: [(&str, &str); 2] = [("thread", "thread.name"), ("tid", "thread.id")];
const RESOURCE_CONVENTIONS: [(&str, &str); 7] = [
    ("type", "service.name"),
    ("host", "host.name"),
    ("pid", "process.pid"),
    ("container", "container.id"),
    ("namespace", "k8s.namespace.name"),
    ("pod", "k8s.pod.name"),
    ("container_name", "k8s.container.name"),
];

fn with_conventions(
    labels: &[Label],
    strings: &[String],
    add: &mut dyn FnMut(String) -> u32,
    ids: Ids,
) -> Vec<Label> {
    let key_of = |label: &Label| strings[label.key as usize].as_str();
    let is_sent = |label: &&Label| ids == Ids::Kept || !ID_KEYS.contains(&key_of(label));
    let sent = labels.iter().filter(is_sent).copied();
    let find = |key: &str| sent.clone().find(|label| key_of(label) == key);
    let conventional = SAMPLE_CONVENTIONS.into_iter().filter_map(|(ours, theirs)| {
        // A key may not repeat, and a program may have set this one itself.
        let label = find(ours).filter(|_| find(theirs).is_none())?;
        Some(Label { key: add(theirs.into()), ..label })
    });
    sent.clone().chain(conventional).collect()
}

impl Default for Otlp {
    fn default() -> Self {
        Self(Merger::new(Activities::Joined))
    }
}

impl Otlp {
    pub fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&message(self.0, Ids::Kept, 0).encode_to_vec())
    }
}

impl Visitor for Otlp {
    fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        self.0.batch(batch)
    }

    fn thread(&mut self, thread: Thread<'_>) -> io::Result<()> {
        self.0.thread(thread)
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        self.0.sample(sample)
    }
}

const BUILD_ID: &str = "process.executable.build_id.gnu";
const CONTENT_HASH: &str = "process.executable.build_id.htlhash";
const FRAME_TYPE: &str = "profile.frame.type";
#[rustfmt::skip]
const WORDS: [&str; 22] = [
    "samples", "count", "cpu", "off_cpu", "nanoseconds", "native", "kernel", "jit", "cpython",
    "jvm", "v8js", "ruby", "php", "perl", "resident_space", "alloc_space", "inuse_space", "space", "bytes",
    BUILD_ID, CONTENT_HASH, FRAME_TYPE,
];

struct Encoder<'a> {
    merged: &'a Merged,
    /// The index of each of [`WORDS`].
    words: [u32; WORDS.len()],
    attributes: Numbered<Label>,
    links: Numbered<Link>,
}

/// Every table starts with an empty entry.
fn table<T: Default>(entries: impl Iterator<Item = T>) -> Vec<T> {
    std::iter::once(T::default()).chain(entries).collect()
}

fn in_table(index: usize) -> i32 {
    index as i32 + 1
}

impl Encoder<'_> {
    fn word(&self, word: &str) -> u32 {
        self.words[WORDS.iter().position(|known| *known == word).expect("one of the words")]
    }

    fn value_type(&self, name: &str, unit: &str) -> otlp::ValueType {
        otlp::ValueType {
            type_strindex: self.word(name) as i32,
            unit_strindex: self.word(unit) as i32,
        }
    }

    fn attribute(&mut self, label: Label) -> i32 {
        in_table(self.attributes.insert_full(label).0)
    }

    fn any_value(&self, value: Value) -> Option<AnyValue> {
        let value = match value {
            Value::Text(text) => {
                any_value::Value::StringValue(self.merged.tables.string(text).into())
            }
            Value::Number(number) => any_value::Value::IntValue(number),
        };
        Some(AnyValue { value: Some(value) })
    }

    fn resource_of(&self, labels: &[Label]) -> Vec<(&'static str, Value)> {
        let is_in_pod = labels.iter().any(|it| self.merged.tables.string(it.key) == "pod");
        let attribute = |(ours, theirs): (&str, &'static str)| {
            let label = labels.iter().find(|it| self.merged.tables.string(it.key) == ours)?;
            // A program's own value may be called `container` too, and its attribute `namespace`.
            let is_ours = ours == "pid" || matches!(label.value, Value::Text(_));
            (is_ours && (is_in_pod || !theirs.starts_with("k8s."))).then_some((theirs, label.value))
        };
        RESOURCE_CONVENTIONS.into_iter().filter_map(attribute).collect()
    }

    fn resource(
        &mut self,
        attributes: &[(&str, Value)],
        samples: &[(SampleKey, Weight)],
    ) -> otlp::ResourceProfiles {
        let pair = |&(key, value): &(&str, Value)| KeyValue {
            key: key.into(),
            value: self.any_value(value),
            key_strindex: 0,
        };
        let attributes = attributes.iter().map(pair).collect();
        let scope = InstrumentationScope { name: "phaseprof".into(), ..Default::default() };
        let kinds = samples.chunk_by(|(a, _), (b, _)| a.kind == b.kind);
        let profiles = kinds.map(|samples| self.profile(samples)).collect();
        otlp::ResourceProfiles {
            resource: Some(Resource { attributes, ..Default::default() }),
            scope_profiles: vec![otlp::ScopeProfiles {
                scope: Some(scope),
                profiles,
                ..Default::default()
            }],
            ..Default::default()
        }
    }

    /// Receivers expect CPU samples as counts, and multiply them by the period. Types can be
    /// sampled at different rates, so each has its own mean.
    fn profile(&mut self, samples: &[(SampleKey, Weight)]) -> otlp::Profile {
        let (merged, first) = (self.merged, samples[0].0);
        let mut total = Weight::default();
        let samples = samples.iter().map(|&(key, weight)| {
            total += weight;
            let labels = merged.label_sets[key.labels as usize].iter();
            otlp::Sample {
                stack_index: in_table(key.stack as usize),
                attribute_indices: labels.map(|&label| self.attribute(label)).collect(),
                link_index: if key.link == Link::default() {
                    0
                } else {
                    in_table(self.links.insert_full(key.link).0)
                },
                values: vec![signed(if key.kind == profile::Kind::Cpu {
                    weight.samples
                } else {
                    weight.ns
                })],
                ..Default::default()
            }
        });
        let id = merged.digest.clone().chain_update(first.labels.to_le_bytes());
        let mut profile = otlp::Profile {
            samples: samples.collect(),
            time_unix_nano: merged.start_unix_ns,
            duration_nano: merged.duration_ns,
            profile_id: id.chain_update([first.kind as u8]).finalize().to_vec(),
            ..Default::default()
        };
        if let Some(name) = memory_type(first.kind) {
            profile.sample_type = Some(self.value_type(name, "bytes"));
            profile.period_type = Some(self.value_type("space", "bytes"));
        } else if first.kind == profile::Kind::OffCpu {
            profile.sample_type = Some(self.value_type("off_cpu", "nanoseconds"));
        } else {
            profile.sample_type = Some(self.value_type("samples", "count"));
            profile.period_type = Some(self.value_type("cpu", "nanoseconds"));
            profile.period = signed(total.ns / total.samples.max(1));
        }
        profile
    }

    fn mappings(&mut self) -> Vec<otlp::Mapping> {
        let merged = self.merged;
        table(merged.mappings.iter().map(|mapping| {
            let (module, segment) =
                (&merged.tables.modules[mapping.module as usize], mapping.segment);
            let ids = [(BUILD_ID, module.build_id), (CONTENT_HASH, module.content_hash)];
            let ids = ids.into_iter().filter(|&(_, id)| id != 0);
            let attribute =
                |(key, id)| self.attribute(Label { key: self.word(key), value: Value::Text(id) });
            otlp::Mapping {
                memory_start: segment.address,
                memory_limit: segment.address.saturating_add(segment.size),
                file_offset: segment.offset,
                filename_strindex: module.path as i32,
                attribute_indices: ids.map(attribute).collect(),
            }
        }))
    }

    fn locations(&mut self) -> Vec<otlp::Location> {
        let merged = self.merged;
        let line = |&(function, line): &(usize, u32)| otlp::Line {
            function_index: in_table(function),
            line: line.into(),
            column: 0,
        };
        table(merged.locations.iter().zip(&merged.tables.frames).map(|(location, frame)| {
            let kind = self.word(match frame.kind() {
                Kind::User => "native",
                Kind::Kernel => "kernel",
                Kind::Jit => match runtimes::of_module(
                    &merged.tables,
                    &merged.tables.modules[frame.module as usize],
                ) {
                    "python" => "cpython",
                    "v8" => "v8js",
                    runtime @ ("jvm" | "ruby" | "php" | "perl") => runtime,
                    _ => "jit",
                },
            });
            let kind = Label { key: self.word(FRAME_TYPE), value: Value::Text(kind) };
            otlp::Location {
                mapping_index: in_table(location.mapping),
                address: location.address,
                lines: location.lines.iter().map(line).collect(),
                attribute_indices: vec![self.attribute(kind)],
            }
        }))
    }

    fn dictionary(mut self) -> otlp::ProfilesDictionary {
        let (mapping_table, location_table) = (self.mappings(), self.locations());
        let functions = self.merged.functions.iter().map(|&(name, file)| otlp::Function {
            name_strindex: name as i32,
            filename_strindex: file as i32,
            ..Default::default()
        });
        let stacks = self.merged.tables.stacks.iter().map(|stack| otlp::Stack {
            location_indices: stack.frames.iter().map(|&frame| in_table(frame as usize)).collect(),
        });
        let attributes = self.attributes.iter().map(|label| otlp::KeyValueAndUnit {
            key_strindex: label.key as i32,
            value: self.any_value(label.value),
            unit_strindex: 0,
        });
        otlp::ProfilesDictionary {
            mapping_table,
            location_table,
            function_table: table(functions),
            link_table: table(
                self.links.iter().map(|it| otlp::Link {
                    trace_id: it.trace_id.into(),
                    span_id: it.span_id.into(),
                }),
            ),
            string_table: self.merged.tables.strings.clone(),
            attribute_table: table(attributes),
            stack_table: table(stacks),
        }
    }
}
