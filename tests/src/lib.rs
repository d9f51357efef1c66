//! What the end-to-end tests and the benchmarks share. Anything that goes wrong here panics.

pub mod agent;
pub mod architecture;
pub mod callers;
pub mod cgroups;
pub mod chain;
pub mod cluster;
pub mod collector;
pub mod go;
pub mod hard_cases;
pub mod host;
pub mod jits;
pub mod process;
pub mod programs;
pub mod python;
pub mod recorded;
pub mod recording;
pub mod scripting;
pub mod sdk;
pub mod servers;
pub mod shop;
pub mod stepper;
pub mod tools;
pub mod web;
pub mod workload;

use std::path::{Path, PathBuf};
use std::process::Command;

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the workspace")
}

/// The folder of the running test's build profile, such as `target/debug`.
pub fn build_folder() -> PathBuf {
    let exe = std::env::current_exe().expect("the test's own path");
    let folder = exe.parent().expect("its folder");
    if folder.ends_with("deps") { folder.parent().expect("its parent") } else { folder }.to_owned()
}

pub fn phaseprof_path() -> PathBuf {
    let path = build_folder().join("phaseprof");
    assert!(path.exists(), "run `cargo build --workspace` first, or `cargo xtask test`");
    path
}

pub fn phaseprof() -> Command {
    Command::new(phaseprof_path())
}
