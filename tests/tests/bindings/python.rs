use std::path::Path;

use profiler_tests::process::stdout_of;
use profiler_tests::sdk::{install_wheel, python_tool as tool};

use crate::example::{self, sdk};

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
    let folder = folder.path();
    install_wheel(folder);

    let python = |arguments: &[&str]| {
        stdout_of(tool("python").current_dir(folder).env("PYTHONPATH", folder).args(arguments))
    };
    python(&[sdk().join("python/tests/test_scopes.py").to_str().unwrap()]);
    python(&["-m", "mypy.stubtest", "phaseprof._native"]);
    // A script finds the packages that lie beside it.
    example::check(&[tool("python").get_program().as_ref(), &example::copy("worker.py", folder)]);
}
