//! `phaseprof doctor`

use std::process::ExitCode;

use anyhow::Result;

use crate::kernel::{self, Programs, Source, Unwind, requirements};

pub fn run() -> Result<ExitCode> {
    let mut lines = Vec::new();
    let mut show = |name: &str, outcome: Result<()>| {
        lines.push(match &outcome {
            Ok(()) => format!("ok    {name}"),
            Err(error) => format!("FAIL  {name}: {error:#}"),
        });
        outcome.is_ok()
    };
    let passed = requirements::CHECKS.map(|(name, check)| show(name, check()));
    let is_fit = !passed.contains(&false) && show("BPF programs and timers", try_programs());
    if is_fit {
        if !shows_kernel_addresses() {
            let remedy = "run `sysctl kernel.kptr_restrict=1`";
            lines.push(format!("note  kernel frames will have no names: {remedy}"));
        }
        if balances_memory() {
            let remedy = "run `sysctl kernel.numa_balancing=0`";
            lines.push(format!(
                "note  NUMA balancing can cut stacks short as `unreadable`: {remedy}"
            ));
        }
        let highest = requirements::highest_frequency()?;
        lines.push(format!("\nThis host can be profiled, at up to {highest} Hz."));
    } else {
        lines.push("\nThis host cannot be profiled until that is mended.".into());
    }
    super::output::write(None, |out| Ok(writeln!(out, "{}", lines.join("\n"))?))?;
    Ok(if is_fit { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// It takes pages away until their process next touches them, and BPF cannot bring them back.
fn balances_memory() -> bool {
    let mode = std::fs::read_to_string("/proc/sys/kernel/numa_balancing");
    mode.is_ok_and(|mode| matches!(mode.trim(), "1" | "3"))
}

/// No process is entered, so none is sampled.
fn try_programs() -> Result<()> {
    let options = kernel::Options {
        follow_all: false,
        unwind: Unwind::Auto,
        ring_bytes: 4096,
        table_pages: 1,
    };
    Source::start(&mut Programs::load(&options)?, 1_000_000_000).map(drop)
}

fn shows_kernel_addresses() -> bool {
    use std::io::{BufRead as _, BufReader};
    let Ok(symbols) = std::fs::File::open("/proc/kallsyms") else { return false };
    let mut lines = BufReader::new(symbols).lines().map_while(Result::ok);
    let text = lines.find(|line| line.ends_with(" _stext"));
    text.is_some_and(|line| !line.starts_with("0000000000000000"))
}
