//! A network namespace with only a loopback interface.

use std::fs::File;
use std::os::fd::AsRawFd as _;
use std::process::Command;

use crate::process::stdout_of;

/// While this lives, the calling thread and all that it starts have every port to themselves, and can
/// reach nothing else. So tools must be installed before.
pub struct Network {
    outer: File,
}

impl Network {
    pub fn isolate() -> Self {
        crate::tools::apt(&["busybox-static"]);
        let outer = File::open("/proc/thread-self/ns/net").expect("our network namespace");
        // SAFETY: `unshare` takes no pointer.
        assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET) }, 0, "cannot make a namespace");
        stdout_of(Command::new("busybox").args(["ip", "link", "set", "lo", "up"]));
        Self { outer }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // SAFETY: `setns` takes no pointer.
        unsafe { libc::setns(self.outer.as_raw_fd(), libc::CLONE_NEWNET) };
    }
}
