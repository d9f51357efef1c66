//! Takes the stack of a thread that is going to sleep. It is attached after `on_switch`.
//!
//! A stack can only be read now, before the wait's length is known. So a wait is taken with a
//! chance of one in some stride that depends only on the past, and stands for that many: the
//! totals are unbiased. Each place that waits has a count of its own, so that a rare wait is not
//! thinned along with a frequent one.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::helpers::generated as sys;
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::record::{Header, kind};

use super::threads;
use super::verdict::Memo;
use crate::maps;
use crate::task::Task;

/// Counts start again every 2^27 ns, which is about an eighth of a second.
const EPOCH_SHIFT: u32 = 27;
const PLACES: usize = 128;
/// In an epoch, a place's stride grows by one after each so many of its waits.
const WAITS_PER_STEP: u32 = 160;
/// In an epoch, all strides on a CPU double after each so many stacks.
const STACKS_PER_DOUBLING: u32 = 256;

#[repr(C)]
struct EpochCount {
    epoch: u32,
    count: u32,
}

impl EpochCount {
    #[inline(always)]
    fn of_epoch(&mut self, epoch: u32) -> &mut u32 {
        if self.epoch != epoch {
            (self.epoch, self.count) = (epoch, 0);
        }
        &mut self.count
    }
}

/// The last entry counts stacks, and the others the waits at the places that hash to them.
#[btf_map]
static WAIT_COUNTS: PerCpuArray<EpochCount, { PLACES + 1 }> = PerCpuArray::new();

#[btf_tracepoint(function = "sched_switch")]
fn on_wait(ctx: BtfTracePointContext) -> u32 {
    take(&ctx);
    0
}

#[inline(always)]
fn take(ctx: &BtfTracePointContext) -> Option<()> {
    let (control, task) = (super::control()?, Task::current());
    Memo::unless_uncounted(task)?;
    let thread = threads::find(task)?;
    let time_ns = thread.asleep_since_ns;
    if time_ns == 0 || (control.off_cpu == 0 && thread.open_activities == 0) {
        return None;
    }
    let (pid, process) = (thread.pid, maps::process(thread.pid)?);
    let is_wanted = control.off_cpu != 0
        || super::watch_of(pid, process).map_or(super::is_provisional(process), |w| w.hangs != 0);
    if !is_wanted {
        return None;
    }
    let stride = draw(task, thread.tid, time_ns)?;
    thread.sampled_wait_ns = time_ns;

    // Interrupts are off, so the timer's program cannot be using this.
    let capture = crate::sample::capture(maps::cpu())?;
    let header = Header { kind: kind::WAIT_BEGAN, pid, time_ns, image: process.image };
    capture.begin(header, task, process, stride.into());
    (capture.sample.activation, capture.sample.wait_class) = (0, thread.wait_class as u8);
    capture.add_kernel_stack(ctx.as_ptr());
    let plan = maps::plan_of(pid, process);
    let urgency = capture.add_user_stack(task, process, plan);
    maps::send_sample(&capture.sample, capture.len(), urgency);
    Some(())
}

/// Gives the stride, if this wait is taken.
#[inline(always)]
fn draw(task: Task, tid: u32, time_ns: u64) -> Option<u32> {
    let registers = task.user_registers();
    let place = registers.ip() << 20 ^ registers.sp() ^ u64::from(tid);
    let place = place.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - PLACES.ilog2());

    let epoch = (time_ns >> EPOCH_SHIFT) as u32;
    let waits = maps::entry(WAIT_COUNTS.get_ptr_mut(place as u32))?.of_epoch(epoch);
    let stacks = maps::entry(WAIT_COUNTS.get_ptr_mut(PLACES as u32))?.of_epoch(epoch);
    let stride = (1 + *waits / WAITS_PER_STEP) << (*stacks / STACKS_PER_DOUBLING).min(16);
    *waits += 1;
    // SAFETY: the helper takes nothing.
    if unsafe { sys::bpf_get_prandom_u32() } % stride.max(1) != 0 {
        return None;
    }
    *stacks += 1;
    Some(stride)
}
