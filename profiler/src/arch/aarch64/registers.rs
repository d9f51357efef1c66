//! Every register of one frame, for the rules that do not fit a row.

use std::sync::LazyLock;

use gimli::Register;
use profiler_common::unwind::aarch64::{Cursor, SavedRegisters};

const BP: usize = SavedRegisters::BP;
const LINK: usize = SavedRegisters::LINK;
const SP: usize = SavedRegisters::SP;
/// One bit for each register, by DWARF's numbers.
const IN_A_CURSOR: u32 = 1 << BP | 1 << LINK | 1 << SP;
/// `x19` to `x28` keep their values across a call, unless a rule says otherwise.
const CALLEE_SAVED: u32 = 0x3ff << 19;

/// A return address without its signature, which lies above the bits that this kernel's addresses use.
pub fn unsigned(address: u64) -> u64 {
    static MASK: LazyLock<u64> = LazyLock::new(|| (1 << crate::arch::address_bits()) - 1);
    address & *MASK
}

#[derive(Clone, Copy)]
pub struct Registers {
    cursor: Cursor,
    /// Those below `x29`.
    others: [Option<u64>; BP],
    /// Those whose values are a callee's, though nothing says that it kept them. Assembly relies on
    /// that where it calls its own functions.
    assumed: u32,
}

impl From<&SavedRegisters> for Registers {
    fn from(saved: &SavedRegisters) -> Self {
        let others = std::array::from_fn(|number| Some(saved.0[number]));
        Self { cursor: saved.cursor(), others, assumed: 0 }
    }
}

impl From<Cursor> for Registers {
    fn from(cursor: Cursor) -> Self {
        Self { cursor, others: [None; _], assumed: 0 }
    }
}

impl Registers {
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// The same frame, in another place.
    pub fn at(self, cursor: Cursor) -> Self {
        Self { cursor, ..self }
    }

    /// The caller that a row has led to. A row says nothing of the other registers.
    pub fn after_row(self, caller: Cursor) -> Self {
        Self { assumed: !IN_A_CURSOR, ..self.at(caller) }
    }

    /// The caller, before the rules for single registers are applied.
    pub fn of_caller(mut self, cfa: u64, ip: u64, was_interrupted: bool) -> Self {
        let caller = if was_interrupted { Cursor::interrupted } else { Cursor::returning };
        self.assumed |= !(IN_A_CURSOR | CALLEE_SAVED);
        self.at(caller(ip, cfa, self.cursor.bp))
    }

    /// The value, and whether it is only assumed.
    pub fn get(&self, Register(number): Register) -> Option<(u64, bool)> {
        match usize::from(number) {
            BP => Some((self.cursor.bp, false)),
            LINK if self.cursor.returns == 0 => Some((self.cursor.link, false)),
            LINK => Some((self.cursor.link()?, false)),
            SP => Some((self.cursor.sp, self.cursor.link == Cursor::LOOSE)),
            other => Some(((*self.others.get(other)?)?, self.assumed >> other & 1 == 1)),
        }
    }

    /// Registers that no rule for a frame can need are left out.
    pub fn set(&mut self, Register(number): Register, value: Option<u64>) {
        match usize::from(number) {
            other @ ..BP => {
                (self.others[other], self.assumed) = (value, self.assumed & !(1 << other))
            }
            BP => self.cursor.bp = value.unwrap_or(0),
            // A call has overwritten it.
            LINK if self.cursor.returns == 0 => self.cursor.link = value.unwrap_or(0),
            SP => self.cursor.sp = value.unwrap_or(0),
            _ => {}
        }
    }
}
