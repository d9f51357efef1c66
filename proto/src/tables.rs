//! Builds a batch's shared tables.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::{BATCH_VERSION, Batch, Frame, Module, Stack};

/// Numbers distinct entries in order of first appearance, so that output is the same every time.
pub type Numbered<T> = IndexSet<T, FxBuildHasher>;

/// Gives each distinct string, module, frame and stack one index.
pub struct Tables {
    strings: Numbered<String>,
    modules: Numbered<Module>,
    frames: Numbered<Frame>,
    stacks: Numbered<Stack>,
}

impl Default for Tables {
    fn default() -> Self {
        Self::new()
    }
}

impl Tables {
    pub fn new() -> Self {
        let (modules, frames, stacks) = Default::default();
        Self { strings: Numbered::from_iter([String::new()]), modules, frames, stacks }
    }

    pub fn string(&mut self, text: &str) -> u32 {
        let known = self.strings.get_index_of(text);
        known.unwrap_or_else(|| self.strings.insert_full(text.to_owned()).0) as u32
    }

    pub fn module(&mut self, module: Module) -> u32 {
        self.modules.insert_full(module).0 as u32
    }

    pub fn frame(&mut self, frame: Frame) -> u32 {
        self.frames.insert_full(frame).0 as u32
    }

    pub fn stack(&mut self, stack: Stack) -> u32 {
        self.stacks.insert_full(stack).0 as u32
    }

    /// A batch of this version that holds the tables and nothing else.
    pub(crate) fn stack_at(&self, index: u32) -> &Stack {
        &self.stacks[index as usize]
    }

    pub fn into_batch(self) -> Batch {
        Batch {
            version: BATCH_VERSION,
            strings: Vec::from_iter(self.strings),
            modules: Vec::from_iter(self.modules),
            frames: Vec::from_iter(self.frames),
            stacks: Vec::from_iter(self.stacks),
            ..Batch::default()
        }
    }
}
