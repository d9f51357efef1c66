//! The signals that steer the agent, taken in its main loop and not in a handler.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Reload,
    Stop,
}

pub struct Signals(libc::sigset_t);

impl Signals {
    /// Threads inherit the mask, so call this before any is started.
    pub fn block() -> Self {
        // SAFETY: all zeros is a valid `sigset_t`, and each call gets a pointer to a live one.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigemptyset(&mut set);
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
                libc::sigaddset(&mut set, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            Self(set)
        }
    }

    pub fn wait(&self, time: Duration) -> Option<Signal> {
        let time =
            libc::timespec { tv_sec: time.as_secs() as i64, tv_nsec: time.subsec_nanos().into() };
        // SAFETY: both pointers are to live values, and the one for the details may be null.
        match unsafe { libc::sigtimedwait(&self.0, std::ptr::null_mut(), &time) } {
            libc::SIGHUP => Some(Signal::Reload),
            libc::SIGINT | libc::SIGTERM => Some(Signal::Stop),
            _ => None,
        }
    }
}
