//! What `off_cpu = true` costs PostgreSQL under `pgbench -S`, beside an agent that only samples.
//!
//! One agent runs throughout, and is told to turn the policy on and off. There are 60 pairs of runs of 1 s, in
//! changing order. The CPU time of the agent and its BPF programs is from runs of 5 s.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;
use profiler_tests::process::stdout_of;

use super::host::start_agent;
use super::services::start_postgres;
use super::usage::{Usage, changes, interval, time_bpf_programs};

const PAIRS: u32 = 60;
/// Loading the scheduler's programs takes less than this.
const SETTLING: Duration = Duration::from_millis(600);

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (postgres, _server) = start_postgres(folder.path());
    let agent = start_agent(
        folder.path(),
        &format!(
            "cpu_budget = '100%'\n[[type]]\nname = 'postgres'\nmatch.exe = {:?}\n",
            postgres.executable()
        ),
    )?;
    let config = folder.path().join("agent.toml");
    let (plain, is_on) = (fs::read_to_string(&config)?, std::cell::Cell::new(false));
    let set = |off_cpu: bool| {
        if is_on.replace(off_cpu) != off_cpu {
            fs::write(&config, format!("{plain}off_cpu = {off_cpu}\n")).expect("a configuration");
            agent.signal(libc::SIGHUP);
            std::thread::sleep(SETTLING);
        }
    };
    let throughput = |off_cpu: bool, seconds: &str| -> f64 {
        set(off_cpu);
        let text = stdout_of(postgres.client("pgbench").args(["-S", "-c", "4", "-T", seconds]));
        text.split("tps = ")
            .nth(1)
            .and_then(|it| it.split(' ').next()?.parse().ok())
            .expect("a rate")
    };
    throughput(false, "2");
    let changes = changes(PAIRS, || throughput(false, "1"), || Ok(throughput(true, "1")))?;
    println!(
        "pgbench -S: throughput {}% with off_cpu (goal: no worse than -3)",
        interval(&changes)
    );

    let _timing = time_bpf_programs()?;
    for off_cpu in [false, true] {
        set(off_cpu);
        let (before, start) = (Usage::of(agent.pid())?, Instant::now());
        let rate = throughput(off_cpu, "5");
        let (after, whole_ns) = (Usage::of(agent.pid())?, start.elapsed().as_nanos() as f64);
        let [own, bpf] = [after.process_ns - before.process_ns, after.bpf_ns - before.bpf_ns]
            .map(|ns| 100.0 * ns as f64 / whole_ns);
        println!(
            "off_cpu = {off_cpu}: {rate:.0} a second; the agent takes {own:.2}% of a CPU, and its BPF programs {bpf:.2}%"
        );
    }
    Ok(())
}
