/// How many bytes below the stack pointer a function may use while it calls no other.
pub const RED_ZONE: u64 = 128;
/// How far a frame can reach below its stack pointer while it calls another.
pub const OVERHANG: u64 = 0;
/// What a call puts on the stack.
pub const RETURN_BYTES: u64 = 8;

/// The kernel's `pt_regs`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct SavedRegisters(pub [u64; 21]);

impl SavedRegisters {
    pub const BP: usize = 4;
    /// Go keeps its `g` in `r14` while Go code runs, and always in thread-local storage. That word is
    /// this far from the thread pointer, unless C code in the program has such storage too.
    pub const GO_G: usize = 1;
    pub const GO_ARGUMENT: usize = 10;
    pub const GO_G_FROM_THREAD_POINTER: i64 = -8;
    /// V8 passes the function that it calls in `rdi`. Its interpreter has its bytecode in `r12`, and
    /// the offset in that in `r9`.
    pub const V8_FUNCTION: usize = 14;
    pub const V8_BYTECODE: usize = 3;
    pub const V8_OFFSET: usize = 8;
    /// PHP keeps its frame in `r14`, and its instruction in `r15`.
    pub const INTERPRETER_FRAME: usize = 1;
    pub const INTERPRETER_PLACE: usize = 0;
    /// Of a C function: its first four arguments, and its result.
    pub const ARGUMENTS: [usize; 4] = [14, 13, 12, 11];
    pub const RESULT: usize = 10;
    pub const IP: usize = 16;
    pub const CS: usize = 17;
    pub const SP: usize = 19;
    /// The code segments of 64-bit user code: the usual one, and that of Xen's paravirtual guests.
    pub const USER_64_SEGMENTS: [u16; 2] = [0x33, 0xe033];
    /// Where each register is, in the order of DWARF's numbers, with the instruction pointer last.
    pub const BY_DWARF_NUMBER: [usize; 17] =
        [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];

    pub fn cursor(&self) -> Cursor {
        Cursor::interrupted(self.0[Self::IP], self.0[Self::SP], self.0[Self::BP])
    }
}

/// A walk's place: the registers that rows need, in one frame.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Cursor {
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
    /// 1 where `ip` is a return address, and 0 where the frame was interrupted at `ip`.
    pub returns: u64,
}

impl Cursor {
    #[inline(always)]
    pub const fn interrupted(ip: u64, sp: u64, bp: u64) -> Self {
        Self { ip, sp, bp, returns: 0 }
    }

    #[inline(always)]
    pub const fn returning(ip: u64, sp: u64, bp: u64) -> Self {
        Self { ip, sp, bp, returns: 1 }
    }

    /// Goes on in the same frame, at another instruction of its function.
    #[inline(always)]
    pub fn put_at(&mut self, ip: u64) {
        (self.ip, self.returns) = (ip, 0);
    }

    /// No register holds a return address.
    #[inline(always)]
    pub fn link(&self) -> Option<u64> {
        None
    }

    /// The address to look up and to name. A call can be its function's last instruction, so for a
    /// return address it is the byte before.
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
