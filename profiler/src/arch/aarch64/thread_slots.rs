//! Where C libraries keep the values of `pthread_setspecific`, and thread-local variables.
//!
//! The library's own struct for a thread lies below the thread pointer, and its size differs between
//! versions. Variables lie above, after two words.

use std::ops::Range;

use profiler_common::runtime::{ABSENT, ThreadSlot};

use crate::arch::LocalRelocation;

/// Of glibc's `struct pthread`, the likeliest first.
const STRUCT_BYTES: [i16; 8] = [0x740, 0x720, 0x700, 0x780, 0x7c0, 0x760, 0x7a0, 0x800];
/// In that struct: the first 32 keys' entries, and then the addresses of blocks of 32.
const FIRST_BLOCK: i16 = 0x110;
const BLOCKS: i16 = 0x310;
/// An entry is a serial number and the value.
const ENTRY: u16 = 16;
/// musl's has the address of one array of 128 values, at a place that differs between versions.
const MUSL_ARRAY: Range<i16> = -0xa0..-0x20;
const HEAD_BYTES: u64 = 16;

/// From the thread pointer, those that a variable in a thread's first blocks can have. An address in
/// the heap is larger.
pub const LOCAL_OFFSETS: Range<i32> = HEAD_BYTES as i32..4 << 20;

/// For a `pthread_t`. glibc's thread pointer leads to a list of blocks, whose first lies just above it.
pub fn thread_pointer_of(id: u64, mut read: impl FnMut(u64) -> Option<u64>) -> Option<u64> {
    const MUSL_STRUCT_BYTES: u64 = 200;
    let is_musl = read(id) == Some(id);
    let mut first_block = |pointer: u64| read(pointer).and_then(|list| read(list.wrapping_add(16)));
    let mut pointers = (0x600..0xa00).step_by(16).map(|size| id.wrapping_add(size));
    match is_musl {
        true => id.checked_add(MUSL_STRUCT_BYTES),
        false => pointers.find(|it| {
            first_block(*it).is_some_and(|at| (HEAD_BYTES..=256).contains(&at.wrapping_sub(*it)))
        }),
    }
}

/// Those of the first 128 keys, the likeliest first.
pub fn thread_slots() -> impl Iterator<Item = ThreadSlot> {
    let values = || (0..32).map(|key| key * ENTRY + 8);
    let first = move |size: i16| {
        values().map(move |value| ThreadSlot {
            first: FIRST_BLOCK - size + value as i16,
            second: ABSENT,
        })
    };
    let later = move |size: i16| {
        let block = move |number: i16| {
            values().map(move |second| ThreadSlot { first: BLOCKS - size + 8 * number, second })
        };
        (1..4).flat_map(block)
    };
    let array = |first| (0..128).map(move |key| ThreadSlot { first, second: 8 * key });
    let in_glibc =
        STRUCT_BYTES.into_iter().flat_map(first).chain(STRUCT_BYTES.into_iter().flat_map(later));
    in_glibc.chain(MUSL_ARRAY.step_by(8).flat_map(array))
}

/// Those of a program and of the libraries that it starts with lie just above the thread pointer.
pub fn local_slots() -> impl Iterator<Item = ThreadSlot> {
    (HEAD_BYTES as i16..i16::MAX).step_by(8).map(|first| ThreadSlot { first, second: ABSENT })
}

/// For a variable at this offset in the first file that has any, whose block has this size and alignment.
pub fn first_local_slot(offset: u64, size: u64, alignment: u64) -> Option<ThreadSlot> {
    let first = first_block_offset(offset, size, alignment)?.try_into().ok()?;
    Some(ThreadSlot { first, second: ABSENT })
}

/// The same variable's offset from the thread pointer.
pub fn first_block_offset(offset: u64, _size: u64, alignment: u64) -> Option<i32> {
    HEAD_BYTES.checked_next_multiple_of(alignment)?.checked_add(offset)?.try_into().ok()
}

pub fn local_relocation(kind: u32) -> Option<LocalRelocation> {
    match kind {
        object::elf::R_AARCH64_TLS_TPREL => Some(LocalRelocation::Offset),
        object::elf::R_AARCH64_TLS_DTPMOD => Some(LocalRelocation::File),
        object::elf::R_AARCH64_TLSDESC => Some(LocalRelocation::Descriptor),
        _ => None,
    }
}
