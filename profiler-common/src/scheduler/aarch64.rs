use super::WaitClass;

/// `syscallno` in `pt_regs`, which has 32 bits. It is negative outside a system call.
pub const SYSTEM_CALL_REGISTER: usize = 35;

/// How to find the preemption count, which tells an interrupt from the task that it interrupted.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Interrupts {
    /// In `task_struct`.
    pub count_offset: u64,
    /// The count's bits that stand for hardware interrupts.
    pub hardware_mask: u64,
}

pub const CALLS: &[(WaitClass, &[usize])] = &[
    // io_getevents, epoll_pwait, pselect6, ppoll, io_pgetevents, io_uring_enter, epoll_pwait2
    (WaitClass::Poll, &[4, 22, 72, 73, 292, 426, 441]),
    // nanosleep, clock_nanosleep
    (WaitClass::Sleep, &[101, 115]),
    // fcntl, flock, futex, semtimedop, semop, futex_waitv, futex_wait
    (WaitClass::Lock, &[25, 32, 98, 192, 193, 449, 455]),
    // read, readv, pread64, preadv, mq_timedreceive, msgrcv, recvfrom, recvmsg, recvmmsg, preadv2
    (WaitClass::Read, &[63, 65, 67, 69, 183, 188, 207, 212, 243, 286]),
    // write, writev, pwrite64, pwritev, sendfile, splice, mq_timedsend, msgsnd, sendto, sendmsg,
    // sendmmsg, pwritev2
    (WaitClass::Write, &[64, 66, 68, 70, 71, 76, 182, 189, 206, 211, 269, 287]),
    // accept, connect, accept4
    (WaitClass::Connect, &[202, 203, 242]),
    // sync, fsync, fdatasync, sync_file_range, msync, syncfs
    (WaitClass::Sync, &[81, 82, 83, 84, 227, 267]),
    // waitid, clone, wait4, clone3
    (WaitClass::Child, &[95, 220, 260, 435]),
    // rt_sigsuspend, rt_sigtimedwait
    (WaitClass::Signal, &[133, 137]),
];
