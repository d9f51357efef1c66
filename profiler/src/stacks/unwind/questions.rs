//! What a walk asks of a function's entry, which may lie in `.eh_frame` or in `.debug_frame`.

use gimli::{BaseAddresses, UnwindContext, UnwindSection};
use profiler_common::unwind::{Memory, Rule};

use super::evaluate::{Caller, Lacking, caller_of};
use crate::arch::{self, Registers};
use crate::host::files::eh_frame::{Bytes, Fde};

pub trait Question {
    type Answer;

    /// `entry` covers `address`.
    fn answer<'a>(
        &mut self,
        section: &impl UnwindSection<Bytes<'a>>,
        bases: &BaseAddresses,
        entry: &Fde<'a>,
        context: &mut UnwindContext<usize>,
        address: u64,
    ) -> Self::Answer;
}

pub struct CallerOf<'a, M> {
    pub registers: &'a Registers,
    pub memory: &'a mut M,
}

impl<M: Memory> Question for CallerOf<'_, M> {
    type Answer = Result<Caller, Lacking>;

    fn answer<'a>(
        &mut self,
        section: &impl UnwindSection<Bytes<'a>>,
        bases: &BaseAddresses,
        entry: &Fde<'a>,
        context: &mut UnwindContext<usize>,
        address: u64,
    ) -> Self::Answer {
        let row = entry.unwind_info_for_address(section, bases, context, address);
        caller_of(self.registers, section, entry, row.map_err(|_| Lacking::Rule)?, self.memory)
    }
}

/// How far into its function the address is, and that function's length. There is no answer for a
/// part that starts with a frame, as a cold part does.
pub struct WholeFunction;

impl Question for WholeFunction {
    type Answer = Option<(u64, u64)>;

    fn answer<'a>(
        &mut self,
        section: &impl UnwindSection<Bytes<'a>>,
        bases: &BaseAddresses,
        entry: &Fde<'a>,
        context: &mut UnwindContext<usize>,
        address: u64,
    ) -> Self::Answer {
        let start = entry.initial_address();
        let first = entry.unwind_info_for_address(section, bases, context, start).ok()?;
        let is_whole = arch::compact(section, entry, first) == Rule::FRAMELESS;
        is_whole.then(|| (address.wrapping_sub(start), entry.len()))
    }
}
