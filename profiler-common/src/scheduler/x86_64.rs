use super::WaitClass;

/// `orig_ax` in `pt_regs`. It is negative outside a system call.
pub const SYSTEM_CALL_REGISTER: usize = 15;

/// How to find the CPU's preemption count, which tells an interrupt from the task that it
/// interrupted. It lies at a fixed distance from the CPU's run queue, to which a task points.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Interrupts {
    /// Of `se.cfs_rq` in `task_struct`.
    pub fair_queue_offset: u64,
    /// Of `rq` in `cfs_rq`.
    pub run_queue_offset: u64,
    /// Added with wrapping.
    pub count_distance: u64,
    /// The count's bits that stand for hardware interrupts.
    pub hardware_mask: u64,
}

pub const CALLS: &[(WaitClass, &[usize])] = &[
    // poll, select, io_getevents, epoll_wait, pselect6, ppoll, epoll_pwait, io_pgetevents,
    // io_uring_enter, epoll_pwait2
    (WaitClass::Poll, &[7, 23, 208, 232, 270, 271, 281, 333, 426, 441]),
    // nanosleep, clock_nanosleep
    (WaitClass::Sleep, &[35, 230]),
    // semop, fcntl, flock, futex, semtimedop, futex_waitv, futex_wait
    (WaitClass::Lock, &[65, 72, 73, 202, 220, 449, 455]),
    // read, pread64, readv, recvfrom, recvmsg, msgrcv, mq_timedreceive, preadv, recvmmsg, preadv2
    (WaitClass::Read, &[0, 17, 19, 45, 47, 70, 243, 295, 299, 327]),
    // write, pwrite64, writev, sendfile, sendto, sendmsg, msgsnd, mq_timedsend, splice, pwritev,
    // sendmmsg, pwritev2
    (WaitClass::Write, &[1, 18, 20, 40, 44, 46, 69, 242, 275, 296, 307, 328]),
    // connect, accept, accept4
    (WaitClass::Connect, &[42, 43, 288]),
    // msync, fsync, fdatasync, sync, sync_file_range, syncfs
    (WaitClass::Sync, &[26, 74, 75, 162, 277, 306]),
    // clone, vfork, wait4, waitid, clone3
    (WaitClass::Child, &[56, 58, 61, 247, 435]),
    // pause, rt_sigtimedwait, rt_sigsuspend
    (WaitClass::Signal, &[34, 128, 130]),
];
