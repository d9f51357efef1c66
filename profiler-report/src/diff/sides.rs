//! Sums the samples of both sides by stack, with functions matched by name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use profiler_proto::frame::Kind;
use profiler_proto::loss::Unit;
use profiler_proto::{Batch, Frame, Marker, Sample};
use serde::Serialize;

use super::matching::{stable_function, stable_module};
use super::noise::Tally;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    A,
    B,
}

impl fmt::Display for Side {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// It has no module, since a rebuild can rename a file or move a function to another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Function {
    pub name: String,
    pub kernel: bool,
}

/// What a side's samples can be measured against.
#[derive(Default)]
pub(super) struct Exposure {
    /// Hosts, starts and ends. The batches of one window share theirs.
    windows: HashSet<(String, u64, u64)>,
    pub markers: BTreeMap<String, u64>,
    pub lost: BTreeMap<String, u64>,
}

impl Exposure {
    pub fn seconds(&self) -> f64 {
        self.windows.iter().map(|(_, start, end)| end.saturating_sub(*start) as f64 / 1e9).sum()
    }
}

/// Its memory follows the number of distinct stacks.
#[derive(Default)]
pub struct Sides {
    functions: Vec<Function>,
    indexes: HashMap<Function, u32>,
    /// Functions, leaf first.
    stacks: HashMap<Box<[u32]>, [Tally; 2]>,
    exposures: [Exposure; 2],
}

impl Sides {
    /// Adds what has been selected of one batch.
    pub fn add<'a>(
        &mut self,
        side: Side,
        batch: &Batch,
        samples: impl IntoIterator<Item = &'a Sample>,
        markers: impl IntoIterator<Item = &'a Marker>,
    ) {
        let mut by_stack = vec![Tally::default(); batch.stacks.len()];
        for sample in samples {
            by_stack[sample.stack as usize].add(Tally::of(sample.count, sample.weight_ns));
        }
        let mut by_frame = vec![None; batch.frames.len()];
        for (stack, tally) in batch.stacks.iter().zip(by_stack).filter(|(_, it)| it.samples > 0) {
            let mut functions = Vec::new();
            for &frame in &stack.frames {
                let find = || self.functions_at(batch, &batch.frames[frame as usize]);
                functions.extend_from_slice(by_frame[frame as usize].get_or_insert_with(find));
            }
            self.stacks.entry(functions.into()).or_default()[side as usize].add(tally);
        }

        let exposure = &mut self.exposures[side as usize];
        exposure.windows.insert((batch.host.clone(), batch.start_ns, batch.end_ns));
        let mut by_name = BTreeMap::<u32, u64>::new();
        for marker in markers.into_iter().filter(|marker| !marker.backward) {
            *by_name.entry(marker.name).or_default() += 1;
        }
        for (name, count) in by_name {
            *exposure.markers.entry(batch.string(name).into()).or_default() += count;
        }
        for loss in batch.lost.iter().filter(|loss| loss.unit() != Unit::Events) {
            let sum = exposure.lost.entry(loss.reason.clone()).or_default();
            *sum = sum.saturating_add(loss.count);
        }
    }

    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// Each stack as indexes into [`Self::functions`], leaf first, with its nanoseconds in A and B.
    pub fn stacks(&self) -> impl Iterator<Item = (&[u32], [f64; 2])> {
        self.tallies().map(|(stack, pair)| (stack, pair.map(|tally| tally.weight_ns)))
    }

    pub(super) fn tallies(&self) -> impl Iterator<Item = (&[u32], &[Tally; 2])> {
        self.stacks.iter().map(|(stack, pair)| (&**stack, pair))
    }

    pub(super) fn exposure(&self, side: Side) -> &Exposure {
        &self.exposures[side as usize]
    }

    /// An inlined call counts as a function, so that it matches a build that did not inline it.
    fn functions_at(&mut self, batch: &Batch, frame: &Frame) -> Vec<u32> {
        let kernel = frame.kind() == Kind::Kernel;
        let named = frame.lines.iter().map(|line| stable_function(batch.string(line.function)));
        let path = batch.string(batch.modules[frame.module as usize].path);
        let unnamed = frame.lines.is_empty().then(|| stable_module(path));
        let names = named.map(String::from).chain(unnamed);
        names.map(|name| self.index_of(Function { name, kernel })).collect()
    }

    fn index_of(&mut self, function: Function) -> u32 {
        *self.indexes.entry(function).or_insert_with_key(|function| {
            self.functions.push(function.clone());
            self.functions.len() as u32 - 1
        })
    }
}
