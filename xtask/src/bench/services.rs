//! What the agent does to real services, and what they do to it.
//!
//! Throughput is measured in 20 pairs of runs of about 1 s, without the agent and with it, in changing
//! order. The agent first sees one run that does not count, in which it makes its tables.
//! Memory is the agent's peak with its maps, while it profiles Chromium, `rustc` and PostgreSQL.

use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use profiler_tests::process::{Running, stdout_of};
use profiler_tests::servers::{Chromium, Postgres};

use super::host::start_agent;
use super::programs::{Redis, rustc_command};
use super::usage::{Usage, changes, interval};

/// Every process that a benchmark starts inherits this type.
pub fn rule_for_descendants() -> Result<String> {
    Ok(format!("[[type]]\nname = 'all'\nmatch.exe = {:?}\n", std::env::current_exe()?))
}

pub fn start_postgres(folder: &Path) -> (Postgres, Running) {
    let postgres = Postgres::create(folder);
    let server = Running::start(&mut postgres.command());
    postgres.wait_until_ready();
    stdout_of(postgres.client("pgbench").args(["-i", "-s", "2"]));
    (postgres, server)
}

const PAIRS: u32 = 20;

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (postgres, _server) = start_postgres(folder.path());
    let number_after = |text: String, key: &str| -> f64 {
        let rest = text.split(key).nth(1).expect("a rate");
        rest.split([' ', '"']).next().and_then(|rate| rate.parse().ok()).expect("a number")
    };
    compare("pgbench -S", folder.path(), || {
        number_after(
            stdout_of(postgres.client("pgbench").args(["-S", "-c", "4", "-T", "1"])),
            "tps = ",
        )
    })?;
    let redis = Redis::create();
    let _redis = Running::start(&mut redis.command());
    compare("redis-benchmark GET", folder.path(), || {
        number_after(stdout_of(redis.benchmark().args(["-t", "get", "-n", "75000"])), "\"GET\",\"")
    })?;

    let agent = start_agent(folder.path(), &rule_for_descendants()?)?;
    let chromium = Chromium::create(folder.path(), 3000);
    let _browser = Running::start(&mut chromium.command(&[]));
    let _load = Running::start(
        postgres.client("pgbench").args(["-c", "2", "-T", "600"]).stderr(Stdio::null()),
    );
    stdout_of(rustc_command().current_dir(folder.path()));
    chromium.wait_until_done();
    println!(
        "with Chromium, rustc and PostgreSQL: {:.0} MiB (goal 128)",
        Usage::of(agent.pid())?.mebibytes()
    );
    Ok(())
}

fn compare(name: &str, folder: &Path, throughput: impl Fn() -> f64) -> Result<()> {
    let rule = rule_for_descendants()?;
    let with_agent = || {
        let _agent = start_agent(folder, &rule)?;
        throughput();
        Ok(throughput())
    };
    let changes = changes(PAIRS, &throughput, with_agent)?;
    println!("{name}: throughput {}% with the agent", interval(&changes));
    Ok(())
}
