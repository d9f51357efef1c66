//! Who is waking a thread.
//!
//! The current task is the waker only outside interrupts. A packet on loopback or a veth is queued
//! by its sender and delivered by a soft interrupt, so it is followed from the one to the other.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::scheduler::{Interrupts, Waker, waker};

use crate::task::Task;
use crate::{arch, maps};

const SERVING_SOFT_INTERRUPT: u64 = 0x100;
/// Stand for a sender, where a process's id does otherwise.
const NOBODY: u64 = 0;
const KERNEL_THREAD: u64 = 1 << 32;
const PROCESS: u64 = 2 << 32;

#[repr(C)]
struct Cpu {
    /// The address of its preemption count, or 0 until first needed.
    count_at: u64,
    /// The packet that was last queued here, and by whom.
    packet: u64,
    queued_by: u64,
    /// The sender of the packet that is being delivered.
    delivering_for: u64,
}

#[btf_map]
static WAKING_CPU: PerCpuArray<Cpu, 1> = PerCpuArray::new();

#[inline(always)]
fn cpu<'a>() -> Option<&'a mut Cpu> {
    maps::entry(WAKING_CPU.get_ptr_mut(0))
}

#[inline(always)]
pub fn of(woken_pid: u32, interrupts: &Interrupts) -> Waker {
    let actor = cpu().map_or(NOBODY, |cpu| actor(cpu, interrupts, cpu.delivering_for));
    let (pid, nameless) = (actor as u32, |kind| Waker { image: 0, pid: 0, kind });
    match actor {
        NOBODY => nameless(waker::UNKNOWN),
        KERNEL_THREAD => nameless(waker::KERNEL),
        _ if pid == woken_pid => nameless(waker::SAME_PROCESS),
        _ => match maps::process(pid) {
            Some(process) => Waker { image: process.image, pid, kind: waker::PROCESS },
            None => nameless(waker::PROCESS),
        },
    }
}

/// On whose behalf this CPU is running.
#[inline(always)]
fn actor(cpu: &mut Cpu, interrupts: &Interrupts, in_soft_interrupt: u64) -> u64 {
    let task = Task::current();
    let Some(count) = arch::preemption_count(&mut cpu.count_at, interrupts).map(u64::from) else {
        return NOBODY;
    };
    if count & interrupts.hardware_mask != 0 {
        NOBODY
    } else if count & SERVING_SOFT_INTERRUPT != 0 {
        in_soft_interrupt
    } else if task.is_kernel_thread() {
        KERNEL_THREAD
    } else {
        PROCESS | u64::from(task.pid())
    }
}

#[btf_tracepoint(function = "netif_rx")]
fn on_packet_sent(ctx: BtfTracePointContext) -> u32 {
    if let (Some(control), Some(cpu)) = (super::control(), cpu()) {
        // A packet that a bridge passes on is still its sender's, and one that answers it is not.
        let packet = ctx.arg::<*const u8>(0) as u64;
        let forwarded_for = if packet == cpu.packet { cpu.delivering_for } else { NOBODY };
        (cpu.queued_by, cpu.packet) = (actor(cpu, &control.interrupts, forwarded_for), packet);
    }
    0
}

#[btf_tracepoint(function = "netif_receive_skb")]
fn on_packet(ctx: BtfTracePointContext) -> u32 {
    if let Some(cpu) = cpu() {
        let is_queued = ctx.arg::<*const u8>(0) as u64 == cpu.packet;
        cpu.delivering_for = if is_queued { cpu.queued_by } else { NOBODY };
        cpu.queued_by = NOBODY;
    }
    0
}

#[btf_tracepoint(function = "softirq_exit")]
fn on_softirq_exit(_: BtfTracePointContext) -> u32 {
    if let Some(cpu) = cpu() {
        cpu.delivering_for = NOBODY;
    }
    0
}
