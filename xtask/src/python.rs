//! The tasks that need every version of Python.

use std::fs;

use anyhow::Result;
use profiler_tests::{python, workspace};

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

pub fn test_all() -> Result<()> {
    shell::run(&mut cargo(&["build", "--workspace", "--locked"]))?;
    let mut test =
        cargo(&["test", "--workspace", "--locked", "--test=python", "--", "--test-threads=2"]);
    shell::run(
        test.env(
            python::VERSIONS_VARIABLE,
            format!("{},{}", python::ALL.join(","), python::DEBIAN),
        ),
    )
}
