//! Installs the outside programs that a test or a task needs, the first time that it needs them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::architecture::Architecture;
use crate::process::stdout_of;

/// Installed tools outlive a checkout, since some take minutes to get.
pub fn cache() -> PathBuf {
    let home = || PathBuf::from(std::env::var_os("HOME").expect("HOME is set")).join(".cache");
    let folder = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
    let folder = folder.join("phaseprof-tools");
    fs::create_dir_all(&folder).expect("a cache folder");
    folder
}

fn lock(name: &str) -> File {
    let file = File::create(cache().join(format!("{name}.lock"))).expect("a lock file");
    file.lock().expect("a lock");
    file
}

/// A folder in the cache, which `install` fills unless an earlier call has.
pub fn installed(name: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let _lock = lock(name);
    let (folder, done) = (cache().join(name), cache().join(format!("{name}.done")));
    if !done.exists() || !folder.exists() {
        eprintln!("installing {name}");
        let _ = fs::remove_dir_all(&folder);
        install(&folder);
        fs::write(done, "").expect("a stamp");
    }
    folder
}

/// Installs Debian packages. A server's package does not get to start its service.
pub fn apt(packages: &[&str]) {
    let is_missing = |package: &&&str| {
        let status =
            Command::new("dpkg-query").args(["-Wf", "${db:Status-Status}", package]).output();
        !status.is_ok_and(|status| status.stdout == b"installed")
    };
    let missing: Vec<&&str> = packages.iter().filter(is_missing).collect();
    if missing.is_empty() {
        return;
    }
    let _lock = lock("apt");
    eprintln!("installing {missing:?}");
    let apt_get = || {
        let mut command = Command::new("apt-get");
        command.args(["-qq", "-y", "-o", "DPkg::Lock::Timeout=600"]);
        // With no run level, `invoke-rc.d` starts nothing.
        command.env("DEBIAN_FRONTEND", "noninteractive").env("RUNLEVEL", "1");
        command
    };
    stdout_of(apt_get().arg("update"));
    stdout_of(apt_get().args(["install", "--no-install-recommends"]).args(missing));
}

/// A conda-forge environment. Its programs are in `bin`. `arguments` are packages, or flags.
pub fn conda(name: &str, arguments: &[&str]) -> PathBuf {
    installed(name, |folder| {
        assert!(
            Command::new("micromamba").arg("--version").output().is_ok(),
            "{name} comes from conda-forge: put micromamba on the PATH and try again"
        );
        let create = ["create", "-qy", "--override-channels", "-c", "conda-forge", "-p"];
        stdout_of(Command::new("micromamba").args(create).arg(folder).args(arguments));
    })
}

/// That of Debian 10 and RHEL 8.
pub const OLD_GLIBC: &str = "2.28";

/// The root of a system that has it, with which packages are linked.
pub fn old_glibc(architecture: Architecture) -> PathBuf {
    let platform = ["64", "aarch64"][architecture as usize];
    let (glibc, headers) = (
        format!("sysroot_linux-{platform}={OLD_GLIBC}"),
        format!("kernel-headers_linux-{platform}=4.18"),
    );
    conda(&format!("glibc-{OLD_GLIBC}-{}", architecture.debian()), &["--no-deps", &glibc, &headers])
        .join(format!("{}-conda-linux-gnu/sysroot", architecture.kernel()))
}

/// A Python virtual environment. Its programs are in `bin`.
pub fn pip(name: &str, packages: &[&str]) -> PathBuf {
    installed(name, |folder| {
        apt(&["python3", "python3-venv"]);
        stdout_of(Command::new("/usr/bin/python3").args(["-m", "venv"]).arg(folder));
        stdout_of(Command::new(folder.join("bin/pip")).args(["install", "-q"]).args(packages));
    })
}
