//! Finds what Go's runtime knows of the current thread.

use profiler_common::unwind::go::GoThread;
use profiler_common::unwind::{Memory, SavedRegisters};

use crate::repeat::DONE;
use crate::task::Task;
use crate::{sample, user};

struct Heap;

impl Memory for Heap {
    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        Some(user::word(address))
    }

    #[inline(always)]
    fn code(&mut self, _: u64) -> Option<u64> {
        None
    }
}

/// Fills in the walk's [`GoThread`]. As a global function it is verified only once.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn read_go_thread(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let (thread, task) = (capture.walk.go_thread(), Task::current());
    let stored =
        task.thread_pointer().wrapping_add_signed(SavedRegisters::GO_G_FROM_THREAD_POINTER);
    read_by(thread, user::word(stored));
    if !thread.is_go() {
        read_by(thread, task.user_registers().get(SavedRegisters::GO_G));
    }
    DONE
}

#[inline(never)]
fn read_by(thread: &mut GoThread, g: u64) {
    thread.read(g, &mut Heap);
}
