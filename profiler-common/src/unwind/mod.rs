//! One unwinder for two places: the kernel runs [`step`] over live memory, the agent over a copy.

pub mod go;
pub mod probes;
pub mod table;
mod x86_64;

pub use x86_64::{
    Cursor, RED_ZONE, Rule, SavedRegisters, ends_stack, ends_with_indirect_call,
    leave_to_caller_in, step,
};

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
