//! A child of a followed process is followed, and starts with its parent's plan.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use aya_log_ebpf::warn;
use profiler_common::control::Process;
use profiler_common::record::{Fork, Header, kind};

use crate::maps::{self, PLANS, PROCESSES, Urgency, setting};
use crate::task::Task;

#[btf_tracepoint(function = "sched_process_fork")]
fn on_fork(ctx: BtfTracePointContext) -> u32 {
    let (parent_task, child) = (Task(ctx.arg(0)), Task(ctx.arg(1)));
    if !child.is_leader() {
        return 0;
    }
    let (parent_pid, pid) = (parent_task.pid(), child.pid());
    let parent = maps::process(parent_pid);
    if pid == 0 || (parent.is_none() && setting!(follow_all) == 0) {
        // The id may have been that of a followed process, whose entry the agent has yet to remove.
        if maps::process(pid).is_some() {
            let _ = PROCESSES.remove(pid);
        }
        return 0;
    }

    let now = maps::now();
    if !enter(pid, now, child, parent.as_ref().map_or(0, |parent| parent.program)) {
        return 0;
    }
    if let Some(plan) = parent.and_then(|parent| maps::plan_of(parent_pid, parent)) {
        if let Err(error) = PLANS.insert(pid, plan, 0) {
            warn!(&ctx, "process {} starts without its parent's mappings: error {}", pid, error);
        } else if let Some(plan) = maps::entry(PLANS.get_ptr_mut(pid)) {
            plan.image = now;
        }
    }
    let header = Header { kind: kind::FORK, pid, time_ns: now, image: now };
    let record = Fork { header, parent: parent_pid, padding: 0 };
    maps::send_event(&record, size_of::<Fork>(), Urgency::NextRound);
    0
}

/// Enters a new image of a process, which is sampled provisionally while it is young.
#[inline(always)]
pub fn enter(pid: u32, now: u64, task: Task, program: u64) -> bool {
    let provisional_until_ns = maps::begin_provisional(now);
    let mm = task.mm().0;
    let process = Process {
        image: now,
        provisional_until_ns,
        mm,
        region: 0,
        paid_until_ns: 0,
        events_limited: 0,
        told_limited_ns: 0,
        program,
        functions_paid_until_ns: 0,
        threads_paid_until_ns: 0,
        new_code_ns: 0,
        heap_paid_until_ns: 0,
        told_heap_ns: 0,
        sampled: 0,
        exited: 0,
    };
    let entered = PROCESSES.insert(pid, process, 0).is_ok();
    if !entered {
        maps::count(|counters| &mut counters.process_limit);
    }
    entered
}
