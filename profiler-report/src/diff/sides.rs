//! Sums the samples of both sides by stack, with functions matched by name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::{fmt, io};

use profiler_proto::frame::Kind;
use profiler_proto::loss::Unit;
use profiler_proto::{Batch, Frame, Loss, Numbered};
use serde::{Deserialize, Serialize};

use super::blame::SourceLine;
use super::matching::{stable_function, stable_module};
use super::noise::Evidence;
use crate::frames::{Level, Mine, OTHER_CODE, Place, Role};
use crate::stacks::file_name;
use crate::{Marker, Sample, Visitor};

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
    /// Of a script, without its folder. Scripts have many functions of one name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub file: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Call {
    function: u32,
    role: Role,
}

/// With every frame, so that one reading serves for any [`Level`].
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Stack {
    /// Leaf first.
    calls: Vec<Call>,
    /// The line of the innermost call that is the user's, as an index into `Sides::lines`.
    own_line: Option<usize>,
}

impl Stack {
    /// Indexes into [`Sides::functions`], leaf first.
    pub fn functions(&self, level: Level) -> impl Iterator<Item = usize> {
        let role: Role = self.calls.iter().map(|call| call.role).collect();
        let kept = self.calls.iter().filter(move |call| level.keeps(call.role, role));
        let is_other_code = level == Level::Mine && !role.has(Role::MINE);
        kept.map(|call| call.function as usize).chain(is_other_code.then_some(0))
    }

    fn own_call(&self) -> Option<Call> {
        self.calls.iter().copied().find(|call| call.role.has(Role::MINE))
    }
}

/// What a side's samples can be measured against.
#[derive(Default, Serialize, Deserialize)]
pub struct Exposure {
    /// The length of the windows that have samples of the side, over all hosts.
    pub recorded_ns: u128,
    pub markers: BTreeMap<String, u64>,
    pub lost: BTreeMap<String, u64>,
}

impl Exposure {
    pub fn add_losses(&mut self, batch: &Batch) {
        self.add(batch.lost.iter().filter(|loss| loss.unit() != Unit::Events));
    }

    fn add<'a>(&mut self, losses: impl Iterator<Item = &'a Loss>) {
        for loss in losses {
            let sum = self.lost.entry(loss.reason.clone()).or_default();
            *sum = sum.saturating_add(loss.count);
        }
    }

    pub fn seconds(&self) -> f64 {
        self.recorded_ns as f64 / 1e9
    }
}

/// Its memory follows the number of distinct stacks.
pub struct Sides {
    /// They will be shown a kind of memory.
    pub in_bytes: bool,
    mine: Mine,
    /// The first is [`OTHER_CODE`].
    functions: Numbered<Function>,
    lines: Numbered<SourceLine>,
    /// To an index into `evidence`.
    stacks: HashMap<Stack, usize>,
    evidence: Vec<[Evidence; 2]>,
    exposures: [Exposure; 2],
}

impl Default for Sides {
    fn default() -> Self {
        Self::new(&Mine::default())
    }
}

impl Sides {
    pub fn new(mine: &Mine) -> Self {
        let other_code = Function { name: OTHER_CODE.into(), kernel: false, file: String::new() };
        let (lines, stacks, evidence, exposures) = Default::default();
        let functions = Numbered::from_iter([other_code]);
        Self { in_bytes: false, mine: mine.clone(), functions, lines, stacks, evidence, exposures }
    }

    /// A visitor that adds to one side: its time on the CPU, or else its waits.
    pub fn collector(&mut self, side: Side, off_cpu: bool) -> impl Visitor {
        Collector {
            sides: self,
            side,
            off_cpu,
            windows: HashSet::new(),
            stacks: Vec::new(),
            frames: Vec::new(),
            has_samples: false,
        }
    }

    /// After the side has been shown sums, which lack it.
    pub fn adopt(&mut self, side: Side, exposure: Exposure) {
        self.exposures[side as usize] = exposure;
    }

    pub(super) fn functions(&self) -> &Numbered<Function> {
        &self.functions
    }

    /// Each stack, with its samples in A and B.
    pub(super) fn evidence(&self) -> impl Iterator<Item = (&Stack, &[Evidence; 2])> {
        self.stacks.iter().map(|(stack, &index)| (stack, &self.evidence[index]))
    }

    /// The innermost of the user's functions in a stack, and its line.
    pub(super) fn owner_of(&self, stack: &Stack) -> Option<(&str, Option<&SourceLine>)> {
        let function = &self.functions[stack.own_call()?.function as usize];
        Some((&function.name, stack.own_line.map(|index| &self.lines[index])))
    }

    pub(super) fn exposure(&self, side: Side) -> &Exposure {
        &self.exposures[side as usize]
    }

    fn stack_of(&mut self, sample: &Sample<'_>, frames: &mut [Option<Stack>]) -> usize {
        let (batch, mut stack, mut is_owned) = (sample.thread.batch, Stack::default(), false);
        for &frame in &batch.stacks[sample.stack as usize].frames {
            let find = || self.calls_at(batch, &batch.frames[frame as usize]);
            let part = frames[frame as usize].get_or_insert_with(find);
            if !is_owned {
                (stack.own_line, is_owned) = (part.own_line, part.own_call().is_some());
            }
            stack.calls.extend_from_slice(&part.calls);
        }
        *self.stacks.entry(stack).or_insert_with(|| {
            self.evidence.push(Default::default());
            self.evidence.len() - 1
        })
    }

    /// An inlined call counts as a function, so that it matches a build that did not inline it.
    fn calls_at(&mut self, batch: &Batch, frame: &Frame) -> Stack {
        let mut part = Stack::default();
        for place in Place::all_of(batch, frame) {
            let name = match frame.lines.is_empty() {
                true => stable_module(place.module),
                false => stable_function(place.name).into(),
            };
            let (kernel, file) =
                (place.kind == Kind::Kernel, file_name(place.script_file()).into());
            let function = self.functions.insert_full(Function { name, kernel, file }).0 as u32;
            let role = place.role(&self.mine);
            if role.has(Role::MINE) && place.has_line() && part.own_call().is_none() {
                part.own_line = Some(self.lines.insert_full((place.file.into(), place.line)).0);
            }
            part.calls.push(Call { function, role });
        }
        part
    }
}

struct Collector<'a> {
    sides: &'a mut Sides,
    side: Side,
    off_cpu: bool,
    /// Hosts, starts and ends. The batches of one window share theirs.
    windows: HashSet<(String, u64, u64)>,
    /// These three are of the present batch, and the lists go by its indexes.
    stacks: Vec<Option<usize>>,
    frames: Vec<Option<Stack>>,
    has_samples: bool,
}

impl Visitor for Collector<'_> {
    fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        self.stacks = vec![None; batch.stacks.len()];
        self.frames = vec![None; batch.frames.len()];
        self.has_samples = false;
        if self.sides.in_bytes {
            self.sides.exposures[self.side as usize].add(batch.memory_losses().iter());
        }
        Ok(())
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        if sample.thread.is_off_cpu() != self.off_cpu {
            return Ok(());
        }
        if !std::mem::replace(&mut self.has_samples, true) {
            let batch = sample.thread.batch;
            let exposure = &mut self.sides.exposures[self.side as usize];
            if !self.sides.in_bytes {
                exposure.add_losses(batch);
            }
            if self.windows.insert((batch.host.clone(), batch.start_ns, batch.end_ns)) {
                exposure.recorded_ns += u128::from(batch.end_ns.saturating_sub(batch.start_ns));
            }
        }
        let find = || self.sides.stack_of(sample, &mut self.frames);
        let stack = *self.stacks[sample.stack as usize].get_or_insert_with(find);
        let evidence = Evidence::of(sample.count, sample.weight_ns);
        self.sides.evidence[stack][self.side as usize].add(evidence);
        Ok(())
    }

    fn marker(&mut self, marker: &Marker<'_>) -> io::Result<()> {
        let markers = &mut self.sides.exposures[self.side as usize].markers;
        match markers.get_mut(marker.name) {
            _ if marker.backward => {}
            Some(count) => *count += 1,
            None => drop(markers.insert(marker.name.into(), 1)),
        }
        Ok(())
    }
}
