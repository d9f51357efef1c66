//! Where C libraries keep the values of `pthread_setspecific`, and thread-local variables.

use profiler_common::runtime::{ABSENT, ThreadSlot};

use crate::arch::LocalRelocation;

/// In glibc's `struct pthread`: the first 32 keys' entries, and then the addresses of blocks of 32.
const FIRST_BLOCK: i16 = 0x310;
const BLOCKS: i16 = 0x510;
/// An entry is a serial number and the value.
const ENTRY: u16 = 16;
/// musl's has the address of one array of 128 values, at a place that differs between versions.
const MUSL_ARRAY: std::ops::Range<i16> = 0x40..0xc0;

/// From the thread pointer, those that a variable in a thread's first blocks can have.
pub const LOCAL_OFFSETS: std::ops::Range<i32> = i32::MIN..0;

/// For a `pthread_t`.
pub fn thread_pointer_of(id: u64, _read: impl FnMut(u64) -> Option<u64>) -> Option<u64> {
    Some(id)
}

/// Those of the first 128 keys, the likeliest first.
pub fn thread_slots() -> impl Iterator<Item = ThreadSlot> {
    let values = || (0..32).map(|key| key * ENTRY + 8);
    let first =
        values().map(|value| ThreadSlot { first: FIRST_BLOCK + value as i16, second: ABSENT });
    let block = move |number: i16| {
        values().map(move |second| ThreadSlot { first: BLOCKS + 8 * number, second })
    };
    let array = |first| (0..128).map(move |key| ThreadSlot { first, second: 8 * key });
    first.chain((1..4).flat_map(block)).chain(MUSL_ARRAY.step_by(8).flat_map(array))
}

/// Those of a program and of the libraries that it starts with lie just below the thread pointer.
pub fn local_slots() -> impl Iterator<Item = ThreadSlot> {
    (i16::MIN..=-8).rev().step_by(8).map(|first| ThreadSlot { first, second: ABSENT })
}

/// For a variable at this offset in the first file that has any, whose block has this size and alignment.
pub fn first_local_slot(offset: u64, size: u64, alignment: u64) -> Option<ThreadSlot> {
    Some(ThreadSlot {
        first: first_block_offset(offset, size, alignment)?.try_into().ok()?,
        second: ABSENT,
    })
}

/// The same variable's offset from the thread pointer.
pub fn first_block_offset(offset: u64, size: u64, alignment: u64) -> Option<i32> {
    Some(-i32::try_from(size.checked_next_multiple_of(alignment)?.checked_sub(offset)?).ok()?)
}

pub fn local_relocation(kind: u32) -> Option<LocalRelocation> {
    match kind {
        object::elf::R_X86_64_TPOFF64 => Some(LocalRelocation::Offset),
        object::elf::R_X86_64_DTPMOD64 => Some(LocalRelocation::File),
        object::elf::R_X86_64_TLSDESC => Some(LocalRelocation::Descriptor),
        _ => None,
    }
}
