//! The kernel programs, one file each, and what they share.
//!
//! The stack holds 512 bytes and `memcpy` is a loop over bytes, so large values live in maps and are
//! filled by helpers.
//!
//! One object serves every kernel from 5.10. What a kernel may lack is used only under a test of a
//! setting, which the verifier takes for a constant, so it never sees the other branch.
#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]

#[cfg_attr(bpf_target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(bpf_target_arch = "x86_64", path = "x86_64.rs")]
mod arch;
mod capture;
mod cgroup;
mod copier;
mod describe;
mod exec;
mod exit;
mod fork;
mod go;
mod goroutine_waits;
mod maps;
mod memory;
mod probes;
mod region;
mod registers;
mod rename;
mod repeat;
mod request;
mod runtime;
mod sample;
mod scheduler;
mod share;
mod symbol;
mod task;
mod uprobe;
mod user;
mod walk;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses an endless loop, so no program that loads can get here.
    #[allow(clippy::empty_loop)]
    loop {}
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
