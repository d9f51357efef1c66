//! The library, as its users build and install it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::stdout_of;
use crate::{build_folder, tools, workspace};

const PYTHON_TOOLS: [&str; 5] = [
    "maturin==1.9.6",
    "mypy==1.18.2",
    "ruff==0.14.4",
    "uvloop==0.22.1",
    "opentelemetry-sdk==1.38.0",
];

pub fn folder() -> PathBuf {
    workspace().join("profiler-sdk")
}

/// Installs the C library, and gives what `PKG_CONFIG_PATH` must be.
pub fn install(prefix: &Path) -> PathBuf {
    tools::apt(&["make", "pkg-config"]);
    let mut make = Command::new("make");
    stdout_of(
        make.arg("-C")
            .arg(folder())
            .arg("install")
            .env("PREFIX", prefix)
            .env("BUILD", build_folder()),
    );
    prefix.join("lib/pkgconfig")
}

/// A program of Debian's Python, or of a package for it, in the Python library's folder.
pub fn python_tool(name: &str) -> Command {
    let mut command =
        Command::new(tools::pip("python-library-2", &PYTHON_TOOLS).join("bin").join(name));
    command.current_dir(folder().join("python"));
    command
}

/// `flags` are for `maturin build`, and `output` must be empty.
pub fn build_wheel(output: &Path, flags: &[String]) -> PathBuf {
    build_wheel_with(python_tool("maturin"), output, flags)
}

pub fn build_wheel_with(mut maturin: Command, output: &Path, flags: &[String]) -> PathBuf {
    let target = build_folder().with_file_name("python");
    // maturin moves the library that cargo has built.
    let lock = fs::File::open(folder().join("python/pyproject.toml")).expect("the project");
    lock.lock().expect("a lock");
    stdout_of(
        maturin
            .args(["build", "--locked", "--target-dir"])
            .arg(target)
            .arg("--out")
            .arg(output)
            .args(flags),
    );
    fs::read_dir(output).expect("the folder").next().expect("a wheel").expect("its name").path()
}

/// Into a folder for `PYTHONPATH`.
pub fn install_wheel(site: &Path) {
    let wheel = build_wheel(&site.join("wheels"), &[]);
    stdout_of(python_tool("pip").args(["install", "--no-index", "--target"]).arg(site).arg(wheel));
}
