//! What the programs share with each other and with the agent.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::btf_maps::{Array, HashMap, PerCpuArray, RingBuf};
use aya_ebpf::helpers::generated as sys;
use aya_ebpf::macros::btf_map;
use bytemuck::Pod;
use profiler_common::control::{
    Counters, MAX_MUTED_THREADS, MAX_PROCESSES, MutedThread, Plan, Process, YOUNG_NS, agent_state,
};
use profiler_common::settings::Settings;
use profiler_common::unwind::table::{Page, SLOTS, Slot};

use crate::capture::Capture;

/// The agent takes this flag off where the kernel cannot allocate in an interrupt.
pub const ON_DEMAND: usize = BPF_F_NO_PREALLOC as usize;
const BPF_RB_AVAIL_DATA: u64 = 0;

#[unsafe(no_mangle)]
pub static SETTINGS: Settings = Settings::UNSET;

/// Reads a field of [`SETTINGS`], which the compiler must not take for what it is initialized to.
macro_rules! setting {
    ($($field:tt)+) => {{
        let field = &$crate::maps::SETTINGS.$($field)+;
        // SAFETY: a reference is valid to read.
        unsafe { core::ptr::read_volatile(field) }
    }};
}
pub(crate) use setting;

#[btf_map]
pub static PROCESSES: HashMap<u32, Process, MAX_PROCESSES, ON_DEMAND> = HashMap::new();
#[btf_map]
pub static PLANS: HashMap<u32, Plan, MAX_PROCESSES, ON_DEMAND> = HashMap::new();
#[btf_map]
pub static MUTED_THREADS: HashMap<u32, MutedThread, MAX_MUTED_THREADS, ON_DEMAND> = HashMap::new();
#[btf_map]
static AGENT_STATE: Array<u64, { agent_state::COUNT }> = Array::new();
#[btf_map]
pub static TABLE_SLOTS: Array<Slot, SLOTS> = Array::new();
/// The agent sizes this map and the next.
#[btf_map]
pub static TABLE_PAGES: Array<Page, 1> = Array::new();
#[btf_map]
static EVENTS: RingBuf<u8, 4096> = RingBuf::new();
#[btf_map]
static COUNTERS: PerCpuArray<Counters, 1> = PerCpuArray::new();

/// A value that a lookup found.
#[inline(always)]
pub fn entry<'a, T>(found: Option<*mut T>) -> Option<&'a mut T> {
    // SAFETY: a program runs under RCU, so the value outlives it. Other CPUs may write its fields,
    // each of which is valid with any bits.
    found.map(|value| unsafe { &mut *value })
}

#[inline(always)]
pub fn process<'a>(pid: u32) -> Option<&'a mut Process> {
    entry(PROCESSES.get_ptr_mut(pid))
}

#[inline(always)]
pub fn plan_of<'a>(pid: u32, process: &Process) -> Option<&'a Plan> {
    entry(PLANS.get_ptr_mut(pid)).map(|plan| &*plan).filter(|plan| plan.image == process.image)
}

/// Whether the agent has yet to act on the events of this time.
#[inline(always)]
pub fn is_ahead_of_agent(time_ns: u64) -> bool {
    AGENT_STATE.get(agent_state::CAUGHT_UP_NS).is_some_and(|caught_up_ns| *caught_up_ns < time_ns)
}

#[inline(always)]
pub fn is_sampled(process: &Process, plan: Option<&Plan>, now: u64) -> bool {
    plan.is_some_and(|plan| plan.from_ns <= now && now < plan.until_ns)
        || is_ahead_of_agent(process.provisional_until_ns)
}

/// One cache line tells this, so a tick on such a host looks up nothing else.
#[inline(always)]
pub fn is_nothing_sampled() -> bool {
    AGENT_STATE.get(agent_state::HAS_TYPES) == Some(&0)
        && !AGENT_STATE
            .get(agent_state::PROVISIONAL_UNTIL_NS)
            .is_some_and(|it| is_ahead_of_agent(*it))
}

/// Gives until when a process whose type is undecided from `now` on is sampled all the same.
#[inline(always)]
pub fn begin_provisional(now: u64) -> u64 {
    if let Some(latest) = entry(AGENT_STATE.get_ptr_mut(agent_state::PROVISIONAL_UNTIL_NS)) {
        *latest = now + YOUNG_NS;
    }
    now + YOUNG_NS
}

#[inline(always)]
pub fn count(counter: impl FnOnce(&mut Counters) -> &mut u64) {
    if let Some(counters) = entry(COUNTERS.get_ptr_mut(0)) {
        // One instruction, since the timer can interrupt a uprobe's program.
        // SAFETY: it changes only the counter.
        unsafe {
            core::arch::asm!("lock *(u64 *)({} + 0) += {}", in(reg) counter(counters), in(reg) 1u64, options(nostack));
        }
    }
}

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper takes nothing.
    unsafe { sys::bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn cpu() -> u32 {
    // SAFETY: the helper takes nothing.
    unsafe { sys::bpf_get_smp_processor_id() }
}

/// Waking the agent costs far more than a sample does, so most records wait for its next round.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    NextRound,
    Now,
}

#[inline(always)]
fn ring() -> *mut core::ffi::c_void {
    (&raw const EVENTS).cast_mut().cast()
}

#[inline(always)]
pub fn ring_is_roomy_for(len: u64) -> bool {
    // SAFETY: the helper only reads the ring's positions.
    let filled = unsafe { sys::bpf_ringbuf_query(ring(), BPF_RB_AVAIL_DATA) };
    filled + len <= u64::from(setting!(ring_bytes) / 2)
}

/// Sends the first `len` bytes of `record`, unless that would fill more than `room` of the ring.
#[inline(always)]
fn send<T: Pod>(record: &T, len: usize, urgency: Urgency, room: u32) -> bool {
    let crowded = u64::from(setting!(ring_bytes) / 4);
    // SAFETY: the verifier checks that `len` bytes of the record can be read.
    unsafe {
        let filled = sys::bpf_ringbuf_query(ring(), BPF_RB_AVAIL_DATA) + len as u64;
        let wake = urgency == Urgency::Now || filled > crowded;
        let flags = if wake { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
        let data = core::ptr::from_ref(record).cast_mut().cast();
        filled <= room.into()
            && sys::bpf_ringbuf_output(ring(), data, len as u64, flags.into()) == 0
    }
}

/// A lost process event costs more than a lost sample, so samples leave the last eighth free.
#[inline(always)]
fn room_for_samples() -> u32 {
    setting!(ring_bytes) / 8 * 7
}

/// Has `fill` write a part of a sample into the ring itself. It wakes no one.
#[inline(always)]
pub fn send_in_place<T: Pod>(only_if_roomy: bool, fill: impl FnOnce(&mut T)) -> bool {
    let room = if only_if_roomy { setting!(ring_bytes) / 2 } else { room_for_samples() };
    let len = size_of::<T>() as u64;
    // SAFETY: what is reserved has a `T`'s size and alignment, and any bits are one.
    unsafe {
        if sys::bpf_ringbuf_query(ring(), BPF_RB_AVAIL_DATA) + len > room.into() {
            return false;
        }
        let place = sys::bpf_ringbuf_reserve(ring(), len, 0);
        let Some(record) = place.cast::<T>().as_mut() else { return false };
        fill(record);
        sys::bpf_ringbuf_submit(place, BPF_RB_NO_WAKEUP.into());
    }
    true
}

#[inline(always)]
pub fn send_sample(capture: &Capture, urgency: Urgency) {
    count(|counters| &mut counters.samples_taken);
    if capture.copier.lacks_piece
        || !send(&capture.sample, capture.len(), urgency, room_for_samples())
    {
        count(|counters| &mut counters.ring_full);
    }
}

#[inline(always)]
pub fn send_event<T: Pod>(record: &T, len: usize, urgency: Urgency) {
    if !send(record, len, urgency, u32::MAX) {
        count(|counters| &mut counters.events_lost);
    }
}

/// For what matters less than a sample of time does. It leaves half of the ring free.
#[inline(always)]
pub fn send_if_roomy<T: Pod>(record: &T, len: usize, urgency: Urgency) -> bool {
    send(record, len, urgency, setting!(ring_bytes) / 2)
}

/// `value`, or `limit` if that is less, in a form that the verifier can follow. LLVM drops a check
/// that it can prove needless, or makes it on a copy of the register.
#[inline(always)]
pub fn at_most(value: usize, limit: usize) -> usize {
    let mut value = value;
    // SAFETY: the instructions touch only their own registers.
    unsafe {
        core::arch::asm!(
            "if {value} <= {limit} goto +1",
            "{value} = {limit}",
            value = inout(reg) value,
            limit = in(reg) limit,
            options(pure, nomem, nostack),
        );
    }
    value
}
