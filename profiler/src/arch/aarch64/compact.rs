//! Turns DWARF's rows into the kernel's.

use gimli::{
    AArch64, CfaRule, EndianSlice, FrameDescriptionEntry, LittleEndian, RegisterRule,
    UnwindSection, UnwindTableRow,
};
use profiler_common::unwind::aarch64::{Rule, Saved};

/// Its tables also say where a return address is signed.
pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
/// For a row that says nothing of the return address: it is still in its register.
pub const UNSTATED_RETURN: RegisterRule<usize> = RegisterRule::SameValue;

/// The row that says what DWARF's row does, or [`Rule::ODD`].
pub fn compact<'a>(
    _: &impl UnwindSection<EndianSlice<'a, LittleEndian>>,
    entry: &FrameDescriptionEntry<EndianSlice<'a, LittleEndian>>,
    row: &UnwindTableRow<usize>,
) -> Rule {
    let return_register = entry.cie().return_address_register();
    let link = match row.register(return_register).unwrap_or(UNSTATED_RETURN) {
        RegisterRule::Undefined => return Rule::ROOT,
        RegisterRule::SameValue if return_register == AArch64::X30 => None,
        RegisterRule::Offset(offset) => Some(offset),
        _ => return Rule::ODD,
    };
    let bp = match row.register(AArch64::X29) {
        None | Some(RegisterRule::Undefined | RegisterRule::SameValue) => None,
        Some(RegisterRule::Offset(offset)) => Some(offset),
        Some(_) => return Rule::ODD,
    };
    let is_usual = row.register(AArch64::SP).is_none_or(|rule| rule == RegisterRule::ValOffset(0))
        && !entry.is_signal_trampoline();
    match *row.cfa() {
        // glibc's resolver of lazy calls does not count the 16 bytes that the linkage table has pushed.
        CfaRule::RegisterAndOffset { register: AArch64::SP, offset }
            if link == Some(8) && bp.is_none() =>
        {
            Rule::from_sp(offset.saturating_add(16), Saved { link: Some(-8), bp })
        }
        CfaRule::RegisterAndOffset { register: AArch64::SP, offset } if is_usual => {
            Rule::from_sp(offset, Saved { link, bp })
        }
        CfaRule::RegisterAndOffset { register: AArch64::X29, offset } if is_usual => {
            Rule::from_bp(offset, Saved { link, bp })
        }
        _ => Rule::ODD,
    }
}
