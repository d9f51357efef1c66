//! Keeps off the kernels on which a sample can stop the host.
//!
//! From Linux 5.19, hardened usercopy looks up the destination of `bpf_probe_read_user` under the
//! lock of the kernel's virtual memory areas. A timer that interrupts the holder of that lock then
//! waits for ever. 6.1.36 and 6.3.10 have the fix. Nothing can be probed for it without that risk,
//! so this alone goes by version.

use anyhow::{Result, bail};

use super::btf::with_kernel_types;

const OVERRIDE: &str = "PHASEPROF_KERNEL_HAS_USERCOPY_FIX";

pub fn check() -> Result<()> {
    let Some([major, minor, patch]) = running_version().filter(|it| has_the_bug(*it)) else {
        return Ok(());
    };
    if std::env::var_os(OVERRIDE).is_some_and(|it| it == "1") || !hardens_usercopy() {
        return Ok(());
    }
    bail!(
        "Linux {major}.{minor}.{patch} can deadlock when a timer interrupt reads a process's memory: \
         upgrade to 6.1.36 or a later 6.1, or to 6.3.10 or later, or boot with \
         `hardened_usercopy=off`. If its vendor has backported the fix to `copy_from_user_nofault`, \
         set {OVERRIDE}=1"
    )
}

pub fn running_version() -> Option<[u32; 3]> {
    let system = rustix::system::uname();
    version(&system.release().to_string_lossy(), &system.version().to_string_lossy())
}

fn has_the_bug([major, minor, patch]: [u32; 3]) -> bool {
    matches!((major, minor, patch), (5, 19, _) | (6, 0 | 2, _) | (6, 1, ..36) | (6, 3, ..10))
}

fn hardens_usercopy() -> bool {
    let is_built_in = with_kernel_types(|btf| Ok(btf.has_function("__check_object_size")));
    let command_line = std::fs::read_to_string("/proc/cmdline").unwrap_or_default();
    is_built_in.unwrap_or(true) && !turns_hardening_off(&command_line)
}

/// The last setting counts, and what follows `--` is for the first process.
fn turns_hardening_off(command_line: &str) -> bool {
    let words = command_line.split_whitespace().take_while(|word| *word != "--");
    let value = words.filter_map(|word| word.strip_prefix("hardened_usercopy=")).last();
    matches!(value, Some("off" | "0" | "n" | "N"))
}

/// Debian's release is that of its ABI, and only the build's text has the patch level.
fn version(release: &str, build: &str) -> Option<[u32; 3]> {
    let ours = numbers(release)?;
    let debians = build.split_once("Debian ").and_then(|(_, rest)| numbers(rest));
    Some(debians.filter(|version| version[..2] == ours[..2]).unwrap_or(ours))
}

fn numbers(version: &str) -> Option<[u32; 3]> {
    let mut parts = version.split(|character: char| !character.is_ascii_digit()).map(str::parse);
    Some([parts.next()?.ok()?, parts.next()?.ok()?, parts.next().and_then(Result::ok).unwrap_or(0)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kernels_between_the_bug_and_its_fix_are_suspected() {
        let is_suspect = |release, build| has_the_bug(version(release, build).unwrap());
        assert!(is_suspect("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)"));
        assert!(!is_suspect("6.1.0-37-amd64", "#1 SMP Debian 6.1.140-1 (2025-05-22)"));
        for release in ["5.19.0-50-generic", "6.0.19", "6.1.35", "6.2.16", "6.3.9-arch1-1"] {
            assert!(is_suspect(release, "#1 SMP"), "{release}");
        }
        let before = ["5.10.0-46-amd64", "5.14.0-427.el9.x86_64", "5.15.0-91-generic", "5.18.19"];
        for release in before.into_iter().chain(["6.1.36", "6.3.10", "6.4", "6.12.9+bpo", "7.0.0"])
        {
            assert!(!is_suspect(release, "#1 SMP"), "{release}");
        }
    }

    #[test]
    fn the_kernels_last_word_on_hardening_counts() {
        assert!(turns_hardening_off("ro hardened_usercopy=off quiet\n"));
        for line in ["ro", "hardened_usercopy=off hardened_usercopy=on", "-- hardened_usercopy=off"]
        {
            assert!(!turns_hardening_off(line), "{line}");
        }
    }
}
