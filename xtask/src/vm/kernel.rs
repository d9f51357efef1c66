//! A Debian kernel, unpacked and not installed.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context as _, Result};
use profiler_tests::process::stdout_of;
use profiler_tests::tools;

pub struct Kernel {
    pub release: String,
    folder: PathBuf,
}

impl Kernel {
    /// The newest cloud kernel of a series such as `6.1`.
    pub fn fetch(series: &str) -> Result<Self> {
        tools::apt(&["qemu-system-x86", "busybox", "cpio", "xz-utils"]);
        let pattern =
            format!("^linux-image-{}\\.[0-9].*[0-9]-cloud-amd64$", series.replace('.', "\\."));
        let found = stdout_of(Command::new("apt-cache").args(["search", "--names-only", &pattern]));
        let numbers = |name: &&str| {
            name.split(|it: char| !it.is_ascii_digit()).flat_map(str::parse).collect::<Vec<u32>>()
        };
        let package = found.lines().filter_map(|line| line.split(' ').next()).max_by_key(numbers);
        let package = package.with_context(|| {
            format!("apt has no Linux {series}: run `apt-get update` on Debian 12")
        })?;
        let folder = tools::installed(package, |folder| {
            fs::create_dir_all(folder).expect("a folder");
            let script = "apt-get -qq download \"$0\" && dpkg -x ./*.deb . && rm ./*.deb";
            stdout_of(Command::new("sh").current_dir(folder).args(["-c", script, package]));
        });
        Ok(Self { release: package.trim_start_matches("linux-image-").into(), folder })
    }

    pub fn image(&self) -> PathBuf {
        self.folder.join(format!("boot/vmlinuz-{}", self.release))
    }

    /// The module of the RAM disk, which depends on no other.
    pub fn ram_disk_module(&self) -> Result<Vec<u8>> {
        let found = stdout_of(Command::new("find").arg(&self.folder).args(["-name", "brd.ko*"]));
        let path = found.lines().next().context("this kernel has no module brd")?;
        Ok(Command::new("xz").args(["-dcf", path]).output()?.stdout)
    }
}
