//! The user who called `sudo`.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::CommandExt as _;
use std::process::Command;

const MAX_GROUPS: usize = 65536;

#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub uid: u32,
    pub gid: u32,
}

impl Caller {
    /// `None` unless we are root on someone else's behalf.
    pub fn of_sudo() -> Option<Self> {
        let id = |name| std::env::var(name).ok()?.parse().ok();
        let caller = Self { uid: id("SUDO_UID")?, gid: id("SUDO_GID")? };
        (caller.uid != 0 && rustix::process::geteuid().is_root()).then_some(caller)
    }

    /// Gives the command the caller's ids, groups, name and home.
    pub fn impersonate(self, command: &mut Command) {
        let mut groups = vec![self.gid];
        // SAFETY: all zeros is a valid `passwd`. Its strings point into `buffer`, which outlives them,
        // and `getgrouplist` writes no more than `count` groups.
        unsafe {
            let (mut entry, mut buffer) = (std::mem::zeroed::<libc::passwd>(), vec![0; 1 << 16]);
            let mut found = std::ptr::null_mut();
            libc::getpwuid_r(self.uid, &mut entry, buffer.as_mut_ptr(), buffer.len(), &mut found);
            if !found.is_null() {
                let text = |string| OsStr::from_bytes(CStr::from_ptr(string).to_bytes());
                command.env("HOME", text(entry.pw_dir));
                command.env("USER", text(entry.pw_name)).env("LOGNAME", text(entry.pw_name));
                let mut count = MAX_GROUPS as i32;
                groups.resize(MAX_GROUPS, 0);
                let listed =
                    libc::getgrouplist(entry.pw_name, self.gid, groups.as_mut_ptr(), &mut count);
                groups.truncate(listed.max(1) as usize);
            }
        }
        // SAFETY: the three calls are safe between fork and exec, and `groups` is as long as it is said to be.
        unsafe {
            command.pre_exec(move || {
                let failed = libc::setgroups(groups.len(), groups.as_ptr()) != 0
                    || libc::setgid(self.gid) != 0
                    || libc::setuid(self.uid) != 0;
                if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
            });
        }
    }
}
