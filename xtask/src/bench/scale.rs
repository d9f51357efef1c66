//! How the agent's cost grows. A fresh agent profiles `scale.c` at 999 Hz. Its CPU time counts from
//! after a short run, which loads the kernel's symbols, until the last batch is sealed.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use profiler_tests::process::stdout_of;
use profiler_tests::workload;

use super::host::start_agent;
use super::usage::{self, Usage};

const RULES: &str = "batch_interval = '1s'\ncpu_budget = '100%'\n\
                     [[type]]\nname = 'scale'\nmatch.comm = 'scale'\nfrequency = 999\n";

pub fn run() -> Result<()> {
    let (_timing, folder) = (usage::time_bpf_programs()?, tempfile::tempdir()?);
    let program = workload::compile("scale.c", &folder.path().join("scale"), &[]);
    println!(
        "| | 300: CPU, memory | 3,000: CPU, memory | Times the CPU (goal 10) |\n|---|---|---|---|"
    );
    for kind in ["processes", "threads", "stacks", "duration"] {
        let cost = |count: &str| {
            let agent = start_agent(folder.path(), RULES)?;
            let after = |kind, count| {
                stdout_of(Command::new(&program).args([kind, count]));
                sleep(Duration::from_millis(1500));
                Usage::of(agent.pid())
            };
            let (before, after) = (after("duration", "300")?, after(kind, count)?);
            anyhow::Ok(((after.cpu_ns() - before.cpu_ns()) as f64 / 1e6, after.mebibytes()))
        };
        let ((few_ms, few_mib), (many_ms, many_mib)) = (cost("300")?, cost("3000")?);
        println!(
            "| {kind} | {few_ms:.0} ms, {few_mib:.0} MiB | {many_ms:.0} ms, {many_mib:.0} MiB | {:.1} |",
            many_ms / few_ms
        );
    }
    Ok(())
}
