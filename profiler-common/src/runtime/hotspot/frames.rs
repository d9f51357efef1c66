//! The steps over HotSpot's frames, as far as they are the same on every architecture.
//!
//! A caller's frame is always complete. The innermost may be half made or half gone, which its
//! instructions and a few registers tell. Each function here gives `None` if the stack cannot be
//! read, and `false` if it finds no caller.

use super::arch::{self, BYTECODE_POINTER, LOCALS};
use super::{At, Walk, kind};
use crate::runtime::Heap;
use crate::runtime::jit::Frame;
use crate::unwind::{Cursor, Memory, RETURN_BYTES};

/// A return address and a frame pointer.
pub(super) const LINKAGE: u64 = 16;
// Below an interpreted frame's pointer.
const SENDER_SP: u64 = 8;
const METHOD: u64 = 24;
/// A method's arguments and locals seldom take more.
pub(super) const NEAR: u64 = 4096;
/// How many times a stub may have pushed.
pub(super) const MOST_PUSHED: u64 = 24;
/// Where the return address may lie above a carrier's record, by version.
const ENTRY_RETURNS: [u64; 3] = [72, 88, 104];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// As just after the call.
    Empty,
    PushedBp,
    /// It has its size, but the frame pointer is yet to be stored.
    Grown,
    Complete,
}

#[inline(always)]
pub(super) fn bits<const N: usize>(bytes: [u8; N]) -> u64 {
    bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte))
}

#[inline(always)]
pub(super) fn starts<const N: usize>(code: u64, bytes: [u8; N]) -> bool {
    code & (u64::MAX >> (64 - 8 * N)) == bits(bytes)
}

/// The caller's frame pointer, and the return address.
#[inline(always)]
pub(super) fn linkage_at(slot: u64, stack: &mut (impl Memory + ?Sized)) -> Option<(u64, u64)> {
    let (bp, ip) = stack.words(slot, slot.wrapping_add(8))?;
    Some((bp, stack.unsigned(ip)))
}

/// In a chunk, a frame pointer counts words from its own slot.
#[inline(always)]
fn thawed(slot: u64, value: u64) -> u64 {
    slot.wrapping_add(value.wrapping_mul(8))
}

#[inline(always)]
pub(super) fn frozen_cursor(sp: u64, heap: &mut impl Heap) -> Cursor {
    let slot = sp.wrapping_sub(LINKAGE);
    let (bp, ip) = (thawed(slot, heap.word(slot)), heap.word(slot.wrapping_add(8)));
    Cursor::returning(ip, sp, bp)
}

impl Walk {
    #[inline(always)]
    pub(super) fn leave_interpreter(
        &mut self,
        cursor: &mut Cursor,
        out: &mut Frame,
        stack: &mut (impl Memory + ?Sized),
        heap: &mut impl Heap,
    ) -> Option<bool> {
        let (bp, is_leaf) = (cursor.bp, cursor.returns == 0);
        if is_leaf && self.leave_between_frames(cursor, stack, heap)? {
            return Some(true);
        }
        let below = |bytes: u64| bp.wrapping_sub(bytes);
        let (pointer, method) = stack.words(below(BYTECODE_POINTER), below(METHOD))?;
        let locals = stack.words(below(LOCALS), below(METHOD))?.0;
        let sender_sp = stack.words(below(SENDER_SP), bp)?.0;
        let (link, ip) = linkage_at(bp, stack)?;
        if !is_leaf || bp.wrapping_sub(cursor.sp) >= METHOD {
            out.identity = self.identify(method, heap);
            if out.identity == 0 {
                return Some(false);
            }
            // The slot is written only before a call.
            let running = self.in_bytecode(self.leaf.bytecode()).filter(|_| is_leaf);
            out.position = running.or(self.in_bytecode(pointer)).unwrap_or(-1);
            (out.object, out.kind) = (method, kind::INTERPRETED);
        }
        if self.is_frozen() {
            let is_last = thawed(bp, locals).wrapping_add(8) >= self.chunk_end;
            let sp = if is_last { self.chunk_end } else { thawed(bp, sender_sp) };
            *cursor = Cursor::returning(ip, sp, thawed(bp, link));
            return Some(true);
        }
        *cursor = Cursor::returning(ip, sender_sp, link);
        Some(self.holds(ip))
    }

    #[inline(always)]
    pub(super) fn leave_blob(
        &mut self,
        cursor: &mut Cursor,
        is_compiled: bool,
        stack: &mut (impl Memory + ?Sized),
        heap: &mut impl Heap,
    ) -> Option<bool> {
        let is_leaf = cursor.returns == 0;
        if !is_leaf && !self.is_frozen() {
            cursor.sp = cursor.sp.wrapping_add(arch::pushed_for_call(cursor.ip, heap));
        }
        let Cursor { sp, bp, .. } = *cursor;
        let words = self.in_blob(At::FrameWords) as i32;
        let shape =
            if is_leaf { self.shape(cursor.ip, is_compiled, heap) } else { Shape::Complete };
        let bytes = match shape {
            Shape::Empty => RETURN_BYTES,
            Shape::PushedBp => LINKAGE,
            _ => words.max(0) as u64 * 8,
        };
        let in_register = cursor.link().filter(|_| matches!(shape, Shape::Empty | Shape::Grown));
        if bytes != 0 || in_register.is_some() {
            let slot = sp.wrapping_add(bytes).wrapping_sub(LINKAGE);
            let (link, ip) = match in_register {
                Some(ip) => (bp, stack.unsigned(ip)),
                None => linkage_at(slot, stack)?,
            };
            let bp = match shape {
                _ if self.is_frozen() => thawed(slot, link),
                Shape::Empty | Shape::Grown => bp,
                _ => link,
            };
            // Only the stub by which the VM calls Java returns to native code.
            if self.holds(ip) || self.is_frozen() || (!is_compiled && shape != Shape::Complete) {
                *cursor = Cursor::returning(ip, sp.wrapping_add(bytes), bp);
                return Some(true);
            }
        }
        if is_compiled && words > 0 {
            return self.leave_displaced(cursor, words as u64 * 8, stack, heap);
        }
        if is_leaf && self.leave_stub(cursor, stack, heap)? {
            return Some(true);
        }
        if bp < sp {
            return Some(false);
        }
        let (link, ip) = linkage_at(bp, stack)?;
        // The barrier at a method's entry pushes this before it makes its frame.
        let sp = bp.wrapping_add(LINKAGE + if ip == u64::MAX { 8 } else { 0 });
        let ip = if ip == u64::MAX { stack.word(sp.wrapping_sub(8))? } else { ip };
        *cursor = Cursor::returning(ip, sp, link);
        Some(true)
    }

    /// For compiled code that has pushed something for a moment.
    #[inline(always)]
    fn leave_displaced(
        &mut self,
        cursor: &mut Cursor,
        frame_bytes: u64,
        stack: &mut (impl Memory + ?Sized),
        heap: &mut impl Heap,
    ) -> Option<bool> {
        for pushed in 1..=MOST_PUSHED {
            let sp = cursor.sp.wrapping_add(frame_bytes + pushed * arch::PUSH_BYTES);
            let (bp, ip) = linkage_at(sp.wrapping_sub(LINKAGE), stack)?;
            if self.follows_call(ip, heap) {
                *cursor = Cursor::returning(ip, sp, bp);
                return Some(true);
            }
        }
        Some(false)
    }

    #[inline(always)]
    pub(super) fn enter_carrier(
        &self,
        entry: u64,
        cursor: &mut Cursor,
        heap: &mut impl Heap,
    ) -> bool {
        ENTRY_RETURNS.iter().any(|above| {
            let slot = entry.wrapping_add(*above);
            let (ip, bp) = (heap.word(slot), heap.word(slot.wrapping_sub(8)));
            *cursor = Cursor::returning(ip, slot.wrapping_add(8), bp);
            self.holds(ip)
        })
    }
}
