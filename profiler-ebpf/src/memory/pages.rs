//! Follows anonymous pages from the kernel's allocator and back to it.
//!
//! What a page is for shows only once it is in use, and a hook at the end of each fault would cost more
//! than all the rest. So a page is sampled as it is taken, and looked at when its thread takes the next.
//! If it is a file's, the sample is withdrawn, and that place is passed over until it takes an anonymous one.

use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::memory::{LEAST_BYTES, Points, Released, THREAD_SLOTS};
use profiler_common::record::{Header, kind};
use profiler_common::runtime::mix;
use profiler_common::settings::Field;

use super::{Pick, Source, sieve};
use crate::arch::{self, PHYSICAL_ADDRESS};
use crate::maps;
use crate::registers::UserRegisters;
use crate::scheduler::thinning::random;
use crate::task::{Task, probe_member};

const MIGRATE_MOVABLE: u32 = 1;
/// A huge page has two to the power of this many pages of 4 KiB. Larger pages are not followed into one.
const HUGE_ORDER: u32 = 9;
/// The size of a `struct page`.
const ENTRY_BYTES: u64 = 64;
/// The low bits of a page's `mapping`, and what they are in an anonymous one.
const MAPPING_KIND: (u64, u64) = (3, 1);
/// Only one page in this many bytes gets a second thought.
const FIRST_STRETCH: u64 = LEAST_BYTES as u64 / 2;
/// Each 1,024 pages of addresses are a place of their own. So only code that brings in the same ones again
/// and again is sampled more coarsely, and a leak beside it is not.
const REGION_SHIFT: u32 = 10;
/// How many places are tried for the array of pages.
const MOST_STEPS: u64 = 64;

/// One thread's.
#[repr(C)]
struct Latest {
    page: u64,
    /// Who asked for that page and how, if it is to be looked at. Otherwise 0.
    place: u64,
    points: Points,
    pick: Pick,
    /// The physical address of the page to which this thread last moved another.
    moved_to: u64,
    freed: u64,
    /// The kernel's thread that last took a huge page, which is to merge small ones, and that page.
    merger: u64,
    merged_into: u64,
    to_cache_line: [u64; 2],
}

/// The agent sizes this map and the next.
#[btf_map]
static LATEST_PAGES: Array<Latest, 1> = Array::new();
/// The places whose last page was a file's, by their hash.
#[btf_map]
static FILE_PLACES: Array<u64, 1> = Array::new();

#[btf_tracepoint(function = "mm_page_alloc")]
fn on_page_taken(ctx: BtfTracePointContext) -> u32 {
    if ctx.arg::<u32>(3) == MIGRATE_MOVABLE && !maps::is_nothing_sampled() {
        take(&ctx);
    }
    0
}

#[btf_tracepoint(function = "mm_page_free")]
fn on_page_freed(ctx: BtfTracePointContext) -> u32 {
    let (page, order) = (ctx.arg(0), ctx.arg(1));
    if sieve::may_be_followed(page) {
        super::release(&[0, page], |block| {
            !is_tearing_down(&block.header) && follow_move(block, page, order).is_none()
        });
    }
    if order == HUGE_ORDER {
        release_parts(page);
    }
    0
}

/// Those that were sampled before they were merged.
#[inline(always)]
fn release_parts(huge: u64) -> Option<()> {
    let huge = as_number(huge, latest_of(Task::current())?);
    (1..1 << HUGE_ORDER).for_each(|nth| release_part(huge.wrapping_add(nth * ENTRY_BYTES)));
    Some(())
}

#[inline(never)]
fn release_part(page: u64) {
    if sieve::may_be_followed(page) {
        super::release(&[0, page], |block| !is_tearing_down(&block.header));
    }
}

/// The verifier allows arithmetic on a pointer only once it has been through a map.
#[inline(always)]
fn as_number(page: u64, latest: &mut Latest) -> u64 {
    latest.freed = page;
    // SAFETY: it is a member of a map's value.
    unsafe { (&raw const latest.freed).read_volatile() }
}

/// The thread frees the old page next.
#[btf_tracepoint(function = "remove_migration_pte")]
fn on_page_moved(ctx: BtfTracePointContext) -> u32 {
    if let Some(latest) = latest_of(Task::current()) {
        latest.moved_to = ctx.arg::<u64>(1) & PHYSICAL_ADDRESS;
    }
    0
}

#[inline(always)]
fn latest_of<'a>(task: Task) -> Option<&'a mut Latest> {
    maps::entry(LATEST_PAGES.get_ptr_mut(task.host_tid() % THREAD_SLOTS))
}

#[inline(always)]
fn follow_move(block: &Released, old: u64, order: u32) -> Option<()> {
    let task = Task::current();
    let latest = latest_of(task)?;
    let new = if latest.merger == task.host_tid().into() {
        let nth = probe_member::<u64>(old, Field::PageIndex) % (1 << HUGE_ORDER);
        latest.merged_into.wrapping_add(nth * ENTRY_BYTES)
    } else {
        find_moved(as_number(old, latest), order, latest)?
    };
    super::enter(&[0, new], block)
}

/// Where the array of pages starts is not known. So of the places where the new page may lie, it is the one that
/// has the old page's place in its process.
#[inline(always)]
fn find_moved(old: u64, order: u32, latest: &mut Latest) -> Option<u64> {
    let address = Some(core::mem::take(&mut latest.moved_to)).filter(|it| *it != 0)?;
    let number = address >> arch::page_bits() >> (order % 32) << (order % 32);
    let index = probe_member::<u64>(old, Field::PageIndex);
    let (highest, alignment) = arch::page_entries(old, number * ENTRY_BYTES, MOST_STEPS);
    let new = (0..MOST_STEPS).map(|step| highest.wrapping_sub(step * alignment)).find(|new| {
        probe_member::<u64>(*new, Field::PageIndex) == index
            && probe_member::<u64>(*new, Field::PageMapping) & MAPPING_KIND.0 == MAPPING_KIND.1
    });
    // One that this thread has just taken had a chance of its own to be sampled.
    new.filter(|new| *new != old && *new != latest.page)
}

#[inline(always)]
fn take(ctx: &BtfTracePointContext) -> Option<()> {
    let task = Task::current();
    let latest = latest_of(task)?;
    if !task.runs_user_code() {
        if ctx.arg::<u32>(1) == HUGE_ORDER {
            (latest.merger, latest.merged_into) = (task.host_tid().into(), ctx.arg(0));
        }
        return None;
    }
    if latest.place != 0 {
        look_back(latest);
    }
    let previous = core::mem::replace(&mut latest.page, ctx.arg(0));
    let bytes = latest.points.draw(
        (1 << arch::page_bits()) << (ctx.arg::<u32>(1) % 32),
        FIRST_STRETCH,
        random,
    );
    if bytes == 0 {
        return None;
    }
    pick(latest, previous, bytes, ctx.arg(2))?;
    super::send(&mut latest.pick, UserRegisters::cursor)
}

#[inline(always)]
fn verdict_on<'a>(place: u64) -> Option<&'a mut u64> {
    maps::entry(FILE_PLACES.get_ptr_mut((place >> 32) as u32 % THREAD_SLOTS))
}

#[inline(never)]
fn look_back(latest: &mut Latest) -> Option<()> {
    let (page, place) = (latest.page, core::mem::take(&mut latest.place));
    let (mapping, verdict) = (probe_member::<u64>(page, Field::PageMapping), verdict_on(place)?);
    if mapping & MAPPING_KIND.0 == MAPPING_KIND.1 {
        if *verdict == place {
            *verdict = 0;
        }
    // One that is no longer followed may have been freed, and says nothing of its place.
    } else if latest.pick.key[1] == page
        && super::release(&latest.pick.key, |_| true).is_some()
        && mapping != 0
    {
        *verdict = place;
    }
    Some(())
}

#[inline(never)]
fn pick(latest: &mut Latest, previous: u64, bytes: u64, flags: u32) -> Option<()> {
    let (task, registers) = (Task::current(), Task::current().user_registers());
    let place = mix(mix(registers.ip(), registers.sp()), flags.into()) | 1;
    (latest.place, latest.pick.key[1]) = (place, 0);
    if latest.page == 0 || *verdict_on(place)? == place {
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
    // This page has no address yet, but the one before usually lies beside it.
    let (region, time_ns) =
        (probe_member::<u64>(previous, Field::PageIndex) >> REGION_SHIFT, maps::now());
    let bytes = super::draw(Source::Pages, mix(place, region), bytes, least_bytes, time_ns);
    let is_in_exec = || process.mm != 0 && process.mm != task.mm().0;
    if bytes == 0 || !maps::is_sampled(process, plan, time_ns) || is_in_exec() {
        return None;
    }
    let pick = &mut latest.pick;
    (pick.key[0], pick.key[1], pick.bytes) = (0, latest.page, bytes);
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
