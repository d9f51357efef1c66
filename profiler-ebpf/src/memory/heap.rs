//! Follows allocations, by uprobes on an allocator's functions.
//!
//! One of those may call another, and only the outermost counts. It is sampled when it returns, so a
//! call that fails is not, and the leaf is the code that asked.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::btf_maps::Array;
use aya_ebpf::helpers::generated as sys;
use aya_ebpf::macros::{btf_map, uprobe, uretprobe};
use aya_ebpf::programs::{ProbeContext, RetProbeContext};
use profiler_common::allowance::NOTICE_SPACING_NS;
use profiler_common::control::Process;
use profiler_common::memory::{
    BlockKey, HEAP_BURST_NS, LEAST_BYTES, PERIODS, THREAD_SLOTS, call, unsampled,
};
use profiler_common::record::{Header, kind};
use profiler_common::runtime::mix;
use profiler_common::unwind::{RETURN_BYTES, SavedRegisters};

use super::{Pick, Source};
use crate::maps::{self, Urgency, setting};
use crate::task::Task;
use crate::{arch, probes, uprobe, user};

/// A call that began this long ago is taken to have been left by an exception.
const LONGEST_CALL_NS: u64 = 20_000_000;
/// What one hit is taken to cost, at least and at most.
const HIT_NS: (u64, u64) = (1_000, 15_000);

/// A thread's outermost call.
#[repr(C)]
struct Call {
    /// At its entry. 0 once it has returned.
    sp: u64,
    since_ns: u64,
    bytes: u64,
    /// Where it puts the address, or 0 if it returns that.
    result: u64,
    /// How long the last one took, which is nearly all the time of one hit.
    hit_ns: u64,
    tid: u64,
    /// Where the allocator has sampled the block itself: its period, and the block if that is known. Or 0.
    period: u64,
    block: u64,
    pick: Pick,
    to_cache_line: u64,
}

/// The agent sizes it.
#[btf_map]
static HEAP_CALLS: Array<Call, 1> = Array::new();

/// Those of allocators' own samplers.
#[btf_map]
static HEAP_PERIODS: Array<u64, { PERIODS as usize }> = Array::new();

#[uprobe]
fn on_allocator(ctx: ProbeContext) -> u32 {
    let what = match setting!(has_cookies) {
        0 => uprobe::number_from_path(),
        // SAFETY: the helper takes the program's own context.
        _ => (unsafe { sys::bpf_get_attach_cookie(ctx.as_ptr()) }) as u32,
    };
    if what == call::RETURNS {
        leave(false)
    } else {
        enter(what)
    };
    0
}

#[uretprobe]
fn on_allocated(_: RetProbeContext) -> u32 {
    leave(true);
    0
}

#[inline(always)]
fn key_of(pid: u32, process: &Process, address: u64) -> BlockKey {
    [mix(process.image, pid.into()) | 1, address]
}

/// Charges the process for this hit, and gives the thread's call.
#[inline(always)]
fn charge<'a>(task: Task, pid: u32, process: &mut Process, now: u64) -> Option<&'a mut Call> {
    let call = maps::entry(HEAP_CALLS.get_ptr_mut(task.host_tid() % THREAD_SLOTS))?;
    let price = u64::from(setting!(heap_price));
    let cost_ns = call.hit_ns.clamp(HIT_NS.0, HIT_NS.1) * price;
    process.heap_paid_until_ns = process.heap_paid_until_ns.max(now) + cost_ns;
    if process.heap_paid_until_ns > now + HEAP_BURST_NS * price
        && now >= process.told_heap_ns + NOTICE_SPACING_NS
    {
        process.told_heap_ns = now;
        tell_hot(pid, process.image, now);
    }
    Some(call)
}

#[inline(never)]
fn tell_hot(pid: u32, image: u64, time_ns: u64) {
    maps::send_event(
        &Header { kind: kind::HEAP_HOT, pid, time_ns, image },
        size_of::<Header>(),
        Urgency::Now,
    );
}

/// It is apart, so that its stack is not added to the walk's.
#[inline(never)]
fn enter(what: u32) -> Option<()> {
    // LLVM compares it as signed and as unsigned. If it could be negative, the verifier of Linux 6.17
    // and 6.18 would warn of its own bounds.
    let what = maps::at_most(what as usize, (call::SAMPLED_BLOCK + PERIODS) as usize) as u32;
    let (task, now) = (Task::current(), maps::now());
    let (pid, registers, tid) = (task.pid(), task.user_registers(), task.host_tid().into());
    let process = maps::process(pid)?;
    let call = charge(task, pid, process, now)?;
    let argument = |nth: usize| registers.get(SavedRegisters::ARGUMENTS[nth]);
    let old = match what {
        call::OLD | call::OLD_SIZE => argument(0),
        call::OLD_SPAN => argument(1),
        call::OLD_EXTENT if argument(3) as u8 != 0 => user::word(argument(1).wrapping_add(8)),
        _ => 0,
    };
    if old != 0 {
        super::release(&key_of(pid, process, old), |_| true);
    }
    let only_frees = (call::OLD..call::SAMPLED_SIZE).contains(&what);
    let is_busy = call.sp != 0 && now < call.since_ns + LONGEST_CALL_NS;
    // At the same depth it is a tail call, or follows an exception. Its own arguments are right for both.
    if only_frees || (is_busy && call.tid == tid && call.sp > registers.sp()) {
        return None;
    }
    if is_busy && call.tid != tid {
        maps::count(|counters| &mut counters.memory_missed);
    }
    (call.sp, call.since_ns, call.tid, call.result) = (registers.sp(), now, tid, 0);
    (call.period, call.block) = (0, 0);
    if what >= call::SAMPLED_SIZE {
        call.period = *HEAP_PERIODS.get((what - call::SAMPLED_SIZE) % PERIODS)?;
    }
    call.bytes = match what {
        call::SAMPLED_BLOCK.. => {
            call.block = argument(1);
            argument(2)
        }
        call::SAMPLED_SIZE.. => argument(0),
        call::SIZE => argument(0),
        call::COUNT_SIZE => argument(0).wrapping_mul(argument(1)),
        call::RESULT_ALIGNMENT_SIZE => {
            call.result = argument(0);
            argument(2)
        }
        _ => argument(1),
    };
    Some(())
}

#[inline(never)]
fn weigh(bytes: u64, period: u64) -> u64 {
    unsampled(bytes, period)
}

#[inline(always)]
fn leave(has_returned: bool) -> Option<()> {
    let (task, time_ns) = (Task::current(), maps::now());
    let (pid, registers) = (task.pid(), task.user_registers());
    let process = maps::process(pid)?;
    let call = charge(task, pid, process, time_ns)?;
    let entry_sp = registers.sp() - if has_returned { RETURN_BYTES } else { 0 };
    let is_told_again = !has_returned && probes::is_diverted(task, entry_sp);
    if call.sp != entry_sp || call.tid != task.host_tid().into() || is_told_again {
        return None;
    }
    (call.sp, call.hit_ns) = (0, time_ns - call.since_ns);
    let address = match (call.result, registers.get(SavedRegisters::RESULT)) {
        _ if call.block != 0 => call.block,
        (0, address) => address,
        (result, error) if error as u32 == 0 => user::word(result),
        _ => 0,
    };
    let plan = maps::plan_of(pid, process);
    if address == 0 || !maps::is_sampled(process, plan, time_ns) {
        return None;
    }
    // In an interpreter, all allocations come from a few places. Their sizes tell them apart.
    let place = mix(mix(registers.ip(), entry_sp), call.bytes.leading_zeros().into());
    let least_bytes = plan.map_or(0, |plan| plan.heap_bytes).max(LEAST_BYTES);
    let bytes = match call.period {
        0 => super::draw(Source::Heap, place, call.bytes, least_bytes, time_ns),
        period => weigh(call.bytes, period),
    };
    if bytes == 0 {
        return None;
    }
    let pick = &mut call.pick;
    (pick.key, pick.bytes) = (key_of(pid, process, address), bytes);
    pick.record.header = Header { kind: kind::ALLOCATED, pid, time_ns, image: process.image };
    super::send(pick, |it| arch::caller(it, has_returned))
}
