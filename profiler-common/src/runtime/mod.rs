//! The frames of runtimes, which the kernel collects by a [`Table`] that the agent has made.
//!
//! An interpreter's frames lie in its heap, and get a pass of their own. A [`Frame`] is only a number.
//! The first time that the kernel meets one, it also sends the function's name, file and lines. So
//! nothing has to be read later, when the function may have been freed.
//!
//! A JIT's frames lie on the native stack. See [`jit`].

mod ahead;
mod generated;
pub mod hotspot;
pub mod jit;
pub mod perl;
pub mod php;
pub mod python;
pub mod ruby;
pub mod v8;

pub use self::generated::Generated;

pub const MAX_FRAMES: usize = 1024;
/// A function that still runs is described again in each period of this many bits of nanoseconds.
pub const EPOCH_BITS: u32 = 38;
/// In bytes. What is longer is cut.
pub const MAX_PARTS: [usize; part::COUNT] =
    [MAX_NAME, MAX_NAME, MAX_FILE, MAX_LINES, MAX_LINES / 4];
pub const MAX_NAME: usize = 1 << 10;
pub const MAX_FILE: usize = 4 << 10;
pub const MAX_LINES: usize = 128 << 10;
pub const MAX_OFFSETS: usize = 41;
pub const MAX_ADDRESSES: usize = 14;

/// The high byte of a [`Table::tag`].
pub mod family {
    pub const PYTHON: u16 = 0x0100;
    pub const HOTSPOT: u16 = 0x0200;
    pub const V8: u16 = 0x0300;
    pub const RUBY: u16 = 0x0400;
    pub const PHP: u16 = 0x0500;
    pub const PERL: u16 = 0x0600;

    pub const fn of(tag: u16) -> u16 {
        tag & 0xff00
    }

    /// Whether it has names for threads that the kernel does not.
    pub const fn names_threads(tag: u16) -> bool {
        matches!(of(tag), PYTHON | HOTSPOT)
    }

    /// Whether its samples have [`super::jit::Frame`]s.
    pub const fn is_jit(tag: u16) -> bool {
        matches!(of(tag), HOTSPOT | V8)
    }
}

/// All that the kernel knows of one build of a runtime.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Table {
    /// Names the runtime and its version. 0 for a process that has none.
    pub tag: u16,
    pub thread_slot: ThreadSlot,
    pub offsets: [u16; MAX_OFFSETS],
    /// These hold for one process only.
    pub addresses: [u64; MAX_ADDRESSES],
}

impl Default for Table {
    fn default() -> Self {
        Self { tag: 0, thread_slot: ThreadSlot::default(), offsets: [0; _], addresses: [0; _] }
    }
}

/// The offset of a member that a version does not have.
pub const ABSENT: u16 = u16::MAX;

/// Where the C library keeps the runtime's state for a thread: under a key, or in a thread-local variable.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct ThreadSlot {
    /// From the thread pointer.
    pub first: i16,
    /// From the address that is stored there, or [`ABSENT`] if that is the state's own.
    pub second: u16,
}

impl ThreadSlot {
    #[inline(always)]
    pub fn read(self, thread_pointer: u64, heap: &mut impl Heap) -> u64 {
        let first = heap.word(thread_pointer.wrapping_add_signed(self.first.into()));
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
    /// It is no function, and a native frame of the loop runs the frames before it, if there are any.
    pub const BOUNDARY: u32 = 3;
    /// It is no function. The frames after it are of the tasks that await the frame whose index is its position.
    pub const AWAITED: u32 = 4;

    pub const fn is_function(mark: u32) -> bool {
        mark < ANCHOR
    }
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
    pub spans: [Span; part::COUNT],
    pub first_line: i32,
    /// The bytes of one character.
    pub name_width: u8,
    pub file_width: u8,
    /// Each runtime has its own.
    pub flags: u8,
}

/// The entries of [`Parts::spans`].
pub mod part {
    pub const NAME: usize = 0;
    /// The name of its class or package.
    pub const OWNER: usize = 1;
    pub const FILE: usize = 2;
    pub const LINES: usize = 3;
    /// Which position has which of the lines, where that is a table of its own.
    pub const INDEX: usize = 4;
    pub const COUNT: usize = 5;
}

/// The thread whose frames are wanted.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Thread {
    /// Stands for its process's image.
    pub salt: u64,
    pub pointer: u64,
    pub is_main: bool,
    pub wants_tasks: bool,
    /// Two registers, as it was interrupted. An interpreter may keep its frame and its place in them.
    pub frame_register: u64,
    pub place_register: u64,
}

/// The step over one interpreter's frames. Its state lies in a map in the kernel, since the stack may
/// not be indexed there.
pub trait Interpreter {
    /// Set it first.
    fn table(&mut self) -> &mut Table;
    /// The last thing that could not be read. It may only lack a page.
    fn unread(&self) -> Span;
    /// Gives the thread's state, or 0 if it has none.
    fn start(&mut self, thread: &Thread, heap: &mut impl Heap) -> u64;
    /// How the native walk is to get past the code that it generates.
    #[inline(always)]
    fn generated(&self) -> Generated {
        Generated::default()
    }
    fn is_at_end(&self) -> bool;
    /// Gives the frames from the innermost outwards.
    fn step(&mut self, out: &mut Frame, heap: &mut impl Heap) -> Step;
    /// Of the function of the last frame. `parts` is empty before. Says whether it looks like one.
    fn locate(&mut self, parts: &mut Parts, heap: &mut impl Heap) -> bool;
}

/// What the steps of several interpreters have in common.
#[repr(C)]
#[derive(Default)]
struct Reader {
    table: Table,
    unread: Span,
    salt: u64,
    /// The start of the last object that was read.
    head: [u64; 32],
    tail: [u64; 16],
}

impl Reader {
    #[inline(always)]
    fn at(&self, at: usize) -> u64 {
        self.table.offsets[at].into()
    }

    #[inline(never)]
    fn read(&mut self, address: u64, len: u64, heap: &mut impl Heap) -> bool {
        let was_read = heap.read(&mut self.head, address, len as usize);
        if !was_read && address != 0 {
            self.unread = Span { address, len };
        }
        was_read
    }

    /// A member of what was last read.
    #[inline(always)]
    fn get(&self, offset: u64) -> u64 {
        member(&self.head, offset)
    }
}

/// Of a text's length and its last bytes, in which paths differ most.
#[inline(never)]
fn digest(tail: &mut [u64; 16], address: u64, len: u64, heap: &mut impl Heap) -> u64 {
    // Rounded up to whole words, this may reach back into the object's header.
    // The limit comes last, or the verifier of Linux 6.17 and 6.18 warns of its own bounds.
    let words = (len.wrapping_add(7) / 8).min(tail.len() as u64) as usize;
    let from = address.wrapping_add(len).wrapping_sub(words as u64 * 8);
    if !heap.read(tail, from, words * 8) {
        return len;
    }
    // What lies before the text may change.
    tail[0] >>= len.wrapping_neg() % 8 * 8;
    tail.iter().take(words).fold(len, |hash, word| mix(hash, *word))
}

/// A target's memory, of which nothing can be trusted.
pub trait Heap {
    /// Reads `len` bytes, or as many as fit.
    fn read<const N: usize>(&mut self, to: &mut [u64; N], address: u64, len: usize) -> bool;
    /// 0 where it cannot be read.
    fn word(&mut self, address: u64) -> u64;
    /// The length of a text that a NUL ends, or as much of it as fits into `room`.
    fn text_len<const N: usize>(&mut self, room: &mut [u64; N], address: u64) -> u64 {
        let byte = |at: &u64| {
            (self.word(address.wrapping_add(*at) & !7) >> (address.wrapping_add(*at) % 8 * 8)) as u8
                != 0
        };
        (0..size_of_val(room) as u64 - 1).take_while(byte).count() as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Step {
    /// The frame has been filled in.
    Frame,
    /// It has passed something that is not shown.
    Again,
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
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    // `hash` may be a plain address, whose steps those of `value` must not undo.
    let product = hash.wrapping_mul(GOLDEN).wrapping_add(value).wrapping_mul(GOLDEN);
    product ^ (product >> 32)
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::mix;

    #[test]
    fn nearby_addresses_with_small_numbers_stay_apart() {
        let blobs = (0..512).map(|nth| 0x7f3c_0c00_0008 + nth * 128);
        let all = blobs.flat_map(|blob| (0..1024).map(move |number| mix(blob, number)));
        assert_eq!(std::collections::HashSet::<u64>::from_iter(all).len(), 512 * 1024);
    }
}
