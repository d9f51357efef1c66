//! The examples all do the same, so one check serves them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use profiler_tests::process::stdout_of;
use profiler_tests::workspace;

pub fn sdk() -> PathBuf {
    workspace().join("profiler-sdk")
}

pub fn copy(name: &str, folder: &Path) -> PathBuf {
    fs::copy(sdk().join("examples").join(name), folder.join(name)).unwrap();
    folder.join(name)
}

pub fn check(command_line: &[&Path]) {
    stdout_of(Command::new(command_line[0]).args(&command_line[1..]));
}
