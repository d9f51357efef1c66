//! The agent's memory with the rule set `services`, on a host of 500 processes of 50 types.
//!
//! The host is a PID namespace. Each type is a copy of Python with a build id of its own, so that no
//! two share tables or symbols, and has ten processes that each work for 2 ms in every 2 s. The
//! figure is the agent's peak after a minute, with its maps.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::process::stdout_of;
use profiler_tests::tools;

use super::usage::Usage;

const PYTHON: &str = "/usr/bin/python3";
const TYPES: u8 = 50;
const SERVICE: &str = "
import json, os, random, re, time
for _ in range(9):
    if os.fork() == 0: break
while True:
    time.sleep(4 * random.random())
    end = time.process_time() + 0.002
    while time.process_time() < end:
        re.findall('[0-9]+', json.dumps(sorted(random.sample(range(999), 50))))
";

pub fn run() -> Result<()> {
    tools::apt(&["python3"]);
    let host = Host::boot();
    let config = "rule_sets = ['services']\nenvironment_attributes = true\nbatch_interval = '10s'";
    let agent = Agent::start(&host, config);
    let start = |number| {
        let copy = host.folder().join(format!("python{number}"));
        copy_with_build_id(&copy, number)?;
        let mut service = Command::new(copy);
        service.args(["-S", "-c", SERVICE]).env("PYTHONHOME", "/usr");
        service.env("OTEL_SERVICE_NAME", format!("service-{number}"));
        Ok(host.start(service.env("OTEL_RESOURCE_ATTRIBUTES", "team=shop,service.version=1.4")))
    };
    let _services: Vec<_> = (0..TYPES).map(start).collect::<Result<_>>()?;
    sleep(Duration::from_secs(60));

    let (usage, status) = (Usage::of(agent.process.pid())?, agent.status());
    let types = (0..TYPES).map(|number| &status["types"][format!("service-{number}")]);
    let figures = |key: &'static str| types.clone().map(move |it| it[key].as_u64().unwrap_or(0));
    ensure!(figures("samples").all(|samples| samples > 0), "some types have no samples");
    println!(
        "{} processes of {TYPES} types, {} samples: {:.0} MiB (goal 128)",
        figures("processes").sum::<u64>(),
        figures("samples").sum::<u64>(),
        usage.mebibytes()
    );
    Ok(())
}

fn copy_with_build_id(copy: &Path, number: u8) -> Result<()> {
    let notes = stdout_of(Command::new("readelf").args(["--notes", PYTHON]));
    let digits = notes.split("Build ID: ").nth(1).context("Python has no build id")?;
    let start = u128::from_str_radix(&digits[..32], 16)?.to_be_bytes();
    let mut bytes = fs::read(PYTHON)?;
    let at = bytes.windows(start.len()).position(|it| it == start).context("no such build id")?;
    bytes[at] ^= number + 1;
    fs::copy(PYTHON, copy)?;
    Ok(fs::write(copy, bytes)?)
}
