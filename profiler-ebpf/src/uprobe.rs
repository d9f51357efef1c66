//! Tells when a process first enters a function of a `[[type.phase]]`, and when a probe is hot.

use core::mem::MaybeUninit;

use aya_ebpf::EbpfContext as _;
use aya_ebpf::btf_maps::Array;
use aya_ebpf::helpers::generated as sys;
use aya_ebpf::macros::{btf_map, uprobe};
use aya_ebpf::programs::ProbeContext;
use profiler_common::record::{Header, kind};
use profiler_common::settings::Field;
use profiler_common::uprobe::{Cookie, HOT_FIRSTS, HOT_REPEATS, Hit, MAX_PROBES, path_len_of};

use crate::maps::{self, Urgency, setting};
use crate::task::{Task, probe_member};

const SECOND_NS: u64 = 1_000_000_000;
const VISIT_BITS: u32 = 12;

/// CPUs update it with no lock, and so can count a little low.
#[repr(C)]
struct Heat {
    since_ns: u64,
    /// In first entries.
    level: u64,
}

#[btf_map]
static UPROBE_HEAT: Array<Heat, MAX_PROBES> = Array::new();
/// Hashes of who has entered what. One that is overwritten costs a needless event, and no more.
#[btf_map]
static UPROBE_VISITS: Array<u64, { 1 << VISIT_BITS }> = Array::new();
/// By the probe's number, for kernels that keep no cookies themselves.
#[btf_map]
static UPROBE_COOKIES: Array<Cookie, MAX_PROBES> = Array::new();
/// 1 while the configuration has phases.
#[btf_map]
static UPROBES_WANTED: Array<u32, 1> = Array::new();

/// A new program may need probes before it gets far.
#[inline(always)]
pub fn exec_urgency() -> Urgency {
    if UPROBES_WANTED.get(0) == Some(&1) || setting!(follows_tasks) != 0 {
        Urgency::Now
    } else {
        Urgency::NextRound
    }
}

#[uprobe]
fn on_function(ctx: ProbeContext) -> u32 {
    if setting!(has_cookies) != 0 {
        // SAFETY: the helper takes the program's own context.
        enter(Cookie(unsafe { sys::bpf_get_attach_cookie(ctx.as_ptr()) }));
    } else if let Some(cookie) = UPROBE_COOKIES.get(number_from_path()) {
        enter(*cookie);
    }
    0
}

/// While a probe's program runs, the task points to that probe. See [`path_len_of`].
#[inline(never)]
pub fn number_from_path() -> u32 {
    let steps =
        [Field::TaskUprobes, Field::UprobesDispatch, Field::DispatchProbe, Field::ProbePath];
    let path: u64 = steps.into_iter().fold(Task::current().0 as u64, probe_member);
    let mut text = MaybeUninit::<[u8; path_len_of(MAX_PROBES)]>::uninit();
    let room = size_of_val(&text) as u32;
    // SAFETY: the helper checks the address, and writes no more than `room` bytes.
    let with_nul =
        unsafe { sys::bpf_probe_read_kernel_str(text.as_mut_ptr().cast(), room, path as _) };
    (with_nul as u32).wrapping_sub(path_len_of(0) as u32 + 1)
}

#[inline(always)]
fn enter(cookie: Cookie) -> Option<()> {
    let task = Task::current();
    let (pid, time_ns) = (task.pid(), maps::now());
    // A probe is in the file, so it also stops processes that are not followed. They add heat too.
    let image = maps::process(pid).map(|process| process.image);
    let visitor = image.unwrap_or_else(|| task.leader().start_ns()) ^ u64::from(pid) << 42;
    let visit = (visitor ^ cookie.0).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let latest = maps::entry(UPROBE_VISITS.get_ptr_mut((visit >> (64 - VISIT_BITS)) as u32))?;
    let is_repeat = core::mem::replace(latest, visit) == visit;

    let send = |kind, image, urgency| {
        let hit = Hit { header: Header { kind, pid, time_ns, image }, cookie };
        maps::send_event(&hit, size_of::<Hit>(), urgency);
    };
    let heat = maps::entry(UPROBE_HEAT.get_ptr_mut(cookie.number() as u32))?;
    if time_ns > heat.since_ns + SECOND_NS {
        (heat.since_ns, heat.level) = (time_ns, 0);
    }
    let before = heat.level;
    let after = before + if is_repeat { HOT_FIRSTS / HOT_REPEATS } else { 1 };
    heat.level = after;
    if before < HOT_FIRSTS && after >= HOT_FIRSTS {
        send(kind::PROBE_HOT, 0, Urgency::Now);
    }
    if !is_repeat {
        send(kind::PROBE_HIT, image?, Urgency::NextRound);
    }
    Some(())
}
