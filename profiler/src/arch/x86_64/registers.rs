//! Every register of one frame, for the rules that do not fit a row.

use gimli::{Register, X86_64};
use profiler_common::unwind::x86_64::{Cursor, SavedRegisters};

const BP: usize = X86_64::RBP.0 as usize;
const SP: usize = X86_64::RSP.0 as usize;
const IP: usize = X86_64::RA.0 as usize;
/// One bit for each register, by DWARF's numbers.
const IN_A_CURSOR: u32 = 1 << BP | 1 << SP | 1 << IP;
/// `rbx` and `r12` to `r15` keep their values across a call, unless a rule says otherwise.
const CALLEE_SAVED: u32 = 1 << 3 | 0xf << 12;

/// Return addresses have no signatures.
pub fn unsigned(address: u64) -> u64 {
    address
}

#[derive(Clone, Copy)]
pub struct Registers {
    values: [Option<u64>; 17],
    /// Those whose values are a callee's, though nothing says that it kept them. Assembly relies on
    /// that where it calls its own functions.
    assumed: u32,
    returns: u64,
}

impl From<&SavedRegisters> for Registers {
    fn from(saved: &SavedRegisters) -> Self {
        let values = SavedRegisters::BY_DWARF_NUMBER.map(|at| Some(saved.0[at]));
        Self { values, assumed: 0, returns: 0 }
    }
}

impl From<Cursor> for Registers {
    fn from(cursor: Cursor) -> Self {
        Self { values: [None; 17], assumed: 0, returns: 0 }.at(cursor)
    }
}

impl Registers {
    pub fn cursor(&self) -> Cursor {
        let value = |register: usize| self.values[register].unwrap_or(0);
        Cursor { ip: value(IP), sp: value(SP), bp: value(BP), returns: self.returns }
    }

    /// The same frame, in another place.
    pub fn at(mut self, cursor: Cursor) -> Self {
        (self.values[IP], self.values[SP]) = (Some(cursor.ip), Some(cursor.sp));
        (self.values[BP], self.returns) = (Some(cursor.bp), cursor.returns);
        self
    }

    /// The caller that a row has led to. A row says nothing of the other registers.
    pub fn after_row(self, caller: Cursor) -> Self {
        Self { assumed: !IN_A_CURSOR, ..self.at(caller) }
    }

    /// The caller, before the rules for single registers are applied.
    pub fn of_caller(mut self, cfa: u64, ip: u64, was_interrupted: bool) -> Self {
        (self.values[IP], self.values[SP]) = (Some(ip), Some(cfa));
        self.assumed |= !(IN_A_CURSOR | CALLEE_SAVED);
        Self { returns: u64::from(!was_interrupted), ..self }
    }

    /// The value, and whether it is only assumed.
    pub fn get(&self, Register(number): Register) -> Option<(u64, bool)> {
        let value = (*self.values.get(usize::from(number))?)?;
        Some((value, self.assumed >> number & 1 == 1))
    }

    /// Registers that no rule for a frame can need are left out.
    pub fn set(&mut self, Register(number): Register, value: Option<u64>) {
        if usize::from(number) < IP {
            self.values[usize::from(number)] = value;
            self.assumed &= !(1 << number);
        }
    }
}
