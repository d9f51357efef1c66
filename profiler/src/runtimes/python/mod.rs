//! CPython 3.9 to 3.14, with and without its global lock.

mod file;
#[rustfmt::skip]
mod layouts;
mod lines;
mod objects;

use profiler_common::arch::is_id_of_thread;
use profiler_common::runtime::python::{At, Walk};
use profiler_common::runtime::{
    self, Interpreter as _, MAX_LINES, Table, ThreadSlot, family, part,
};

use self::layouts::LAYOUTS;
use self::objects::{Heap, Objects};
use super::{Function, Kind, NameSearch, Pages, Reader, Thread, file_name, mark_of_cut, table_of};
use crate::arch;
use crate::kernel::RawFunction;
use crate::model::text_of;

pub const KIND: Kind =
    Kind { symbols: file::SYMBOLS, recognize: file::recognize, is_hinted, reader_of };

const FREE_THREADED: u16 = 0x0080;

/// One version's offsets, from its headers.
pub struct Layout {
    minor: u8,
    is_free_threaded: bool,
    offsets: &'static [(At, u16)],
    objects: Objects,
}

impl Layout {
    fn tag(&self) -> u16 {
        family::PYTHON
            | if self.is_free_threaded { FREE_THREADED } else { 0 }
            | u16::from(self.minor)
    }

    fn walk(&self) -> Walk {
        let mut walk = Walk::default();
        walk.table = self.table();
        walk
    }

    /// A thread's state, and the slot that holds it.
    fn find_state(&self, pointer: u64, memory: &mut Pages) -> Option<(ThreadSlot, u64)> {
        let mut walk = self.walk();
        arch::thread_slots().find_map(|slot| {
            walk.table.thread_slot = slot;
            let state = walk.start(&runtime::Thread { pointer, ..Default::default() }, memory);
            (state != 0 && Heap::new(self, memory).modules(state).is_some())
                .then_some((slot, state))
        })
    }
}

fn reader_of(tag: u16) -> Option<&'static dyn Reader> {
    Some(LAYOUTS.iter().find(|layout| layout.tag() == tag)?)
}

fn is_hinted(name: &[u8]) -> bool {
    name.strip_prefix(b"lib").unwrap_or(name).starts_with(b"python")
}

impl Reader for Layout {
    fn name(&self) -> &'static str {
        "python"
    }

    fn table(&self) -> Table {
        // Few programs make a key for threads before Python does.
        let thread_slot = arch::thread_slots().next().unwrap_or_default();
        Table {
            thread_slot,
            ..table_of(self.tag(), self.offsets.iter().map(|(at, it)| (*at as usize, *it)))
        }
    }

    fn function(&self, raw: &RawFunction) -> Option<Function> {
        let text = |at: usize, width| text(&raw.parts[at], width) + mark_of_cut(raw, at);
        let (name, file) = (text(part::NAME, raw.widths.0), text(part::FILE, raw.widths.1));
        // From 3.13, this stands below a class's own `__init__`, to check what that returns.
        if name == "__init__" && file == "__init__" {
            return None;
        }
        let table = &raw.parts[part::LINES];
        let lines = lines::decode(self.minor, table, raw.first_line, table.len() == MAX_LINES);
        let first_line = raw.first_line.try_into().unwrap_or(0);
        Some(Function {
            name: name.into(),
            file: file.into(),
            first_line,
            lines: Some(lines.into()),
        })
    }

    fn calls_through_stubs(&self) -> bool {
        true
    }

    fn begins_stacks(&self, path: &[u8]) -> bool {
        file_name(path).starts_with(b"_greenlet.")
    }

    fn find_thread_slot(&self, _: &Table, pointer: u64, memory: &mut Pages) -> Option<ThreadSlot> {
        Some(self.find_state(pointer, memory)?.0)
    }

    fn main_thread(&self) -> Option<&'static str> {
        Some("MainThread")
    }

    fn thread_name(
        &self,
        thread: Thread,
        search: &mut NameSearch,
        memory: &mut Pages,
    ) -> Option<String> {
        let state = if thread.state == 0 {
            self.find_state(thread.pointer, memory)?.1
        } else {
            thread.state
        };
        let id_at = self.table().offsets[At::ThreadId as usize];
        let id =
            memory.member(state, id_at.into()).filter(|id| is_id_of_thread(*id, thread.pointer))?;
        if search.index == 0 {
            search.index = Heap::new(self, memory).modules(state)?;
        }
        let mut heap = Heap::new(self, memory);
        if search.list == 0 {
            // Many programs never import `threading`, and each module's name lies in another page.
            let modules = heap.entries_used(search.index).filter(|it| *it != search.searched)?;
            let Some(threading) = heap.item(search.index, "threading") else {
                search.searched = modules;
                return None;
            };
            search.list = heap.attribute(threading, "_active")?;
        }
        // The key is the thread's id, and such a number is its own hash.
        let object = heap.item_by_hash(search.list, id)?;
        let name = heap.attribute(object, "_name")?;
        heap.text(name)
    }
}

/// A string has characters of one, two or four bytes.
fn text(bytes: &[u8], width: u8) -> String {
    let mut utf8 = Vec::with_capacity(bytes.len());
    for character in bytes.chunks_exact(width.max(1).into()) {
        let code = character.iter().rev().fold(0, |code, byte| code << 8 | u32::from(*byte));
        match code {
            // Python's own stand-ins for the bytes of a path that is not UTF-8.
            0xdc80..=0xdcff => utf8.push(code as u8),
            _ => {
                let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
                utf8.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
    }
    text_of(&utf8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_of_every_width_are_read() {
        assert_eq!(text(b"caf\xe9", 1), "café");
        assert_eq!(text(&[0x57, 0x5b, 0xff, 0xdc, 0x00, 0xd8], 2), "字\\xff\u{fffd}");
        assert_eq!(text(&[0x00, 0x00, 0x02, 0x00, 0xff, 0xff, 0xff, 0xff, 0x61], 4), "𠀀\u{fffd}");
    }
}
