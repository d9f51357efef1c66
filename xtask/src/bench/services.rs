//! The agent's peak memory with its maps, while it profiles Chromium, `rustc` and PostgreSQL.

use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use profiler_tests::process::{Running, stdout_of};
use profiler_tests::servers::{Chromium, Postgres};

use super::host::start_agent;
use super::programs::rustc_command;
use super::usage::Usage;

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

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (postgres, _server) = start_postgres(folder.path());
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
