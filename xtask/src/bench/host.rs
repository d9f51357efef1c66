//! What the agent costs a host on which it profiles nothing, and how soon `record` samples.
//!
//! The agent has one rule, which matches no process. With two CPUs busy, its cost is its CPU time and
//! its BPF programs' over 20 s. The build is a shell loop of `md5sum` on each CPU, timed by
//! turns with and without a settled agent; the agent's own accounts tell the same with less noise.
//! The first sample is timed from just before `record` is started,
//! on a process that is busy already.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use profiler_tests::phaseprof;
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::recording::cpu_rows;

use super::cost::start_busy_programs;
use super::usage::{self, Usage, changes, interval, spread};

const PROCESSES: u32 = 500;
const PAIRS: u32 = 100;
/// Two CPUs hash about 1,000 files of this size in a second, with a process for each.
const FILE_BYTES: usize = 512 << 10;

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    unused_agent(folder.path())?;
    build(folder.path())?;
    first_sample(folder.path())
}

pub fn spawn_agent(folder: &Path, rules: &str) -> Result<Running> {
    let (config, socket) = (folder.join("agent.toml"), folder.join("control"));
    fs::write(&config, format!("spool_dir = 'spool'\ncontrol_socket = {socket:?}\n{rules}"))?;
    Ok(Running::start(phaseprof().args(["agent", "--config"]).arg(config).stderr(Stdio::null())))
}

/// An agent with these rules, which has started sampling.
pub fn start_agent(folder: &Path, rules: &str) -> Result<Running> {
    let (agent, socket) = (spawn_agent(folder, rules)?, folder.join("control"));
    wait_for("the agent", || {
        phaseprof()
            .args(["status", "--socket"])
            .arg(&socket)
            .output()
            .ok()
            .filter(|it| it.status.success())
    });
    Ok(agent)
}

const NO_MATCH: &str = "[[type]]\nname = 'absent'\nmatch.cmdline_regex = '^no such program'\n";

fn unused_agent(folder: &Path) -> Result<()> {
    let (_timing, _busy) = (usage::time_bpf_programs()?, start_busy_programs());
    let agent = start_agent(folder, NO_MATCH)?;
    sleep(Duration::from_secs(10));
    let (before, start) = (Usage::of(agent.pid())?, Instant::now());
    sleep(Duration::from_secs(20));
    let after = Usage::of(agent.pid())?;
    let all_cpus_ns =
        start.elapsed().as_nanos() as f64 * std::thread::available_parallelism()?.get() as f64;
    let percent = |ns: u64| 100.0 * ns as f64 / all_cpus_ns;
    let (total, in_bpf) =
        (percent(after.cpu_ns() - before.cpu_ns()), percent(after.bpf_ns - before.bpf_ns));
    println!(
        "no process has a type: {total:.3}% of each CPU, {in_bpf:.3} of it in BPF (goal 0.03%); {:.0} MiB",
        after.mebibytes()
    );
    Ok(())
}

fn build(folder: &Path) -> Result<()> {
    fs::write(folder.join("input"), vec![0; FILE_BYTES])?;
    let script = format!(
        "for cpu in 1 2; do (for n in $(seq {}); do md5sum input > /dev/null; done) & done; wait",
        PROCESSES / 2
    );
    let seconds = || {
        let start = Instant::now();
        stdout_of(Command::new("sh").current_dir(folder).args(["-c", &script]));
        start.elapsed().as_secs_f64()
    };
    let with_agent = || {
        let _agent = start_agent(folder, NO_MATCH)?;
        // This run has the agent's start beside it.
        seconds();
        Ok(seconds())
    };
    println!(
        "with the agent, it takes {}% longer",
        interval(&changes(PAIRS, seconds, with_agent)?)
    );

    let (_timing, agent) = (usage::time_bpf_programs()?, start_agent(folder, NO_MATCH)?);
    let (before, rates) =
        (Usage::of(agent.pid())?, [(); 5].map(|()| f64::from(PROCESSES) / seconds()));
    let after = Usage::of(agent.pid())?;
    let each_us = |ns: u64| ns as f64 / 1e3 / f64::from(PROCESSES * 5);
    let total_us = each_us(after.cpu_ns() - before.cpu_ns());
    println!(
        "at {} processes a second, each costs {total_us:.0} µs, {:.0} of it in BPF: \
         {:.1}% of two CPUs at 1,000 a second (goal 2%)",
        spread(rates, 0),
        each_us(after.bpf_ns - before.bpf_ns),
        total_us / 20.0
    );
    Ok(())
}

fn first_sample(folder: &Path) -> Result<()> {
    let [python, _] = start_busy_programs();
    let (file, mut delays) = (folder.join("first.pb"), Vec::new());
    for _ in 0..9 {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call writes only to `now`.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
        stdout_of(
            phaseprof()
                .args(["record", "--ordered", "-d", "200ms", "-p", &python.pid().to_string(), "-o"])
                .arg(&file),
        );
        let first_ns =
            cpu_rows(&file).iter().map(|row| row.number("time_ns")).min().expect("a sample");
        delays
            .push((first_ns - now.tv_sec as u64 * 1_000_000_000 - now.tv_nsec as u64) as f64 / 1e6);
    }
    println!("from `record` to its first sample: {} ms (goal 150)", spread(delays, 0));
    Ok(())
}
