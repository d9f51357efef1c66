//! Takes the stack of a thread that ends a sampled wait.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::record::{Header, kind};
use profiler_common::scheduler::{Control, stacks};

use crate::maps;
use crate::task::Task;

#[repr(C)]
struct Owed {
    /// 0 while no stack is owed.
    began_ns: u64,
    waiter_tid: u32,
    waker_pid: u32,
}

#[btf_map]
static OWED_WAKER: PerCpuArray<Owed, 1> = PerCpuArray::new();

#[inline(always)]
pub fn owe(waiter_tid: u32, began_ns: u64, waker_pid: u32) {
    if let Some(owed) = maps::entry(OWED_WAKER.get_ptr_mut(0)) {
        (owed.began_ns, owed.waiter_tid, owed.waker_pid) = (began_ns, waiter_tid, waker_pid);
    }
}

#[btf_tracepoint(function = "sched_waking")]
fn on_waker(ctx: BtfTracePointContext) -> u32 {
    if let Some(control) = super::control().filter(|it| it.takes_stacks >= stacks::OF_WAKERS) {
        wake(Task(ctx.arg(0)), control).and_then(|()| take());
    }
    0
}

/// Its part of the stack is free again for the walk.
#[inline(never)]
fn wake(task: Task, control: &Control) -> Option<()> {
    super::waking::wake(task, control)
}

#[inline(always)]
fn take() -> Option<()> {
    let owed = maps::entry(OWED_WAKER.get_ptr_mut(0)).filter(|owed| owed.began_ns != 0)?;
    let (task, began_ns) = (Task::current(), core::mem::take(&mut owed.began_ns));
    // A packet can be delivered while some other process runs.
    let pid = Some(task.pid()).filter(|pid| *pid == owed.waker_pid)?;
    let (process, time_ns) = (maps::process(pid)?, maps::now());
    let plan = maps::plan_of(pid, process);
    if !maps::is_sampled(process, plan, time_ns) {
        return None;
    }
    // Interrupts are off, so the timer's program cannot be using this.
    let room = maps::cpu();
    let capture = crate::sample::capture(room)?;
    capture.begin(
        room,
        Header { kind: kind::WAKER, pid, time_ns, image: process.image },
        task,
        process,
        0,
    );
    (capture.sample.wait_began_ns, capture.sample.waiter_tid) = (began_ns, owed.waiter_tid);
    let urgency = capture.add_user_stack(task, process, plan);
    maps::send_sample(capture, urgency);
    Some(())
}
