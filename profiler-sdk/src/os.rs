//! Every system call that the library makes.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;

/// The time on `CLOCK_MONOTONIC`, in nanoseconds: the clock of samples and markers.
#[inline]
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn page_size() -> usize {
    // SAFETY: the call only reads what the kernel gave the program at its start.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

pub fn thread_id() -> u32 {
    // SAFETY: the call takes no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub fn process_id() -> u32 {
    // SAFETY: the call takes no arguments.
    unsafe { libc::getpid() as u32 }
}

/// Unlike libc's `nanosleep`, this is no point at which the thread can be cancelled.
pub fn sleep_briefly() {
    let time = libc::timespec { tv_sec: 0, tv_nsec: 50_000 };
    // SAFETY: the call only reads `time`.
    unsafe { libc::syscall(libc::SYS_nanosleep, &raw const time, 0_usize) };
}

/// Has the calling thread run `farewell` when it ends. The library stays loaded until then.
#[cfg(target_env = "gnu")]
pub fn at_thread_exit(farewell: extern "C" fn(*mut c_void), argument: *mut c_void) {
    unsafe extern "C" {
        static __dso_handle: u8;
        fn __cxa_thread_atexit_impl(
            run: extern "C" fn(*mut c_void),
            argument: *mut c_void,
            library: *const u8,
        ) -> c_int;
    }
    // SAFETY: this is how C++ registers the destructor of a thread's variable.
    unsafe { __cxa_thread_atexit_impl(farewell, argument, &raw const __dso_handle) };
}

#[cfg(not(target_env = "gnu"))]
pub fn at_thread_exit(farewell: extern "C" fn(*mut c_void), argument: *mut c_void) {
    struct Farewell(extern "C" fn(*mut c_void), *mut c_void);
    impl Drop for Farewell {
        fn drop(&mut self) {
            self.0(self.1);
        }
    }
    thread_local!(static FAREWELL: std::cell::OnceCell<Farewell> = const { std::cell::OnceCell::new() });
    let _ = FAREWELL.try_with(|it| {
        it.get_or_init(|| Farewell(farewell, argument));
    });
}

/// Whether this process has no thread of that id.
pub fn has_ended(tid: u32) -> bool {
    // SAFETY: signal 0 is not delivered, and the pointer is to this thread's `errno`.
    unsafe {
        libc::syscall(libc::SYS_tgkill, process_id(), tid, 0) != 0
            && *libc::__errno_location() == libc::ESRCH
    }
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
pub fn map_sealed(name: &CStr, len: usize) -> Option<*mut u8> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls get a valid `rlimit`, a terminated name, and a descriptor that is ours.
    unsafe {
        // A file that grows past this limit ends the process with `SIGXFSZ`.
        if libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) != 0 || limit.rlim_cur < len as u64 {
            return None;
        }
        let create = |flags: u32| {
            let flags = flags | libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
            Some(libc::syscall(libc::SYS_memfd_create, name.as_ptr(), flags)).filter(|it| *it >= 0)
        };
        // Hardened hosts can demand this flag, and kernels before 6.3 refuse it.
        let file = create(libc::MFD_NOEXEC_SEAL).or_else(|| create(0))?;
        let is_sized = libc::syscall(libc::SYS_ftruncate, file, len) == 0;
        let start = is_sized.then(|| map(len, libc::MAP_SHARED, file as c_int)).flatten();
        let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_FUTURE_WRITE;
        libc::syscall(libc::SYS_fcntl, file, libc::F_ADD_SEALS, seals | libc::F_SEAL_SEAL);
        libc::syscall(libc::SYS_close, file);
        start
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
