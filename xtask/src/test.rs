//! Everything that CI checks.

use anyhow::Result;
use profiler_tests::{tools, web};

use crate::bpf;
use crate::shell::{self, cargo};

pub fn run() -> Result<()> {
    shell::require_root("test")?;
    tools::apt(&["build-essential"]);
    shell::run(&mut cargo(&["fmt", "--all", "--check"]))?;
    let lint = ["clippy", "--workspace", "--all-targets", "--locked", "--", "-D", "warnings"];
    shell::run(&mut cargo(&lint))?;
    bpf::lint()?;
    bpf::check_committed()?;
    shell::run(&mut web::script("check"))?;
    shell::run(&mut cargo(&["build", "--workspace", "--locked"]))?;
    // The tests measure shares of CPU time, so they must leave each other some.
    let test = ["test", "--workspace", "--locked", "--no-fail-fast", "--", "--test-threads=2"];
    shell::run(&mut cargo(&test))
}
