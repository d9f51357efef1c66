use std::fs;
use std::path::Path;
use std::process::Command;

use profiler_tests::process::stdout_of;
use profiler_tests::{build_folder, tools};

use crate::example::{self, sdk};

const TOOLS: [&str; 4] = ["maturin==1.9.6", "mypy==1.18.2", "ruff==0.14.4", "uvloop==0.22.1"];

fn tool(name: &str) -> Command {
    let mut command = Command::new(tools::pip("python-library-1", &TOOLS).join("bin").join(name));
    command.current_dir(sdk().join("python"));
    command
}

#[test]
fn ruff_and_mypy_accept_the_python_sources() {
    let sources = ["phaseprof", "tests", "../examples/worker.py"];
    let settings = ["--no-cache", "--config", "pyproject.toml"];
    stdout_of(tool("ruff").arg("check").args(settings).args(sources));
    stdout_of(tool("ruff").args(["format", "--diff"]).args(settings).args(sources));
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mypy");
    stdout_of(tool("mypy").args(["--strict", "--cache-dir"]).arg(cache).args(sources));
}

#[test]
fn the_wheel_passes_its_tests_and_runs_the_example() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, wheels) = (folder.path(), folder.path().join("wheels"));
    let mut maturin = tool("maturin");
    maturin
        .args(["build", "--locked", "--target-dir"])
        .arg(build_folder().with_file_name("python"));
    stdout_of(maturin.arg("--out").arg(&wheels));
    let wheel = fs::read_dir(wheels).unwrap().next().unwrap().unwrap().path();
    stdout_of(tool("pip").args(["install", "--no-index", "--target"]).arg(folder).arg(wheel));

    let python = |arguments: &[&str]| {
        stdout_of(tool("python").current_dir(folder).env("PYTHONPATH", folder).args(arguments))
    };
    python(&[sdk().join("python/tests/test_scopes.py").to_str().unwrap()]);
    python(&["-m", "mypy.stubtest", "phaseprof._native"]);
    // A script finds the packages that lie beside it.
    example::check(&[tool("python").get_program().as_ref(), &example::copy("worker.py", folder)]);
}
