//! The entries of the threads that are counted.
//!
//! Only the CPU that runs a thread changes its counters, and with interrupts off.

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use profiler_common::control::{Process, YOUNG_NS};
use profiler_common::region::state::{self, WAYS};
use profiler_common::scheduler::{Control, DURATIONS, MAX_THREADS, Thread};

use super::verdict::{Memo, Verdict};
use crate::maps::{self, ON_DEMAND};
use crate::task::Task;
use crate::user;

const MILLISECOND: u64 = 1_000_000;
/// In place of `None`, whose unset payload older verifiers refuse to see copied.
const NEVER_COUNTED: u64 = u64::MAX;

#[btf_map]
static THREADS: HashMap<u64, Thread, MAX_THREADS, ON_DEMAND> = HashMap::new();

// SAFETY: it is made of integers.
static BLANK: Thread = unsafe { core::mem::zeroed() };

#[inline(always)]
pub fn find<'a>(task: Task) -> Option<&'a mut Thread> {
    maps::entry(THREADS.get_ptr_mut(task.0 as u64))
}

/// The timer keeps the counters of a thread that never leaves its CPU up to date. Gives a number
/// that stands for the thread's present activation, or 0 if it is not counted.
#[inline(never)]
pub fn on_tick(task: Task) -> u64 {
    let thread = super::control().and_then(|control| update(task, control));
    thread.map_or(0, |thread| thread.slept_runtime_ns + 1)
}

/// Counts what the current task has done since it was last seen.
#[inline(always)]
pub fn update<'a>(task: Task, control: &Control) -> Option<&'a mut Thread> {
    let memo = Memo::unless_uncounted(task)?;
    let thread = match find(task) {
        Some(thread) if memo.is_at_least(Verdict::Settled) => thread,
        found => settle(task, found, control, memo)?,
    };
    thread.runtime_ns = task.runtime_ns();
    (thread.sampled_user_ns, thread.sampled_system_ns) = task.sampled_user_and_system_ns();
    thread.name = task.name();
    // A new program has none at first.
    if thread.thread_pointer == 0 {
        thread.thread_pointer = task.thread_pointer();
    }
    if thread.only_waits == 0 {
        count_activation(thread);
    }
    if thread.slot != 0 && task.runs_user_code() {
        read_slot(thread);
    }
    Some(thread)
}

/// Gives the task's entry for its present image, if it is counted.
#[inline(always)]
fn settle<'a>(
    task: Task,
    found: Option<&'a mut Thread>,
    control: &Control,
    memo: Memo,
) -> Option<&'a mut Thread> {
    let pid = found.as_ref().map_or_else(|| task.pid(), |thread| thread.pid);
    let process = maps::process(pid);
    let region = process.as_ref().map_or(0, |process| process.region);
    let watch = process.as_ref().and_then(|process| super::watch_of(pid, process));
    let (hang_ns, off_cpu) =
        watch.map_or((0, Thread::UNWATCHED), |it| (it.hang_ns, it.off_cpu as u32));
    let thread = match (found, process) {
        (Some(thread), None) => thread,
        (Some(thread), Some(process)) if thread.image == process.image => thread,
        (earlier, process) => {
            let mut counted_until_ns = NEVER_COUNTED;
            if let Some(thread) = earlier {
                counted_until_ns = thread.runtime_ns;
                retire(task, thread);
            }
            let Some((since_ns, process)) =
                process.and_then(|it| Some((counted_since(pid, it)?, it)))
            else {
                memo.keep(Verdict::NotCounted);
                return None;
            };
            enter(task, process, since_ns.max(control.since_ns), counted_until_ns)?
        }
    };
    let only_waits = watch.map_or(0, |it| it.only_waits);
    // Some of its sleeps went unseen.
    if thread.only_waits > only_waits {
        (thread.slept_runtime_ns, thread.next_duration_ns) = (task.runtime_when_picked_ns(), 0);
    }
    (thread.hang_ns, thread.off_cpu, thread.only_waits) = (hang_ns, off_cpu, only_waits);
    if region != 0 && thread.slot == 0 && task.runs_user_code() {
        find_slot(thread, region);
    }
    if region == 0 || thread.slot != 0 {
        memo.keep(Verdict::Settled);
    }
    Some(thread)
}

#[inline(always)]
fn counted_since(pid: u32, process: &Process) -> Option<u64> {
    if super::is_provisional(process) {
        // A child's run from its fork to its exec counts with the new program.
        return Some(process.image.saturating_sub(YOUNG_NS));
    }
    super::watch_of(pid, process).map(|watch| watch.since_ns)
}

/// Leaves the last counters for the agent, under a key that no later task can have.
#[inline(always)]
pub fn retire(task: Task, thread: &Thread) {
    if THREADS.insert(thread.serial, thread, 0).is_err() {
        super::note_uncounted();
    }
    let _ = THREADS.remove(task.0 as u64);
}

#[inline(always)]
fn enter<'a>(
    task: Task,
    process: &mut Process,
    since_ns: u64,
    counted_until_ns: u64,
) -> Option<&'a mut Thread> {
    let (pid, now) = (task.pid(), maps::now());
    #[expect(clippy::needless_borrows_for_generic_args, reason = "a copy would fill the stack")]
    if THREADS.insert(task.0 as u64, &BLANK, 0).is_err() {
        super::note_uncounted();
    }
    let thread = find(task)?;
    thread.first_runtime_ns = match counted_until_ns {
        NEVER_COUNTED if task.start_ns() >= since_ns => 0,
        NEVER_COUNTED => {
            let at_most_ns = now.saturating_sub(since_ns);
            task.runtime_when_picked_ns().max(task.runtime_ns().saturating_sub(at_most_ns))
        }
        runtime_ns => runtime_ns,
    };
    (thread.runtime_ns, thread.slept_runtime_ns) =
        (thread.first_runtime_ns, thread.first_runtime_ns);
    (thread.pid, thread.tid, thread.inner_tid) = (pid, task.tid(), task.inner_tid());
    (thread.image, thread.name) = (process.image, task.name());
    // Rules are to see the title that a young process exits with.
    process.sampled = 1;
    let serial = (now << 1 | 1) ^ u64::from(thread.tid) << 42;
    // SAFETY: a reference is valid to write. The store is volatile so that it comes last.
    unsafe { core::ptr::write_volatile(&mut thread.serial, serial) };
    Some(thread)
}

/// An activation is counted as it passes each length, so one that never ends shows too.
#[inline(always)]
fn count_activation(thread: &mut Thread) {
    if thread.next_duration_ns == 0 {
        thread.ticks += 1;
        (thread.next_duration_ns, thread.next_duration) = (MILLISECOND, 0);
    }
    let used_ns = thread.runtime_ns.saturating_sub(thread.slept_runtime_ns);
    for _ in 0..DURATIONS {
        if used_ns < thread.next_duration_ns || thread.next_duration >= DURATIONS as u64 {
            break;
        }
        let index = maps::at_most(thread.next_duration as usize, DURATIONS - 1);
        // SAFETY: the index is within the array.
        unsafe { *thread.durations.as_mut_ptr().add(index) += 1 };
        thread.next_duration += 1;
        thread.next_duration_ns *= 2;
    }
}

#[inline(always)]
fn find_slot(thread: &mut Thread, region: u64) {
    let (bucket, mut tids) = (state::bucket_of(thread.inner_tid), [0u32; WAYS]);
    user::read_into(&mut tids, region + state::bucket_offset(bucket) as u64);
    if let Some(way) = tids.iter().position(|tid| *tid == thread.inner_tid) {
        thread.slot = region + state::slot_offset(bucket, way) as u64;
    }
}

#[inline(always)]
fn read_slot(thread: &mut Thread) {
    // The start of a `ThreadState`: its counters, and its type.
    let mut head = [0u64; 2];
    user::read_into(&mut head, thread.slot);
    thread.open_activities = head[0] as u32;
    let outer_begins = head[0] >> 48;
    if thread.open_activities == 0 || thread.hang_ns == 0 {
        thread.activity_since_ns = 0;
    } else if thread.activity_since_ns == 0 || thread.outer_begins != outer_begins {
        (thread.outer_begins, thread.activity_since_ns) = (outer_begins, maps::now());
    }
    // A thread that is about to exit has cleared its slot.
    if head[1] != 0 {
        thread.declared_type = head[1];
    }
}
