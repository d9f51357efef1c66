//! Cuts a batch into parts that Pyroscope takes with its default limits, by either of its protocols.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use profiler_proto::{Batch, Frame, Line, Module};

use super::labels::Activities;
use super::merged::Merger;
use crate::{Filter, Kind, Sample, Thread, Visitor};

pub const MAX_SAMPLES: usize = 16_000;
/// As uncompressed pprof. The limit is 4 MiB, but a profile above the rate limiter's burst of 2 MB
/// gets 429 for ever.
pub const MAX_BYTES: usize = 1 << 20;
/// Pyroscope would cut a deeper stack at the leaf's end, and so give its time to the wrong function.
const MAX_FRAMES: usize = 1000;

/// Whether an upload tells processes and threads apart. Each id would be a series in Pyroscope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ids {
    Kept,
    LeftOut,
}

pub const ID_KEYS: [&str; 2] = ["pid", "tid"];

/// An encoded part, before it is known to be small enough.
pub trait Part {
    fn fits(&self) -> bool;
}

/// Halves the samples of the threads that are wanted until each part fits, or is one sample. Each
/// half is merged anew, so that it holds only its own frames and names.
pub fn split<P: Part>(
    batch: &Batch,
    kind: Option<Kind>,
    is_wanted: impl Fn(Thread<'_>) -> bool,
    make: impl Fn(Merger, usize) -> P,
    mut take: impl FnMut(P),
) {
    let batch = &*with_short_stacks(batch);
    let (mut ranges, mut parts) = (Vec::from([Range { start: 0, end: usize::MAX }]), 0);
    while let Some(range) = ranges.pop() {
        let merger = Merger::new(Activities::Joined);
        let mut slice = Slice { merger, is_wanted: &is_wanted, range, seen: 0 };
        Filter { kind, ..Filter::default() }
            .visit(batch, &mut slice)
            .expect("merging does not fail");
        let range = slice.range.start..slice.range.end.min(slice.seen);
        if range.is_empty() {
            continue;
        }
        let part = make(slice.merger, parts);
        if range.len() == 1 || part.fits() {
            take(part);
            parts += 1;
        } else {
            let middle = range.start.midpoint(range.end);
            ranges.extend([middle..range.end, range.start..middle]);
        }
    }
}

/// A stack that is too deep keeps its leaf's end, under a frame that says that the rest is missing.
fn with_short_stacks(batch: &Batch) -> Cow<'_, Batch> {
    if batch.stacks.iter().all(|stack| stack.frames.len() <= MAX_FRAMES) {
        return Cow::Borrowed(batch);
    }
    let mut batch = batch.clone();
    let name = push(&mut batch.strings, "[truncated]".into());
    let end = push(&mut batch.strings, "depth_limit".into());
    let module = push(&mut batch.modules, Module { path: name, ..Module::default() });
    let lines = vec![Line { function: name, ..Line::default() }];
    let root = push(&mut batch.frames, Frame { module, lines, ..Frame::default() });
    for stack in batch.stacks.iter_mut().filter(|stack| stack.frames.len() > MAX_FRAMES) {
        stack.frames.splice(MAX_FRAMES - 1.., [root]);
        stack.end = end;
    }
    Cow::Owned(batch)
}

fn push<T>(table: &mut Vec<T>, entry: T) -> u32 {
    table.push(entry);
    table.len() as u32 - 1
}

/// Takes a range of the wanted samples, counted in the batch's order.
struct Slice<F> {
    merger: Merger,
    is_wanted: F,
    range: Range<usize>,
    seen: usize,
}

impl<F: Fn(Thread<'_>) -> bool> Visitor for Slice<F> {
    fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        self.merger.batch(batch)
    }

    fn thread(&mut self, thread: Thread<'_>) -> io::Result<()> {
        if (self.is_wanted)(thread) { self.merger.thread(thread) } else { Ok(()) }
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        if !(self.is_wanted)(sample.thread) {
            return Ok(());
        }
        let is_in_range = self.range.contains(&self.seen);
        self.seen += 1;
        if is_in_range { self.merger.sample(sample) } else { Ok(()) }
    }
}
