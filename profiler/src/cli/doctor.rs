//! `phaseprof doctor`

use std::process::ExitCode;

use anyhow::Result;

use crate::host::kernel_symbols;
use crate::kernel::{
    self, AllocatorProbes, Feature, FunctionProbe, Programs, Source, requirements,
};
use crate::stalls::scheduler::{Level, Scheduler};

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
    let mut programs = None;
    let is_fit = !passed.contains(&false)
        && show("BPF programs and timers", try_programs().map(|it| programs = Some(it)));
    if let Some((programs, _source)) = &mut programs {
        lines.extend(Feature::ALL.map(|feature| match programs.features().has(feature) {
            true => format!("ok    {}", feature.name()),
            false => format!("note  without {}: {}", feature.name(), feature.fallback()),
        }));
        let extras = [
            ("phases from uprobes", FunctionProbe::load(programs).map(drop)),
            ("monitors and off-CPU stacks", try_scheduler(programs)),
            ("profiles of resident memory", kernel::follow_pages(programs)),
            ("profiles of heaps", AllocatorProbes::load(programs).map(drop)),
        ];
        lines.extend(extras.map(|(name, outcome)| match outcome {
            Ok(()) => format!("ok    {name}"),
            Err(error) => format!("note  {name} will not work: {error:#}"),
        }));
        if kernel_symbols::addresses_of(["_stext"]).is_none() {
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

/// No process is entered, so none is sampled. The source holds maps that later programs need.
fn try_programs() -> Result<(Programs, Source)> {
    let mut programs = Programs::load(&kernel::Options::SMALLEST)?;
    let source = Source::start(&mut programs, 1_000_000_000)?;
    Ok((programs, source))
}

/// With stacks of waits asked for, every one of the scheduler's programs is loaded.
fn try_scheduler(programs: &mut Programs) -> Result<()> {
    Scheduler::take(programs)?.set_level(Level::AllStacks, programs)
}
