//! The compiled programs, and what they must be told of an arm64 kernel.

use profiler_common::scheduler::Interrupts;

use super::btf::Btf;

/// `profiler-ebpf`, as `cargo xtask bpf` builds it. It is committed, so that installing the agent
/// needs no BPF toolchain.
pub static PROGRAMS: &[u8] = aya::include_bytes_aligned!("programs.bpf.o");

/// See [`profiler_common::settings::Settings::registers_in_stack`].
pub fn registers_in_stack(btf: &Btf) -> Option<u32> {
    // A task's stack has 16 KiB, or one page where that is more.
    let usual = (rustix::param::page_size() as u32).max(16 << 10);
    Some(btf.size_of("thread_union").unwrap_or(usual) - btf.size_of("pt_regs")?)
}

pub fn interrupts(btf: &Btf) -> Option<Interrupts> {
    let count = btf.offset_of("task_struct", "thread_info")?
        + btf.offset_of("thread_info", "preempt_count")?;
    Some(Interrupts { count_offset: count.into(), hardware_mask: btf.hardware_interrupt_mask() })
}
