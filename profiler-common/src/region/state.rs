//! The part of the region that the kernel program copies at the instant of a sample.
//!
//! A sample can fall between any two instructions of the writer, so each store must leave a state
//! that is true: an entry's name is written last, and cleared first.
//!
//! A thread's state is read on that thread's own CPU, which sees its stores in order on any machine.
//! The process's state is written on other CPUs too. An activity is one word, and so is the count of
//! phases, so any copy of them is true. A value is two words, which [`Value::settle`] reads again.

use core::mem::offset_of;

use super::{NO_NAME, NameId};

pub const MAX_ACTIVITIES: usize = 16;
pub const MAX_VALUES: usize = 8;

/// The directory is `[[u32; WAYS]; BUCKETS]` of thread ids, with 0 for a free way. Thread ids are
/// those of the thread's own PID namespace. Its pages are resident, since BPF cannot fault them in.
pub const DIRECTORY_OFFSET: usize = 4096;
pub const BUCKETS: usize = 512;
pub const WAYS: usize = 16;
pub const SLOTS_OFFSET: usize = DIRECTORY_OFFSET + BUCKETS * WAYS * size_of::<u32>();
/// A multiple of the cache line, so that threads share none.
pub const SLOT_STRIDE: usize = 320;
/// In a slot: the address of the thread's [`crate::request::SpanBytes`], or 0. The slot has no room for
/// the ids themselves. Libraries that have no spans leave the word alone.
pub const SPAN_OFFSET: usize = SLOT_STRIDE - size_of::<u64>();
/// Where the parts begin that only the agent reads.
pub const STATE_END: usize = SLOTS_OFFSET + BUCKETS * WAYS * SLOT_STRIDE;

pub const fn bucket_of(tid: u32) -> usize {
    tid as usize % BUCKETS
}

pub const fn bucket_offset(bucket: usize) -> usize {
    DIRECTORY_OFFSET + bucket * WAYS * size_of::<u32>()
}

/// Consecutive thread ids get neighbouring slots, and so share pages.
pub const fn slot_offset(bucket: usize, way: usize) -> usize {
    SLOTS_OFFSET + (way * BUCKETS + bucket) * SLOT_STRIDE
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Value {
    pub name: NameId,
    pub value: i64,
}

impl Value {
    /// Mends a copy whose words were read in no order, and may be of two writes. It is left out if its
    /// entry has gone to another name meanwhile.
    ///
    /// `read` gives the entry's word at an offset, and must read it after the word that it is given.
    /// A writer releases the name after the value, so the value is then no older than the name. It
    /// releases the next name's value after it has cleared this name, so the value is of no newer one.
    #[inline(always)]
    pub fn settle(&mut self, mut read: impl FnMut(usize, u64) -> u64) {
        let value = read(offset_of!(Self, value), self.name);
        let is_same = read(offset_of!(Self, name), value) == self.name;
        (self.name, self.value) = (if is_same { self.name } else { NO_NAME }, value as i64);
    }
}

/// The activities that are open and the values that are set, in no order and with gaps.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Open {
    pub activities: [NameId; MAX_ACTIVITIES],
    pub values: [Value; MAX_VALUES],
}

/// At offset 0 of the region.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct ProcessState {
    pub magic: u64,
    pub version: u32,
    /// How many phases the process has reached.
    pub phases: u32,
    pub open: Open,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct ThreadState {
    /// How many activities are open, so that the scheduler's probes need to read one word only.
    pub open_activities: u32,
    /// Counts begins, so that a reader can tell one long activity from many short ones.
    pub begins: u16,
    /// Counts only those of the first entry, which the outermost activity takes. Both wrap.
    pub outer_begins: u16,
    pub thread_type: NameId,
    pub open: Open,
}

/// What a sample carries. `thread` is all zeros for a thread that has no slot.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct State {
    pub process: ProcessState,
    pub thread: ThreadState,
}

const _: () = assert!(size_of::<ThreadState>() <= SPAN_OFFSET);
