//! Follows anonymous pages from the kernel's allocator and back to it.
//!
//! What a page is for shows only once it is mapped. So each thread's latest is noted, and looked at when
//! its fault ends. A system call such as `mmap` with `MAP_POPULATE` has no faults, but takes the next page.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::{btf_map, btf_tracepoint, perf_event};
use aya_ebpf::programs::{BtfTracePointContext, PerfEventContext};
use profiler_common::memory::{LEAST_BYTES, THREAD_SLOTS};
use profiler_common::record::{Header, kind};
use profiler_common::runtime::mix;
use profiler_common::settings::Field;

use super::Pick;
use crate::maps;
use crate::task::{Task, probe, probe_member};
use crate::x86_64::{self, PAGE, UserRegisters};

const MIGRATE_MOVABLE: u32 = 1;
/// The low bits of a page's `mapping`, and what they are in an anonymous one.
const MAPPING_KIND: (u64, u64) = (3, 1);
/// Each stretch of addresses is a place of its own. So only code that brings in the same ones again and
/// again is sampled more coarsely, and a leak beside it is not.
const STRETCH_SHIFT: u32 = 22;

#[repr(C)]
struct Latest {
    /// 0 once it has been looked at.
    page: u64,
    place: u64,
    tid: u32,
    order: u32,
    pick: Pick,
    to_cache_line: [u64; 6],
}

/// The agent sizes it.
#[btf_map]
static LATEST_PAGES: Array<Latest, 1> = Array::new();

#[btf_tracepoint(function = "mm_page_alloc")]
fn on_page_taken(ctx: BtfTracePointContext) -> u32 {
    if ctx.arg::<u32>(3) == MIGRATE_MOVABLE && !maps::is_nothing_sampled() {
        note(&ctx);
    }
    0
}

#[perf_event]
fn on_fault(ctx: PerfEventContext) -> u32 {
    let task = Task::current();
    if let Some(latest) = latest_of(task)
        && look_at(latest, x86_64::fault_address(&ctx)).is_some()
    {
        super::send(&mut latest.pick, UserRegisters::cursor);
    }
    0
}

#[btf_tracepoint(function = "mm_page_free")]
fn on_page_freed(ctx: BtfTracePointContext) -> u32 {
    super::release(&[0, page_of(&ctx)], |owner| !is_tearing_down(owner));
    0
}

/// As a number. The argument itself is a pointer, with which the verifier allows little.
#[inline(always)]
fn page_of(ctx: &BtfTracePointContext) -> u64 {
    probe(ctx.as_ptr() as u64)
}

#[inline(always)]
fn latest_of<'a>(task: Task) -> Option<&'a mut Latest> {
    maps::entry(LATEST_PAGES.get_ptr_mut(task.host_tid() % THREAD_SLOTS))
}

#[inline(always)]
fn place_of(task: Task) -> u64 {
    let registers = task.user_registers();
    mix(registers.ip(), registers.sp())
}

#[inline(always)]
fn note(ctx: &BtfTracePointContext) -> Option<()> {
    let task = Some(Task::current()).filter(|task| task.runs_user_code())?;
    let latest = latest_of(task)?;
    let picked = look_at(latest, 0);
    (latest.page, latest.order) = (page_of(ctx), ctx.arg(1));
    (latest.place, latest.tid) = (place_of(task), task.host_tid());
    picked.and_then(|()| super::send(&mut latest.pick, UserRegisters::cursor))
}

/// `None` unless the page is picked.
#[inline(never)]
fn look_at(latest: &mut Latest, address: u64) -> Option<()> {
    let task = Task::current();
    if latest.page == 0 || latest.tid != task.host_tid() {
        return None;
    }
    let page = core::mem::take(&mut latest.page);
    let is_anonymous =
        probe_member::<u64>(page, Field::PageMapping) & MAPPING_KIND.0 == MAPPING_KIND.1;
    // The stack that is taken must be the one that asked for the page.
    if !is_anonymous || latest.place != place_of(task) {
        return None;
    }
    let pid = task.pid();
    let process = maps::process(pid)?;
    let plan = maps::plan_of(pid, process);
    let least_bytes = match plan.map_or(0, |plan| plan.page_bytes) {
        0 if maps::is_ahead_of_agent(process.provisional_until_ns) => LEAST_BYTES,
        0 => return None,
        bytes => bytes,
    };
    let (place, time_ns) = (latest.place ^ address >> STRETCH_SHIFT, maps::now());
    let bytes = super::draw(place, (PAGE as u64) << (latest.order % 32), least_bytes, time_ns);
    let is_in_exec = || process.mm != 0 && process.mm != task.mm().0;
    if bytes == 0 || !maps::is_sampled(process, plan, time_ns) || is_in_exec() {
        return None;
    }
    let pick = &mut latest.pick;
    (pick.key[0], pick.key[1], pick.bytes) = (0, page, bytes);
    pick.record.header = Header { kind: kind::TOUCHED, pid, time_ns, image: process.image };
    Some(())
}

/// An image's last level is that of the moment before its exit or its exec.
#[inline(always)]
fn is_tearing_down(owner: &Header) -> bool {
    let task = Task::current();
    let process = maps::process(owner.pid).filter(|process| process.image == owner.image);
    process.is_none_or(|process| {
        process.exited != 0 || (task.pid() == owner.pid && task.mm().0 != process.mm)
    })
}
