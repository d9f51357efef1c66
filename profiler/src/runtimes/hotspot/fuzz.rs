use profiler_common::runtime::hotspot::{LeafRegisters, Walk, address};
use profiler_common::runtime::{MAX_FRAMES, ThreadSlot};
use profiler_common::unwind::{Cursor, Memory, Step};

use super::layout::Layout;
use super::names::{Names, Source};
use super::set_up::{self, Survey};
use super::structs::Structs;
use crate::runtimes::Pages;

struct Stack<'a>(&'a [u8]);

impl Memory for Stack<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(
            *self.0.get(address as usize % self.0.len().max(1)..)?.first_chunk()?,
        ))
    }

    fn code(&mut self, _: u64) -> Option<u64> {
        None
    }
}

/// Each bit of `left_out` stands for a member that only some versions have.
pub(super) fn offset_of(names: &str, left_out: u8) -> Option<u64> {
    let optional = [
        "_immutable_data",
        "_mutable_data",
        "Pool::_source_file_name_index",
        "_code_offset",
        "_fieldinfo_stream",
    ];
    let is_left_out =
        (0..).zip(optional).any(|(bit, end)| left_out >> bit & 1 == 1 && names.ends_with(end));
    (!is_left_out).then(|| names.bytes().map(u64::from).sum::<u64>() % 13 * 4)
}

/// The input's first byte says which of the VM's members there are, and each has its own offset.
pub fn read(input: &[u8], memory: &mut Pages) {
    let (structs, mut stack) =
        (Structs::made_up(input.first().copied().unwrap_or(0)), Stack(input));
    let major = 17 + input.len() as u32 % 9;
    let Ok(layout) = Layout::new(&structs, major) else { return };
    let Ok(table) = set_up::table(&structs, &layout) else { return };
    let mut survey = Survey { structs: &structs, layout: &layout, major, memory, table };
    survey.find_code();
    let threads = survey.find_threads();
    survey.find_virtual_threads();

    let mut walk = Walk::new(survey.table);
    walk.table.addresses[..address::HEAP_WORDS].copy_from_slice(&[0x100, 0x10000, 0]);
    walk.table.addresses[address::INTERPRETER..][..4]
        .copy_from_slice(&[0x100, 0x200, 0x200, 0x210]);
    walk.table.thread_slot = ThreadSlot::default();
    let mut word = |at: usize| stack.word(at as u64 * 8).unwrap_or(0);
    walk.leaf = LeafRegisters { ax: word(1), bx: word(2), r13: word(3) };
    let (mut cursor, mut names) = (Cursor::interrupted(word(4), word(5), word(6)), Names::new());
    walk.start(word(7));
    threads.and_then(|(threads, _)| threads.of(word(7), memory));
    for _ in 0..MAX_FRAMES / 16 {
        let mut frame = Default::default();
        memory.renew();
        let is_last = !walk.holds(cursor.address())
            || walk.step(&mut cursor, &mut frame, &mut stack, memory) != Step::Caller;
        // Few inputs would get as far as compiled code by a walk.
        for kind in 0..3 {
            let frame = profiler_common::runtime::jit::Frame { kind, ..frame };
            let _ = names.of(&frame, &mut Source { layout: &layout, walk: &mut walk, memory });
            super::compiled::Compiled::read(&layout, frame.object, memory)
                .map(|it| it.calls(it.scope_at(frame.position)));
            super::methods::Method::read(&layout, frame.object, memory)
                .map(|it| it.line_at(frame.position));
        }
        names.settle(memory.is_steady());
        if is_last {
            break;
        }
    }
}
