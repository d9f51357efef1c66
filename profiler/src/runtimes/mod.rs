//! Interpreters whose own structures say which of their functions run. Each has a folder here.
//!
//! A worker recognizes a [`Runtime`] in a mapped file. Its [`Reader`] gives the kernel a table, and
//! decodes what the kernel sends back. [`interleave`] then gives each frame its place among the native ones.

mod functions;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod interleave;
mod memory;
mod python;
mod recognizer;

use std::ops::Range;

use profiler_common::runtime::{Table, ThreadSlot};

pub use self::functions::{FUNCTIONS_LIMITED, Functions};
pub use self::interleave::{Native, Slot, interleave};
pub use self::memory::Pages;
pub use self::recognizer::Recognizer;
use crate::kernel::RawFunction;

/// An interpreter, as one file has it.
pub struct Runtime {
    /// Such as `CPython 3.12`.
    pub title: String,
    /// The error says what to do about a version that cannot be read.
    pub reader: Result<&'static dyn Reader, &'static str>,
    file_id: u64,
    /// The file offsets of the code that runs its functions.
    loops: Vec<Range<u64>>,
}

impl Runtime {
    pub fn is_loop(&self, file_id: u64, offset: u64) -> bool {
        file_id == self.file_id && self.loops.iter().any(|part| part.contains(&offset))
    }
}

/// One version of one runtime. Whatever it is given to read may be garbage.
pub trait Reader: Sync {
    /// As batches have it.
    fn name(&self) -> &'static str;
    /// With the slot that is the likeliest to hold a thread's state.
    fn table(&self) -> Table;
    /// `None` for a function of the runtime's own, which its own tools hide too.
    fn function(&self, raw: &RawFunction) -> Option<Function>;
    /// Whether code in this file begins stacks of its own, on top of whatever lay there.
    fn begins_stacks(&self, path: &[u8]) -> bool;
    /// For a thread that is known to have a state.
    fn find_thread_slot(&self, thread_pointer: u64, memory: &mut Pages) -> Option<ThreadSlot>;
    /// What it calls the thread that a process begins with.
    fn main_thread(&self) -> &'static str;
    /// `list` is 0 at first, and keeps for the next call where the names were found.
    fn thread_name(&self, thread: Thread, list: &mut u64, memory: &mut Pages) -> Option<String>;
}

#[derive(Clone, Copy, Debug)]
pub struct Thread {
    pub pointer: u64,
    pub state: u64,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: std::sync::Arc<str>,
    pub file: std::sync::Arc<str>,
    /// For a position before any of `lines`.
    pub first_line: u32,
    /// The position from which each line runs, in order.
    pub lines: Box<[(i32, u32)]>,
}

impl Function {
    pub fn line_at(&self, position: i32) -> u32 {
        let before = &self.lines[..self.lines.partition_point(|(from, _)| *from <= position)];
        before.last().map_or(self.first_line, |(_, line)| *line)
    }
}

/// By [`Table::tag`].
pub fn reader_of(tag: u16) -> Option<&'static dyn Reader> {
    python::reader_of(tag)
}

/// Whether a file of this path is worth a look before any sample has been in it.
pub fn is_hinted(path: &[u8]) -> bool {
    python::is_hinted(file_name(path))
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or_default()
}
