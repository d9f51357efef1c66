//! Builds the guest's files, and runs `init.sh` in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result};
use profiler_tests::process::stdout_of;
use profiler_tests::{phaseprof_path, workload};

use super::kernel::Kernel;
use crate::shell;

/// Software emulation on a busy host needs a few minutes.
const LIMIT: &str = "20m";

/// Gives the folder of what the guest wrote to `/out`.
pub fn run(kernel: &Kernel, folder: &Path) -> Result<PathBuf> {
    let root = folder.join("root");
    fill(&root, kernel)?;
    let pack = "chmod +x init && find . | cpio --quiet -o -H newc > ../initrd";
    shell::run(Command::new("sh").current_dir(&root).args(["-c", pack]))?;

    let mut qemu = Command::new("timeout");
    qemu.current_dir(folder).args([
        "--foreground",
        LIMIT,
        "qemu-system-x86_64",
        "-smp",
        "2",
        "-m",
        "1024",
    ]);
    qemu.args(["-display", "none", "-nic", "none", "-no-reboot", "-initrd", "initrd"]);
    qemu.args(["-serial", "file:console", "-serial", "file:results", "-kernel"])
        .arg(kernel.image());
    // Emulated interrupts are so slow that the kernel would lower the sampling rate.
    qemu.args([
        "-append",
        "console=ttyS0 quiet no_timer_check panic=-1 sysctl.kernel.perf_cpu_time_max_percent=0",
    ]);
    let console = || fs::read_to_string(folder.join("console")).unwrap_or_default();
    shell::run(qemu.stdin(Stdio::null())).with_context(console)?;
    let unpack = "base64 -di results | tar xz";
    shell::run(Command::new("sh").current_dir(folder).args(["-c", unpack]))
        .with_context(console)?;
    Ok(folder.join("out"))
}

fn fill(root: &Path, kernel: &Kernel) -> Result<()> {
    let bin = root.join("bin");
    fs::create_dir_all(&bin)?;
    fs::write(root.join("init"), include_str!("init.sh"))?;
    fs::write(root.join("brd.ko"), kernel.ram_disk_module()?)?;
    fs::copy("/bin/busybox", bin.join("busybox"))?;
    // Debian's busybox has neither unwind tables nor frame pointers.
    fs::copy("/bin/dd", bin.join("gnu-dd"))?;
    shell::run(Command::new("strip").arg("-o").arg(bin.join("phaseprof")).arg(phaseprof_path()))?;
    workload::compile("steps.c", &bin.join("steps"), &[]);
    workload::compile_annotated("record/annotated.c", &bin.join("annotated"), &[]);
    workload::compile_annotated("scheduling.c", &bin.join("scheduling"), &[]);
    for program in fs::read_dir(&bin)? {
        let libraries = stdout_of(Command::new("ldd").arg(program?.path()));
        for library in libraries.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
            fs::create_dir_all(root.join(library).parent().context("a library's folder")?)?;
            fs::copy(Path::new("/").join(library), root.join(library))?;
        }
    }
    Ok(())
}
