//! Runtimes whose own structures say which of their functions run. Each has a folder here, and a line
//! in [`KINDS`].
//!
//! A worker recognizes a [`Runtime`] in a mapped file. An interpreter's [`Reader`] gives the kernel a
//! table, and decodes what the kernel sends back. [`interleave`] then gives each frame its place among
//! the native ones. Generated code is named by a [`Jit`], which reads one process's memory.

mod code;
mod functions;
#[cfg(feature = "fuzz")]
pub mod fuzz;
pub mod goroutines;
mod hotspot;
mod interleave;
pub mod jit;
mod memory;
mod perl;
mod php;
mod python;
mod recent;
mod recognizer;
pub mod requests;
mod ruby;
pub mod symbols;
mod v8;

use std::ops::Range;

use profiler_common::runtime::{
    self, ABSENT, Interpreter, MAX_OFFSETS, MAX_PARTS, Table, ThreadSlot,
};

pub use self::functions::{FUNCTIONS_LIMITED, Functions};
pub use self::interleave::{Native, Slot, interleave};
use self::jit::{Jit, Machine};
pub use self::memory::Pages;
pub use self::recognizer::Recognizer;
use self::symbols::Symbols;
use crate::host::files::MappedFile;
use crate::host::files::elf::Elf;
use crate::kernel::RawFunction;
use crate::model::text_of;

const KINDS: [Kind; 6] = [python::KIND, hotspot::KIND, v8::KIND, ruby::KIND, php::KIND, perl::KIND];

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
    /// Those of code by which one loop goes on in another, with the same functions.
    relays: Vec<Range<u64>>,
    /// Better than its reader's guess.
    thread_slot: Option<ThreadSlot>,
    /// Entries of [`Table::addresses`], each counted from where the file would begin by its code's mapping;
    /// and entries that are lengths.
    addresses: Vec<(usize, u64)>,
    lengths: Vec<(usize, u64)>,
}

pub enum Reading {
    Interpreter(&'static dyn Reader),
    Jit(Box<dyn Machine>),
}

impl Runtime {
    fn new(file: &MappedFile, title: String, reading: Result<Reading, &'static str>) -> Self {
        let (generates_code, loops, relays, thread_slot, addresses, lengths) = Default::default();
        Self {
            title,
            reading,
            generates_code,
            file_id: file.id,
            loops,
            relays,
            thread_slot,
            addresses,
            lengths,
        }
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
            Ok(Reading::Interpreter(reader)) => Table {
                thread_slot: self.thread_slot.unwrap_or(reader.table().thread_slot),
                ..reader.table()
            },
            Ok(Reading::Jit(machine)) => machine.table(),
            Err(_) => Table::default(),
        }
    }

    /// Adds what holds for one process alone. `code_start` is as for [`Self::new_jit`].
    pub fn place(&self, table: &mut Table, code_start: u64) {
        self.addresses
            .iter()
            .for_each(|(at, offset)| table.addresses[*at] = code_start.wrapping_add(*offset));
        self.lengths.iter().for_each(|(at, len)| table.addresses[*at] = *len);
    }

    pub fn is_relay(&self, file_id: u64, offset: u64) -> bool {
        file_id == self.file_id && self.relays.iter().any(|part| part.contains(&offset))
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
    fn begins_stacks(&self, _path: &[u8]) -> bool {
        false
    }
    /// Whether generated code just outside one of its frames is the same call.
    fn calls_through_stubs(&self) -> bool {
        false
    }
    /// For a thread that is known to have a state. `table` is its process's.
    fn find_thread_slot(
        &self,
        _table: &Table,
        _thread_pointer: u64,
        _: &mut Pages,
    ) -> Option<ThreadSlot> {
        None
    }
    /// What it calls the thread that a process begins with.
    fn main_thread(&self) -> Option<&'static str> {
        None
    }
    fn thread_name(&self, _: Thread, _: &mut NameSearch, _: &mut Pages) -> Option<String> {
        None
    }
}

/// The first of `slots` in which `walk` finds the thread's state.
fn slot_with_state(
    mut walk: impl Interpreter,
    table: &Table,
    mut slots: impl Iterator<Item = ThreadSlot>,
    pointer: u64,
    memory: &mut Pages,
) -> Option<ThreadSlot> {
    slots.find(|thread_slot| {
        *walk.table() = Table { thread_slot: *thread_slot, ..*table };
        walk.start(&runtime::Thread { pointer, ..Default::default() }, memory) != 0
    })
}

#[derive(Clone, Copy, Debug)]
pub struct Thread {
    pub pointer: u64,
    /// 0 where it is not known.
    pub state: u64,
}

/// What one search for a thread's name leaves for the process's next.
#[derive(Clone, Copy, Default)]
pub struct NameSearch {
    /// Where the names were found, or 0.
    list: u64,
    /// The table that should lead there, and how many entries it had when it did not.
    index: u64,
    searched: u64,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: std::sync::Arc<str>,
    pub file: std::sync::Arc<str>,
    /// For a position before any of `lines`.
    pub first_line: u32,
    /// The position from which each line runs, in order.
    /// `None` where a position is a line.
    pub lines: Option<Box<[(i32, u32)]>>,
}

impl Function {
    pub fn line_at(&self, position: i32) -> u32 {
        let Some(lines) = &self.lines else { return position.max(0) as u32 };
        let before = &lines[..lines.partition_point(|(from, _)| *from <= position)];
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

/// What to add to the text of one of a function's parts.
fn mark_of_cut(raw: &RawFunction, part: usize) -> &'static str {
    if raw.parts[part].len() == MAX_PARTS[part] { "…" } else { "" }
}

/// For a runtime whose strings are bytes.
fn text_of_part(raw: &RawFunction, part: usize) -> String {
    text_of(&raw.parts[part]) + mark_of_cut(raw, part)
}

fn table_of(tag: u16, known: impl Iterator<Item = (usize, u16)>) -> Table {
    let mut offsets = [ABSENT; MAX_OFFSETS];
    known.for_each(|(at, offset)| offsets[at] = offset);
    Table { tag, offsets, ..Table::default() }
}

/// What to add to an address in a file, to count it as [`Runtime::addresses`] are.
pub fn code_bias(elf: &Elf<'_>) -> Option<u64> {
    elf.executable_segments().first().map(|code| code.offset.wrapping_sub(code.address))
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or_default()
}
