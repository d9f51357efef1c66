//! A thread gets a name: as the library's [`doorbell`], at the beginning of an exec, or for its own sake.
//!
//! Perf's records would tell of the last two, but a flood of those pushes out everyone's mappings.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::helpers::bpf_probe_read_kernel;
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::record::{Announcement, Header, Rename, kind};
use profiler_common::region::{self, doorbell};
use profiler_common::settings::Field;

use crate::maps::{self, Urgency, setting};
use crate::task::Task;
use crate::{fork, share, user};

#[btf_map]
static RENAME_SCRATCH: PerCpuArray<Announcement, 1> = PerCpuArray::new();

#[btf_tracepoint(function = "task_rename")]
fn on_rename(ctx: BtfTracePointContext) -> u32 {
    // SAFETY: the helper checks the address.
    if let Ok(name) = unsafe { bpf_probe_read_kernel(ctx.arg::<*const [u64; 2]>(1)) } {
        match is_doorbell(name) {
            true => answer(address_in(name)),
            false => tell(Task(ctx.arg(0)), name),
        };
    }
    0
}

#[inline(always)]
fn is_doorbell(name: [u64; 2]) -> bool {
    let [first, second, third] = doorbell::PREFIX;
    name[0] & 0xff_ffff == u64::from_le_bytes([first, second, third, 0, 0, 0, 0, 0])
}

#[inline(always)]
fn tell(task: Task, name: [u64; 2]) -> Option<()> {
    let pid = task.pid();
    let process = maps::process(pid)?;
    let (now, mm) = (maps::now(), task.mm());
    let header = Header { kind: kind::RENAME, pid, time_ns: now, image: process.image };
    // An exec names its thread before it has put the environment into the new address space.
    if mm.0 != 0 && mm.address(Field::MmEnvEnd) == 0 {
        let header = Header { kind: kind::EXEC_BEGAN, ..header };
        maps::send_event(&header, size_of::<Header>(), Urgency::NextRound);
    // The task still has its old name. After the doorbell, it only takes back the one before that.
    } else if !is_doorbell(task.name()) && share::admits_event(pid, process, now) {
        let record = Rename { header, name, tid: task.tid(), padding: 0 };
        maps::send_event(&record, size_of::<Rename>(), Urgency::NextRound);
    }
    Some(())
}

/// Other characters than hex digits give some address too, at which there is no message.
#[inline(always)]
fn address_in(name: [u64; 2]) -> u64 {
    let character = |at: usize| name[at / 8] >> (at % 8 * 8) & 0xff;
    let digit = |at: usize| character(at) % 16 + 9 * (character(at) >> 6);
    (doorbell::PREFIX.len()..15).fold(0, |address, at| address << 4 | digit(at))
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
        fork::enter(pid, now, task, 0);
    }
    let process = maps::process(pid)?;
    // Whatever else is dropped can be read from the region, once that is known.
    let is_first = process.region == 0 && record.message.region != 0;
    if !is_first && !share::admits_event(pid, process, now) {
        return None;
    }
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
