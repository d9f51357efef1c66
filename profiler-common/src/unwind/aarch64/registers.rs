/// How far a frame can reach below its stack pointer. The ABI allows nothing, but Go keeps a frame pointer there.
pub const OVERHANG: u64 = 16;
/// The same, while it calls no other function.
pub const RED_ZONE: u64 = OVERHANG;
/// What a call puts on the stack.
pub const RETURN_BYTES: u64 = 0;

/// The kernel's `user_pt_regs`: `x0` to `x30`, and the three below. DWARF numbers them the same.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct SavedRegisters(pub [u64; 34]);

impl Default for SavedRegisters {
    fn default() -> Self {
        Self([0; _])
    }
}

impl SavedRegisters {
    pub const BP: usize = 29;
    pub const LINK: usize = 30;
    pub const SP: usize = 31;
    pub const IP: usize = 32;
    pub const STATE: usize = 33;
    /// Go keeps its `g` in `x28` while Go code runs. A program with C code has it in thread-local
    /// storage too, this far from the thread pointer.
    pub const GO_G: usize = 28;
    pub const GO_ARGUMENT: usize = 0;
    pub const GO_G_FROM_THREAD_POINTER: i64 = 16;
    /// The function that V8 is calling; and its interpreter's bytecode, and the offset in that.
    pub const V8_FUNCTION: usize = 1;
    pub const V8_BYTECODE: usize = 20;
    pub const V8_OFFSET: usize = 19;
    /// PHP's frame, and its instruction.
    pub const INTERPRETER_FRAME: usize = 27;
    pub const INTERPRETER_PLACE: usize = 28;
    /// Of a C function: its first four arguments, and its result.
    pub const ARGUMENTS: [usize; 4] = [0, 1, 2, 3];
    pub const RESULT: usize = 0;

    pub fn cursor(&self) -> Cursor {
        let [ip, sp, bp, link] = [Self::IP, Self::SP, Self::BP, Self::LINK].map(|at| self.0[at]);
        Cursor { link, ..Cursor::interrupted(ip, sp, bp) }
    }
}

/// A walk's place: the registers that rows need, in one frame.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Cursor {
    pub ip: u64,
    pub sp: u64,
    /// `x29`, which points at a *record*: the caller's `x29`, and above that the return address.
    pub bp: u64,
    /// `x30`, if the frame's function may still have its return address there. Otherwise 0, or
    /// [`Self::LOOSE`].
    pub link: u64,
    /// 1 where `ip` is a return address, and 0 where the frame was interrupted at `ip`.
    pub returns: u64,
}

impl Cursor {
    /// A record can lie anywhere in its frame. So after a step by the frame pointer, `sp` may be too low.
    pub const LOOSE: u64 = 1;

    #[inline(always)]
    pub const fn interrupted(ip: u64, sp: u64, bp: u64) -> Self {
        Self { ip, sp, bp, link: 0, returns: 0 }
    }

    #[inline(always)]
    pub const fn returning(ip: u64, sp: u64, bp: u64) -> Self {
        Self { returns: 1, ..Self::interrupted(ip, sp, bp) }
    }

    /// Goes on in the same frame, at another instruction of its function. The code that was running
    /// may have pushed something.
    #[inline(always)]
    pub fn put_at(&mut self, ip: u64) {
        (self.ip, self.link, self.returns) = (ip, Self::LOOSE, 0);
    }

    #[inline(always)]
    pub fn link(&self) -> Option<u64> {
        (self.link > Self::LOOSE).then_some(self.link)
    }

    /// The address to look up and to name: for a return address, the last byte of the call.
    #[inline(always)]
    pub fn address(&self) -> u64 {
        self.ip.wrapping_sub(self.returns)
    }

    pub fn has_frame_pointer(&self) -> bool {
        self.bp != 0
    }

    /// Whether the frame pointer could be that of a frame of less than this size.
    pub fn may_have_frame(&self, bytes: u64) -> bool {
        self.bp.is_multiple_of(8) && self.bp.wrapping_sub(self.sp) < bytes
    }
}
