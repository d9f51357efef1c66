//! Builds for arm64 on x86-64. The standard library is built too, from its source, as for BPF.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result};
use profiler_tests::architecture::Architecture;
use profiler_tests::process::stdout_of;
use profiler_tests::{tools, workspace};

use crate::package::portable;
use crate::shell;

const TARGET: &str = "aarch64-unknown-linux-gnu";
/// For cargo, and for maturin.
pub const FLAGS: [&str; 3] = ["--target", TARGET, "-Zbuild-std"];

/// Its folder, and its version.
pub fn compiler() -> Result<(PathBuf, String)> {
    let rustc = |flags: &[&str]| stdout_of(Command::new("rustc").args(flags));
    let version = rustc(&["-V"]).split(' ').nth(1).context("rustc's version")?.to_owned();
    Ok((rustc(&["--print", "sysroot"]).trim().into(), version))
}

/// rustup's component, or where rustup cannot get it, conda-forge's build of the same.
pub fn library_source(sysroot: &Path, version: &str) -> PathBuf {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let name = format!("rust-src-{version}");
    let rustup_adds = || {
        let output = Command::new("rustup").args(["component", "add", "rust-src"]).output();
        output.is_ok_and(|output| output.status.success())
    };
    if sysroot.join(LIBRARY).exists() || (!tools::cache().join(&name).exists() && rustup_adds()) {
        return sysroot.join(LIBRARY);
    }
    tools::conda(&name, &["--no-deps", &format!("rust-src={version}")]).join(LIBRARY)
}

/// Gives a command the environment that [`FLAGS`] need.
pub fn prepare(command: &mut Command) -> Result<()> {
    let (sysroot, version) = compiler()?;
    command
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library_source(&sysroot, &version));
    command.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", Architecture::Arm64.tool("gcc"));
    Ok(())
}

fn cargo(arguments: &[&str]) -> Result<Command> {
    let mut command = shell::cargo(arguments);
    prepare(command.args(FLAGS).args(["--locked", "--target-dir", "target/arm64"]))?;
    Ok(command)
}

pub fn lint() -> Result<()> {
    // The dependencies' C is compiled even for a check.
    shell::run(cargo(&["clippy"])?.env("CFLAGS", "-O0").args(["--", "-D", "warnings"]))
}

pub const PROGRAM: [&str; 2] = ["-p=profiler", "--bin=phaseprof"];
pub const LIBRARY: [&str; 2] = ["-p=profiler-sdk", "--lib"];

/// Links it with the old glibc, and gives its folder.
pub fn build(part: [&str; 2], is_release: bool) -> Result<PathBuf> {
    let flags =
        portable::c_flags(Architecture::Arm64).into_iter().map(|it| format!("-Clink-arg={it}"));
    let mut rustc = cargo(&["rustc"])?;
    rustc.args(part).args(is_release.then_some("--release"));
    shell::run(rustc.args(["--", "-Cstrip=debuginfo"]).args(flags))?;
    Ok(workspace().join("target/arm64").join(TARGET).join(if is_release {
        "release"
    } else {
        "debug"
    }))
}

/// Runs a program of either architecture on this host.
pub fn command(architecture: Architecture, program: &Path) -> Command {
    if architecture == Architecture::default() {
        return Command::new(program);
    }
    tools::apt(&["qemu-user"]);
    let mut qemu = Command::new("qemu-aarch64");
    qemu.arg("-L").arg(architecture.libraries().join("..")).arg(program);
    qemu
}
