//! Finds a return address above a frame that holds nothing but a few pushed registers.

use super::Cursor;
use crate::unwind::Memory;

const MOST_PUSHED: u64 = 24;

/// Whether these eight bytes end with a call through a register, or through memory near one.
#[inline(always)]
pub fn ends_with_indirect_call(code: u64) -> bool {
    let is_call =
        |bytes_after: u32, form: u64| code >> (48 - 8 * bytes_after) & 0xf8ff == form << 8 | 0xff;
    is_call(0, 0xd0) || is_call(1, 0x50) || is_call(4, 0x90)
}

/// Moves the cursor to the first return address in this range. `is_call` is given a candidate.
#[inline(always)]
pub fn leave_to_caller_in(
    start: u64,
    len: u64,
    cursor: &mut Cursor,
    mut is_call: impl FnMut(u64) -> bool,
    stack: &mut impl Memory,
) -> bool {
    for pushed in 0..MOST_PUSHED {
        let slot = cursor.sp.wrapping_add(pushed * 8);
        let Some((below, ip)) = stack.words(slot.wrapping_sub(8), slot) else { return false };
        if ip.wrapping_sub(start) < len && is_call(ip) {
            let bp = if cursor.bp == slot.wrapping_sub(8) { below } else { cursor.bp };
            *cursor = Cursor { ip, sp: slot.wrapping_add(8), bp, returns: 1 };
            return true;
        }
    }
    false
}

/// For the code that PCRE2 makes of a regular expression. It keeps `rbp` at its arguments, which lie in
/// its caller's frame, and hold a place in a text between the text's start and its end.
#[inline(always)]
pub fn leave_regular_expression(
    cursor: &mut Cursor,
    mut is_call: impl FnMut(u64) -> bool,
    stack: &mut impl Memory,
) -> bool {
    const MOST_BELOW_ARGUMENTS: u64 = 6;
    /// From the return address.
    const PUSHED_BP: u64 = 40;
    let arguments = cursor.bp;
    if cursor.returns != 0 || !cursor.may_have_frame(128 << 10) {
        return false;
    }
    let Some((place, start)) = stack.words(arguments + 8, arguments + 16) else { return false };
    let Some((_, end)) = stack.words(arguments + 8, arguments + 24) else { return false };
    if start == 0 || place < start || end < place || end - start >= 1 << 32 {
        return false;
    }
    for below in 1..=MOST_BELOW_ARGUMENTS {
        let slot = arguments.wrapping_sub(below * 8);
        let Some((bp, ip)) = stack.words(slot.wrapping_sub(PUSHED_BP), slot) else { return false };
        if is_call(ip) {
            *cursor = Cursor::returning(ip, slot + 8, bp);
            return true;
        }
    }
    false
}
