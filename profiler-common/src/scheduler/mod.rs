//! What the scheduler's programs count, and what the agent tells them.
//!
//! The kernel counts by thread, and knows nothing of types or groups. Its counters only grow, and
//! the agent adds what they have gained to the groups that the thread then belongs to.

#[cfg_attr(any(target_arch = "aarch64", bpf_target_arch = "aarch64"), path = "aarch64.rs")]
#[cfg_attr(not(any(target_arch = "aarch64", bpf_target_arch = "aarch64")), path = "x86_64.rs")]
mod arch;
mod wait_class;

pub use arch::{Interrupts, SYSTEM_CALL_REGISTER};
pub use wait_class::CLASS_OF_CALL;
pub use wait_class::WaitClass;

use crate::record::Header;
use crate::region::NameId;

/// The last of them counts the activations of 2^15 ms and more.
pub const DURATIONS: usize = 16;
pub const MAX_THREADS: usize = 65536;
pub const MAX_WAITS: usize = 131072;

/// Written by the agent.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Control {
    /// Since when threads are counted, or 0.
    pub since_ns: u64,
    /// Since when waits are timed, or 0.
    pub waits_since_ns: u64,
    /// 1 where every wait is counted by its waker, and not only the sampled ones are timed.
    pub counts_waits: u64,
    /// One of [`off_cpu`].
    pub off_cpu: u64,
    /// One of [`stacks`]. While two programs are on one tracepoint, this says which of them acts.
    pub takes_stacks: u64,
    pub interrupts: Interrupts,
}

/// Each includes those before it.
pub mod stacks {
    pub const NONE: u64 = 0;
    pub const OF_WAITS: u64 = 1;
    pub const OF_WAKERS: u64 = 2;
}

/// Whose waits get stacks for their own sake, and not only where they could be hangs.
pub mod off_cpu {
    pub const NOBODYS: u64 = 0;
    /// Those whose [`super::Watch`] says so, and young processes'. Few are taken, so that it can stay on.
    pub const SOME: u64 = 1;
    pub const ALL: u64 = 2;
}

/// A process whose threads are counted. A young process is counted without one.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Watch {
    pub image: u64,
    pub since_ns: u64,
    /// Its type's hang threshold, or 0.
    pub hang_ns: u64,
    /// 1 if its type records waits.
    pub off_cpu: u64,
    /// 1 if that is all: nobody reads its counters, or looks for its hangs.
    pub only_waits: u64,
}

/// One thread in one image. Its key is the address of its task, which is even, until it exits or
/// calls exec. It then moves to the key `serial`, which is odd, and the agent removes it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Thread {
    /// Never reused. 0 while the entry is being filled in.
    pub serial: u64,
    pub image: u64,
    pub pid: u32,
    pub tid: u32,
    pub name: [u64; 2],
    pub declared_type: NameId,
    /// By which a runtime knows it.
    pub thread_pointer: u64,
    /// The address of its slot in the region, or 0.
    pub slot: u64,
    pub inner_tid: u32,
    pub open_activities: u32,
    /// These three are its [`Watch`]'s. With no watch, `off_cpu` is [`Thread::UNWATCHED`].
    pub hang_ns: u64,
    pub only_waits: u64,
    pub off_cpu: u32,
    /// 1 once a wait of it has had a span or labels.
    pub has_requests: u32,
    /// Its slot's count of outermost activities, and since when the present one has been seen open. That
    /// time is 0 outside one, and `u64::MAX` once the agent has been told that it is a hang.
    pub outer_begins: u64,
    pub activity_since_ns: u64,

    /// The scheduler's exact CPU time of the task: when counting began, and when last seen.
    pub first_runtime_ns: u64,
    pub runtime_ns: u64,
    /// The kernel's samples of the task's whole life, which give only the ratio of the two.
    pub sampled_user_ns: u64,
    pub sampled_system_ns: u64,
    /// `runtime_ns` at its last sleep, which also names the present activation.
    pub slept_runtime_ns: u64,
    /// The CPU time at which the present activation is next counted in `durations`, or 0 if it is
    /// not yet counted in `ticks`.
    pub next_duration_ns: u64,
    pub next_duration: u64,
    pub ticks: u64,

    /// 0 unless it is in a wait that is being timed.
    pub asleep_since_ns: u64,
    pub wait_class: u64,
    /// When the wait began whose stack the agent has, and of whose end it must hear; or 0.
    pub sampled_wait_ns: u64,
    /// When it was last woken or preempted, or 0; and `runtime_ns` when it last left a CPU.
    pub runnable_since_ns: u64,
    pub left_runtime_ns: u64,
    pub durations: [u64; DURATIONS],
}

impl Thread {
    pub const UNWATCHED: u32 = u32::MAX;
}

/// The values of [`Waker::kind`].
pub mod waker {
    /// A hardware interrupt, or a soft one that no process can be named for.
    pub const UNKNOWN: u32 = 0;
    pub const KERNEL: u32 = 1;
    pub const SAME_PROCESS: u32 = 2;
    pub const PROCESS: u32 = 3;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Waker {
    /// With `pid`, only for another process that is followed.
    pub image: u64,
    pub pid: u32,
    pub kind: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct WaitKey {
    pub serial: u64,
    pub waker: Waker,
    pub class: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Waits {
    pub count: u64,
    pub time_ns: u64,
    pub blocked_ns: u64,
}

/// A record: the wait whose stack was sent last for this thread is over.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct WaitEnded {
    pub header: Header,
    pub waker: Waker,
    pub began_ns: u64,
    /// 0 for a wait that ended before the thread had left its CPU.
    pub duration_ns: u64,
    pub tid: u32,
    pub padding: u32,
}

/// A record: a thread has waited for a CPU.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Queued {
    pub header: Header,
    pub since_ns: u64,
    pub length_ns: u64,
    /// The length of all the waits that it stands for.
    pub weight_ns: u64,
    pub tid: u32,
    pub padding: u32,
}

/// A record: a wait has taken an activity past its hang threshold. It is sent even if no stack was.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct HangSeen {
    pub header: Header,
    pub tid: u32,
    pub outer_begins: u32,
}
