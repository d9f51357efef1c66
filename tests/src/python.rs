//! The versions of CPython that are tested, and programs that run on them.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::process::{stdout_of, stdout_of_prompt};
use crate::recording::Row;
use crate::{phaseprof, tools, workload};

/// conda-forge's builds. A `t` marks a free-threaded one.
pub const ALL: [&str; 8] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"];
/// 3.11, stripped.
pub const DEBIAN: &str = "debian";
/// One for each way in which a call from native code is marked.
const IN_CI: [&str; 3] = ["3.9", DEBIAN, "3.14t"];
/// Names the versions to test, between commas.
pub const VERSIONS_VARIABLE: &str = "PHASEPROF_PYTHONS";
/// The functions of `tests/workloads/python/shop.py`, each with one that must be found at work.
pub const SERVICES: [(&str, &str); 4] = [
    ("django_under_gunicorn", "list_users"),
    ("asyncio_server", "answer"),
    ("numpy_job", "numpy_job"),
    ("pytest_run", "pytest_runtestloop"),
];

pub fn versions() -> Vec<String> {
    let named = std::env::var(VERSIONS_VARIABLE).unwrap_or(IN_CI.join(","));
    named.split(',').map(str::to_owned).collect()
}

/// Its `bin` has `python3`.
pub fn prefix(version: &str) -> PathBuf {
    if version == DEBIAN {
        tools::apt(&["python3", "python3-venv", "python3-dev"]);
        return "/usr".into();
    }
    let python = format!("python={}", version.trim_end_matches('t'));
    let build = version.ends_with('t').then_some("python-freethreading");
    tools::conda(&format!("python-{version}"), &Vec::from_iter([&*python].into_iter().chain(build)))
}

pub fn bare(version: &str) -> PathBuf {
    prefix(version).join("bin/python3")
}

/// The package does not build for the first free-threaded version.
pub fn has_greenlets(version: &str) -> bool {
    version != "3.13t"
}

pub fn with_packages(version: &str) -> PathBuf {
    let python = bare(version);
    let folder = tools::installed(&format!("python-{version}-packages"), |folder| {
        stdout_of(Command::new(python).args(["-m", "venv"]).arg(folder));
        let greenlet = has_greenlets(version).then_some("greenlet");
        let packages = ["django", "gunicorn", "numpy", "pytest"].into_iter().chain(greenlet);
        // The newest NumPy has no wheel for some versions, and takes long to build.
        let install = ["install", "-q", "--only-binary", ":all:"];
        stdout_of(Command::new(folder.join("bin/pip")).args(install).args(packages));
    });
    folder.join("bin/python3")
}

pub fn script(name: &str) -> PathBuf {
    workload::source(&format!("python/{name}"))
}

pub fn headers(version: &str) -> String {
    let ask = ["-c", "import sysconfig; print(sysconfig.get_path('include'))"];
    stdout_of(Command::new(bare(version)).args(ask)).trim().into()
}

/// A version's entry in the agent's table of layouts.
pub fn layout(version: &str) -> String {
    let (folder, headers) = (tempfile::tempdir().expect("a folder"), headers(version));
    let flags = ["-isystem", &headers, "-isystem", &format!("{headers}/internal")];
    stdout_of(&mut Command::new(workload::compile(
        "python/layout.c",
        &folder.path().join("layout"),
        &flags,
    )))
}

/// Records one of [`SERVICES`] from its start, in an empty folder.
pub fn record_service(version: &str, service: &str, seconds: u32, folder: &Path) -> PathBuf {
    let mut record = phaseprof();
    record.current_dir(folder).env("PYTHONDONTWRITEBYTECODE", "1").env("HOME", folder);
    record.args(["record", "-F", "499", "--"]).arg(with_packages(version)).arg(script("shop.py"));
    stdout_of_prompt(record.args([service, &seconds.to_string()]));
    folder.join("phaseprof.pb")
}

/// Leaf first, each as its name, file and line.
pub fn frames(row: &Row) -> Vec<Value> {
    let frames = row.frames().iter().filter(|frame| frame["runtime"] == "python");
    frames.map(|it| serde_json::json!([it["name"], it["file"], it["line"]])).collect()
}

/// No native frame and none of Python's is missing.
pub fn is_whole(row: &Row) -> bool {
    row.text("stack_end") == "root" && row.0.get("runtime_gap").is_none()
}
