//! What a thread remembers, so that its later calls are a few loads and stores.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use profiler_common::region::layout::Misuse;

use crate::region::Region;
use crate::slot::Slot;
use crate::{anchor, os};

#[derive(Clone, Copy)]
pub struct Thread {
    pub region: Region,
    pub tid: u32,
    slot: Option<&'static Slot>,
    /// The rest is valid while these two are equal. A fork makes them differ.
    generation: u64,
    current_generation: &'static AtomicU64,
}

thread_local! {
    // This one has no destructor, so it is cheap to reach, and works while the thread ends.
    static THREAD: Cell<Option<Thread>> = const { Cell::new(None) };
    static DEPARTURE: Departure = const { Departure };
}

impl Thread {
    /// `None` if the library is switched off, or cannot work.
    #[inline]
    pub fn current() -> Option<Self> {
        match Self::remembered() {
            Some(thread) => Some(thread),
            None if is_disabled() => None,
            None => {
                Self::arrive();
                Self::remembered()
            }
        }
    }

    #[inline]
    fn remembered() -> Option<Self> {
        THREAD.get().filter(|thread| thread.current_generation.load(Relaxed) == thread.generation)
    }

    #[cold]
    fn arrive() {
        THREAD.set(os::keeping_errno(|| {
            let (anchor, tid) = (anchor::get()?, os::thread_id());
            let region = Region::of_this_process(anchor, tid)?;
            // The main thread keeps its slot, for the sake of `atexit` handlers.
            let may_claim = tid == std::process::id() || DEPARTURE.try_with(|_| ()).is_ok();
            let slot = may_claim.then(|| Slot::claim(region, tid)).flatten();
            let current_generation = &anchor.own.generation;
            let generation = current_generation.load(Relaxed);
            Some(Self { region, tid, slot, generation, current_generation })
        }));
    }

    #[inline]
    pub fn slot(&self) -> Result<&'static Slot, Misuse> {
        self.slot.ok_or(Misuse::ThreadLimit)
    }
}

struct Departure;

impl Drop for Departure {
    fn drop(&mut self) {
        if let Some(thread) = Thread::remembered().filter(|thread| thread.slot.is_some()) {
            THREAD.set(Some(Thread { slot: None, ..thread }));
            Slot::release(thread.region, thread.tid);
        }
    }
}

#[inline]
pub fn is_disabled() -> bool {
    const UNKNOWN: u64 = 2;
    static DISABLED: AtomicU64 = AtomicU64::new(UNKNOWN);
    if DISABLED.load(Relaxed) == UNKNOWN {
        DISABLED.store(os::is_switched_on(c"PHASEPROF_DISABLE").into(), Relaxed);
    }
    DISABLED.load(Relaxed) == 1
}
