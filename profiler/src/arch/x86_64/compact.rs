//! Turns DWARF's rows into the kernel's.

use gimli::{
    CfaRule, EndianSlice, FrameDescriptionEntry, LittleEndian, RegisterRule, UnwindSection,
    UnwindTableRow, X86_64,
};
use profiler_common::unwind::x86_64::Rule;

pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// For a row that says nothing of the return address: there is none.
pub const UNSTATED_RETURN: RegisterRule<usize> = RegisterRule::Undefined;

/// What linkers write for a lazy PLT: `rsp + 8 + ((rip & 15) >= 11) * 8`.
const PLT: [u8; 11] = [0x77, 0x08, 0x80, 0x00, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22];
/// What glibc writes for its signal trampoline: the stack pointer is at `rsp + 160`.
const SIGNAL: [u8; 4] = [0x77, 0xa0, 0x01, 0x06];

/// `rbp + N`, where N is one signed byte of seven bits; and a read at that address.
const FROM_BP: u8 = 0x76;
const READ: u8 = 0x06;

/// The row that says what DWARF's row does, or [`Rule::ODD`].
pub fn compact<'a>(
    section: &impl UnwindSection<EndianSlice<'a, LittleEndian>>,
    entry: &FrameDescriptionEntry<EndianSlice<'a, LittleEndian>>,
    row: &UnwindTableRow<usize>,
) -> Rule {
    let return_address = row.register(entry.cie().return_address_register());
    if matches!(return_address, None | Some(RegisterRule::Undefined)) {
        return Rule::ROOT;
    }
    let is_usual = return_address == Some(RegisterRule::Offset(-8))
        && row.register(X86_64::RSP).is_none_or(|rule| rule == RegisterRule::ValOffset(0))
        && !entry.is_signal_trampoline();
    let saved_bp = match row.register(X86_64::RBP) {
        None | Some(RegisterRule::Undefined | RegisterRule::SameValue) => Some(None),
        Some(RegisterRule::Offset(offset)) => Some(Some(offset)),
        Some(_) => None,
    };
    let is_bp_at_bp = || match row.register(X86_64::RBP) {
        Some(RegisterRule::Expression(at)) => {
            at.get(section).is_ok_and(|it| it.0.slice() == [FROM_BP, 0])
        }
        _ => false,
    };
    match (row.cfa(), saved_bp.filter(|_| is_usual)) {
        (&CfaRule::RegisterAndOffset { register: X86_64::RSP, offset }, Some(bp)) => {
            Rule::from_sp(offset, bp)
        }
        (&CfaRule::RegisterAndOffset { register: X86_64::RBP, offset }, Some(bp)) => {
            Rule::from_bp(offset, bp)
        }
        (CfaRule::Expression(expression), bp) => {
            match expression.get(section).map(|code| code.0.slice()) {
                Ok(code) if code == PLT && bp == Some(None) => Rule::PLT,
                Ok(code) if code == SIGNAL && entry.is_signal_trampoline() => Rule::SIGNAL,
                Ok(&[FROM_BP, negative @ 0x40..0x80, READ]) if is_usual && is_bp_at_bp() => {
                    Rule::realigned(0x80 - u64::from(negative))
                }
                _ => Rule::ODD,
            }
        }
        _ => Rule::ODD,
    }
}
