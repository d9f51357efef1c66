//! Places in uncovered code where the frame pointer would mislead, told by their instructions.

use super::{Cursor, Rule};
use crate::unwind::Memory;

const SYSTEM_CALL: u64 = 0xd400_0001;
/// `mov x8, #SYS_rt_sigreturn; svc #0`
pub const RETURNS_FROM_SIGNAL: u64 = SYSTEM_CALL << 32 | 0xd280_1168;

/// Whether these two instructions are what a new stack's first function is made to return to.
#[inline(always)]
pub fn ends_stack(code: u64) -> bool {
    // mov x8, #SYS_exit; svc #0: musl's `clone`.
    code == SYSTEM_CALL << 32 | 0xd280_0ba8
}

/// The rule for a frame, by its next instructions.
#[inline(always)]
pub(super) fn rule_for(cursor: &Cursor, memory: &mut impl Memory) -> Rule {
    let Some(code) = memory.code(cursor.ip) else { return Rule::UNCOVERED };
    if code == RETURNS_FROM_SIGNAL {
        return Rule::SIGNAL;
    }
    if cursor.returns != 0 {
        // mov x0, x19; cbnz x0: glibc's `makecontext`.
        let ends_context = cursor.bp == 0 && code & 0xff00_001f_ffff_ffff == 0xb500_0000_aa13_03e0;
        return if ends_context || ends_stack(code) { Rule::ROOT } else { Rule::UNCOVERED };
    }
    match code as u32 {
        // ret | bti c | paciasp | autiasp
        0xd65f_03c0 | 0xd503_245f | 0xd503_233f | 0xd503_23bf => Rule::FRAMELESS,
        // stp x29, x30, [sp, #-N]!
        first if first & 0xffe0_7fff == 0xa9a0_7bfd => Rule::FRAMELESS,
        // mov x29, sp
        0x9100_03fd => Rule::RECORD_ON_TOP,
        _ => Rule::UNCOVERED,
    }
}
