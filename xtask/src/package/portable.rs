//! Links programs so that they start on hosts older than this one.
//!
//! They are linked with an old glibc, and not with a static one: that could not ask the host's own
//! services for the names of users and hosts.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use profiler_tests::architecture::Architecture;
use profiler_tests::process::stdout_of;
use profiler_tests::{tools, workspace};

use crate::shell;

/// For gcc, whether it compiles or links.
pub fn c_flags(architecture: Architecture) -> Vec<String> {
    let root = tools::old_glibc(architecture).display().to_string();
    vec![
        format!("--sysroot={root}"),
        // Debian's gcc would look in the host's folders first.
        format!("-B{root}/usr/lib64"),
        format!("-L{root}/usr/lib64"),
        // The host's libgcc_s asks for the host's glibc. Where the program runs, that host's is used.
        "-Wl,--allow-shlib-undefined".into(),
    ]
}

/// Links the `profiler` library that cargo has built in `built` once more, as `output`. Cargo could be
/// told of another glibc only by building everything again.
pub fn link(built: &Path, output: &Path) -> Result<()> {
    // Where the host has a shared liblzma, the library asks for that. This folder is searched first.
    let archives = tempfile::tempdir()?;
    let lzma = stdout_of(Command::new("gcc").arg("-print-file-name=liblzma.a"));
    if Path::new(lzma.trim()).is_absolute() {
        fs::copy(lzma.trim(), archives.path().join("liblzma.a"))?;
    }
    let mut rustc = Command::new("rustc");
    rustc.current_dir(workspace()).args(["profiler/src/main.rs", "--edition=2024"]);
    rustc.args(["--crate-name=phaseprof", "-Cstrip=debuginfo", "-o"]).arg(output);
    rustc.arg(format!("--extern=profiler={}", built.join("libprofiler.rlib").display()));
    rustc.arg(format!("-Ldependency={}", built.join("deps").display()));
    rustc.arg(format!("-Lnative={}", archives.path().display()));
    if built.ends_with("release") {
        // As the profile says.
        rustc.args(["-Copt-level=3", "-Clto=thin"]);
    }
    shell::run(
        rustc
            .args(c_flags(Architecture::default()).iter().map(|flag| format!("-Clink-arg={flag}"))),
    )
}
