//! An hour with every policy on, of processes and runtimes that come and go, Chromium, and a collector that is
//! down every other minute. The agent's memory, descriptors and map entries must stay flat, and its books balance.

use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::recording::report;
use profiler_tests::servers::{Chromium, free_port};
use profiler_tests::{jits, phaseprof, python, scripting, tools, workload};

use super::cost::busy_programs;
use super::host::start_agent;
use super::services::rule_for_descendants;
use super::usage::{Usage, field};

const MINUTES: usize = 60;
const POLICIES: &str = "off_cpu = true\nmemory = true\nheap = true\nhang = '1s'\n\
                        probes = ['jank', 'blocked']\n";

pub fn run() -> Result<()> {
    tools::apt(&["bpftool"]);
    let folder = tempfile::tempdir()?;
    let address = format!("127.0.0.1:{}", free_port());
    let url = format!("http://{address}");
    let collect = || {
        let mut collect = phaseprof();
        collect.args(["collect", "--listen", &address, "--store"]).arg(folder.path().join("store"));
        Running::start(collect.stderr(Stdio::null()))
    };
    let agent = start_agent(
        folder.path(),
        &format!(
            "cpu_budget = '100%'\n[[upload]]\nurl = '{url}'\nmax_backoff = '5s'\n{}{POLICIES}",
            rule_for_descendants()?
        ),
    )?;
    let churn = Running::start(
        Command::new("sh")
            .args(["-c", "while sleep 0.1; do ls /usr/bin | sort | wc; done"])
            .stdout(Stdio::null()),
    );

    println!(
        "| Minute | Resident, MiB | Descriptors | Processes in the kernel's map |\n|---|---|---|---|"
    );
    let (mut rows, mut runtimes) = (Vec::new(), runtimes(folder.path()));
    for minute in 1..=MINUTES {
        let _collector = (minute % 2 == 0).then(collect);
        let browser = Running::start(&mut Chromium::create(folder.path(), 300).command(&[]));
        sleep(Duration::from_secs(15));
        drop(browser);
        for runtime in &mut runtimes {
            let _running = Running::start(runtime.stdout(Stdio::null()).stderr(Stdio::null()));
            sleep(Duration::from_millis(1500));
        }
        sleep(Duration::from_secs(36));
        let status = std::fs::read_to_string(format!("/proc/{}/status", agent.pid()))?;
        let row = [
            field(&status, "VmRSS").unwrap_or(0) >> 10,
            Usage::of(agent.pid())?.descriptors as u64,
            followed(agent.pid())?,
        ];
        println!("| {minute} | {} | {} | {} |", row[0], row[1], row[2]);
        rows.push(row);
    }
    drop(churn);

    let _collector = collect();
    let status = || -> serde_json::Value {
        let text = stdout_of(
            phaseprof()
                .args(["status", "--format", "json", "--socket"])
                .arg(folder.path().join("control")),
        );
        serde_json::from_str(&text).expect("a status")
    };
    wait_for("the spool to empty", || (status()["delivery"]["spool_batches"] == 0).then_some(()));
    let report = report(Path::new(&url), &[]);
    println!(
        "{} batches; {} samples taken, {} delivered; lost: {}",
        report["batches"], report["samples_taken"], report["samples_delivered"], report["lost"]
    );
    let figure = |name: &str| report[name].as_u64().unwrap_or(0);
    ensure!(
        figure("samples_taken") == figure("samples_delivered") + figure("samples_lost"),
        "the books do not balance"
    );
    for (column, name) in ["memory", "descriptors", "map entries"].into_iter().enumerate() {
        let most = |rows: &[[u64; 3]]| rows.iter().map(|row| row[column]).max().unwrap_or(0) as f64;
        ensure!(most(&rows[MINUTES * 2 / 3..]) <= 1.25 * most(&rows[..MINUTES / 3]), "{name} grew");
    }
    Ok(())
}

/// One program in each of the six.
fn runtimes(folder: &Path) -> Vec<Command> {
    let mut all = Vec::from(busy_programs());
    all.push(jits::java(jits::JAVAS[0], "Chains", folder));
    for (language, script) in [("ruby", "rb"), ("php", "php"), ("perl", "pl")] {
        let mut command = Command::new(scripting::program(language, python::DEBIAN));
        command.arg(workload::source(&format!("{language}/chains.{script}")));
        all.push(command);
    }
    all[2..].iter_mut().for_each(|it| _ = it.args(["plain", "deep"]));
    all
}

/// The entries of the agent's map of processes.
fn followed(agent: u32) -> Result<u64> {
    for entry in std::fs::read_dir(format!("/proc/{agent}/fdinfo"))? {
        let Some(id) = field(&std::fs::read_to_string(entry?.path()).unwrap_or_default(), "map_id")
        else {
            continue;
        };
        let bpftool = |verb| {
            stdout_of(Command::new("bpftool").args(["-j", "map", verb, "id", &id.to_string()]))
        };
        if bpftool("show").contains("\"PROCESSES\"") {
            return Ok(
                serde_json::from_str::<Vec<serde_json::Value>>(&bpftool("dump"))?.len() as u64
            );
        }
    }
    anyhow::bail!("the agent has no map of processes")
}
