//! Follows the way out of assembly that has aligned its stack, and keeps the old stack pointer in a
//! register other than `rbp`. OpenBLAS's kernels do that, and have no tables.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind, Register};
use profiler_common::unwind::Memory;
use profiler_common::unwind::x86_64::Cursor;

use super::Registers;

/// In the order of DWARF's numbers.
#[rustfmt::skip]
const GENERAL: [Register; 16] = {
    use Register::*;
    [RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15]
};

/// Where the caller's two words are, counted from that register's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    base: gimli::Register,
    bp_at: Option<u64>,
    return_at: u64,
}

impl Exit {
    /// By the first `ret` in `code`.
    pub fn find(code: &[u8]) -> Option<Self> {
        let (mut exit, mut written) = (None::<Self>, 0u32);
        let number_of = |it: Register| GENERAL.iter().position(|general| *general == it);
        for it in Decoder::new(64, code, DecoderOptions::NONE) {
            match (it.mnemonic(), it.op0_register(), &mut exit) {
                (Mnemonic::Ret | Mnemonic::INVALID, ..) => {
                    return exit.filter(|_| !it.is_invalid());
                }
                (Mnemonic::Mov, Register::RSP, _) => {
                    let base =
                        number_of(it.op1_register()).filter(|_| it.op1_register() != Register::RBP);
                    let base = base.filter(|base| written >> base & 1 == 0)?;
                    exit = Some(Self {
                        base: gimli::Register(base as u16),
                        bp_at: None,
                        return_at: 0,
                    });
                }
                (Mnemonic::Add, Register::RSP, Some(exit)) => {
                    exit.return_at = exit.return_at.wrapping_add(it.try_immediate(1).ok()?);
                }
                (Mnemonic::Pop, register, Some(exit)) => {
                    exit.bp_at =
                        if register == Register::RBP { Some(exit.return_at) } else { exit.bp_at };
                    exit.return_at = exit.return_at.wrapping_add(8);
                }
                (Mnemonic::Mov, Register::RBP, Some(exit)) if it.memory_base() == Register::RSP => {
                    exit.bp_at = Some(exit.return_at.wrapping_add(it.memory_displacement64()));
                }
                (_, Register::RSP, Some(_)) => return None,
                (Mnemonic::Cmp | Mnemonic::Test, ..) => {}
                (_, register, None) if it.op0_kind() == OpKind::Register => {
                    written |= number_of(register).map_or(0, |number| 1 << number);
                }
                _ => {}
            }
        }
        None
    }

    pub fn caller(self, registers: &Registers, memory: &mut impl Memory) -> Option<Cursor> {
        let (base, _) = registers.get(self.base)?;
        let mut word = |at: u64| memory.word(base.wrapping_add(at));
        let bp = self.bp_at.map_or(Some(registers.cursor().bp), &mut word)?;
        let sp = base.wrapping_add(self.return_at).wrapping_add(8);
        Some(Cursor { ip: word(self.return_at)?, sp, bp, returns: 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// mov rsp, rbx; mov rbp, [rsp + 8]; add rsp, 0x60; pop r12; ret
    const EPILOGUE: [u8; 15] =
        [0x48, 0x89, 0xdc, 0x48, 0x8b, 0x6c, 0x24, 8, 0x48, 0x83, 0xc4, 0x60, 0x41, 0x5c, 0xc3];

    #[test]
    fn the_register_must_have_its_value_already() {
        let exit = Exit { base: gimli::X86_64::RBX, bp_at: Some(8), return_at: 0x68 };
        assert_eq!(Exit::find(&[&[0x31, 0xc0][..], &EPILOGUE].concat()), Some(exit));
        // mov rbx, rsp
        assert_eq!(Exit::find(&[&[0x48, 0x89, 0xe3][..], &EPILOGUE].concat()), None);
        assert_eq!(Exit::find(&EPILOGUE[3..]), None);
    }
}
