//! What a thread remembers, so that its later calls are a few loads and stores.

use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use profiler_common::region::layout::Misuse;

use crate::region::Region;
use crate::slot::Slot;
use crate::{anchor, local, os};

/// All zeros before the thread's first call. Copies of the library that are linked into one file
/// share it, so its layout is part of the region's version.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Thread {
    pub region: Region,
    pub tid: u32,
    slot: Option<&'static Slot>,
    /// The rest is valid while these two are equal. A fork makes them differ.
    generation: u64,
    current_generation: Option<&'static AtomicU64>,
}

impl Thread {
    /// `None` until the thread's first call in this process.
    #[inline]
    pub fn remembered() -> Option<Self> {
        // SAFETY: the memory is this thread's own.
        Some(unsafe { *local::of_this_thread() }).filter(Self::is_current)
    }

    #[inline]
    fn is_current(&self) -> bool {
        self.current_generation.is_some_and(|current| current.load(Relaxed) == self.generation)
    }

    /// `None` if the library is switched off, or cannot work.
    #[inline]
    pub fn arrive() -> Option<Self> {
        if !is_disabled() {
            os::keeping_errno(|| Self::settle_in(local::of_this_thread()))?;
        }
        Self::remembered()
    }

    #[cold]
    #[inline(never)]
    fn settle_in(memory: *mut Self) -> Option<()> {
        let (anchor, tid) = (anchor::get()?, os::thread_id());
        let region = Region::of_this_process(anchor, tid)?;
        let slot = Slot::claim(region, tid);
        // The main thread keeps its slot, for the sake of `atexit` handlers.
        if slot.is_some() && tid != os::process_id() {
            os::at_thread_exit(depart, memory.cast());
        }
        let generation = anchor.own.generation.load(Relaxed);
        // SAFETY: the memory is this thread's own. A signal handler may read it between any two
        // stores, so the field that makes it valid comes last.
        unsafe {
            (&raw mut (*memory).current_generation).write_volatile(None);
            memory.write_volatile(Self { region, tid, slot, generation, current_generation: None });
            (&raw mut (*memory).current_generation).write_volatile(Some(&anchor.own.generation));
        }
        Some(())
    }

    #[inline]
    pub fn slot(&self) -> Result<&'static Slot, Misuse> {
        self.slot.ok_or(Misuse::ThreadLimit)
    }
}

extern "C" fn depart(memory: *mut c_void) {
    // SAFETY: it is what `settle_in` was given, on this thread.
    let thread = unsafe { &mut *memory.cast::<Thread>() };
    if thread.is_current() && thread.slot.take().is_some() {
        Slot::release(thread.region, thread.tid);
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
