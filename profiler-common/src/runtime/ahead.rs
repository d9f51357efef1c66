//! A piece of an interpreter's stack that is read at once, since a read costs far more than its bytes.

use super::{Heap, Span, member};

#[repr(C)]
pub struct ReadAhead {
    held: Span,
    words: [u64; Self::BYTES as usize / 8],
}

impl Default for ReadAhead {
    fn default() -> Self {
        Self { held: Span::default(), words: [0; _] }
    }
}

impl ReadAhead {
    pub const BYTES: u64 = 512;

    #[inline(always)]
    pub fn clear(&mut self) {
        self.held.len = 0;
    }

    #[inline(always)]
    pub fn holds(&self, address: u64, len: u64) -> bool {
        let at = address.wrapping_sub(self.held.address);
        at < self.held.len && at + len <= self.held.len
    }

    /// Reads as much of it as fits. What could not be read goes into `unread`.
    #[inline(always)]
    pub fn fill(&mut self, address: u64, len: u64, unread: &mut Span, heap: &mut impl Heap) {
        self.held = Span { address, len: len.min(Self::BYTES) };
        if !heap.read(&mut self.words, address, self.held.len as usize) {
            (*unread, self.held.len) = (self.held, 0);
        }
    }

    /// Only for one that it holds.
    #[inline(always)]
    pub fn word(&self, address: u64) -> u64 {
        member(&self.words, address.wrapping_sub(self.held.address) & !7)
    }
}
