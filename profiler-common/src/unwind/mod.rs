//! One unwinder for two places: the kernel runs [`step`] over live memory, the agent over a copy.
//!
//! Each architecture's folder gives the same names. Both are built everywhere, so that any host tests both.

pub mod aarch64;
pub mod go;
pub mod probes;
pub mod table;
pub mod x86_64;

#[cfg(any(target_arch = "aarch64", bpf_target_arch = "aarch64"))]
pub use aarch64::*;
#[cfg(not(any(target_arch = "aarch64", bpf_target_arch = "aarch64")))]
pub use x86_64::*;

use self::go::GoThread;
use crate::stack_end::StackEnd;

pub trait Memory {
    /// A word of the stack.
    fn word(&mut self, address: u64) -> Option<u64>;

    /// The words at `low` and at `high`, which lies at most 120 bytes above it.
    #[inline(always)]
    fn words(&mut self, low: u64, high: u64) -> Option<(u64, u64)> {
        Some((self.word(low)?, self.word(high)?))
    }

    /// The first eight bytes of the instructions at `address`, where they can be had.
    fn code(&mut self, address: u64) -> Option<u64>;

    /// A return address, without the signature that the processor may have put in its high bits.
    #[inline(always)]
    fn unsigned(&self, address: u64) -> u64 {
        address
    }

    /// What Go's runtime knows of the thread, if it is one of Go's.
    #[inline(always)]
    fn go_thread(&mut self) -> Option<&GoThread> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The cursor is at the caller now.
    Caller,
    /// The same, from a signal's trampoline. No call came before that frame's instruction pointer,
    /// so the pointer itself is the address to name.
    Interrupted,
    /// The rule is too odd for a row. The cursor has not moved.
    Odd,
    End(StackEnd),
}
