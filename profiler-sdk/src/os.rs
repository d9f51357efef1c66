//! Every system call that the library makes.

use std::ffi::{CStr, c_int};
use std::os::fd::{AsRawFd as _, FromRawFd as _, OwnedFd};
use std::ptr::null_mut;

/// The time on `CLOCK_MONOTONIC`, in nanoseconds: the clock of samples and markers.
#[inline]
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn thread_id() -> u32 {
    // SAFETY: the call takes no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Whether this process has no thread of that id.
pub fn has_ended(tid: u32) -> bool {
    // SAFETY: signal 0 is not delivered.
    let result = unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), tid, 0) };
    result != 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}

pub fn is_switched_on(variable: &CStr) -> bool {
    // SAFETY: `getenv` gives null or a string. Unlike `std::env` it takes no lock, which a thread
    // that a fork left behind could hold.
    unsafe {
        let value = libc::getenv(variable.as_ptr());
        !value.is_null() && !matches!(CStr::from_ptr(value).to_bytes(), b"" | b"0")
    }
}

/// An annotation may stand between a failed call and the look at its `errno`.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the pointer is to this thread's `errno`.
    let saved = unsafe { *libc::__errno_location() };
    let result = work();
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = saved };
    result
}

/// Gives the thread another name, and then its own again.
pub fn flash_thread_name(name: &[u8; 16]) {
    let mut own = [0_u8; 16];
    // SAFETY: both buffers have the 16 bytes that the kernel reads or writes.
    unsafe {
        if libc::prctl(libc::PR_GET_NAME, own.as_mut_ptr()) == 0 {
            libc::prctl(libc::PR_SET_NAME, name.as_ptr());
            libc::prctl(libc::PR_SET_NAME, own.as_ptr());
        }
    }
}

fn map(len: usize, flags: c_int, descriptor: c_int) -> Option<*mut u8> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the kernel chooses the address, so no memory is replaced.
    let start = unsafe { libc::mmap(null_mut(), len, access, flags, descriptor, 0) };
    (start != libc::MAP_FAILED).then_some(start.cast())
}

pub fn map_private(len: usize) -> Option<*mut u8> {
    map(len, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1)
}

/// Maps a new memfd, which nothing but this mapping can change from then on.
pub fn map_sealed(name: &str, len: usize) -> Option<*mut u8> {
    let mut terminated = [0_u8; 32];
    terminated[..name.len()].copy_from_slice(name.as_bytes());
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls get a valid `rlimit`, a terminated name, and a descriptor that is ours.
    unsafe {
        // A file that grows past this limit ends the process with `SIGXFSZ`.
        if libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) != 0 || limit.rlim_cur < len as u64 {
            return None;
        }
        let create = |flags: u32| {
            let flags = flags | libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
            let descriptor = libc::syscall(libc::SYS_memfd_create, terminated.as_ptr(), flags);
            (descriptor >= 0).then(|| OwnedFd::from_raw_fd(descriptor as c_int))
        };
        // Hardened hosts can demand this flag, and kernels before 6.3 refuse it.
        let file = create(libc::MFD_NOEXEC_SEAL).or_else(|| create(0))?;
        if libc::ftruncate(file.as_raw_fd(), len as libc::off_t) != 0 {
            return None;
        }
        let start = map(len, libc::MAP_SHARED, file.as_raw_fd())?;
        let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_FUTURE_WRITE;
        libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals | libc::F_SEAL_SEAL);
        Some(start)
    }
}

/// `advice` must be one that leaves this process's memory as it is.
pub fn advise(start: *mut u8, len: usize, advice: c_int) -> bool {
    // SAFETY: such advice changes nothing that Rust can see.
    unsafe { libc::madvise(start.cast(), len, advice) == 0 }
}

/// # Safety
/// Nothing may use the memory afterwards.
pub unsafe fn unmap(start: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(start.cast(), len) };
}
