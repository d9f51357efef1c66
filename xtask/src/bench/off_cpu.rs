//! What `off_cpu = true` costs PostgreSQL under `pgbench`, beside an agent that only samples. With `-S`
//! its transactions only select, so they are far shorter.
//!
//! One agent and one `pgbench` run throughout, and the agent is told to turn the policy on and off. The lines that
//! `pgbench` logs are counted in pairs of stretches of 0.5 s, in changing order. The CPU time of the agent and its
//! BPF programs is from stretches of 5 s.

use std::fs::{self, File};
use std::io::Read as _;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Result;
use profiler_tests::process::{Running, wait_for};
use profiler_tests::programs::attached_for_monitors;

use super::host::start_agent;
use super::services::start_postgres;
use super::usage::{Usage, changes, interval, time_bpf_programs};

const PAIRS: u32 = 150;
const STRETCH: Duration = Duration::from_millis(500);
/// After the scheduler's programs have come or gone.
const SETTLING: Duration = Duration::from_millis(100);

pub fn run() -> Result<()> {
    compare("pgbench", &[])?;
    compare("pgbench -S", &["-S"])
}

fn compare(name: &str, flags: &[&str]) -> Result<()> {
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
            let has_last =
                || attached_for_monitors(agent.pid()).values().any(|it| it == "sched_waking");
            wait_for("the programs", || (has_last() == off_cpu).then_some(()));
            std::thread::sleep(SETTLING);
        }
    };
    let mut pgbench = postgres.client("pgbench");
    pgbench.args(flags).args(["-c", "4", "-T", "9999", "--log"]).current_dir(folder.path());
    let pgbench = Running::start(pgbench.stdout(Stdio::null()).stderr(Stdio::null()));
    let log = folder.path().join(format!("pgbench_log.{}", pgbench.pid()));
    let log = wait_for("pgbench's log", || File::open(&log).ok());
    let new_lines = || {
        let mut text = String::new();
        (&log).read_to_string(&mut text).expect("a log");
        text.matches('\n').count() as f64
    };
    let throughput = |off_cpu: bool, time: Duration| -> f64 {
        set(off_cpu);
        new_lines();
        let start = Instant::now();
        std::thread::sleep(time);
        new_lines() / start.elapsed().as_secs_f64()
    };
    throughput(false, 20 * STRETCH);
    let changes = changes(PAIRS, || throughput(false, STRETCH), || Ok(throughput(true, STRETCH)))?;
    println!("{name}: throughput {}% with off_cpu (goal: no worse than -3)", interval(&changes));

    let _timing = time_bpf_programs()?;
    for off_cpu in [false, true] {
        set(off_cpu);
        let (before, start) = (Usage::of(agent.pid())?, Instant::now());
        let rate = throughput(off_cpu, 10 * STRETCH);
        let (after, whole_ns) = (Usage::of(agent.pid())?, start.elapsed().as_nanos() as f64);
        let [own, bpf] = [after.process_ns - before.process_ns, after.bpf_ns - before.bpf_ns]
            .map(|ns| 100.0 * ns as f64 / whole_ns);
        println!(
            "off_cpu = {off_cpu}: {rate:.0} a second; the agent takes {own:.2}% of a CPU, and its BPF programs {bpf:.2}%"
        );
    }
    Ok(())
}
