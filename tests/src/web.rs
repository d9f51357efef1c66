//! Node and the packages of `web/`, for the page's checks, tests and benchmark.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use crate::process::stdout_of;
use crate::{tools, workspace};

/// The oldest Node that the packages accept.
const LEAST_NODE: u32 = 20;

pub fn folder() -> PathBuf {
    workspace().join("web")
}

/// `npm run SCRIPT --`, with the locked packages installed.
pub fn script(name: &str) -> Command {
    install_packages();
    let mut command = npm();
    command.args(["run", "--silent", name, "--"]);
    command
}

/// Runs `web/test/NAME.ts`, which drives Chromium.
pub fn in_browser(name: &str) -> Command {
    tools::apt(&["chromium", "fonts-dejavu-core"]);
    let mut command = script("drive");
    command.arg(format!("test/{name}.ts"));
    command
}

/// `node` or `npm`.
pub fn program(name: &str) -> Command {
    let mut command = Command::new(name);
    if !has_node() {
        let bin = tools::conda("nodejs-web", &["nodejs=22"]).join("bin");
        command.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").expect("PATH")));
    }
    command
}

fn npm() -> Command {
    let mut command = program("npm");
    command.current_dir(folder());
    command
}

fn has_node() -> bool {
    let test = format!("parseInt(process.versions.node) >= {LEAST_NODE}");
    let node = Command::new("node").args(["-p", &test]).output();
    let has_npm = || Command::new("npm").arg("--version").output().is_ok();
    node.is_ok_and(|output| output.stdout == b"true\n") && has_npm()
}

pub fn install_packages() {
    let wanted = folder().join("package-lock.json");
    let lock = File::open(&wanted).expect("the lock file");
    lock.lock().expect("a lock");
    let installed = folder().join("node_modules/installed-from.json");
    if fs::read(&installed).ok() != fs::read(&wanted).ok() {
        stdout_of(npm().args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]));
        fs::copy(wanted, installed).expect("a stamp");
    }
}
