//! The frames of runtimes, which the kernel collects by a [`Table`] that the agent has made.
//!
//! An interpreter's frames lie in its heap, and get a pass of their own. A [`Frame`] is only a number.
//! The first time that the kernel meets one, it also sends the function's name, file and lines. So
//! nothing has to be read later, when the function may have been freed.
//!
//! A JIT's frames lie on the native stack. See [`jit`].

pub mod hotspot;
pub mod jit;
pub mod python;
pub mod v8;

pub const MAX_FRAMES: usize = 1024;
/// A function that still runs is described again in each period of this many bits of nanoseconds.
pub const EPOCH_BITS: u32 = 38;
/// In bytes. What is longer is cut.
pub const MAX_NAME: usize = 1 << 10;
pub const MAX_FILE: usize = 4 << 10;
pub const MAX_LINES: usize = 128 << 10;
pub const MAX_OFFSETS: usize = 29;
pub const MAX_ADDRESSES: usize = 14;

/// The high byte of a [`Table::tag`].
pub mod family {
    pub const PYTHON: u16 = 0x0100;
    pub const HOTSPOT: u16 = 0x0200;
    pub const V8: u16 = 0x0300;

    pub const fn of(tag: u16) -> u16 {
        tag & 0xff00
    }

    /// Whether its samples have [`super::jit::Frame`]s.
    pub const fn is_jit(tag: u16) -> bool {
        matches!(of(tag), HOTSPOT | V8)
    }
}

/// All that the kernel knows of one build of a runtime.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Table {
    /// Names the runtime and its version. 0 for a process that has none.
    pub tag: u16,
    pub thread_slot: ThreadSlot,
    pub offsets: [u16; MAX_OFFSETS],
    /// These hold for one process only.
    pub addresses: [u64; MAX_ADDRESSES],
}

/// The offset of a member that a version does not have.
pub const ABSENT: u16 = u16::MAX;

/// Where the C library keeps the runtime's state for a thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct ThreadSlot {
    /// From the thread pointer.
    pub first: u16,
    /// From the address that is stored there, or [`ABSENT`] if that is the state's own.
    pub second: u16,
}

impl ThreadSlot {
    #[inline(always)]
    pub fn read(self, thread_pointer: u64, heap: &mut impl Heap) -> u64 {
        let first = heap.word(thread_pointer.wrapping_add(self.first.into()));
        if self.second == ABSENT {
            first
        } else {
            heap.word(first.wrapping_add(self.second.into()))
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Frame {
    /// Of its function, in one image. Another function at the same address has another identity.
    pub identity: u64,
    /// How far the function has got, as its runtime counts.
    pub position: i32,
    pub mark: u32,
}

/// The values of [`Frame::mark`].
pub mod mark {
    /// The interpreter itself called it.
    pub const CALL: u32 = 0;
    /// Native code called it, through a native frame of the interpreter's loop.
    pub const ENTERS: u32 = 1;
    /// It is no function. Its identity is an address in the native frame that runs the frames before it.
    pub const ANCHOR: u32 = 2;
}

/// Why a stack lacks some of a runtime's frames or names.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gap {
    None,
    DepthLimit,
    /// The list of frames leads nowhere, or round in a circle.
    Unreadable,
    /// A function's name, file or lines could not be read.
    CodeUnreadable,
    /// The process is over its share of descriptions of functions, or of reads of its memory.
    CodeLimited,
    /// The sample is from before the kernel had the runtime's table.
    NotYetKnown,
    UnknownVersion,
    /// The runtime's frames and the native ones do not fit together.
    OutOfStep,
}

impl Gap {
    pub const ALL: [Self; 8] = [
        Self::None,
        Self::DepthLimit,
        Self::Unreadable,
        Self::CodeUnreadable,
        Self::CodeLimited,
        Self::NotYetKnown,
        Self::UnknownVersion,
        Self::OutOfStep,
    ];

    /// The name that batches carry.
    pub const fn name(self) -> &'static str {
        match self {
            Self::None => "",
            Self::DepthLimit => "depth_limit",
            Self::Unreadable => "unreadable",
            Self::CodeUnreadable => "code_unreadable",
            Self::CodeLimited => "code_limited",
            Self::NotYetKnown => "not_yet_known",
            Self::UnknownVersion => "unknown_version",
            Self::OutOfStep => "out_of_step",
        }
    }
}

/// A part of a target's memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Span {
    pub address: u64,
    pub len: u64,
}

/// Where the parts of a function's description lie.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parts {
    pub name: Span,
    pub file: Span,
    pub lines: Span,
    pub first_line: i32,
    /// The bytes of one character.
    pub name_width: u8,
    pub file_width: u8,
}

/// A target's memory, of which nothing can be trusted.
pub trait Heap {
    /// Reads `len` bytes, or as many as fit.
    fn read<const N: usize>(&mut self, to: &mut [u64; N], address: u64, len: usize) -> bool;
    /// 0 where it cannot be read.
    fn word(&mut self, address: u64) -> u64;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Step {
    /// The frame has been filled in.
    Frame,
    End,
    Damaged,
}

/// The member at `offset`, in the low bytes of the result.
#[inline(always)]
fn member<const N: usize>(words: &[u64; N], offset: u64) -> u64 {
    words[offset as usize / 8 % N] >> (offset % 8 * 8)
}

/// Folds a value into a hash. It is for telling things apart, and keeps no secret.
#[inline(always)]
pub const fn mix(hash: u64, value: u64) -> u64 {
    let product = (hash ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 32)
}
