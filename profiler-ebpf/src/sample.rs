//! The timer's program: decides whether the interrupted thread is sampled.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::btf_maps::Array;
use aya_ebpf::helpers::generated as sys;
use aya_ebpf::macros::{btf_map, perf_event};
use aya_ebpf::programs::PerfEventContext;
use profiler_common::control::{MutedThread, Plan};
use profiler_common::record::{Description, Header, annotated, kind};

use crate::capture::Capture;
use crate::maps::{self, MUTED_THREADS, Urgency, setting};
use crate::repeat::{DONE, repeat_on};
use crate::task::Task;
use crate::{arch, describe};

#[repr(C)]
struct SampleScratch {
    capture: Capture,
    description: Description,
}

/// The timers' period. The context has only the first one that a `cpu-clock` event was given.
#[btf_map]
static PERIOD_NS: Array<u64, 1> = Array::new();

/// One or two rooms for each CPU, as the agent sizes it. A value of a per-CPU map may not be this large.
#[btf_map]
static SAMPLE_SCRATCH: Array<SampleScratch, 1> = Array::new();

#[inline(always)]
fn scratch<'a>(room: u32) -> Option<&'a mut SampleScratch> {
    maps::entry(SAMPLE_SCRATCH.get_ptr_mut(room))
}

/// A CPU's first room is only for the timer's program, and those that it cannot interrupt.
#[inline(always)]
pub fn capture<'a>(room: u32) -> Option<&'a mut Capture> {
    scratch(room).map(|scratch| &mut scratch.capture)
}

/// For a program that others can interrupt. `None` while one that was preempted has it. To give it back,
/// clear `is_taken`.
#[inline(always)]
pub fn take_second_room<'a>() -> Option<(u32, &'a mut Capture)> {
    let room = maps::cpu() + setting!(second_rooms);
    let capture = capture(room).filter(|capture| capture.is_taken == 0)?;
    capture.is_taken = 1;
    // Nothing is written to the room before that.
    repeat_on(capture, 0, || DONE);
    Some((room, capture))
}

#[perf_event]
fn on_timer(ctx: PerfEventContext) -> u32 {
    if !maps::is_nothing_sampled() {
        sample(&ctx);
    }
    // Perf itself is to write nothing.
    0
}

#[inline(always)]
fn sample(ctx: &PerfEventContext) -> Option<()> {
    let task = Task::current();
    let pid = task.pid();
    let process = maps::process(pid)?;
    let activation = crate::scheduler::on_tick(task);
    let plan = maps::plan_of(pid, process);
    let now = maps::now();
    if !maps::is_sampled(process, plan, now) {
        return None;
    }
    let keep = plan.map_or(Plan::KEEP_ALL, |plan| plan.keep);
    // SAFETY: the helper takes nothing.
    if keep < Plan::KEEP_ALL && unsafe { sys::bpf_get_prandom_u32() } % Plan::KEEP_ALL >= keep {
        return None;
    }

    let room = maps::cpu();
    let scratch = scratch(room)?;
    let header = Header { kind: kind::SAMPLE, pid, time_ns: now, image: process.image };
    let weight_ns = *PERIOD_NS.get(0)? * u64::from(Plan::KEEP_ALL) / u64::from(keep.max(1));
    let capture = &mut scratch.capture;
    capture.begin(room, header, task, process, weight_ns);
    capture.sample.activation = activation;
    if plan.is_some_and(|plan| plan.mutes_threads != 0) && is_muted(capture) {
        return None;
    }
    if now < process.provisional_until_ns {
        process.sampled = 1;
        let header = Header { kind: kind::DESCRIPTION, ..header };
        describe::send(&mut scratch.description, header, task, Urgency::NextRound);
    }
    capture.add_request(plan);
    if arch::has_interrupted_kernel(ctx) {
        capture.add_kernel_stack(ctx.as_ptr());
    }
    let urgency = capture.add_user_stack(task, process, plan);
    maps::send_sample(capture, urgency);
    Some(())
}

#[inline(always)]
fn is_muted(capture: &Capture) -> bool {
    let sample = &capture.sample;
    let Some(muted) = maps::entry(MUTED_THREADS.get_ptr_mut(sample.tid)) else { return false };
    let MutedThread { start_ns, name, declared_type } = *muted;
    let has_state = sample.annotated == annotated::READ;
    start_ns == sample.thread_start_ns
        && name[0] == sample.thread_name[0]
        && name[1] == sample.thread_name[1]
        && declared_type == if has_state { capture.state().thread.thread_type } else { 0 }
}
