//! Builds the small programs in `tests/workloads`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::stdout_of;
use crate::{build_folder, workspace};

pub fn source(name: &str) -> PathBuf {
    workspace().join("tests/workloads").join(name)
}

/// Compiles C or C++ as distributions do: optimized, and with no frame pointers.
pub fn compile(name: &str, output: &Path, flags: &[&str]) -> PathBuf {
    let mut compiler = Command::new(if name.ends_with(".cpp") { "g++" } else { "gcc" });
    compiler.args(["-O2", "-fomit-frame-pointer", "-pthread", "-Wall", "-Wextra", "-Werror"]);
    compiler.arg("-I").arg(source("")).arg(source(name)).args(flags);
    stdout_of(compiler.arg("-o").arg(output));
    output.to_owned()
}

/// The same, linked with the library.
pub fn compile_annotated(name: &str, output: &Path, flags: &[&str]) -> PathBuf {
    let include = format!("-I{}", workspace().join("profiler-sdk/include").display());
    let library = build_folder().join("libphaseprof.a").display().to_string();
    compile(name, output, &[&[include.as_str(), library.as_str()], flags].concat())
}
