//! The tasks that need every version of a runtime.

use std::fs;

use anyhow::Result;
use profiler_tests::{jits, python, scripting, workspace};

use crate::shell::{self, cargo};

pub fn write_layouts() -> Result<()> {
    let of = |language, versions: &[&str]| {
        versions.iter().map(|it| scripting::layout(language, it)).collect()
    };
    for (language, types, entries) in [
        ("python", "{Layout, Objects}", python::ALL.map(python::layout).concat()),
        ("php", "Layout", of("php", &scripting::PHPS)),
        ("perl", "Layout", of("perl", &scripting::PERLS)),
    ] {
        let text = format!(
            "//! Written by `cargo xtask layouts`, from each version's headers.\n\n\
             use profiler_common::runtime::{language}::At::*;\n\nuse super::{types};\n\n\
             pub const LAYOUTS: &[Layout] = &[\n{entries}];\n"
        );
        fs::write(workspace().join(format!("profiler/src/runtimes/{language}/layouts.rs")), text)?;
    }
    Ok(())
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
