//! The kernel programs, one file each, and what they share.
//!
//! The stack holds 512 bytes and `memcpy` is a loop over bytes, so large values live in maps and are
//! filled by helpers.
#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]

mod capture;
mod describe;
mod exec;
mod exit;
mod fork;
mod maps;
mod rename;
mod sample;
mod scheduler;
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
