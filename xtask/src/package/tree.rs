//! The files that every package installs.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;
use std::process::Command;

use anyhow::{Context as _, Result};
use profiler_tests::architecture::Architecture;
use profiler_tests::workspace;

use crate::{cross, shell};

pub const PROGRAM: &str = "usr/bin/phaseprof";
/// Only the archive and the image have it. A package's script copies it, at the first install.
pub const CONFIG: &str = "etc/phaseprof/agent.toml";
pub const LICENCES: [&str; 2] =
    ["usr/share/doc/phaseprof/LICENSE-APACHE", "usr/share/doc/phaseprof/LICENSE-MIT"];

/// From the workspace, to the package.
const FILES: [(&str, &str); 7] = [
    ("packaging/agent.toml", CONFIG),
    ("packaging/agent.toml", "usr/share/phaseprof/agent.toml"),
    ("packaging/phaseprof.service", "usr/lib/systemd/system/phaseprof.service"),
    ("packaging/phaseprof-collector.service", "usr/lib/systemd/system/phaseprof-collector.service"),
    ("packaging/debian/copyright", "usr/share/doc/phaseprof/copyright"),
    ("LICENSE-APACHE", LICENCES[0]),
    ("LICENSE-MIT", LICENCES[1]),
];

const FOLDERS: [(&str, &str); 2] =
    [("docs", "usr/share/doc/phaseprof"), ("profiler/rules", "usr/share/doc/phaseprof/rules")];

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/phaseprof"),
    ("fish", "usr/share/fish/vendor_completions.d/phaseprof.fish"),
    ("zsh", "usr/share/zsh/vendor-completions/_phaseprof"),
];

/// Adds the rest to a folder that has the program.
pub fn fill(root: &Path, architecture: Architecture) -> Result<()> {
    copy_files(root)?;
    generate_manuals(|| cross::command(architecture, &root.join(PROGRAM)), root)?;
    // Whatever the umask was.
    shell::run(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(root))
}

fn copy_files(root: &Path) -> Result<()> {
    for (from, to) in FILES {
        copy(&workspace().join(from), &root.join(to), 0o644)?;
    }
    for (from, to) in FOLDERS {
        for file in fs::read_dir(workspace().join(from))? {
            let file = file?;
            if file.file_type()?.is_file() {
                copy(&file.path(), &root.join(to).join(file.file_name()), 0o644)?;
            }
        }
    }
    Ok(())
}

fn generate_manuals(program: impl Fn() -> Command, root: &Path) -> Result<()> {
    for (name, path) in COMPLETIONS {
        let script = File::create(with_folder(&root.join(path))?)?;
        shell::run(program().args(["completions", name]).stdout(script))?;
    }
    let pages = root.join("usr/share/man/man1");
    fs::create_dir_all(&pages)?;
    shell::run(program().arg("man-pages").arg(&pages))?;
    shell::run(Command::new("gzip").arg("-9nr").arg(&pages))
}

pub fn copy(from: &Path, to: &Path, mode: u32) -> Result<()> {
    fs::copy(from, with_folder(to)?).with_context(|| format!("cannot copy {}", from.display()))?;
    Ok(fs::set_permissions(to, Permissions::from_mode(mode))?)
}

pub fn with_folder(path: &Path) -> Result<&Path> {
    fs::create_dir_all(path.parent().context("a path with no folder")?)?;
    Ok(path)
}
