//! `phaseprof doctor`

use std::process::ExitCode;

use anyhow::Result;

use crate::kernel::{self, Programs, Source, Unwind, requirements};

pub fn run() -> Result<ExitCode> {
    let mut is_fit = true;
    for (name, check) in requirements::CHECKS {
        is_fit &= show(name, check());
    }
    if !is_fit || !show("BPF programs and timers", try_programs()) {
        println!("\nThis host cannot be profiled until that is mended.");
        return Ok(ExitCode::FAILURE);
    }
    if !shows_kernel_addresses() {
        println!("note  kernel frames will have no names: run `sysctl kernel.kptr_restrict=1`");
    }
    println!("\nThis host can be profiled, at up to {} Hz.", requirements::highest_frequency()?);
    Ok(ExitCode::SUCCESS)
}

fn show(name: &str, outcome: Result<()>) -> bool {
    match &outcome {
        Ok(()) => println!("ok    {name}"),
        Err(error) => println!("FAIL  {name}: {error:#}"),
    }
    outcome.is_ok()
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
