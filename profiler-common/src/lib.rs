//! What the kernel programs, the agent and the library agree on. No I/O, and no allocation.
#![no_std]

pub mod region;
pub mod stack_end;
