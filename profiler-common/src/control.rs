//! The maps by which the kernel programs decide what to sample.
//!
//! A hash map has no compare-and-swap, so the two sides never write to one value at the same time.
//! The agent only adds a [`Process`] that is missing, and removes one that has ended. The kernel only
//! makes a child's first [`Plan`]. The agent runs behind the kernel, so a plan names the image that it
//! is for, and one that is written after an exec is ignored.

use crate::region::NameId;
use crate::request::Source;
use crate::runtime::Table;

/// A process or thread this young can still change its type for the samples already taken.
pub const YOUNG_NS: u64 = 1_000_000_000;
pub const MAX_PROCESSES: usize = 32768;
/// The programs whose runtime the kernel remembers, for their later processes.
pub const MAX_PROGRAMS: usize = 256;
pub const MAX_MUTED_THREADS: usize = 16384;
/// A plan lists only mappings that samples have been in. A walk that leaves them sends a copy.
pub const MAX_MAPPINGS: usize = 64;

/// The entries of the map that says how far the agent is, and whether any process can be due a sample.
pub mod agent_state {
    /// The time up to which the agent has acted on events.
    pub const CAUGHT_UP_NS: u32 = 0;
    /// 1 while some process has a type.
    pub const HAS_TYPES: u32 = 1;
    /// The latest [`super::Process::provisional_until_ns`].
    pub const PROVISIONAL_UNTIL_NS: u32 = 2;
    pub const COUNT: usize = 3;
}

/// A process that is followed. Others have no entry, and cost one failed lookup.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Process {
    /// When it was forked or last called exec, which names this image of it.
    pub image: u64,
    /// It is sampled whatever its plan says, until the agent has caught up with this time.
    pub provisional_until_ns: u64,
    /// Its address space, to tell when an exec is under way. 0 until known.
    pub mm: u64,
    /// Where it has mapped its region, or 0.
    pub region: u64,
    /// Its account with [`crate::allowance::EVENTS`]. Its threads update these three with no lock,
    /// which can only let a few more events through.
    pub paid_until_ns: u64,
    /// How many of its events were dropped since the agent was last told, and when that was.
    pub events_limited: u64,
    pub told_limited_ns: u64,
    /// Stands for its program's file and its user, so that no user can mislead another's processes. 0 if
    /// its exec was not seen.
    pub program: u64,
    /// Its accounts with [`crate::allowance::FUNCTIONS`] and [`crate::allowance::NEW_THREADS`].
    pub functions_paid_until_ns: u64,
    pub threads_paid_until_ns: u64,
    /// When the agent was last woken for its JIT's new code. The lowest bit says that there is more.
    pub new_code_ns: u64,
    /// When the probes on its allocator will have their whole burst again, and when the agent was last
    /// told that they have none left.
    pub heap_paid_until_ns: u64,
    pub told_heap_ns: u64,
    pub sampled: u32,
    pub exited: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// The place of `start` in the tables' own address space (see [`crate::unwind::table`]), or
    /// [`Mapping::NO_TABLE`].
    pub position: u64,
}

impl Mapping {
    pub const NO_TABLE: u64 = 0;
}

/// How a typed process is sampled and unwound. A forked child starts with a copy of its parent's.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Plan {
    pub image: u64,
    /// The process is sampled between these times.
    pub from_ns: u64,
    pub until_ns: u64,
    /// When `mappings` were true. A walk over code that was mapped later is stale.
    pub generation: u64,
    /// A sample is kept with a chance of `keep` in [`Plan::KEEP_ALL`], and weighs that much more.
    pub keep: u32,
    /// 1 if some of its threads may be [`MutedThread`]s.
    pub mutes_threads: u16,
    pub mapping_count: u16,
    /// The least that a sample of its pages stands for, or 0 if they are not sampled.
    pub page_bytes: u32,
    /// The same for its allocations.
    pub heap_bytes: u32,
    pub request: Source,
    pub runtime: Table,
    /// In order of address.
    pub mappings: [Mapping; MAX_MAPPINGS],
}

impl Plan {
    pub const KEEP_ALL: u32 = 1 << 20;
}

/// A thread of a type that is not sampled. It holds while the thread is as described here.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct MutedThread {
    pub start_ns: u64,
    pub name: [u64; 2],
    pub declared_type: NameId,
}

/// `function` or `function [module]`, ended by a NUL. The kernel allows them 512 and 56 bytes.
pub type SymbolText = [u8; 576];

/// One for each CPU.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Counters {
    pub samples_taken: u64,
    /// Samples that found no room in the ring.
    pub ring_full: u64,
    /// Other records that found none.
    pub events_lost: u64,
    /// Processes that could not be followed, with [`MAX_PROCESSES`] entered.
    pub process_limit: u64,
    /// Renames and messages that were over their process's share.
    pub events_limited: u64,
    /// Goroutines' waits whose CPU had no room for a stack, since another's program was preempted there.
    pub task_waits_missed: u64,
    /// Samples of memory that were missed in that way, or found the ring half full.
    pub memory_missed: u64,
    /// Those that could not be followed, with [`crate::memory::MAX_BLOCKS`] entered.
    pub memory_limit: u64,
}
