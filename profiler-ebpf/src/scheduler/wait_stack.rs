//! Takes the stack of a thread that is going to sleep.
//!
//! A stack can only be read now, before the wait's length is known, so waits are thinned by their
//! number. Each place that waits has a quota of its own, so that a rare wait is not thinned along with
//! a frequent one.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::record::{Header, kind};
use profiler_common::scheduler::{Control, Thread, WaitClass, off_cpu, stacks};

use super::switch;
use super::thinning::{self, IDLE_STACKS, PLACES, SILENT_STACKS, STACKS};
use super::verdict::{Memo, Verdict};
use crate::maps;
use crate::task::Task;

/// The stacks in an epoch, at one place and on one CPU.
struct Quotas(u32, u32);

/// For `record --off-cpu`, and for what may be a hang.
const GENEROUS: Quotas = Quotas(160, 256);
const THRIFTY: Quotas = Quotas(48, 96);
/// For a thread that never says when it has work. No wait of it can be put to a request, so only totals matter.
const SILENT: Quotas = Quotas(8, 8);
/// For such a thread's waits for work.
const IDLE: Quotas = Quotas(4, 8);
/// One in so many of a [`Verdict::Thinned`] thread's waits for work is looked at.
const THINNED: u32 = 16;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

#[btf_tracepoint(function = "sched_switch")]
fn on_wait(ctx: BtfTracePointContext) -> u32 {
    take(&ctx);
    0
}

#[inline(always)]
fn take(ctx: &BtfTracePointContext) -> Option<()> {
    let control = super::control().filter(|it| it.takes_stacks >= stacks::OF_WAITS)?;
    let first_stride = Some(first_stride(ctx)).filter(|it| *it != 0)?;
    let (thread, task) = (leave(ctx, control)?, Task::current());
    let (pid, time_ns) = (thread.pid, thread.asleep_since_ns);
    let is_unwatched = thread.off_cpu == Thread::UNWATCHED;
    let may_hang = thread.open_activities != 0 && (thread.hang_ns != 0 || is_unwatched);
    let is_wanted = may_hang || (control.off_cpu != off_cpu::NOBODYS && thread.off_cpu != 0);
    let takes_all = control.off_cpu == off_cpu::ALL;
    if time_ns == 0 || !is_wanted {
        return None;
    }
    if is_unwatched && !takes_all && !super::is_provisional(maps::process(pid)?) {
        return None;
    }
    let is_silent = thread.slot == 0 && thread.has_requests == 0;
    let (quotas, counter) = if takes_all || may_hang {
        (GENEROUS, STACKS)
    } else if is_silent && WaitClass::is_for_work(thread.wait_class) {
        (IDLE, IDLE_STACKS)
    } else if is_silent {
        (SILENT, SILENT_STACKS)
    } else {
        (THRIFTY, STACKS)
    };
    let stride = first_stride * draw(task, thread, quotas, counter);
    if stride == 0 {
        return None;
    }
    let process = maps::process(pid)?;
    let plan = maps::plan_of(pid, process);
    if !takes_all && !maps::is_sampled(process, plan, time_ns) {
        return None;
    }
    thread.sampled_wait_ns = time_ns;

    // Interrupts are off, so the timer's program cannot be using this.
    let room = maps::cpu();
    let capture = crate::sample::capture(room)?;
    let header = Header { kind: kind::WAIT_BEGAN, pid, time_ns, image: process.image };
    capture.begin(room, header, task, process, stride.into());
    (capture.sample.activation, capture.sample.wait_class) = (0, thread.wait_class as u8);
    capture.add_request(plan);
    thread.has_requests |= u32::from(capture.sample.span[1] != 0 || capture.sample.labels != 0);
    capture.add_kernel_stack(ctx.as_ptr());
    let urgency = capture.add_user_stack(task, process, plan);
    maps::send_sample(capture, urgency);
    Some(())
}

/// Its part of the stack is free again for the walk.
#[inline(never)]
fn leave<'a>(ctx: &BtfTracePointContext, control: &Control) -> Option<&'a mut Thread> {
    switch::leave(ctx, control)
}

/// Gives how many waits this one stands for, or 0 if it is passed over.
#[inline(never)]
fn first_stride(ctx: &BtfTracePointContext) -> u32 {
    let task = Task(ctx.arg(1));
    let Some(memo) = Memo::unless_uncounted(task) else { return 0 };
    if !memo.says(Verdict::Thinned) || !switch::waits_for_work(ctx, task) {
        return 1;
    }
    // Nanoseconds of CPU time are as good as a random number, and cost no call.
    if task.runtime_ns().wrapping_mul(GOLDEN_RATIO) >> (64 - THINNED.ilog2()) == 0 {
        THINNED
    } else {
        0
    }
}

/// Gives the stride if this wait is taken, and otherwise 0.
#[inline(always)]
fn draw(task: Task, thread: &Thread, Quotas(at_place, on_cpu): Quotas, counter: u32) -> u32 {
    let (registers, time_ns) = (task.user_registers(), thread.asleep_since_ns);
    let place = registers.ip() << 20 ^ registers.sp() ^ u64::from(thread.tid);
    let place = (place.wrapping_mul(GOLDEN_RATIO) >> (64 - PLACES.ilog2())) as u32;
    let stride = match thinning::draw(place, at_place, time_ns) {
        0 => 0,
        stride => stride * thinning::draw(counter, on_cpu, time_ns),
    };
    let may_be_thinned = counter == IDLE_STACKS && thread.only_waits != 0;
    let verdict = if stride != 0 || thread.slot != 0 {
        Verdict::Settled
    } else if may_be_thinned && thinning::stride(place, at_place) >= THINNED {
        Verdict::Thinned
    } else {
        Verdict::Unheeded
    };
    Memo::unless_uncounted(task).into_iter().for_each(|memo| memo.revise(verdict));
    stride
}
