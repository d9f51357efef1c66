//! What the kernel programs write to the ring buffer.

use crate::region::doorbell::Message;
use crate::request::SpanBytes;
use crate::runtime::{Generated, Span, ThreadSlot, part};

pub const MAX_USER_FRAMES: usize = 1024;
/// The default of `kernel.perf_event_max_stack`, which is the kernel's own limit.
pub const MAX_KERNEL_FRAMES: usize = 127;
/// Of the stack from the sampled stack pointer on.
pub const MAX_COPY: usize = 48 << 10;
/// Of the stack from where the kernel's walk stopped, if that is far away or on another stack.
pub const MAX_SECOND_COPY: usize = 16 << 10;
/// Those two, for a stack whose top is known, while the ring has room to spare.
pub const LONG_COPIES: (usize, usize) = (160 << 10, 64 << 10);
pub const MAX_TITLE: usize = 4096;
pub const MAX_ENVIRONMENT_TYPE: usize = 256;

/// The values of [`Header::kind`].
pub mod kind {
    pub const SAMPLE: u32 = 1;
    pub const FORK: u32 = 2;
    /// A [`super::Description`].
    pub const EXEC: u32 = 3;
    /// A [`super::Description`] of a young process, which may have rewritten its title.
    pub const DESCRIPTION: u32 = 4;
    /// A bare header.
    pub const EXIT: u32 = 5;
    pub const ANNOUNCEMENT: u32 = 6;
    /// This and the next are a [`crate::uprobe::Hit`].
    pub const PROBE_HIT: u32 = 7;
    pub const PROBE_HOT: u32 = 8;
    /// A bare header. The old address space is gone, and the new program is yet to be mapped.
    pub const EXEC_BEGAN: u32 = 9;
    pub const RENAME: u32 = 10;
    pub const LIMITED: u32 = 11;
    pub const FUNCTION: u32 = 12;
    /// A [`super::Sample`] whose weight is the number of waits that it stands for.
    pub const WAIT_BEGAN: u32 = 16;
    /// A [`crate::scheduler::WaitEnded`].
    pub const WAIT_ENDED: u32 = 17;
    /// A [`super::Sample`] of the thread that is ending a wait.
    pub const WAKER: u32 = 18;
    /// A [`crate::scheduler::Queued`].
    pub const QUEUED: u32 = 19;
    /// A [`crate::scheduler::HangSeen`].
    pub const HANG_SEEN: u32 = 20;
    /// As [`WAIT_BEGAN`], but of a goroutine, and at its wait's end.
    pub const TASK_WAITED: u32 = 21;
    /// This and the next are a [`super::Sample`] whose weight is in bytes.
    pub const TOUCHED: u32 = 22;
    pub const ALLOCATED: u32 = 23;
    /// A [`crate::memory::Released`].
    pub const RELEASED: u32 = 24;
    /// A bare header. The probes on the process's allocator are over their budget.
    pub const HEAP_HOT: u32 = 25;
    pub const PIECE: u32 = 26;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Header {
    pub kind: u32,
    pub pid: u32,
    pub time_ns: u64,
    /// [`crate::control::Process::image`]. It shows the agent when it has missed a fork or an exec.
    pub image: u64,
}

/// The values of [`Sample::annotated`].
pub mod annotated {
    pub const NO_REGION: u8 = 0;
    pub const UNREADABLE: u8 = 1;
    pub const READ: u8 = 2;
}

/// What follows it, each part only where the fields call for it:
/// a [`crate::region::state::State`], [`crate::request::Label`]s, the kernel's frames, the user's frames,
/// a [`RuntimeStack`], and a [`StackCopy`].
/// Frames are 64-bit addresses, leaf first. A caller's user frame has had 1 subtracted already.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Sample {
    pub header: Header,
    pub tid: u32,
    /// In the thread's own PID namespace. Only for a process that has a region.
    pub inner_tid: u32,
    pub thread_start_ns: u64,
    pub thread_name: [u64; 2],
    pub weight_ns: u64,
    /// Of the plan by which the stack was walked.
    pub generation: u64,
    /// The same for the samples of one activation of a thread that is counted, and otherwise 0.
    pub activation: u64,
    pub span: SpanBytes,
    /// The address of a label's text that was not resident, or 0. The agent can bring its page in.
    pub unread_label: u64,
    /// The return address of the call that started the goroutine, or 0.
    pub creator: u64,
    /// For a waker: when the wait began that it ends, and in which thread, or 0 for a goroutine's.
    /// A goroutine's wait has the first too.
    pub wait_began_ns: u64,
    pub waiter_tid: u32,
    pub labels: u16,
    pub labels_left_off: u16,
    pub kernel_frames: u16,
    pub user_frames: u16,
    pub annotated: u8,
    /// A [`crate::stack_end::StackEnd`], or [`Sample::UNFINISHED`].
    pub end: u8,
    /// A [`crate::scheduler::WaitClass`]. Only for a wait.
    pub wait_class: u8,
    pub has_runtime: u8,
}

impl Sample {
    /// The agent is to finish the walk, from the copy that follows.
    pub const UNFINISHED: u8 = u8::MAX;
}

/// Its [`crate::runtime::Frame`]s or [`crate::runtime::jit::Frame`]s follow it, innermost first. Then
/// come the low halves of the user frames' stack pointers, padded to a whole word.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct RuntimeStack {
    pub thread_pointer: u64,
    /// 0 if the slot holds none.
    pub thread_state: u64,
    /// What could not be read, if its length is not 0. The agent can bring its pages in.
    pub unread: Span,
    pub generated: Generated,
    /// These two are those of the table that was used.
    pub tag: u16,
    pub thread_slot: ThreadSlot,
    pub frames: u16,
    /// 0 unless some frame's place is told by them.
    pub stack_pointers: u32,
    /// A [`crate::runtime::Gap`].
    pub gap: u32,
}

/// Describes a runtime's function. The bytes of its parts follow it.
///
/// Another CPU can leave a function undescribed because this one has just sent it. So the record is
/// dated at the image's start, and comes before every sample that it arrives with.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Function {
    pub header: Header,
    pub identity: u64,
    pub lens: [u32; part::COUNT],
    pub first_line: i32,
    pub tag: u16,
    /// The bytes of one character.
    pub name_width: u8,
    pub file_width: u8,
    pub flags: u16,
    /// That of its [`Piece`]s, if it has any.
    pub room: u16,
}

/// A part of the bytes that end a [`Function`] or a [`StackCopy`], where those are too many for the room
/// in which a CPU builds its records. A record's pieces are sent before it, and continue the bytes that it has.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Piece {
    pub kind: u32,
    pub room: u32,
    /// How many bytes the record's earlier pieces have.
    pub offset: u32,
    pub len: u32,
    pub bytes: [u8; 4096],
}

/// The bytes of the two segments follow it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct StackCopy {
    /// As they were sampled. The first segment starts at the red zone below their stack pointer.
    pub registers: crate::unwind::SavedRegisters,
    /// The frame that the kernel could not step from, which is not among the sample's user frames.
    pub stopped_at: crate::unwind::Cursor,
    pub go: crate::unwind::go::GoThread,
    pub probes: crate::unwind::probes::Probes,
    /// That frame's stack pointer if it is far away, or else just below the stack's top, or else in
    /// the other stack of a thread of Go's.
    pub second_start: u64,
    pub first_len: u32,
    pub second_len: u32,
    /// That of its [`Piece`]s, if it has any.
    pub room: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Fork {
    /// Of the child.
    pub header: Header,
    pub parent: u32,
    pub padding: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Rename {
    pub header: Header,
    pub name: [u64; 2],
    pub tid: u32,
    pub padding: u32,
}

/// The process's renames and messages are being dropped.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Limited {
    pub header: Header,
    /// Since the last such record.
    pub events: u64,
}

/// What rules look at. Only `title_len` bytes of `title` are sent.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Description {
    pub header: Header,
    /// See [`crate::cgroup::Hierarchy::tag`].
    pub cgroup_id: u64,
    pub name: [u64; 2],
    pub uid: u32,
    pub title_len: u32,
    /// The value of `PHASEPROF_TYPE`, ended by a NUL. Only at an exec.
    pub environment_type: [u8; MAX_ENVIRONMENT_TYPE],
    /// The arguments, each ended by a NUL, or what the process has written over them.
    pub title: [u8; MAX_TITLE],
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Announcement {
    pub header: Header,
    pub tid: u32,
    pub inner_tid: u32,
    /// The thread's real name, which it is about to take back.
    pub thread_name: [u64; 2],
    pub message: Message,
}
