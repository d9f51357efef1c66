//! Stacks of functions, with the line that each call is at.

use std::sync::Arc;

use profiler_proto::Batch;
use rustc_hash::FxHashMap;

use crate::stacks::{Call, Function, StackId, Stacks};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LinedStack {
    functions: StackId,
    /// An index into [`LinedStacks::lines`].
    lines: u32,
}

#[derive(Default)]
pub struct LinedStacks {
    functions: Stacks,
    /// Each has an entry for every call of a stack, which is 0 where the line is unknown.
    lines: Vec<Arc<[u32]>>,
    line_indexes: FxHashMap<Arc<[u32]>, u32>,
    of_batch: Vec<Option<LinedStack>>,
}

impl LinedStacks {
    pub fn begin_batch(&mut self, batch: &Batch) {
        self.functions.begin_batch(batch);
        self.of_batch = vec![None; batch.stacks.len()];
    }

    /// `stack` is an index into the current batch's stacks.
    pub fn add(&mut self, batch: &Batch, stack: u32) -> LinedStack {
        if let Some(known) = self.of_batch[stack as usize] {
            return known;
        }
        let functions = self.functions.add(batch, stack);
        let mut places = batch.stacks[stack as usize].frames.iter().flat_map(|&frame| {
            let lines = &batch.frames[frame as usize].lines;
            (0..lines.len().max(1)).map(|depth| lines.get(depth))
        });
        // The format has one file for a function, so a line in another would point to the wrong text.
        let line_of = |call: &Call| {
            let is_in_its_file = |file| batch.string(file) == &*self.function(*call).file;
            places.next().flatten().filter(|it| is_in_its_file(it.file)).map_or(0, |it| it.line)
        };
        let lines: Arc<[u32]> = self.functions.calls(functions).iter().map(line_of).collect();
        let lines = *self.line_indexes.entry(lines).or_insert_with_key(|lines| {
            self.lines.push(lines.clone());
            self.lines.len() as u32 - 1
        });
        *self.of_batch[stack as usize].insert(LinedStack { functions, lines })
    }

    /// Leaf first, each with its line.
    pub fn calls(
        &self,
        stack: LinedStack,
    ) -> impl DoubleEndedIterator<Item = (Call, u32)> + ExactSizeIterator {
        let lines = self.lines[stack.lines as usize].iter().copied();
        self.functions.calls(stack.functions).iter().copied().zip(lines)
    }

    pub fn function(&self, call: Call) -> &Function {
        self.functions.function(call.function())
    }
}
