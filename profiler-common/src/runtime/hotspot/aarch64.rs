//! The shapes of HotSpot's frames on arm64.

use super::frames::{NEAR, Shape, linkage_at, starts};
use super::{At, Walk, address};
use crate::runtime::Heap;
use crate::unwind::{Cursor, Memory};

/// The code before an interrupted instruction, and a word from it on.
pub(super) const CODE_WORDS: usize = 9;
const INSTRUCTIONS_BEFORE: usize = (CODE_WORDS - 1) * 2;
// Below an interpreted frame's pointer.
pub(super) const LOCALS: u64 = 64;
pub(super) const BYTECODE_POINTER: u64 = 72;
/// The least that can be pushed.
pub(super) const PUSH_BYTES: u64 = 16;

/// Until an adapter has set the register for its caller's stack pointer, that has an older frame's.
const MOST_ROOM: u64 = 96;

const RETURN: u32 = 0xd65f_03c0;
/// `stp x29, x30, [sp, #-16]!`, and `ldp x29, x30, [sp], #16`.
const PUSH_RECORD: u32 = 0xa9bf_7bfd;
const POP_RECORD: u32 = 0xa8c1_7bfd;
/// `mov x29, sp`
const POINT_AT_RECORD: u32 = 0x9100_03fd;
/// `and sp, x20, #-16`
const RESTORE_SENDERS_SP: u32 = 0x927c_ee9f;

/// As the thread was interrupted. The interpreter gives these their meaning.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct LeafRegisters {
    /// The caller's stack pointer, while a frame is being made: in `x13`, and from 20 on in `x19`.
    pub senders_sp: [u64; 2],
    /// The top of the expression stack, and last the caller's stack pointer.
    pub x20: u64,
    pub x22: u64,
}

impl LeafRegisters {
    /// `register` is given an index of the kernel's registers.
    #[inline(always)]
    pub fn new(register: impl Fn(usize) -> u64) -> Self {
        Self { senders_sp: [register(13), register(19)], x20: register(20), x22: register(22) }
    }

    #[inline(always)]
    pub(super) fn bytecode(&self) -> u64 {
        self.x22
    }
}

/// `stp x29, x30, [sp, #N]`
#[inline(always)]
fn stores_record(instruction: u32) -> bool {
    instruction & 0xffc0_7fff == 0xa900_7bfd
}

/// `ldp x29, x30, [sp, #N]`
#[inline(always)]
fn loads_record(instruction: u32) -> bool {
    instruction & 0xffc0_7fff == 0xa940_7bfd
}

/// `add sp, sp, #N`
#[inline(always)]
fn shrinks(instruction: u32) -> bool {
    instruction & 0xff80_03ff == 0x9100_03ff
}

/// `bl`, or `blr`.
#[inline(always)]
fn calls(instruction: u32) -> bool {
    instruction >> 26 == 0x25 || instruction & 0xffff_fc1f == 0xd63f_0000
}

/// `b`, `br` or `ret`, so that the next instruction is reached from elsewhere.
#[inline(always)]
fn ends_path(instruction: u32) -> bool {
    instruction >> 26 == 0x05 || instruction & 0xffbf_fc1f == 0xd61f_0000
}

/// N in `ldr x8, [x28, #N]; mov sp, x8`.
#[inline(always)]
fn barriers_member(code: u64) -> Option<u32> {
    (code & !0x003f_fc00 == 0x9100_011f_f940_0388).then_some((code as u32 >> 10 & 0xfff) * 8)
}

#[inline(always)]
pub(super) fn is_return_barrier(cursor: &Cursor, heap: &mut impl Heap) -> bool {
    barriers_member(heap.word(cursor.ip)).is_some()
}

/// [`At::ThreadEntry`], from the code of the stubs for virtual threads.
pub fn thread_entry_in(code: &[u8]) -> Option<u32> {
    code.array_windows().step_by(4).find_map(|bytes| barriers_member(u64::from_le_bytes(*bytes)))
}

/// What compiled code is known to have pushed for the call that returns to `ip`.
#[inline(always)]
pub(super) fn pushed_for_call(ip: u64, heap: &mut impl Heap) -> u64 {
    let next = heap.word(ip) as u32;
    // add sp, sp, #16 | ldp xA, xB, [sp], #16
    let pops = next == 0x9100_43ff || (next & 0xffff_83e0 == 0xa8c1_03e0 && next != POP_RECORD);
    if pops { PUSH_BYTES } else { 0 }
}

impl Walk {
    #[inline(always)]
    fn senders_sp(&self) -> u64 {
        // Virtual threads came with the same change.
        self.leaf.senders_sp[usize::from(self.has(At::ThreadEntry))]
    }

    /// Whether the innermost frame has been made: `x29` is near, and leads to where `x30` does.
    #[inline(always)]
    fn has_made_frame(cursor: &Cursor, link: u64, stack: &mut (impl Memory + ?Sized)) -> bool {
        cursor.may_have_frame(NEAR) && linkage_at(cursor.bp, stack).is_some_and(|it| it.1 == link)
    }

    /// For the interpreter while it makes a frame, or has taken one down. If the caller is interpreted
    /// too, the frame pointer is the caller's, and serves.
    #[inline(always)]
    pub(super) fn leave_between_frames(
        &self,
        cursor: &mut Cursor,
        stack: &mut (impl Memory + ?Sized),
        heap: &mut impl Heap,
    ) -> Option<bool> {
        let ip = stack.unsigned(cursor.link);
        if !self.holds(ip)
            || self.is_in(address::INTERPRETER, ip)
            || Self::has_made_frame(cursor, ip, stack)
        {
            return Some(false);
        }
        let sp = match heap.word(cursor.ip) as u32 {
            RETURN => cursor.sp,
            RESTORE_SENDERS_SP => self.leaf.x20 & !15,
            _ => self.senders_sp(),
        };
        let is_found = sp.wrapping_sub(cursor.sp) < NEAR;
        if is_found {
            *cursor = Cursor::returning(ip, sp, cursor.bp);
        }
        Some(is_found)
    }

    #[inline(always)]
    fn instruction(&self, nth: usize) -> u32 {
        (self.code[nth / 2] >> (nth % 2 * 32)) as u32
    }

    #[inline(always)]
    pub(super) fn shape(&mut self, ip: u64, is_compiled: bool, heap: &mut impl Heap) -> Shape {
        heap.read(&mut self.code, ip.wrapping_sub(INSTRUCTIONS_BEFORE as u64 * 4), CODE_WORDS * 8);
        let [second_last, last, next] =
            [2, 1, 0].map(|back| self.instruction(INSTRUCTIONS_BEFORE - back));
        if next == RETURN || next == PUSH_RECORD {
            return Shape::Empty;
        }
        let has_just_pushed =
            last == PUSH_RECORD || (second_last, last) == (PUSH_RECORD, POINT_AT_RECORD);
        if next == POP_RECORD || has_just_pushed {
            return Shape::PushedBp;
        }
        if stores_record(next) {
            return Shape::Grown;
        }
        // A call to a method that is far away, or not compiled, passes through a stub of the caller's.
        if is_compiled && ip.wrapping_sub(self.blob) >= (self.in_blob(At::StubsBegin) as u32).into()
        {
            return Shape::Empty;
        }
        for nth in (1..INSTRUCTIONS_BEFORE).rev() {
            let earlier = self.instruction(nth);
            if earlier == POP_RECORD
                || (shrinks(earlier) && loads_record(self.instruction(nth - 1)))
            {
                return Shape::Empty;
            }
            if earlier == PUSH_RECORD || stores_record(earlier) || calls(earlier) {
                return Shape::Complete;
            }
            if ends_path(earlier) {
                break;
            }
        }
        let offset = ip.wrapping_sub(self.address_in_blob(At::CodeBegin, 0));
        let is_early = offset < (self.in_blob(At::FrameComplete) as i16).max(0) as u64;
        if is_early { Shape::Empty } else { Shape::Complete }
    }

    #[inline(always)]
    pub(super) fn follows_call(&mut self, ip: u64, heap: &mut impl Heap) -> bool {
        self.holds(ip) && calls(heap.word(ip.wrapping_sub(4)) as u32)
    }

    /// For a stub that has no frame of a known size. Most keep a frame pointer.
    #[inline(always)]
    pub(super) fn leave_stub(
        &mut self,
        cursor: &mut Cursor,
        stack: &mut (impl Memory + ?Sized),
        _: &mut impl Heap,
    ) -> Option<bool> {
        let ip = stack.unsigned(cursor.link);
        if !self.holds(ip) || self.is_in_blob(ip) || Self::has_made_frame(cursor, ip, stack) {
            return Some(false);
        }
        // An adapter makes room for the arguments.
        let has_made_room =
            starts(self.name, *b"I2C/") && self.senders_sp().wrapping_sub(cursor.sp) <= MOST_ROOM;
        *cursor = Cursor::returning(
            ip,
            if has_made_room { self.senders_sp() } else { cursor.sp },
            cursor.bp,
        );
        Some(true)
    }
}
