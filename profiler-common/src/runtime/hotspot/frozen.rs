//! A virtual thread that has waited gets its frames back a few at a time. The others stay *frozen* in
//! chunks in the heap, and the outermost frame on the stack returns to a barrier that fetches more.
//! After the last chunk, the walk goes on with the carrier's frames.

use super::{At, Walk, address, arch, frames};
use crate::runtime::Heap;
use crate::unwind::Cursor;

/// An address this near above a carrier's record is on the same stack.
const SAME_STACK: u64 = 1 << 20;

/// From the record that a carrier keeps on its stack for the thread that it runs. The continuation comes
/// after the address of an outer record, which is the first or the second word.
#[inline(always)]
fn continuation_in(entry: u64, heap: &mut impl Heap) -> u64 {
    match heap.word(entry.wrapping_add(8)) {
        word if word != 0 && word.wrapping_sub(entry) >= SAME_STACK => word,
        _ => heap.word(entry.wrapping_add(16)),
    }
}

/// How an object's field refers to another object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference(pub u16);

impl Reference {
    pub const PLAIN: Self = Self(0x100);
    /// Generational ZGC's. One of four bits is set, and the address begins just above it.
    pub const COLOURED: Self = Self(0x200);

    /// 32 bits that count from a base.
    pub const fn compressed(shift: u8) -> Self {
        Self(shift as u16)
    }

    #[inline(always)]
    pub fn follow(self, field: u64, base: u64, heap: &mut impl Heap) -> u64 {
        let word = heap.word(field);
        match self {
            Self::PLAIN => word,
            Self::COLOURED => {
                let colour = word >> 12;
                word >> (13 + (colour >> 1 & 1) + (colour >> 2 & 1) * 2 + (colour >> 3 & 1) * 3)
            }
            _ if word as u32 == 0 => 0,
            Self(shift) => base.wrapping_add(u64::from(word as u32) << (shift % 32)),
        }
    }
}

impl Walk {
    #[inline(always)]
    pub(super) fn is_frozen(&self) -> bool {
        self.chunk != 0
    }

    #[inline(always)]
    pub(super) fn is_past_chunk(&self, cursor: &Cursor) -> bool {
        self.is_frozen() && cursor.sp.wrapping_add(frames::LINKAGE) >= self.chunk_end
    }

    #[inline(always)]
    fn follow(&self, object: u64, field: At, heap: &mut impl Heap) -> u64 {
        let base = self.table.addresses[address::REFERENCE_BASE];
        let field = object.wrapping_add(self.at(field));
        Reference(self.at(At::Reference) as u16).follow(field, base, heap)
    }

    /// Moves the cursor to the next frozen frame, or else to the carrier's innermost.
    #[inline(always)]
    pub(super) fn enter_next_chunk(&mut self, cursor: &mut Cursor, heap: &mut impl Heap) -> bool {
        let entry = heap.word(self.thread.wrapping_add(self.at(At::ThreadEntry)));
        if self.thread == 0 || entry == 0 {
            return false;
        }
        let mut chunk = if self.is_frozen() {
            self.follow(self.chunk, At::ChunkParent, heap)
        } else if arch::is_return_barrier(cursor, heap) {
            match self.follow(continuation_in(entry, heap), At::ContinuationTail, heap) {
                0 => return false,
                tail => tail,
            }
        } else {
            // Frames are just being fetched, and the chunk may count them or not.
            0
        };
        // Only the newest one can be empty.
        for _ in 0..2 {
            if chunk == 0 {
                break;
            }
            if self.enter_chunk(chunk, cursor, heap) {
                return self.holds(cursor.ip);
            }
            chunk = self.follow(chunk, At::ChunkParent, heap);
        }
        self.chunk = 0;
        self.enter_carrier(entry, cursor, heap)
    }

    /// Says whether it has frames.
    #[inline(always)]
    fn enter_chunk(&mut self, chunk: u64, cursor: &mut Cursor, heap: &mut impl Heap) -> bool {
        let mut words = |at: At| u64::from(heap.word(chunk.wrapping_add(self.at(at))) as u32) * 8;
        let arguments = if self.has(At::ChunkArguments) { words(At::ChunkArguments) } else { 0 };
        let stack = chunk.wrapping_add(self.at(At::ChunkStack));
        let top = stack.wrapping_add(words(At::ChunkTop));
        let end = stack.wrapping_add(words(At::ChunkBottom)).wrapping_sub(arguments);
        (self.chunk, self.chunk_end) = (chunk, end);
        *cursor = frames::frozen_cursor(top, heap);
        !self.is_past_chunk(cursor)
    }
}
