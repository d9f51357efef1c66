//! Builds the small programs in `tests/workloads`.

use std::path::{Path, PathBuf};

use crate::architecture::Architecture;
use crate::{build_folder, workspace};

pub fn source(name: &str) -> PathBuf {
    workspace().join("tests/workloads").join(name)
}

/// For this host.
pub fn compile(name: &str, output: &Path, flags: &[&str]) -> PathBuf {
    Architecture::default().compile(name, output, flags)
}

/// The same, linked with the library.
pub fn compile_annotated(name: &str, output: &Path, flags: &[&str]) -> PathBuf {
    let include = format!("-I{}", workspace().join("profiler-sdk/include").display());
    let library = build_folder().join("libphaseprof.a").display().to_string();
    compile(name, output, &[&[include.as_str(), library.as_str()], flags].concat())
}
