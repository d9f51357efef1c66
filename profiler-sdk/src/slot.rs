//! One thread's state. Only that thread writes it, with plain stores.
//!
//! A sample interrupts the thread between two instructions, so all that matters is the order of the
//! stores, which `Release` keeps: a name is written after what it labels, and cleared before.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicPtr, AtomicU16, AtomicU32, AtomicU64, compiler_fence};

use profiler_common::region::layout::Misuse;
use profiler_common::region::state::{self, MAX_ACTIVITIES, MAX_VALUES, ThreadState, WAYS};
use profiler_common::region::{NO_NAME, NameId};

use crate::os;
use crate::region::Region;
use crate::span::Stored;

#[repr(C)]
struct Value {
    name: AtomicU64,
    value: AtomicI64,
}

/// A [`ThreadState`], and after it what only the library reads.
#[repr(C)]
pub struct Slot {
    open_activities: AtomicU32,
    begins: AtomicU16,
    outer_begins: AtomicU16,
    thread_type: AtomicU64,
    activities: [AtomicU64; MAX_ACTIVITIES],
    values: [Value; MAX_VALUES],
    /// How often each activity has been begun again while it was open.
    repeats: [AtomicU16; MAX_ACTIVITIES],
    /// A bit for each entry of `activities` that is in use.
    used: AtomicU32,
    /// How many copies of the library use the slot.
    users: AtomicU32,
    /// Profilers read this too.
    span: AtomicPtr<Stored>,
}

const _: () = {
    assert!(offset_of!(Slot, begins) == offset_of!(ThreadState, begins));
    assert!(offset_of!(Slot, outer_begins) == offset_of!(ThreadState, outer_begins));
    assert!(offset_of!(Slot, thread_type) == offset_of!(ThreadState, thread_type));
    assert!(offset_of!(Slot, activities) == offset_of!(ThreadState, open.activities));
    assert!(offset_of!(Slot, values) == offset_of!(ThreadState, open.values));
    assert!(offset_of!(Slot, span) == state::SPAN_OFFSET);
    assert!(size_of::<Slot>() <= state::SLOT_STRIDE);
};

/// Stands in the directory while a slot is being wiped. No thread has this id.
const WIPING: u32 = u32::MAX;

/// A way of a bucket: its word in the directory, and its slot.
fn way(region: Region, tid: u32, way: usize) -> (&'static AtomicU32, &'static Slot) {
    let bucket = state::bucket_of(tid);
    let owner = region.half_word(state::bucket_offset(bucket) + way * size_of::<u32>());
    // SAFETY: the slot is aligned and inside the mapping, and all of its fields are atomic.
    (owner, unsafe { &*region.at(state::slot_offset(bucket, way)).cast() })
}

impl Slot {
    pub fn claim(region: Region, tid: u32) -> Option<&'static Self> {
        let ways = || (0..WAYS).map(|index| way(region, tid, index));
        let take = |may_take: fn(u32) -> bool| {
            let (owner, slot) = ways().find(|(owner, _)| {
                let seen = owner.load(Relaxed);
                may_take(seen) && owner.compare_exchange(seen, WIPING, Acquire, Relaxed).is_ok()
            })?;
            // This also makes the slot's pages resident before the kernel looks for them.
            slot.wipe();
            owner.store(tid, Release);
            Some(slot)
        };
        let claimed_by_another_copy = ways().find(|(owner, _)| owner.load(Relaxed) == tid);
        let slot = (claimed_by_another_copy.map(|(_, slot)| slot))
            .or_else(|| take(|owner| owner == 0))
            // A thread that ends by a raw `exit` runs no destructor, and leaves its slot behind.
            .or_else(|| take(|owner| owner != WIPING && os::has_ended(owner)))?;
        slot.users.fetch_add(1, Relaxed);
        Some(slot)
    }

    pub fn release(region: Region, tid: u32) {
        let mut ways = (0..WAYS).map(|index| way(region, tid, index));
        if let Some((owner, slot)) = ways.find(|(owner, _)| owner.load(Relaxed) == tid)
            && slot.users.fetch_sub(1, Relaxed) == 1
        {
            // The next owner may be a copy of the library that knows nothing of spans.
            slot.span.store(std::ptr::null_mut(), Relaxed);
            owner.store(0, Release);
        }
    }

    fn wipe(&self) {
        self.span.store(std::ptr::null_mut(), Relaxed);
        for word in [&self.open_activities, &self.used, &self.users] {
            word.store(0, Relaxed);
        }
        let values = self.values.iter().map(|value| &value.name);
        for name in self.activities.iter().chain(values).chain([&self.thread_type]) {
            name.store(NO_NAME, Relaxed);
        }
        for counter in self.repeats.iter().chain([&self.begins, &self.outer_begins]) {
            counter.store(0, Relaxed);
        }
    }

    /// The thread has no span while `write` changes its ids and gives their address.
    #[inline]
    pub fn point_to_span(&self, write: impl FnOnce() -> *mut Stored) {
        self.span.store(std::ptr::null_mut(), Relaxed);
        // A sample is taken on the thread's own CPU, so only the compiler could reorder what it sees.
        compiler_fence(SeqCst);
        self.span.store(write(), Release);
    }

    #[inline]
    pub fn span(&self) -> *const Stored {
        self.span.load(Relaxed)
    }

    /// Tells whether that changed it.
    pub fn set_type(&self, name: NameId) -> bool {
        self.thread_type.swap(name, Release) != name
    }

    #[inline]
    fn index_of(&self, activity: NameId, mut used: u32) -> Option<usize> {
        while used != 0 {
            let index = used.trailing_zeros() as usize % MAX_ACTIVITIES;
            if self.activities[index].load(Relaxed) == activity {
                return Some(index);
            }
            used &= used - 1;
        }
        None
    }

    #[inline]
    pub fn begin(&self, activity: NameId) -> Result<(), Misuse> {
        let used = self.used.load(Relaxed);
        if used == 0 {
            // The usual case stores constants, and so need not wait for the last call's stores.
            self.used.store(1, Release);
            count(&self.outer_begins);
            self.activities[0].store(activity, Release);
            self.open_activities.store(1, Release);
        } else if let Some(index) = self.index_of(activity, used) {
            let repeats = self.repeats[index].load(Relaxed).checked_add(1);
            self.repeats[index].store(repeats.ok_or(Misuse::ActivityLimit)?, Relaxed);
        } else {
            let index = used.trailing_ones() as usize;
            let entry = self.activities.get(index).ok_or(Misuse::ActivityLimit)?;
            // The bit comes first, so that a signal handler's activity takes another entry.
            self.used.store(used | 1 << index, Release);
            if index == 0 {
                count(&self.outer_begins);
            }
            entry.store(activity, Release);
            add(&self.open_activities, 1);
        }
        count(&self.begins);
        Ok(())
    }

    #[inline]
    pub fn end(&self, activity: NameId) -> Result<(), Misuse> {
        let used = self.used.load(Relaxed);
        let is_alone = used == 1 && self.repeats[0].load(Relaxed) == 0;
        if is_alone && self.activities[0].load(Relaxed) == activity {
            self.activities[0].store(NO_NAME, Release);
            self.used.store(0, Release);
            self.open_activities.store(0, Release);
            return Ok(());
        }
        let index = self.index_of(activity, used).ok_or(Misuse::UnmatchedEnd)?;
        if let Some(repeats) = self.repeats[index].load(Relaxed).checked_sub(1) {
            self.repeats[index].store(repeats, Relaxed);
        } else {
            self.activities[index].store(NO_NAME, Release);
            self.used.store(used & !(1 << index), Release);
            add(&self.open_activities, -1);
        }
        Ok(())
    }

    #[inline]
    fn entry(&self, name: NameId) -> Option<&Value> {
        self.values.iter().find(|entry| entry.name.load(Relaxed) == name)
    }

    #[inline]
    pub fn value(&self, name: NameId) -> Option<i64> {
        self.entry(name).map(|entry| entry.value.load(Relaxed))
    }

    /// Sets or clears a value, and gives what it was.
    #[inline]
    pub fn replace_value(&self, name: NameId, value: Option<i64>) -> Result<Option<i64>, Misuse> {
        let entry = self.entry(name);
        let previous = entry.map(|entry| entry.value.load(Relaxed));
        if let Some(value) = value {
            let entry = entry.or_else(|| self.entry(NO_NAME)).ok_or(Misuse::ValueLimit)?;
            entry.value.store(value, Release);
            entry.name.store(name, Release);
        } else if let Some(entry) = entry {
            entry.name.store(NO_NAME, Release);
        }
        Ok(previous)
    }
}

/// With one writer there is no need for a locked instruction, which would cost more than the rest.
#[inline]
fn add(counter: &AtomicU32, amount: i32) {
    counter.store(counter.load(Relaxed).wrapping_add_signed(amount), Release);
}

#[inline]
fn count(counter: &AtomicU16) {
    counter.store(counter.load(Relaxed).wrapping_add(1), Release);
}
