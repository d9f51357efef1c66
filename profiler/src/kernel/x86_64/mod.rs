//! The compiled programs, and what they must be told of an x86-64 kernel.

use profiler_common::scheduler::Interrupts;

use super::btf::Btf;
use crate::host::kernel_symbols;

/// `profiler-ebpf`, as `cargo xtask bpf` builds it. It is committed, so that installing the agent
/// needs no BPF toolchain.
pub static PROGRAMS: &[u8] = aya::include_bytes_aligned!("programs.bpf.o");

/// See [`profiler_common::settings::Settings::registers_in_stack`].
pub fn registers_in_stack(btf: &Btf) -> Option<u32> {
    // A task's stack is as large as that of interrupts. Kernels that can use FRED leave room at its top.
    let top = btf.size_of("irq_stack")? - btf.size_of("fred_info").unwrap_or(0);
    Some(top - btf.size_of("pt_regs")?)
}

pub fn interrupts(btf: &Btf) -> Option<Interrupts> {
    let [count, run_queue] = per_cpu_places(btf)?;
    let fair_queue =
        btf.offset_of("task_struct", "se")? + btf.offset_of("sched_entity", "cfs_rq")?;
    Some(Interrupts {
        fair_queue_offset: fair_queue.into(),
        run_queue_offset: btf.offset_of("cfs_rq", "rq")?.into(),
        count_distance: count.wrapping_sub(run_queue),
        hardware_mask: btf.hardware_interrupt_mask(),
    })
}

/// Of the preemption count and the run queue.
fn per_cpu_places(btf: &Btf) -> Option<[u64; 2]> {
    // Kernels built with a pahole before 1.22 have no variables in their BTF.
    let Some(run_queue) = btf.per_cpu_offset("runqueues") else {
        return kernel_symbols::addresses_of(["__preempt_count", "runqueues"]);
    };
    // From Linux 6.2 to 6.14 the count is a member of `pcpu_hot`.
    let count = btf.per_cpu_offset("__preempt_count").or_else(|| {
        Some(btf.per_cpu_offset("pcpu_hot")? + btf.offset_of("pcpu_hot", "preempt_count")?)
    })?;
    Some([count, run_queue].map(u64::from))
}
