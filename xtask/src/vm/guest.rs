//! Boots one kernel, and runs `init.sh` in it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result};

use super::kernel::{Kernel, RAM_DISK};
use crate::shell;

/// Software emulation on a busy host needs a few minutes.
const LIMIT: &str = "20m";
#[rustfmt::skip]
pub const MACHINE: [&str; 7] = ["-accel", "tcg,thread=single", "-smp", "2", "-display", "none", "-no-reboot"];
/// The guest is so slow that its kernel would lower the sampling rate.
pub const OPTIONS: &str = "console=ttyS0 quiet no_timer_check panic=-1 mitigations=off \
                           cryptomgr.notests sysctl.kernel.perf_cpu_time_max_percent=0";

/// `environment` is that of `init.sh`. Gives the folder of what the guest wrote to `/out`.
pub fn run(kernel: &Kernel, image: &Path, environment: &str, folder: &Path) -> Result<PathBuf> {
    fs::create_dir_all(folder)?;
    fs::copy(image, folder.join("initrd"))?;
    fs::copy(kernel.module(RAM_DISK), folder.join("brd.ko"))?;
    let in_folder =
        |script: &str| shell::run(Command::new("sh").current_dir(folder).args(["-c", script]));
    // The kernel unpacks one archive after another.
    in_folder("echo brd.ko | cpio --quiet -o -H newc >> initrd")?;

    let mut qemu = Command::new("timeout");
    qemu.current_dir(folder).args(["--foreground", LIMIT, "qemu-system-x86_64"]);
    qemu.args(MACHINE).args(["-m", "1024", "-nic", "none"]);
    qemu.args(["-serial", "file:console", "-serial", "file:results", "-initrd", "initrd"]);
    qemu.arg("-kernel").arg(kernel.image()).args(["-append", &format!("{OPTIONS} {environment}")]);
    qemu.stdin(Stdio::null()).stderr(File::create(folder.join("qemu.log"))?);
    let ended = shell::run(&mut qemu);
    fs::remove_file(folder.join("initrd"))?;
    let console = || {
        ["qemu.log", "console"]
            .map(|it| fs::read_to_string(folder.join(it)).unwrap_or_default())
            .concat()
    };
    ended.and_then(|()| in_folder("base64 -di results | tar xmz")).with_context(console)?;
    Ok(folder.join("out"))
}
