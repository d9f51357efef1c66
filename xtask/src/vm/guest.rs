//! Boots one kernel, and runs `init.sh` in it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result};

use super::kernel::{Kernel, RAM_DISK};
use crate::shell;

/// Software emulation on a busy host needs a few minutes.
const LIMIT: &str = "40m";
#[rustfmt::skip]
pub const MACHINE: [&str; 7] = ["-accel", "tcg,thread=single", "-smp", "2", "-display", "none", "-no-reboot"];
/// The guest is so slow that its kernel would lower the sampling rate.
pub const OPTIONS: &str = "quiet no_timer_check panic=-1 mitigations=off \
                           cryptomgr.notests sysctl.kernel.perf_cpu_time_max_percent=0";

/// What a guest starts from, beside its kernel.
pub struct Image {
    pub initrd: PathBuf,
    /// Only an arm64 guest has one.
    pub disk: Option<PathBuf>,
}

/// `environment` is that of `init.sh`. Gives the folder of what the guest wrote to `/out`.
pub fn run(kernel: &Kernel, image: &Image, environment: &str, folder: &Path) -> Result<PathBuf> {
    fs::create_dir_all(folder)?;
    fs::copy(&image.initrd, folder.join("initrd"))?;
    fs::copy(kernel.module(RAM_DISK), folder.join("brd.ko"))?;
    let in_folder =
        |script: &str| shell::run(Command::new("sh").current_dir(folder).args(["-c", script]));
    // The kernel unpacks one archive after another.
    if image.disk.is_some() {
        shell::run(Command::new("cp").arg("-r").arg(kernel.disk_modules()).arg(folder))?;
    }
    in_folder("find . -name '*.ko' -o -name boot | cpio --quiet -o -H newc >> initrd")?;

    let mut qemu = Command::new("timeout");
    qemu.current_dir(folder).args(["--foreground", LIMIT]);
    let devices = if let Some(disk) = &image.disk {
        File::create(folder.join("results"))?.set_len(256 << 20)?;
        qemu.args([
            "qemu-system-aarch64",
            "-M",
            "virt",
            "-cpu",
            "max,pauth-impdef=on,sve=off",
            "-m",
            "3072",
        ]);
        // The last to be named is the first that the guest finds.
        for (id, file) in
            [("results", "results".into()), ("root", format!("{},snapshot=on", disk.display()))]
        {
            qemu.args(["-drive", &format!("id={id},if=none,format=raw,cache=unsafe,file={file}")]);
            qemu.args(["-device", &format!("virtio-blk-device,drive={id}")]);
        }
        qemu.args(["-serial", "file:console"]);
        "console=ttyAMA0 RESULTS=/dev/vdb"
    } else {
        qemu.args([
            "qemu-system-x86_64",
            "-m",
            "1024",
            "-serial",
            "file:console",
            "-serial",
            "file:results",
        ]);
        "console=ttyS0 RESULTS=/dev/ttyS1"
    };
    qemu.args(MACHINE).args(["-nic", "none", "-initrd", "initrd"]);
    qemu.arg("-kernel")
        .arg(kernel.image())
        .args(["-append", &format!("{OPTIONS} {devices} {environment}")]);
    qemu.stdin(Stdio::null()).stderr(File::create(folder.join("qemu.log"))?);
    let ended = shell::run(&mut qemu);
    fs::remove_file(folder.join("initrd"))?;
    let console = || {
        ["qemu.log", "console"]
            .map(|it| fs::read_to_string(folder.join(it)).unwrap_or_default())
            .concat()
    };
    ended
        .and_then(|()| in_folder("base64 -di results | tar xmz && rm results"))
        .with_context(console)?;
    Ok(folder.join("out"))
}
