//! Many batches as one set of tables, in the shape that pprof and OTLP share.

use std::collections::BTreeMap;
use std::io;

use md5::{Digest as _, Md5};
use profiler_proto::{Annotations, Batch, Frame, Line, Module, Numbered, Segment, Stack, Tables};

use super::labels::{self, Activities, Label};
use super::{address_at, segment_at};
use crate::stacks::placeholder;
use crate::summary::Weight;
use crate::{Key, Kind, Sample, Thread, Visitor};

/// What tells samples apart. Sorted, each type's of each host are together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SampleKey {
    /// Strings.
    pub host: u32,
    pub process_type: u32,
    pub kind: Kind,
    /// An index into [`Merged::label_sets`].
    pub labels: u32,
    pub link: Link,
    pub stack: u32,
}

/// A sample's ids. They are no labels, since receivers make a series of each set of those.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link {
    /// Zeros for none.
    pub trace_id: [u8; 16],
    pub span_id: [u8; 8],
}

pub struct Merger {
    tables: Tables,
    activities: Activities,
    /// If there are any, samples have no other labels.
    pub keys: Vec<Key>,
    label_sets: Numbered<Vec<Label>>,
    samples: BTreeMap<SampleKey, Weight>,
    span_unix_ns: Option<(u64, u64)>,
    period_ns: u64,
    program: Option<u32>,
    digest: Md5,
    /// What the current batch's entries have become.
    modules: Vec<Option<u32>>,
    frames: Vec<Option<u32>>,
    stacks: Vec<Option<u32>>,
    /// The key of the thread's last sample, and all else that its labels came from.
    last: Option<(Annotations, [u32; 2], SampleKey)>,
}

pub struct Merged {
    /// Holds only tables. Every frame has a line, and a frame's index is its location's.
    pub tables: Batch,
    pub mappings: Vec<Mapping>,
    /// Names and files.
    pub functions: Vec<(u32, u32)>,
    pub locations: Vec<Location>,
    pub label_sets: Vec<Vec<Label>>,
    pub samples: Vec<(SampleKey, Weight)>,
    pub start_unix_ns: u64,
    pub duration_ns: u64,
    pub period_ns: u64,
    /// Of the batches' ids.
    pub digest: Md5,
}

pub struct Mapping {
    pub module: u32,
    pub segment: Segment,
    pub has_names: bool,
    pub has_lines: bool,
}

pub struct Location {
    pub mapping: usize,
    pub address: u64,
    /// Functions and line numbers, innermost first.
    pub lines: Vec<(usize, u32)>,
}

/// What pprof and OTLP call a kind of memory. Those of heaps have the names that Go gives them.
pub fn memory_type(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Resident => Some("resident_space"),
        Kind::Allocated => Some("alloc_space"),
        Kind::Live => Some("inuse_space"),
        Kind::Cpu | Kind::OffCpu => None,
    }
}

impl Merger {
    pub fn new(activities: Activities) -> Self {
        Self {
            tables: Tables::new(),
            activities,
            keys: Vec::new(),
            label_sets: Numbered::default(),
            samples: BTreeMap::new(),
            span_unix_ns: None,
            period_ns: 0,
            program: None,
            digest: Md5::new(),
            modules: Vec::new(),
            frames: Vec::new(),
            stacks: Vec::new(),
            last: None,
        }
    }

    /// Samples of memory come with none of another kind.
    pub fn memory_type(&self) -> Option<&'static str> {
        memory_type(self.samples.first_key_value()?.0.kind)
    }

    pub fn string(&mut self, text: &str) -> u32 {
        self.tables.string(text)
    }

    fn stack(&mut self, batch: &Batch, index: u32) -> u32 {
        if let Some(stack) = self.stacks[index as usize] {
            return stack;
        }
        let frames = batch.stacks[index as usize].frames.iter();
        let frames = frames.map(|&frame| self.frame(batch, frame)).collect();
        *self.stacks[index as usize].insert(self.tables.stack(Stack { frames, ..Stack::default() }))
    }

    fn frame(&mut self, batch: &Batch, index: u32) -> u32 {
        if let Some(frame) = self.frames[index as usize] {
            return frame;
        }
        let frame = &batch.frames[index as usize];
        let mut copy = |string| self.tables.string(batch.string(string));
        let line =
            |it: &Line| Line { function: copy(it.function), file: copy(it.file), column: 0, ..*it };
        let mut lines: Vec<Line> = frame.lines.iter().map(line).collect();
        let mut unnamed_reason = 0;
        if lines.is_empty() {
            unnamed_reason = self.string(&placeholder(batch, frame));
            lines.push(Line { function: unnamed_reason, ..Line::default() });
        }
        let module = self.module(batch, frame.module);
        let frame = self.tables.frame(Frame { module, lines, unnamed_reason, ..*frame });
        *self.frames[index as usize].insert(frame)
    }

    fn module(&mut self, batch: &Batch, index: u32) -> u32 {
        *self.modules[index as usize].get_or_insert_with(|| {
            let module = batch.modules[index as usize].clone();
            let [path, build_id, content_hash, runtime] =
                [module.path, module.build_id, module.content_hash, module.runtime]
                    .map(|string| self.tables.string(batch.string(string)));
            self.tables.module(Module { path, build_id, content_hash, runtime, ..module })
        })
    }

    fn key(&mut self, sample: &Sample<'_>) -> SampleKey {
        let thread = sample.thread;
        if !self.keys.is_empty() {
            let labels = labels::by_keys(sample, &self.keys, &mut self.tables);
            let (labels, kind) =
                (self.label_sets.insert_full(labels).0 as u32, thread.profile.kind());
            return SampleKey {
                host: 0,
                process_type: 0,
                kind,
                labels,
                link: Link::default(),
                stack: 0,
            };
        }
        let Stack { end, runtime_gap, .. } = thread.batch.stacks[sample.stack as usize];
        let end = [end, runtime_gap];
        if let Some((annotations, last_end, key)) = &self.last
            && (annotations, *last_end, false)
                == (sample.annotations, end, key.kind == Kind::OffCpu)
        {
            return *key;
        }
        let labels = labels::of(sample, self.activities, &mut self.tables);
        let key = SampleKey {
            host: self.string(&thread.batch.host),
            process_type: self.string(thread.process_type()),
            kind: thread.profile.kind(),
            labels: self.label_sets.insert_full(labels).0 as u32,
            link: Link {
                trace_id: sample.annotations.request.trace_id().unwrap_or(0).to_be_bytes(),
                span_id: sample.annotations.request.span.to_be_bytes(),
            },
            stack: 0,
        };
        self.last = Some((sample.annotations.clone(), end, key));
        key
    }

    pub fn finish(self) -> Merged {
        let tables = self.tables.into_batch();
        let (mappings, mapping_of_frame) = mappings(&tables, self.program);
        let mut functions = Numbered::default();
        let locations = tables.frames.iter().zip(mapping_of_frame).map(|(frame, mapping)| {
            let line = |it: &Line| (functions.insert_full((it.function, it.file)).0, it.line);
            let address = address_at(&tables.modules[frame.module as usize], frame.offset);
            Location { mapping, address, lines: frame.lines.iter().map(line).collect() }
        });
        let (start_unix_ns, end_unix_ns) = self.span_unix_ns.unwrap_or_default();
        Merged {
            locations: locations.collect(),
            functions: Vec::from_iter(functions),
            mappings,
            tables,
            label_sets: Vec::from_iter(self.label_sets),
            samples: self.samples.into_iter().collect(),
            start_unix_ns,
            duration_ns: end_unix_ns.saturating_sub(start_unix_ns),
            period_ns: self.period_ns,
            digest: self.digest,
        }
    }
}

impl Merged {
    /// Gives each label set a new one, and merges the samples that then have the same. `rewrite` gets
    /// the set, the strings, and a function that adds a string.
    pub fn relabel(
        &mut self,
        rewrite: impl Fn(&[Label], &[String], &mut dyn FnMut(String) -> u32) -> Vec<Label>,
    ) {
        let (mut sets, mut added) = (Numbered::default(), Numbered::<String>::default());
        let strings = &mut self.tables.strings;
        let mut index = |text: String| (strings.len() + added.insert_full(text).0) as u32;
        let new_set = |set: &Vec<Label>| sets.insert_full(rewrite(set, strings, &mut index)).0;
        let new_sets: Vec<usize> = self.label_sets.iter().map(new_set).collect();
        let mut samples = BTreeMap::<SampleKey, Weight>::new();
        for &(key, weight) in &self.samples {
            let key = SampleKey { labels: new_sets[key.labels as usize] as u32, ..key };
            *samples.entry(key).or_default() += weight;
        }
        strings.extend(added);
        (self.label_sets, self.samples) = (Vec::from_iter(sets), samples.into_iter().collect());
    }

    /// For a format that has no links. `labels_of` gives the keys and texts that stand for one.
    pub fn spell_links(&mut self, labels_of: impl Fn(Link) -> Vec<(&'static str, String)>) {
        let (mut sets, mut added) =
            (Numbered::from_iter(self.label_sets.drain(..)), Numbered::<String>::default());
        let (strings, mut samples) =
            (&mut self.tables.strings, BTreeMap::<SampleKey, Weight>::new());
        for &(mut key, weight) in &self.samples {
            if key.link != Link::default() {
                let mut set = sets[key.labels as usize].clone();
                let mut index = |text: String| (strings.len() + added.insert_full(text).0) as u32;
                let is_free = |(name, _): &(&str, String)| {
                    set.iter().all(|it| strings.get(it.key as usize).is_none_or(|it| it != name))
                };
                let new = Vec::from_iter(
                    labels_of(std::mem::take(&mut key.link)).into_iter().filter(is_free),
                );
                set.extend(new.into_iter().map(|(name, text)| Label {
                    key: index(name.into()),
                    value: labels::Value::Text(index(text)),
                }));
                key.labels = sets.insert_full(set).0 as u32;
            }
            *samples.entry(key).or_default() += weight;
        }
        strings.extend(added);
        (self.label_sets, self.samples) = (Vec::from_iter(sets), samples.into_iter().collect());
    }

    /// Pyroscope takes profiles of one series and one millisecond for copies of each other, and other
    /// receivers those of one id.
    pub fn mark_as_part(&mut self, number: usize) {
        self.start_unix_ns += number as u64 * 1_000_000;
        self.digest.update((number as u64).to_le_bytes());
    }
}

/// One for each segment in use, and which each frame is in. Readers take the first for the program.
fn mappings(tables: &Batch, program: Option<u32>) -> (Vec<Mapping>, Vec<usize>) {
    const WITHOUT_FILE: Segment = Segment { offset: 0, address: 0, size: i64::MAX as u64 };
    let module_of = |frame: &Frame| &tables.modules[frame.module as usize];
    let mut numbered = Numbered::default();
    let mut number = |frame: &Frame| {
        let segment = segment_at(module_of(frame), frame.offset).unwrap_or(WITHOUT_FILE);
        numbered.insert_full((frame.module, segment)).0
    };
    if let Some(frame) = tables.frames.iter().find(|it| Some(module_of(it).path) == program) {
        number(frame);
    }
    let indexes: Vec<usize> = tables.frames.iter().map(number).collect();
    let mapping =
        |(module, segment)| Mapping { module, segment, has_names: false, has_lines: false };
    let mut mappings: Vec<_> = numbered.into_iter().map(mapping).collect();
    for (frame, &index) in tables.frames.iter().zip(&indexes) {
        mappings[index].has_names |= frame.unnamed_reason == 0;
        mappings[index].has_lines |= frame.lines[0].line > 0;
    }
    (mappings, indexes)
}

impl Visitor for Merger {
    fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        let (start, end) = self.span_unix_ns.unwrap_or((u64::MAX, 0));
        self.span_unix_ns = Some((start.min(batch.start_unix_ns), end.max(batch.end_unix_ns)));
        self.period_ns = self.period_ns.max(batch.period_ns);
        self.digest.update(&batch.id);
        self.modules = vec![None; batch.modules.len()];
        self.frames = vec![None; batch.frames.len()];
        self.stacks = vec![None; batch.stacks.len()];
        Ok(())
    }

    fn thread(&mut self, thread: Thread<'_>) -> io::Result<()> {
        self.last = None;
        if self.program.is_none() {
            self.program = Some(self.string(thread.batch.string(thread.process.executable)));
        }
        Ok(())
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        let stack = self.stack(sample.thread.batch, sample.stack);
        let key = SampleKey { stack, ..self.key(sample) };
        *self.samples.entry(key).or_default() += Weight::of(sample);
        Ok(())
    }
}
