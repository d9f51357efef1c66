//! Finds the caller of generated code that is known to be called from one range.

use super::Cursor;
use crate::unwind::Memory;

/// Whether these eight bytes end with a call through a register.
#[inline(always)]
pub fn ends_with_indirect_call(code: u64) -> bool {
    code >> 32 & 0xffff_fc1f == 0xd63f_0000
}

/// Moves the cursor to a return address in this range. `is_call` is given a candidate.
///
/// Such code starts by pushing a record, and keeps `x29` at it.
#[inline(always)]
pub fn leave_to_caller_in(
    start: u64,
    len: u64,
    cursor: &mut Cursor,
    mut is_call: impl FnMut(u64) -> bool,
    stack: &mut impl Memory,
) -> bool {
    let Some((bp, signed)) = stack.words(cursor.bp, cursor.bp.wrapping_add(8)) else {
        return false;
    };
    let ip = stack.unsigned(signed);
    let is_found = ip.wrapping_sub(start) < len && is_call(ip);
    if is_found {
        *cursor = Cursor::returning(ip, cursor.bp.wrapping_add(16), bp);
    }
    is_found
}

/// The code that PCRE2 makes of a regular expression leaves `x29` alone, so that leads on.
#[inline(always)]
pub fn leave_regular_expression(
    _: &mut Cursor,
    _: impl FnMut(u64) -> bool,
    _: &mut impl Memory,
) -> bool {
    false
}
