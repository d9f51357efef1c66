//! A wait ends. This runs in the waker's context, and under the woken task's lock.

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::record::{Header, kind};
use profiler_common::scheduler::{
    Control, HangSeen, MAX_WAITS, Thread, WaitClass, WaitEnded, WaitKey, Waits, Waker, off_cpu,
    stacks, waker,
};

use super::verdict::{Memo, Verdict};
use super::{threads, waker_stack};
use crate::maps::{self, ON_DEMAND, Urgency};
use crate::task::Task;

#[btf_map]
static WAITS: HashMap<WaitKey, Waits, MAX_WAITS, ON_DEMAND> = HashMap::new();

#[btf_tracepoint(function = "sched_waking")]
fn on_waking(ctx: BtfTracePointContext) -> u32 {
    if let Some(control) = super::control().filter(|it| it.takes_stacks < stacks::OF_WAKERS) {
        wake(Task(ctx.arg(0)), control);
    }
    0
}

/// `None` where no waker's stack can be owed.
#[inline(always)]
pub fn wake(task: Task, control: &Control) -> Option<()> {
    Memo::unless_uncounted(task)
        .filter(|it| control.counts_waits != 0 || !it.is_at_least(Verdict::Unheeded))?;
    let thread = threads::find(task)?;
    let since_ns = thread.asleep_since_ns;
    // A thread that has run since was woken while it was still leaving its CPU.
    let has_run = task.runtime_ns() != thread.slept_runtime_ns;
    if since_ns == 0 || since_ns < control.waits_since_ns || has_run {
        return None;
    }
    thread.asleep_since_ns = 0;
    // Most waits of a type that only has `off_cpu` are of no interest.
    if control.counts_waits | thread.sampled_wait_ns | thread.slot == 0 {
        return None;
    }
    let now = maps::now();
    let time_ns = now.saturating_sub(since_ns);
    thread.runnable_since_ns = now;
    if thread.activity_since_ns != 0
        && now.saturating_sub(thread.activity_since_ns) > thread.hang_ns
    {
        report_hang(thread, now);
    }
    if control.counts_waits | thread.sampled_wait_ns == 0 {
        return None;
    }
    let waker = super::waker::of(thread.pid, &control.interrupts);
    if thread.sampled_wait_ns != 0 {
        if control.off_cpu != off_cpu::NOBODYS && waker.kind >= waker::SAME_PROCESS {
            let pid = if waker.kind == waker::PROCESS { waker.pid } else { thread.pid };
            waker_stack::owe(thread.tid, thread.sampled_wait_ns, pid);
        }
        report_end(thread, now, time_ns, waker);
    }
    if control.counts_waits == 0 {
        return Some(());
    }

    let blocks = WaitClass::blocks(thread.wait_class, thread.open_activities != 0);
    let blocked_ns = if blocks && waker.kind == waker::PROCESS { time_ns } else { 0 };
    let key = WaitKey { serial: thread.serial, waker, class: thread.wait_class };
    if let Some(waits) = maps::entry(WAITS.get_ptr_mut(key)) {
        waits.count += 1;
        waits.time_ns += time_ns;
        waits.blocked_ns += blocked_ns;
    } else if WAITS.insert(key, Waits { count: 1, time_ns, blocked_ns }, 0).is_err() {
        super::note_uncounted();
    }
    Some(())
}

#[inline(always)]
fn report_hang(thread: &mut Thread, time_ns: u64) {
    thread.activity_since_ns = u64::MAX;
    let header = Header { kind: kind::HANG_SEEN, pid: thread.pid, time_ns, image: thread.image };
    let record = HangSeen { header, tid: thread.tid, outer_begins: thread.outer_begins as u32 };
    maps::send_event(&record, size_of::<HangSeen>(), Urgency::NextRound);
}

#[inline(always)]
pub fn report_end(thread: &mut Thread, time_ns: u64, duration_ns: u64, waker: Waker) {
    let began_ns = core::mem::take(&mut thread.sampled_wait_ns);
    let header = Header { kind: kind::WAIT_ENDED, pid: thread.pid, time_ns, image: thread.image };
    let record = WaitEnded { header, waker, began_ns, duration_ns, tid: thread.tid, padding: 0 };
    maps::send_event(&record, size_of::<WaitEnded>(), Urgency::NextRound);
}
