//! What a host must have. Each check's error says how to get what is missing.

use std::fs;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use rustix::thread::{CapabilitySet, capabilities};

pub(super) const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";
const RATE_LIMIT_PATH: &str = "/proc/sys/kernel/perf_event_max_sample_rate";
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;

pub type Check = (&'static str, fn() -> Result<()>);

pub const CHECKS: [Check; 6] = [
    ("privileges", privileges),
    ("kernel version", kernel_version),
    ("kernel type information (BTF)", btf),
    ("perf events", perf_events),
    ("/proc", proc_file_system),
    ("clock", clock),
];

pub fn check_all() -> Result<()> {
    CHECKS.iter().try_for_each(|(_, check)| check())
}

fn privileges() -> Result<()> {
    let held = capabilities(None)?.effective;
    let for_bpf = CapabilitySet::BPF | CapabilitySet::PERFMON | CapabilitySet::CHECKPOINT_RESTORE;
    if held.contains(CapabilitySet::SYS_PTRACE)
        && (held.contains(CapabilitySet::SYS_ADMIN) || held.contains(for_bpf))
    {
        return Ok(());
    }
    ensure!(rustix::process::geteuid().is_root(), "profiling needs root: run it again with sudo");
    bail!(
        "this root user lacks capabilities, as in most containers: grant CAP_BPF, CAP_PERFMON, \
         CAP_SYS_PTRACE and CAP_CHECKPOINT_RESTORE, or run it on the host"
    )
}

fn kernel_version() -> Result<()> {
    let system = rustix::system::uname();
    check_version(&system.release().to_string_lossy(), &system.version().to_string_lossy())
}

fn check_version(release: &str, build: &str) -> Result<()> {
    // Debian's release is that of its ABI, and only the build's text has the patch level.
    let debians = build.split_once("Debian ").and_then(|(_, rest)| numbers(rest));
    let ours = numbers(release).with_context(|| format!("cannot read the version in {release}"))?;
    let [major, minor, patch] = debians.filter(|version| version[..2] == ours[..2]).unwrap_or(ours);
    let name = format!("Linux {major}.{minor}.{patch}");
    ensure!((major, minor) >= (6, 1), "{name} is too old: upgrade to 6.1.36 or later");
    ensure!(
        !matches!((major, minor, patch), (6, 1, ..36) | (6, 2, _) | (6, 3, ..10)),
        "{name} can deadlock when a timer interrupt reads a process's memory: \
         upgrade to 6.1.36 or a later 6.1, or to 6.3.10 or later"
    );
    Ok(())
}

fn numbers(version: &str) -> Option<[u32; 3]> {
    let mut parts = version.split(|character: char| !character.is_ascii_digit()).map(str::parse);
    Some([parts.next()?.ok()?, parts.next()?.ok()?, parts.next().and_then(Result::ok).unwrap_or(0)])
}

fn btf() -> Result<()> {
    ensure!(
        Path::new(BTF_PATH).exists(),
        "{BTF_PATH} is missing: mount sysfs, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y"
    );
    Ok(())
}

fn perf_events() -> Result<()> {
    highest_frequency().map(drop)
}

/// The kernel lowers this by itself when samples take too long.
pub fn highest_frequency() -> Result<u32> {
    let limit = fs::read_to_string(RATE_LIMIT_PATH).ok().and_then(|text| text.trim().parse().ok());
    limit.context("this kernel has no perf events: boot one built with CONFIG_PERF_EVENTS=y")
}

fn proc_file_system() -> Result<()> {
    let own_id = fs::read_link("/proc/self").ok();
    ensure!(
        own_id.is_some_and(|id| id == Path::new(&std::process::id().to_string())),
        "/proc is not that of this PID namespace: mount it with `mount -t proc proc /proc`"
    );
    Ok(())
}

/// BPF programs and perf read the host's clock, whatever a time namespace adds to ours.
fn clock() -> Result<()> {
    let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    ensure!(
        offsets.lines().flat_map(|line| line.split_whitespace().skip(1)).all(|it| it == "0"),
        "this time namespace has a clock of its own: run it in the host's"
    );
    Ok(())
}

/// As [`profiler_common::settings::Settings::pid_namespace`] has it.
pub(super) fn pid_namespace() -> u32 {
    // A kernel built without namespaces has no such file.
    let inode = fs::metadata("/proc/self/ns/pid").map_or(INITIAL_PID_NAMESPACE, |file| file.ino());
    if inode == INITIAL_PID_NAMESPACE { 0 } else { inode as u32 }
}

#[cfg(test)]
mod tests {
    use super::check_version;

    #[test]
    fn refuses_kernels_that_are_too_old_or_can_deadlock() {
        let refusal = |release, build| check_version(release, build).unwrap_err().to_string();
        assert!(refusal("5.15.0-91-generic", "#101-Ubuntu SMP").contains("too old"));
        assert!(
            refusal("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)").contains("deadlock")
        );
        assert!(refusal("6.2.16", "#1 SMP").contains("deadlock"));
        assert!(refusal("6.3.9-arch1-1", "#1 SMP").contains("deadlock"));
        check_version("6.1.0-37-amd64", "#1 SMP Debian 6.1.140-1 (2025-05-22)").unwrap();
        for release in ["6.1.36", "6.3.10", "6.4", "6.12.9+bpo-amd64", "7.0.0"] {
            check_version(release, "#1 SMP").unwrap();
        }
    }
}
