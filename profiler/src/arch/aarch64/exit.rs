//! The stack is always aligned, so assembly has no reason to keep its old stack pointer in an odd
//! register. Code that needs more alignment uses `x29`, which rows follow.

use profiler_common::unwind::Memory;
use profiler_common::unwind::aarch64::Cursor;

use super::Registers;

#[derive(Clone, Copy)]
pub enum Exit {}

impl Exit {
    pub fn find(_code: &[u8]) -> Option<Self> {
        None
    }

    pub fn caller(self, _: &Registers, _: &mut impl Memory) -> Option<Cursor> {
        match self {}
    }
}
