//! Makes aya's loader without its copy of the kernel's types.
//!
//! The only constructor parses all of those, which takes a tenth of the agent's start and 20 MiB, and is of no
//! use to us. It does without them if their file cannot be opened. So it runs on a thread that can open no file.

use std::{io, thread};

use aya::EbpfLoader;
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};

pub fn without_kernel_types<'a>() -> io::Result<EbpfLoader<'a>> {
    let new_loader = || {
        forbid_opening();
        let mut loader = EbpfLoader::new();
        loader.btf(None);
        loader
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, new_loader)?;
        thread.join().map_err(|_| io::ErrorKind::Other.into())
    })
}

/// For this thread alone. Where the kernel has no seccomp, nothing is forbidden.
fn forbid_opening() {
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        // The number of the system call comes first.
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_openat as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOENT as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let _ = rustix::thread::set_no_new_privs(true);
    // SAFETY: the kernel copies the program, which outlives the call.
    unsafe {
        libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as libc::c_ulong, &program)
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_thread_that_asks_loses_its_files() {
        let can_read = || aya::Btf::from_sys_fs().is_ok();
        assert!(!thread::spawn(move || (forbid_opening(), can_read()).1).join().unwrap());
        assert!(can_read());
    }
}
