//! Samples memory by its bytes, and tells when a sampled block is given back.

mod heap;
mod pages;
mod sieve;

use aya_ebpf::btf_maps::{HashMap, PerCpuArray};
use aya_ebpf::macros::btf_map;
use profiler_common::memory::{BlockKey, Demand, PAGE_SAMPLE_NS, PLACES, Place, Released};
use profiler_common::record::kind;
use profiler_common::unwind::Cursor;

use crate::maps::{self, Urgency};
use crate::registers::UserRegisters;
use crate::sample;
use crate::scheduler::thinning::random;
use crate::task::Task;

#[derive(Clone, Copy)]
enum Source {
    Pages,
    Heap,
}

/// A block that is to be sampled. It lies in its thread's slot, since a walk needs nearly all of the stack.
#[repr(C)]
struct Pick {
    key: BlockKey,
    record: Released,
    bytes: u64,
}

/// The agent sizes this map and the next.
#[btf_map]
static BLOCKS: HashMap<BlockKey, Released, 1> = HashMap::new();
#[btf_map]
static MEMORY_PLACES: PerCpuArray<Place, 1> = PerCpuArray::new();
/// By [`Source`].
#[btf_map]
static MEMORY_DEMAND: PerCpuArray<Demand, 2> = PerCpuArray::new();

/// Gives what the bytes stand for, or 0 if they are not sampled. `place` is a hash.
#[inline(never)]
fn draw(source: Source, place: u64, bytes: u64, least_bytes: u32, time_ns: u64) -> u64 {
    // One is even and one odd, so they are never the same.
    let (even, odd) = ((place as u32 % PLACES) & !1, ((place >> 48) as u32 % PLACES) | 1);
    let Some(first) = maps::entry(MEMORY_PLACES.get_ptr_mut(even)) else { return 0 };
    let Some(second) = maps::entry(MEMORY_PLACES.get_ptr_mut(odd)) else { return 0 };
    let Some(demand) = maps::entry(MEMORY_DEMAND.get_ptr_mut(source as u32)) else { return 0 };
    // A heap's probes have a budget of their own, and cost far more than its samples.
    let price_ns = if matches!(source, Source::Pages) { PAGE_SAMPLE_NS } else { 0 };
    Place::draw([first, second], (bytes, least_bytes), (demand, price_ns), time_ns, random)
}

#[inline(never)]
fn follow(pick: &mut Pick) -> bool {
    // The kernel can skip a program, and so miss the end of the block that was here.
    release(&pick.key, |_| true);
    pick.record.block = pick.record.header.time_ns;
    let Pick { key, record, .. } = &*pick;
    let is_entered = enter(key, record).is_some();
    if !is_entered {
        maps::count(|counters| &mut counters.memory_limit);
    }
    is_entered
}

#[inline(always)]
fn enter(key: &BlockKey, record: &Released) -> Option<()> {
    BLOCKS.insert(key, record, aya_ebpf::bindings::BPF_NOEXIST.into()).ok()?;
    sieve::count(key, 1);
    Some(())
}

#[inline(always)]
fn send(pick: &mut Pick, leaf: impl FnOnce(UserRegisters) -> Cursor) -> Option<()> {
    let process = maps::process(pick.record.header.pid).filter(|_| follow(pick))?;
    let plan = maps::plan_of(pick.record.header.pid, process);
    let (task, mut is_sent) = (Task::current(), false);
    if let Some((room, capture)) = sample::take_second_room() {
        capture.begin(room, pick.record.header, task, process, pick.bytes);
        capture.sample.activation = 0;
        capture.add_request(plan);
        let urgency = capture.add_user_stack_from(leaf, task, process, plan);
        is_sent = !capture.copier.lacks_piece
            && maps::send_if_roomy(&capture.sample, capture.len(), urgency);
        capture.is_taken = 0;
    }
    if !is_sent {
        release(&pick.key, |_| false);
        maps::count(|counters| &mut counters.memory_missed);
    }
    Some(())
}

#[inline(always)]
fn release(key: &BlockKey, is_news: impl FnOnce(&Released) -> bool) -> Option<()> {
    let mut record = *maps::entry(BLOCKS.get_ptr_mut(key))?;
    BLOCKS.remove(key).ok()?;
    sieve::count(key, -1);
    if is_news(&record) {
        (record.header.kind, record.header.time_ns) = (kind::RELEASED, maps::now());
        maps::send_event(&record, size_of::<Released>(), Urgency::NextRound);
    }
    Some(())
}
