//! What the kernel programs, the agent and the library agree on. No I/O, and no allocation.
#![no_std]

pub mod allowance;
#[cfg_attr(any(target_arch = "aarch64", bpf_target_arch = "aarch64"), path = "aarch64.rs")]
#[cfg_attr(not(any(target_arch = "aarch64", bpf_target_arch = "aarch64")), path = "x86_64.rs")]
pub mod arch;
pub mod cgroup;
pub mod control;
pub mod memory;
pub mod record;
pub mod region;
pub mod request;
pub mod runtime;
pub mod scheduler;
pub mod settings;
pub mod sizes;
pub mod stack_end;
pub mod unwind;
pub mod uprobe;
