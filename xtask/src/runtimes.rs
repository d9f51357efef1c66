//! The tasks that need every version of a runtime.

use std::fs;

use anyhow::Result;
use profiler_tests::{jits, python, workspace};

use crate::shell::{self, cargo};

const LAYOUTS: &str = "profiler/src/runtimes/python/layouts.rs";
const HEAD: &str = "//! Written by `cargo xtask layouts`, from each version's headers.

use profiler_common::runtime::python::At::*;

use super::{Layout, Objects};

pub const LAYOUTS: &[Layout] = &[
";

pub fn write_layouts() -> Result<()> {
    let entries = python::ALL.map(python::layout).concat();
    Ok(fs::write(workspace().join(LAYOUTS), format!("{HEAD}{entries}];\n"))?)
}

/// `suite` is one of the tests' programs.
pub fn test_all(suite: &str) -> Result<()> {
    shell::run(&mut cargo(&["build", "--workspace", "--locked"]))?;
    let mut test =
        cargo(&["test", "--workspace", "--locked", "--test", suite, "--", "--test-threads=2"]);
    test.env(jits::ALL_VARIABLE, "1");
    shell::run(
        test.env(
            python::VERSIONS_VARIABLE,
            format!("{},{}", python::ALL.join(","), python::DEBIAN),
        ),
    )
}
