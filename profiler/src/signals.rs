//! Signals that a loop takes one at a time, so that no handler is needed.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Signals {
    blocked: libc::sigset_t,
    before: libc::sigset_t,
}

impl Signals {
    /// Call it before any thread is started, so that they all inherit the mask.
    pub fn block(numbers: impl IntoIterator<Item = i32>) -> Self {
        // SAFETY: all zeros is a valid set, and the calls touch only the two sets.
        unsafe {
            let mut signals = std::mem::zeroed::<Self>();
            for number in numbers {
                libc::sigaddset(&mut signals.blocked, number);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &signals.blocked, &mut signals.before);
            signals
        }
    }

    /// It may be called between fork and exec.
    pub fn unblock(&self) {
        // SAFETY: the call only reads the set.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.before, std::ptr::null_mut()) };
    }

    pub fn next(&self, limit: Duration) -> Option<libc::siginfo_t> {
        let limit =
            libc::timespec { tv_sec: limit.as_secs() as i64, tv_nsec: limit.subsec_nanos().into() };
        // SAFETY: all zeros is a valid `siginfo_t`, and the call writes only to that.
        unsafe {
            let mut info = std::mem::zeroed();
            (libc::sigtimedwait(&self.blocked, &mut info, &limit) > 0).then_some(info)
        }
    }
}
