//! The scheduler's programs. They are loaded only while a monitor holds one of their probes.
//!
//! ```text
//!          on_waking               on_switch (preempted)      on_switch (sleeps)
//! ── wait ─────┴─ ─ ─ ━━━━━━━━━━━━━━━━━┷─ ─ ─ ─ ─ ━━━━━━━━━━━━━━━━━┷───── wait ──
//!              └──────────────── one activation ───────────────────┘
//! ```
//!
//! Where stacks are wanted, `on_wait` runs in place of `on_switch`, and `on_waker` in place of `on_waking`.
//! Each does the other's work first, since a second program on a tracepoint costs as much as that work.
//!
//! CPU time is the scheduler's own sum, so nothing has to be done when a thread gets a CPU.

mod queue;
mod switch;
pub mod thinning;
mod threads;
mod verdict;
mod wait_stack;
mod waker;
mod waker_stack;
mod waking;

use aya_ebpf::btf_maps::{Array, HashMap};
use aya_ebpf::macros::btf_map;
use profiler_common::control::{MAX_PROCESSES, Process};
use profiler_common::scheduler::{Control, Watch};
pub use threads::on_tick;
pub use verdict::note_news;

use crate::maps::ON_DEMAND;

#[btf_map]
static SCHEDULER: Array<Control, 1> = Array::new();
#[btf_map]
static WATCHES: HashMap<u32, Watch, MAX_PROCESSES, ON_DEMAND> = HashMap::new();
/// How often a thread or a wait found no room in its map.
#[btf_map]
static UNCOUNTED: Array<u64, 1> = Array::new();

#[inline(always)]
fn control<'a>() -> Option<&'a Control> {
    SCHEDULER.get(0).filter(|control| control.since_ns != 0)
}

#[inline(always)]
fn watch_of<'a>(pid: u32, process: &Process) -> Option<&'a Watch> {
    let watch = crate::maps::entry(WATCHES.get_ptr_mut(pid));
    watch.map(|watch| &*watch).filter(|watch| watch.image == process.image)
}

/// The agent has yet to decide the process's type for good.
#[inline(always)]
fn is_provisional(process: &Process) -> bool {
    crate::maps::is_ahead_of_agent(process.provisional_until_ns)
}

#[inline(always)]
fn note_uncounted() {
    if let Some(count) = crate::maps::entry(UNCOUNTED.get_ptr_mut(0)) {
        *count += 1;
    }
}
