//! The agent with the rule set `services`, on a host of many processes of 50 types.
//!
//! The host is a PID namespace. Each type is a copy of Python with a build id of its own, so that no
//! two share tables or symbols. Its processes each work for 2 ms at a time.
//!
//! `fleet` has 500 processes. Its figure is the agent's peak after a minute, with its maps.
//!
//! `large-host` has 5,000, and samples this machine's CPUs so often that the agent gets as many samples as
//! 192 CPUs give at 99 Hz. Its CPU time is scaled to all of those being busy. To its memory is added what the
//! buffers of 192 CPUs take more than this machine's.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use profiler_common::sizes;
use profiler_common::unwind::table::Page;
use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::process::stdout_of;
use profiler_tests::tools;

use super::usage::Usage;

const PYTHON: &str = "/usr/bin/python3";
const TYPES: u8 = 50;
const LARGE_CPUS: u32 = 192;
/// Its arguments are how many processes it has, and the mean of their pauses in seconds.
const SERVICE: &str = "
import json, os, random, re, sys, time
for _ in range(int(sys.argv[1]) - 1):
    if os.fork() == 0: break
while True:
    time.sleep(2 * float(sys.argv[2]) * random.random())
    end = time.process_time() + 0.002
    while time.process_time() < end:
        re.findall('[0-9]+', json.dumps(sorted(random.sample(range(999), 50))))
";
const CONFIG: &str =
    "rule_sets = ['services']\nenvironment_attributes = true\nbatch_interval = '10s'";

pub fn run() -> Result<()> {
    let host = Host::boot();
    let agent = Agent::start(&host, CONFIG);
    let _services = start_services(&host, ["10", "2"])?;
    sleep(Duration::from_secs(60));
    println!(
        "{} processes of {TYPES} types, {} samples: {:.0} MiB (goal 128)",
        sum_of(&agent, "processes")?,
        sum_of(&agent, "samples")?,
        Usage::of(agent.process.pid())?.mebibytes()
    );
    Ok(())
}

pub fn run_large() -> Result<()> {
    let (host, cpus) = (Host::boot(), std::thread::available_parallelism()?.get() as u32);
    let frequency = LARGE_CPUS * 99 / cpus;
    let _services = start_services(&host, ["100", &(24 / cpus).max(1).to_string()])?;
    sleep(Duration::from_secs(10));
    // The agent takes over a minute here to come up to its rate.
    let config = format!("frequency = {frequency}\ncpu_budget = '200%'\n{CONFIG}");
    let agent = Agent::start(&host, &config);
    let after = |seconds| {
        sleep(Duration::from_secs(seconds));
        anyhow::Ok((sum_of(&agent, "samples")?, Usage::of(agent.process.pid())?))
    };
    let ((early, warm), (samples, last)) = (after(100)?, after(40)?);
    let each_ns = (last.process_ns - warm.process_ns) as f64 / (samples - early) as f64;
    let buffers = |cpus: u32, frequency| {
        let of_each = sizes::side_band_bytes(cpus) as u64 + last.largest_value_bytes;
        let tables = sizes::table_pages(cpus, frequency) as usize * size_of::<Page>();
        (u64::from(cpus) * of_each + tables as u64) as f64
            + f64::from(sizes::ring_bytes(cpus, frequency))
    };
    let more = (buffers(LARGE_CPUS, 99) - buffers(cpus, frequency)) / f64::from(1 << 20);
    println!(
        "{} processes, {} samples a second, {:.1} µs for each: {:.0}% of a core (goal 100)",
        sum_of(&agent, "processes")?,
        (samples - early) / 40,
        each_ns / 1e3,
        each_ns * f64::from(LARGE_CPUS * 99) / 1e7,
    );
    println!(
        "{:.0} MiB here, and {:.0} with all CPUs' buffers (goal 256)",
        last.mebibytes(),
        last.mebibytes() + more
    );
    println!("lost: {}", agent.status()["lost"]);
    Ok(())
}

fn start_services(host: &Host, arguments: [&str; 2]) -> Result<Vec<impl Sized + use<>>> {
    tools::apt(&["python3"]);
    let start = |number| {
        let copy = host.folder().join(format!("python{number}"));
        copy_with_build_id(&copy, number)?;
        let mut service = Command::new(copy);
        service.args(["-S", "-c", SERVICE]).args(arguments).env("PYTHONHOME", "/usr");
        service.env("OTEL_SERVICE_NAME", format!("service-{number}"));
        Ok(host.start(service.env("OTEL_RESOURCE_ATTRIBUTES", "team=shop,service.version=1.4")))
    };
    (0..TYPES).map(start).collect()
}

/// Of a figure that the agent's status has for each type.
fn sum_of(agent: &Agent, key: &str) -> Result<u64> {
    let status = agent.status();
    let of_type = |number| status["types"][format!("service-{number}")][key].as_u64().unwrap_or(0);
    ensure!((0..TYPES).all(|it| of_type(it) > 0), "some types have no {key}");
    Ok((0..TYPES).map(of_type).sum())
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
