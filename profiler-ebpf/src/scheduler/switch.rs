//! A thread leaves its CPU. That ends its activation, unless it was preempted.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::scheduler::{CLASS_OF_CALL, Control, Thread, WaitClass, Waker, stacks};

use super::{queue, threads, waking};
use crate::maps;
use crate::task::Task;

const TASK_STOPPED_OR_TRACED: u32 = 0xc;
const TASK_DEAD: u32 = 0x80;

static CLASSES: [u8; CLASS_OF_CALL.len()] = CLASS_OF_CALL;

#[btf_tracepoint(function = "sched_switch")]
fn on_switch(ctx: BtfTracePointContext) -> u32 {
    if let Some(control) = super::control().filter(|it| it.takes_stacks < stacks::OF_WAITS) {
        leave(&ctx, control);
    }
    0
}

/// Gives the thread if it is counted, and has begun a wait that is timed.
#[inline(always)]
pub fn leave<'a>(ctx: &BtfTracePointContext, control: &Control) -> Option<&'a mut Thread> {
    let task = Task(ctx.arg(1));
    let thread = threads::update(task, control)?;
    // A wake-up can come while a thread is still leaving its CPU, before its wait is entered here.
    thread.asleep_since_ns = 0;
    if thread.sampled_wait_ns != 0 {
        waking::report_end(thread, maps::now(), 0, Waker::default());
    }
    // A pending signal keeps a thread running, which only the task's own state shows.
    let (preempted, state) = (ctx.arg::<u64>(0) as u8 != 0, task.state());
    let is_runnable = preempted || state == 0;
    // Only intervals show that time, and it takes the library to mark one.
    let now = if thread.slot != 0 && thread.off_cpu == 1 { maps::now() } else { 0 };
    if now != 0 {
        queue::report(thread, now);
    }
    (thread.runnable_since_ns, thread.left_runtime_ns) =
        (if is_runnable { now } else { 0 }, thread.runtime_ns);
    if is_runnable {
        return None;
    }
    if state & TASK_DEAD != 0 {
        threads::retire(task, thread);
        return None;
    }
    (thread.slept_runtime_ns, thread.next_duration_ns) = (thread.runtime_ns, 0);
    if control.waits_since_ns == 0 {
        return None;
    }
    thread.wait_class = class_of(task, state).into();
    // SAFETY: a reference is valid to write. The store is volatile so that it comes last.
    unsafe { core::ptr::write_volatile(&mut thread.asleep_since_ns, maps::now()) };
    Some(thread)
}

/// Whether the task, which is leaving its CPU, begins a wait in which work may come.
#[inline(always)]
pub fn waits_for_work(ctx: &BtfTracePointContext, task: Task) -> bool {
    let (preempted, state) = (ctx.arg::<u64>(0) as u8 != 0, task.state());
    !preempted
        && state != 0
        && state & TASK_DEAD == 0
        && WaitClass::is_for_work(class_of(task, state).into())
}

#[inline(always)]
fn class_of(task: Task, state: u32) -> u8 {
    if state & TASK_STOPPED_OR_TRACED != 0 {
        return WaitClass::Stopped as u8;
    }
    let registers = task.user_registers();
    let call = registers.system_call();
    if call < 0 {
        WaitClass::Fault as u8
    } else if !registers.is_64_bit() {
        WaitClass::Other as u8
    } else {
        // SAFETY: the index is within the table, whose last entry is no call's.
        unsafe { *CLASSES.as_ptr().add(maps::at_most(call as usize, CLASSES.len() - 1)) }
    }
}
