//! Builds a batch's shared tables.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::{BATCH_VERSION, Batch, Frame, Line, Module, Segment, Stack, frame};

/// Gives each distinct string, module, frame and stack one index, in order of first appearance.
pub struct Tables {
    strings: Table<String>,
    modules: Table<ModuleKey>,
    frames: Table<FrameKey>,
    stacks: Table<Stack>,
}

// prost derives `Hash` only for messages that hold no list of messages.
type ModuleKey = (u32, u32, u32, Vec<Segment>, u64);
type FrameKey = (u32, u64, i32, Vec<Line>, u32);

impl Default for Tables {
    fn default() -> Self {
        Self::new()
    }
}

impl Tables {
    pub fn new() -> Self {
        let mut strings = Table::new();
        strings.index_of(String::new());
        Self { strings, modules: Table::new(), frames: Table::new(), stacks: Table::new() }
    }

    pub fn string(&mut self, text: &str) -> u32 {
        match self.strings.0.get(text) {
            Some(&index) => index,
            None => self.strings.index_of(text.to_owned()),
        }
    }

    pub fn module(&mut self, module: Module) -> u32 {
        let Module { path, build_id, content_hash, segments, base_address } = module;
        self.modules.index_of((path, build_id, content_hash, segments, base_address))
    }

    pub fn frame(&mut self, frame: Frame) -> u32 {
        let Frame { module, offset, kind, lines, unnamed_reason } = frame;
        self.frames.index_of((module, offset, kind, lines, unnamed_reason))
    }

    /// A frame of one function, with no file or line.
    pub fn named_frame(&mut self, module: u32, offset: u64, kind: frame::Kind, name: &str) -> u32 {
        let lines = vec![Line { function: self.string(name), file: 0, line: 0 }];
        self.frame(Frame { module, offset, kind: kind.into(), lines, unnamed_reason: 0 })
    }

    pub fn stack(&mut self, stack: Stack) -> u32 {
        self.stacks.index_of(stack)
    }

    /// A batch of this version that holds the tables and nothing else.
    pub fn into_batch(self) -> Batch {
        let module = |(path, build_id, content_hash, segments, base_address)| Module {
            path,
            build_id,
            content_hash,
            segments,
            base_address,
        };
        let frame = |(module, offset, kind, lines, unnamed_reason)| Frame {
            module,
            offset,
            kind,
            lines,
            unnamed_reason,
        };
        Batch {
            version: BATCH_VERSION,
            strings: self.strings.into_entries().collect(),
            modules: self.modules.into_entries().map(module).collect(),
            frames: self.frames.into_entries().map(frame).collect(),
            stacks: self.stacks.into_entries().collect(),
            ..Batch::default()
        }
    }
}

struct Table<T>(FxHashMap<T, u32>);

impl<T: Eq + Hash> Table<T> {
    fn new() -> Self {
        Self(FxHashMap::default())
    }

    fn index_of(&mut self, entry: T) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(entry).or_insert(next)
    }

    fn into_entries(self) -> impl Iterator<Item = T> {
        let mut entries: Vec<(T, u32)> = self.0.into_iter().collect();
        entries.sort_unstable_by_key(|&(_, index)| index);
        entries.into_iter().map(|(entry, _)| entry)
    }
}
