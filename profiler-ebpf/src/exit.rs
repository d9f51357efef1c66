//! A process's last thread exits. Its entry stays until the agent removes it, since tearing down an
//! address space takes CPU time too.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::record::{Description, Header, kind};

use crate::describe;
use crate::maps::{self, Urgency};
use crate::task::Task;

#[btf_map]
static EXIT_SCRATCH: PerCpuArray<Description, 1> = PerCpuArray::new();

#[btf_tracepoint(function = "sched_process_exit")]
fn on_exit(_: BtfTracePointContext) -> u32 {
    let task = Task::current();
    let pid = task.pid();
    let Some(process) = maps::process(pid) else { return 0 };
    if !task.is_last_thread() {
        return 0;
    }
    process.exited = 1;
    let header = Header { kind: kind::EXIT, pid, time_ns: maps::now(), image: process.image };
    // Its samples may all be from before it rewrote its title.
    if process.sampled != 0
        && header.time_ns < process.provisional_until_ns
        && let Some(record) = maps::entry(EXIT_SCRATCH.get_ptr_mut(0))
    {
        let header = Header { kind: kind::DESCRIPTION, ..header };
        describe::send(record, header, task, Urgency::NextRound);
    }
    maps::send_event(&header, size_of::<Header>(), Urgency::NextRound);
    0
}
