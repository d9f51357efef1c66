//! Profiles the service in `xtask/demo`: once for a report, or until Ctrl-C for the collector's page.

use std::ffi::OsStr;
use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail};
use profiler_tests::collector::{Client, Port};
use profiler_tests::process::Running;
use profiler_tests::{build_folder, phaseprof, phaseprof_path};

use crate::shell::{self, cargo};

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args, Default)]
pub struct Args {
    /// Start a collector, an agent and the service, and print the address to open
    #[arg(long)]
    serve: bool,
    /// Use the programs that lie beside this one, as they are
    #[arg(long)]
    no_build: bool,
}

pub fn run(args: &Args) -> Result<()> {
    if !args.no_build {
        shell::run(&mut cargo(&["build", "--workspace", "--locked"]))?;
    }
    match args.serve {
        false => record(),
        true if shell::is_root() => serve(),
        true => {
            let mut xtask = as_root(build_folder().join("xtask"));
            shell::run(xtask.args(["demo", "--serve", "--no-build"]))
        }
    }
}

fn as_root(program: impl AsRef<OsStr>) -> Command {
    if shell::is_root() {
        return Command::new(program);
    }
    let mut sudo = Command::new("sudo");
    sudo.arg(program);
    sudo
}

fn record() -> Result<()> {
    let (service, recording) =
        (build_folder().join("demo-service"), build_folder().join("demo.pb"));
    let mut record = as_root(phaseprof_path());
    // The checkout may lie where the user who called sudo cannot go.
    record.arg("record").args(shell::is_root().then_some("--as-root"));
    shell::run(record.args(["-F", "499", "-o"]).arg(&recording).arg("--").arg(service))?;
    println!();
    shell::run(phaseprof().arg("report").arg(recording).args(["--by", "type,phase"]))
}

fn serve() -> Result<()> {
    extern "C" fn interrupt(_: i32) {
        IS_INTERRUPTED.store(true, Ordering::Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::signal(signal, interrupt as *const () as libc::sighandler_t) };
    }
    let (folder, port) = (tempfile::tempdir()?, Port::reserve());
    let url = format!("http://{}", port.address());
    fs::write(folder.path().join("agent.toml"), agent_config(&url))?;
    let start = |words: &[&str]| {
        Running::start(phaseprof().args(words).current_dir(&folder).env("PHASEPROF_LOG", "warn"))
    };
    let mut parts = Parts::default();
    parts.0.push(("collector", start(&["collect", "--listen", &port.address()])));
    parts.watch_until(|| port.is_listening())?;
    parts.0.push(("agent", start(&["agent", "--config", "agent.toml"])));
    let mut status = phaseprof();
    status.args(["status", "--socket"]).arg(folder.path().join("control"));
    parts.watch_until(|| status.output().is_ok_and(|output| output.status.success()))?;
    let mut service = Command::new(build_folder().join("demo-service"));
    parts.0.push(("service", Running::start(service.arg("--forever"))));
    let client = Client::new(&url);
    let has_samples = || client.batches("/v1/sum", &[]).iter().any(|it| !it.profiles.is_empty());
    if parts.watch_until(has_samples)? {
        println!("Open {url}/?since=5m\nor run: phaseprof report {url}\nCtrl-C stops the demo.");
    }
    parts.watch_until(|| false).map(drop)
}

fn agent_config(url: &str) -> String {
    let types = ["gateway", "worker", "indexer"].map(|name| format!("[[type]]\nname = '{name}'\n"));
    format!(
        "frequency = 499\nbatch_interval = '2s'\nspool_dir = 'spool'\ncontrol_socket = 'control'\n\
         metrics_listen = 'off'\n[[upload]]\nurl = '{url}'\n{}",
        types.concat()
    )
}

/// The demo's processes, by name. They are killed when this is dropped.
#[derive(Default)]
struct Parts(Vec<(&'static str, Running)>);

impl Parts {
    /// Gives false once the demo is interrupted, and fails if a process ends.
    fn watch_until(&mut self, mut is_done: impl FnMut() -> bool) -> Result<bool> {
        while !IS_INTERRUPTED.load(Ordering::Relaxed) {
            for (name, process) in &mut self.0 {
                if let Some(status) = process.0.try_wait()? {
                    bail!("the {name} ended ({status})");
                }
            }
            if is_done() {
                return Ok(true);
            }
            sleep(Duration::from_millis(100));
        }
        Ok(false)
    }
}
