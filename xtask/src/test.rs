//! Everything that CI checks.

use std::process::Command;

use anyhow::Result;
use profiler_tests::{tools, web, workspace};

use crate::bpf;
use crate::shell::{self, cargo};

/// It is no member of the workspace.
const PYTHON_MODULE: &str = "--manifest-path=profiler-sdk/python/Cargo.toml";

pub fn run() -> Result<()> {
    shell::require_root("test")?;
    tools::apt(&["build-essential"]);
    lint(&[
        "--workspace",
        "--features",
        "profiler-sdk/opentelemetry,profiler-common/loom,profiler/fuzz",
    ])?;
    shell::run(&mut cargo(&["fmt", "--all", "--check"]))?;
    lint(&[PYTHON_MODULE, "--target-dir", "target/python"])?;
    shell::run(&mut cargo(&["fmt", PYTHON_MODULE, "--check"]))?;
    crate::cross::lint()?;
    lint_python_tests()?;
    bpf::lint()?;
    bpf::check_committed()?;
    shell::run(&mut web::script("check"))?;
    shell::run(&mut cargo(&["build", "--workspace", "--locked"]))?;
    let loom = ["test", "--locked", "-p", "profiler-common", "--features=loom", "--test=loom"];
    shell::run(&mut cargo(&loom))?;
    // A shell that runs this in the background has it ignore SIGINT, and tests' programs would too.
    // SAFETY: no handler is involved.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
    // The tests measure shares of CPU time, so they must leave each other some.
    let test = ["test", "--workspace", "--locked", "--no-fail-fast", "--", "--test-threads=2"];
    shell::run(&mut cargo(&test))?;
    crate::vm::run(&Default::default())?;
    crate::demo::run(&Default::default())
}

fn lint(packages: &[&str]) -> Result<()> {
    let mut clippy = cargo(&["clippy", "--all-targets", "--locked"]);
    shell::run(clippy.args(packages).args(["--", "-D", "warnings"]))
}

/// The library's own Python is checked with its wheel, in `tests/tests/bindings`.
fn lint_python_tests() -> Result<()> {
    let ruff = tools::pip("ruff-0.14.4", &["ruff==0.14.4"]).join("bin/ruff");
    [["check", "--no-fix"], ["format", "--diff"]].iter().try_for_each(|words| {
        shell::run(Command::new(&ruff).args(words).arg("--no-cache").arg(workspace().join("tests")))
    })
}
