use profiler_common::unwind::go::GoThread;
use profiler_common::unwind::{Memory, RED_ZONE};

use crate::kernel::StackCopy;

/// The kernel copies a stack in pieces of this size, and leaves zeros for one that it cannot read.
const PIECE_BYTES: u64 = 4096;

/// A stack's copy as memory.
pub struct Copied<'a> {
    pub copy: &'a StackCopy,
    /// Instructions of the frame that is being stepped, and their address.
    pub code: (u64, Vec<u8>),
}

impl<'a> Copied<'a> {
    pub fn new(copy: &'a StackCopy) -> Self {
        Self { copy, code: Default::default() }
    }

    /// Whether a zero at this address was truly read.
    pub fn was_readable(&mut self, address: u64) -> bool {
        let piece = (address / PIECE_BYTES * PIECE_BYTES..).step_by(8);
        piece.take(PIECE_BYTES as usize / 8).any(|at| self.word(at).is_some_and(|word| word != 0))
    }
}

fn word_in(start: u64, bytes: &[u8], address: u64) -> Option<u64> {
    let at = usize::try_from(address.checked_sub(start)?).ok()?;
    Some(u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl Memory for Copied<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        let copy = self.copy;
        word_in(copy.registers.cursor().sp.wrapping_sub(RED_ZONE), &copy.first, address)
            .or_else(|| word_in(copy.second_start, &copy.second, address))
    }

    fn code(&mut self, address: u64) -> Option<u64> {
        word_in(self.code.0, &self.code.1, address)
    }

    fn unsigned(&self, address: u64) -> u64 {
        crate::arch::unsigned(address)
    }

    fn go_thread(&mut self) -> Option<&GoThread> {
        Some(&self.copy.go).filter(|thread| thread.is_go())
    }
}
