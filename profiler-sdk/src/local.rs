//! Where each thread keeps its [`Thread`]. It has no destructor, so it works while the thread ends.

use crate::thread::Thread;

/// In a shared library, `thread_local!` calls `__tls_get_addr` through the PLT, which takes longer
/// than an activity does. A TLS descriptor is quicker, and stable Rust cannot ask for one.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[allow(named_asm_labels, reason = "`.ifndef` and the group leave one definition in each file")]
pub fn of_this_thread() -> *mut Thread {
    let address;
    // SAFETY: this is the psABI's sequence for a descriptor. It may change more registers than the
    // psABI says, since glibc's slow path did so before 2.40.
    unsafe {
        std::arch::asm!(
            ".ifndef phaseprof_thread_v1",
            r#".pushsection .tbss.phaseprof_thread_v1, "awTG", @nobits, phaseprof_thread_v1, comdat"#,
            ".weak phaseprof_thread_v1",
            ".hidden phaseprof_thread_v1",
            ".balign 8",
            "phaseprof_thread_v1: .zero {bytes}",
            ".popsection",
            ".endif",
            "leaq phaseprof_thread_v1@tlsdesc(%rip), %rax",
            "call *phaseprof_thread_v1@tlscall(%rax)",
            "addq %fs:0, %rax",
            bytes = const size_of::<Thread>(),
            out("rax") address,
            clobber_abi("C"),
            options(att_syntax),
        );
    }
    address
}

#[cfg(not(target_arch = "x86_64"))]
#[inline]
pub fn of_this_thread() -> *mut Thread {
    use std::cell::Cell;
    // SAFETY: all zeros is a `Thread`.
    thread_local!(static THREAD: Cell<Thread> = const { Cell::new(unsafe { std::mem::zeroed() }) });
    THREAD.with(Cell::as_ptr)
}
