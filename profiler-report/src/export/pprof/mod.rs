//! pprof: one gzipped profile, with types, phases, activities and values as labels.

pub mod pyroscope;
mod schema;

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use profiler_proto::Batch;
use prost::Message as _;

use self::schema::ValueType;
use super::labels::{Activities, Label, Value};
use super::merged::{Link, Merged, Merger, SampleKey};
use super::signed;
use crate::summary::Weight;
use crate::{Key, Kind, Sample, Thread, Visitor};

/// How many samples are encoded at a time.
const PIECE: usize = 1024;

pub struct Pprof {
    merger: Merger,
}

impl Default for Pprof {
    fn default() -> Self {
        Self { merger: Merger::new(Activities::Apart) }
    }
}

impl Pprof {
    /// With keys, samples have those labels alone.
    pub fn by(keys: &[Key]) -> Self {
        let mut pprof = Self::default();
        pprof.merger.keys = keys.into();
        pprof
    }

    pub fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        let mut encoder = Encoder::new(self.merger);
        encoder.merged.spell_links(|link| {
            vec![
                ("trace_id", format!("{:032x}", u128::from_be_bytes(link.trace_id))),
                span_label(link),
            ]
        });
        encoder.write(&encoder.merged.samples, out)
    }
}

fn span_label(link: Link) -> (&'static str, String) {
    ("span_id", format!("{:016x}", u64::from_be_bytes(link.span_id)))
}

impl Visitor for Pprof {
    fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        self.merger.batch(batch)
    }

    fn thread(&mut self, thread: Thread<'_>) -> io::Result<()> {
        self.merger.thread(thread)
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        self.merger.sample(sample)
    }
}

struct Encoder {
    merged: Merged,
    sample_types: Vec<ValueType>,
    /// A number's label needs a unit, or a 0 vanishes. pprof prints nothing for this one.
    plain_unit: u32,
    kernel_path: u32,
}

impl Encoder {
    fn new(mut merger: Merger) -> Self {
        let weight = merger.memory_type().map_or(("cpu", "nanoseconds"), |name| (name, "bytes"));
        let types = [("samples", "count"), weight, ("off_cpu", "nanoseconds")];
        let named =
            |(name, unit)| ValueType { name: merger.string(name), unit: merger.string(unit) };
        let mut sample_types = types.map(named).to_vec();
        let (plain_unit, kernel_path) =
            (merger.string("count"), merger.string("[kernel.kallsyms]"));
        let mut merged = merger.finish();
        if weight.1 == "bytes" {
            merged.period_ns = 0;
        }
        if !merged.samples.iter().any(|(key, _)| key.kind == Kind::OffCpu) {
            sample_types.pop();
        }
        Self { merged, sample_types, plain_unit, kernel_path }
    }

    /// Messages that follow one another are read as one, so samples need not all be built at once.
    fn write(&self, samples: &[(SampleKey, Weight)], out: &mut dyn Write) -> io::Result<()> {
        let mut gzip = GzEncoder::new(out, Compression::fast());
        gzip.write_all(&self.tables().encode_to_vec())?;
        for piece in samples.chunks(PIECE) {
            let samples = piece.iter().map(|&(key, weight)| self.sample(key, weight)).collect();
            gzip.write_all(&schema::Profile { samples, ..Default::default() }.encode_to_vec())?;
        }
        gzip.finish().map(drop)
    }

    fn sample(&self, key: SampleKey, weight: Weight) -> schema::Sample {
        let label = |&Label { key, value }: &Label| match value {
            Value::Text(text) => schema::Label { key, text, number: 0, unit: 0 },
            Value::Number(number) => schema::Label { key, text: 0, number, unit: self.plain_unit },
        };
        let values = if key.kind == Kind::OffCpu {
            [0, 0, weight.ns]
        } else {
            [weight.samples, weight.ns, 0]
        };
        let frames = &self.merged.tables.stacks[key.stack as usize].frames;
        schema::Sample {
            location_ids: frames.iter().map(|&frame| u64::from(frame) + 1).collect(),
            values: values.into_iter().take(self.sample_types.len()).map(signed).collect(),
            labels: self.merged.label_sets[key.labels as usize].iter().map(label).collect(),
        }
    }

    fn tables(&self) -> schema::Profile {
        let Merged { tables, mappings, locations, functions, .. } = &self.merged;
        let mappings = mappings.iter().zip(1..).map(|(mapping, id)| {
            let (module, segment) = (&tables.modules[mapping.module as usize], mapping.segment);
            let is_kernel = tables.string(module.path) == "[kernel]";
            schema::Mapping {
                id,
                memory_start: segment.address,
                memory_limit: segment.address.saturating_add(segment.size),
                file_offset: segment.offset,
                filename: if is_kernel { self.kernel_path } else { module.path },
                build_id: module.build_id,
                has_functions: mapping.has_names,
                has_filenames: mapping.has_lines,
                has_line_numbers: mapping.has_lines,
                has_inline_frames: mapping.has_lines,
            }
        });
        let line = |&(function, line): &(usize, u32)| schema::Line {
            function_id: function as u64 + 1,
            line,
        };
        let locations = locations.iter().zip(1..).map(|(location, id)| schema::Location {
            id,
            mapping_id: location.mapping as u64 + 1,
            address: location.address,
            lines: location.lines.iter().map(line).collect(),
        });
        let function = |(&(name, filename), id)| schema::Function { id, name, filename };
        schema::Profile {
            sample_types: self.sample_types.clone(),
            samples: Vec::new(),
            mappings: mappings.collect(),
            locations: locations.collect(),
            functions: functions.iter().zip(1..).map(function).collect(),
            strings: tables.strings.clone(),
            time_nanos: signed(self.merged.start_unix_ns),
            duration_nanos: signed(self.merged.duration_ns),
            period_type: Some(self.sample_types[1]),
            period: signed(self.merged.period_ns),
            default_sample_type: self.sample_types[1].name,
        }
    }
}
