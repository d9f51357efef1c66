//! The shapes of HotSpot's frames on x86-64.

use super::frames::{LINKAGE, MOST_PUSHED, NEAR, Shape, bits, starts};
use super::{At, Walk, address};
use crate::runtime::Heap;
use crate::unwind::{Cursor, Memory, SavedRegisters};

/// `mov rsp, [r15 + N]`, where N is the place of [`At::ThreadEntry`].
const RETURN_BARRIER: [u8; 3] = [0x49, 0x8b, 0xa7];
/// The code before an interrupted instruction, and a word from it on.
pub(super) const CODE_WORDS: usize = 6;
const CODE_BEFORE: u64 = (CODE_WORDS as u64 - 1) * 8;

// Below an interpreted frame's pointer.
pub(super) const LOCALS: u64 = 56;
pub(super) const BYTECODE_POINTER: u64 = 64;
/// The least that can be pushed.
pub(super) const PUSH_BYTES: u64 = 8;

/// As the thread was interrupted.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct LeafRegisters {
    pub ax: u64,
    pub bx: u64,
    /// In the interpreter: the caller's stack pointer, then the bytecode's, and last the return address.
    pub r13: u64,
}

impl LeafRegisters {
    /// `register` is given an index of [`SavedRegisters`].
    #[inline(always)]
    pub fn new(register: impl Fn(usize) -> u64) -> Self {
        let by_number = |number: usize| register(SavedRegisters::BY_DWARF_NUMBER[number]);
        Self { ax: by_number(0), bx: by_number(3), r13: by_number(13) }
    }

    #[inline(always)]
    pub(super) fn bytecode(&self) -> u64 {
        self.r13
    }
}

#[inline(always)]
fn ends<const N: usize>(code: u64, bytes: [u8; N]) -> bool {
    code >> (64 - 8 * N) == bits(bytes)
}

/// `sub rsp, N`, in either width.
#[inline(always)]
fn grows(code: u64) -> bool {
    starts(code | 0x0200, [0x48, 0x83, 0xec])
}

#[inline(always)]
pub(super) fn is_return_barrier(cursor: &Cursor, heap: &mut impl Heap) -> bool {
    starts(heap.word(cursor.ip), RETURN_BARRIER)
}

/// [`At::ThreadEntry`], from the code of the stubs for virtual threads.
pub fn thread_entry_in(code: &[u8]) -> Option<u32> {
    code.array_windows().find_map(|&[a, b, c, offset @ ..]: &[u8; 7]| {
        ([a, b, c] == RETURN_BARRIER).then(|| u32::from_le_bytes(offset))
    })
}

/// What compiled code is known to have pushed for the call that returns to `ip`.
#[inline(always)]
pub(super) fn pushed_for_call(_ip: u64, _: &mut impl Heap) -> u64 {
    0
}

/// The shape that an instruction and the eight bytes before it prove.
#[inline(always)]
fn evident_shape(before: u64, next: u64) -> Option<Shape> {
    const RET: u8 = 0xc3;
    const PUSH_BP: u8 = 0x55;
    const POP_BP: u8 = 0x5d;
    const LEAVE: u8 = 0xc9;
    const BP_FROM_SP: [u8; 3] = [0x48, 0x8b, 0xec];
    let sixth = (next >> 48) as u8;
    if starts(next, [RET])
        || starts(next, [PUSH_BP])
        // mov [rsp - N], eax: the probe of the stack.
        || (starts(next, [0x89, 0x84, 0x24]) && sixth == 0xff)
        // cmp rsp, [r15 + N]; ja; ret: the poll for a safepoint.
        || starts(next, [0x49, 0x3b, 0xa7])
        || starts(next, [0x49, 0x3b, 0x67])
        || (starts(next & !0x0200, [0x0f, 0x85]) && sixth == RET)
        // A native method's wrapper looks for an exception last.
        || (ends(before, [LEAVE]) && starts(next | 0x0200, [0x49, 0x83, 0x7f, 0x08]))
        // add rsp, N; pop rbp; and then a jump.
        || (ends(before, [POP_BP]) && starts(before >> 24, [0x48, 0x83, 0xc4]))
    {
        return Some(Shape::Empty);
    }
    let has_just_pushed = ends(before, [PUSH_BP]) || ends(before, [PUSH_BP, 0x48, 0x8b, 0xec]);
    (starts(next, [POP_BP]) || starts(next, BP_FROM_SP) || (grows(next) && has_just_pushed))
        .then_some(Shape::PushedBp)
}

impl Walk {
    /// For the interpreter while it makes a frame, or has taken one down.
    #[inline(always)]
    pub(super) fn leave_between_frames(
        &self,
        cursor: &mut Cursor,
        stack: &mut (impl Memory + ?Sized),
        heap: &mut impl Heap,
    ) -> Option<bool> {
        let (Cursor { sp, bp, .. }, LeafRegisters { ax, bx, r13 }) = (*cursor, self.leaf);
        let (top, second) = stack.words(sp, sp.wrapping_add(8))?;
        let returns_to = |ip: u64| Cursor { ip, sp: bx, bp, returns: 1 };
        let is_leaving = bx.wrapping_sub(sp) < NEAR;
        // pop r13
        let caller = if is_leaving && starts(heap.word(cursor.ip), [0x41, 0x5d]) {
            returns_to(top)
        } else if is_leaving && self.holds(r13) && !self.is_in(address::INTERPRETER, r13) {
            returns_to(r13)
        } else if r13.wrapping_sub(sp) >= NEAR {
            return Some(false);
        } else if bp.wrapping_sub(sp) <= LINKAGE {
            let (bp, ip) = stack.words(bp, bp.wrapping_add(8))?;
            Cursor { ip, sp: r13, bp, returns: 1 }
        } else {
            let ip = if self.holds(top) {
                top
            } else if top == bp {
                second
            } else {
                ax
            };
            Cursor { ip, sp: r13, bp, returns: 1 }
        };
        let is_found = self.holds(caller.ip);
        if is_found {
            *cursor = caller;
        }
        Some(is_found)
    }

    #[inline(always)]
    pub(super) fn shape(&mut self, ip: u64, is_compiled: bool, heap: &mut impl Heap) -> Shape {
        heap.read(&mut self.code, ip.wrapping_sub(CODE_BEFORE), CODE_WORDS * 8);
        let next = self.code[CODE_WORDS - 1];
        if let Some(shape) = evident_shape(self.code[CODE_WORDS - 2], next) {
            return shape;
        }
        // A call to a method that is not compiled passes through a stub of the caller's.
        if is_compiled && ip.wrapping_sub(self.blob) >= (self.in_blob(At::StubsBegin) as u32).into()
        {
            return Shape::Empty;
        }
        let offset = ip.wrapping_sub(self.address_in_blob(At::CodeBegin, 0));
        if offset >= (self.in_blob(At::FrameComplete) as i16).max(0) as u64 {
            return Shape::Complete;
        }
        let (mut window, mut has_grown) = (0, false);
        for at in 0..CODE_BEFORE as usize {
            window = window >> 8 | (self.code[at / 8] >> (at % 8 * 8) & 0xff) << 16;
            if grows(window) {
                has_grown = true;
                break;
            }
        }
        // mov [rsp + N], rbp, in either width.
        let stores_bp = starts(next, [0x48, 0x89, 0x6c]) || starts(next, [0x48, 0x89, 0xac]);
        match (has_grown, stores_bp) {
            (false, _) => Shape::Empty,
            (true, true) => Shape::Grown,
            (true, false) => Shape::Complete,
        }
    }

    #[inline(always)]
    pub(super) fn follows_call(&mut self, ip: u64, heap: &mut impl Heap) -> bool {
        self.callee(ip, heap) != 0
    }

    /// Where a call before `ip` leads: 0 if none ends there, or `ip` itself if that is not known.
    #[inline(always)]
    fn callee(&mut self, ip: u64, heap: &mut impl Heap) -> u64 {
        if !self.holds(ip) {
            return 0;
        }
        heap.read(&mut self.code, ip.wrapping_sub(16), 16);
        let (first, last) = (self.code[0], self.code[1]);
        if (last >> 24) as u8 == 0xe8 {
            return ip.wrapping_add((last as i64 >> 32) as u64);
        }
        // mov r10, N; call r10
        if ends(last, [0x41, 0xff, 0xd2]) && starts(first >> 24, [0x49, 0xba]) {
            return first >> 40 | last << 24;
        }
        // The interpreter pushes return addresses that follow no call.
        if self.is_in(address::INTERPRETER, ip) { ip } else { 0 }
    }

    /// For a stub that has no frame of a known size. Most keep a frame pointer.
    #[inline(always)]
    pub(super) fn leave_stub(
        &mut self,
        cursor: &mut Cursor,
        stack: &mut (impl Memory + ?Sized),
        heap: &mut impl Heap,
    ) -> Option<bool> {
        let (Cursor { sp, bp, .. }, LeafRegisters { ax, r13, .. }) = (*cursor, self.leaf);
        let top = stack.word(sp)?;
        if !starts(self.name, *b"Stub") {
            // An adapter moves the return address while it makes room for the arguments.
            let is_adapter = starts(self.name, *b"I2C/");
            let ip = if is_adapter && !self.holds(top) { ax } else { top };
            let has_made_room = is_adapter && r13.wrapping_sub(sp).wrapping_sub(8) < NEAR;
            let is_found = if is_adapter { self.holds(ip) } else { self.callee(ip, heap) != 0 };
            if is_found {
                let sp =
                    if has_made_room { r13 } else { sp.wrapping_add(u64::from(ip == top) * 8) };
                *cursor = Cursor { ip, sp, bp, returns: 1 };
            }
            if is_found || is_adapter {
                return Some(is_found);
            }
        }
        let callee = self.callee(stack.word(bp.wrapping_add(8)).unwrap_or(0), heap);
        if self.is_in_blob(callee) {
            return Some(false);
        }
        for pushed in 0..MOST_PUSHED {
            let slot = sp.wrapping_add(pushed * 8);
            let (ip, _) = stack.words(slot, slot)?;
            let callee = self.callee(ip, heap);
            if self.is_in_blob(callee) {
                *cursor = Cursor { ip, sp: slot.wrapping_add(8), bp, returns: 1 };
                return Some(true);
            }
        }
        Some(false)
    }
}
