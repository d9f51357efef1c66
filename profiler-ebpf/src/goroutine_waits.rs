//! A goroutine's waits cause no event in the kernel, so uprobes stand around the calls that park it.
//!
//! Its stack is taken when it goes on. The wait's length is known by then, so rare long waits have a
//! quota apart from the short ones at their place.

use aya_ebpf::btf_maps::LruHashMap;
use aya_ebpf::macros::{btf_map, uprobe};
use aya_ebpf::programs::ProbeContext;
use profiler_common::record::{Header, kind};
use profiler_common::runtime::mix;
use profiler_common::scheduler::WaitClass;
use profiler_common::unwind::SavedRegisters;

use crate::scheduler::thinning::{self, PLACES, STACKS};
use crate::task::Task;
use crate::{maps, sample, user};

/// The stacks in an epoch: of one place and order of length, and on one CPU.
const QUOTAS: (u32, u32) = (64, 512);
const UNDRAWN: u32 = u32::MAX;

#[repr(C)]
#[derive(Clone, Copy)]
struct Parked {
    since_ns: u64,
    place: u64,
    class: u32,
    /// 0 if the wait is not taken.
    stride: u32,
}

/// By process and `g`. The agent sizes it.
#[btf_map]
static GOROUTINES: LruHashMap<[u64; 2], Parked, 1> = LruHashMap::new();

#[uprobe]
fn on_go_lock(_: ProbeContext) -> u32 {
    park(WaitClass::Lock)
}

#[uprobe]
fn on_go_poll(_: ProbeContext) -> u32 {
    park(WaitClass::Poll)
}

#[uprobe]
fn on_go_sleep(_: ProbeContext) -> u32 {
    park(WaitClass::Sleep)
}

/// Another goroutine, or the scheduler, is ending the wait of the function's first argument.
#[uprobe]
fn on_go_ready(_: ProbeContext) -> u32 {
    take(SavedRegisters::GO_ARGUMENT, kind::WAKER);
    0
}

#[uprobe]
fn on_go_resume(_: ProbeContext) -> u32 {
    take(SavedRegisters::GO_G, kind::TASK_WAITED);
    0
}

#[inline(always)]
fn park(class: WaitClass) -> u32 {
    let (task, registers) = (Task::current(), Task::current().user_registers());
    let goroutine = registers.get(SavedRegisters::GO_G);
    // A `g` has its stack's top in its second word. Stacks that are equally deep are mostly the same.
    let place = mix(registers.ip(), user::word(goroutine + 8).wrapping_sub(registers.sp()));
    let parked = Parked { since_ns: maps::now(), place, class: class as u32, stride: UNDRAWN };
    let _ = GOROUTINES.insert([task.pid().into(), goroutine], parked, 0);
    0
}

#[inline(always)]
fn take(register: usize, kind: u32) -> Option<()> {
    let (task, time_ns) = (Task::current(), maps::now());
    let pid = task.pid();
    let key = [pid.into(), task.user_registers().get(register)];
    let entry = maps::entry(GOROUTINES.get_ptr_mut(key))?;
    if entry.stride == UNDRAWN {
        entry.stride = draw(entry, time_ns);
    }
    let Parked { since_ns, class, stride, .. } = *entry;
    if kind == kind::TASK_WAITED {
        let _ = GOROUTINES.remove(key);
    }
    let process = maps::process(pid)?;
    let plan = maps::plan_of(pid, process);
    let is_wanted = kind == kind::TASK_WAITED || class == WaitClass::Lock as u32;
    if stride == 0 || !is_wanted || !maps::is_sampled(process, plan, time_ns) {
        return None;
    }
    let Some((room, capture)) = sample::take_second_room() else {
        maps::count(|counters| &mut counters.task_waits_missed);
        return None;
    };
    capture.begin(
        room,
        Header { kind, pid, time_ns, image: process.image },
        task,
        process,
        stride.into(),
    );
    (capture.sample.activation, capture.sample.wait_class) = (0, class as u8);
    (capture.sample.wait_began_ns, capture.sample.waiter_tid) = (since_ns, 0);
    capture.add_request(plan);
    let urgency = capture.add_user_stack(task, process, plan);
    maps::send_sample(capture, urgency);
    capture.is_taken = 0;
    Some(())
}

#[inline(always)]
fn draw(parked: &Parked, time_ns: u64) -> u32 {
    let length_ns = time_ns.saturating_sub(parked.since_ns);
    let order = [30_000, 1_000_000, 30_000_000].iter().filter(|it| length_ns > **it).count();
    let place = mix(parked.place, order as u64) as u32 % PLACES;
    match thinning::draw(place, QUOTAS.0, time_ns) {
        0 => 0,
        stride if order == 3 && stride == 1 => 1,
        stride => stride * thinning::draw(STACKS, QUOTAS.1, time_ns),
    }
}
