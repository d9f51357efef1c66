//! Where C libraries keep the values of `pthread_setspecific`, and thread-local variables.

use profiler_common::runtime::{ABSENT, ThreadSlot};

/// In glibc's `struct pthread`: the first 32 keys' entries, and then the addresses of blocks of 32.
const FIRST_BLOCK: i16 = 0x310;
const BLOCKS: i16 = 0x510;
/// An entry is a serial number and the value.
const ENTRY: u16 = 16;
/// musl's has the address of one array of 128 values, at a place that differs between versions.
const MUSL_ARRAY: std::ops::Range<i16> = 0x40..0xc0;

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
    let below = size.checked_next_multiple_of(alignment)?.checked_sub(offset)?;
    Some(ThreadSlot { first: -i16::try_from(below).ok()?, second: ABSENT })
}
