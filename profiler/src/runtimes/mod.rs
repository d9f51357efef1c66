//! Runtimes whose own structures say which of their functions run. Each has a folder here, and a line
//! in [`KINDS`].
//!
//! A worker recognizes a [`Runtime`] in a mapped file. An interpreter's [`Reader`] gives the kernel a
//! table, and decodes what the kernel sends back. [`interleave`] then gives each frame its place among
//! the native ones. Generated code is named by a [`Jit`], which reads one process's memory.

mod functions;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod hotspot;
mod interleave;
pub mod jit;
mod memory;
mod python;
mod recent;
mod recognizer;
mod symbols;
mod v8;

use std::ops::Range;

use profiler_common::runtime::{Table, ThreadSlot};

pub use self::functions::{FUNCTIONS_LIMITED, Functions};
pub use self::interleave::{Native, Slot, interleave};
use self::jit::{Jit, Machine};
pub use self::memory::Pages;
pub use self::recognizer::Recognizer;
use self::symbols::Symbols;
use crate::host::files::MappedFile;
use crate::host::files::elf::Elf;
use crate::kernel::RawFunction;

const KINDS: [Kind; 3] = [python::KIND, hotspot::KIND, v8::KIND];

struct Kind {
    /// The beginnings of the exported symbols that `recognize` is given.
    symbols: &'static [&'static str],
    recognize: fn(&MappedFile, &Elf<'_>, &Symbols) -> Option<Runtime>,
    /// Whether a file of this name is worth a look before any sample has been in it.
    is_hinted: fn(&[u8]) -> bool,
    /// By [`Table::tag`].
    reader_of: fn(u16) -> Option<&'static dyn Reader>,
}

/// A runtime, as one file has it.
pub struct Runtime {
    /// Such as `CPython 3.12`.
    pub title: String,
    /// The error says what to do about a version that cannot be read.
    pub reading: Result<Reading, &'static str>,
    pub generates_code: bool,
    pub file_id: u64,
    /// The file offsets of the code that runs its functions.
    loops: Vec<Range<u64>>,
}

pub enum Reading {
    Interpreter(&'static dyn Reader),
    Jit(Box<dyn Machine>),
}

impl Runtime {
    fn new(file: &MappedFile, title: String, reading: Result<Reading, &'static str>) -> Self {
        Self { title, reading, generates_code: false, file_id: file.id, loops: Vec::new() }
    }

    pub fn reader(&self) -> Option<&'static dyn Reader> {
        if let Ok(Reading::Interpreter(reader)) = self.reading { Some(reader) } else { None }
    }

    /// `code_start` is where the file would begin, going by the mapping of its code.
    pub fn new_jit(&self, code_start: u64) -> Option<Box<dyn Jit>> {
        if let Ok(Reading::Jit(machine)) = &self.reading {
            Some(machine.jit(code_start))
        } else {
            None
        }
    }

    /// What holds for every process that runs it.
    pub fn table(&self) -> Table {
        match &self.reading {
            Ok(Reading::Interpreter(reader)) => reader.table(),
            Ok(Reading::Jit(machine)) => machine.table(),
            Err(_) => Table::default(),
        }
    }

    pub fn is_loop(&self, file_id: u64, offset: u64) -> bool {
        file_id == self.file_id && self.loops.iter().any(|part| part.contains(&offset))
    }
}

/// One version of one interpreter. Whatever it is given to read may be garbage.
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
    KINDS.iter().find_map(|kind| (kind.reader_of)(tag))
}

/// Whether a file of this path is worth a look before any sample has been in it.
pub fn is_hinted(path: &[u8]) -> bool {
    KINDS.iter().any(|kind| (kind.is_hinted)(file_name(path)))
}

/// For strings of Latin-1 or of UTF-16, as Java and JavaScript have.
fn text_of_units(bytes: &[u8], width: usize) -> String {
    match width {
        1 => encoding_rs::mem::decode_latin1(bytes).into_owned(),
        _ => encoding_rs::UTF_16LE.decode_without_bom_handling(bytes).0.into_owned(),
    }
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or_default()
}
