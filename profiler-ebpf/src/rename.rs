//! The library's doorbell (see [`doorbell`]).

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::helpers::bpf_probe_read_kernel;
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::record::{Announcement, Header, kind};
use profiler_common::region::{self, doorbell};

use crate::maps::{self, Urgency, setting};
use crate::task::Task;
use crate::{fork, user};

#[btf_map]
static RENAME_SCRATCH: PerCpuArray<Announcement, 1> = PerCpuArray::new();

#[btf_tracepoint(function = "task_rename")]
fn on_rename(ctx: BtfTracePointContext) -> u32 {
    // SAFETY: the helper checks the address.
    if let Ok(name) = unsafe { bpf_probe_read_kernel(ctx.arg::<*const [u8; 16]>(1)) }
        && (0..doorbell::PREFIX.len()).all(|at| name[at] == doorbell::PREFIX[at])
    {
        answer(address_in(&name));
    }
    0
}

/// Other characters than hex digits give some address too, at which there is no message.
#[inline(always)]
fn address_in(name: &[u8; 16]) -> u64 {
    let digit = |character: &u8| u64::from(character % 16 + 9 * (character >> 6));
    name[doorbell::PREFIX.len()..15].iter().fold(0, |address, at| address << 4 | digit(at))
}

#[inline(always)]
fn answer(address: u64) -> Option<()> {
    let task = Task::current();
    let (pid, now) = (task.pid(), maps::now());
    let record = maps::entry(RENAME_SCRATCH.get_ptr_mut(0))?;
    if pid == 0
        || !user::read_into(&mut record.message, address)
        || record.message.version != region::VERSION
    {
        return None;
    }
    // A process from before the agent may only now be declaring its type.
    if setting!(follow_all) != 0 && maps::process(pid).is_none() {
        fork::enter(pid, now, task);
    }
    let process = maps::process(pid)?;
    let declares_type = record.message.kind == doorbell::kind::PROCESS_TYPE;
    if declares_type {
        process.provisional_until_ns = maps::begin_provisional(now);
    }
    let is_news = declares_type || process.region != record.message.region;
    process.region = record.message.region;
    if is_news {
        crate::scheduler::note_news(now);
    }

    record.header = Header { kind: kind::ANNOUNCEMENT, pid, time_ns: now, image: process.image };
    (record.tid, record.inner_tid, record.thread_name) =
        (task.tid(), task.inner_tid(), task.name());
    let urgency = if is_news { Urgency::Now } else { Urgency::NextRound };
    maps::send_event(record, size_of::<Announcement>(), urgency);
    Some(())
}
