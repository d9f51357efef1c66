//! What the kernel programs, the agent and the library agree on. No I/O, and no allocation.
#![no_std]

pub mod allowance;
pub mod cgroup;
pub mod control;
pub mod memory;
pub mod record;
pub mod region;
pub mod request;
pub mod runtime;
pub mod scheduler;
pub mod settings;
pub mod stack_end;
pub mod unwind;
pub mod uprobe;
mod x86_64;
