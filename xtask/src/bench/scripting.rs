//! Ruby's, PHP's and Perl's frames: how many samples of real programs are whole, and what they cost.
//!
//! Each program is recorded once at 499 Hz for the first. For the second, two recorders sample it at
//! 99 Hz at the same time, one with runtimes on and one with them off, so that both meet the same work and
//! the same machine. After 15 s, each of five stretches of 10 s gives a ratio.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use profiler_tests::jits::is_whole;
use profiler_tests::phaseprof;
use profiler_tests::process::Running;
use profiler_tests::recording::{count, cpu_rows, share};
use profiler_tests::scripting::Program;

use super::usage::{self, Usage, spread};

/// Before each reading. A stretch has one batch.
const SECONDS: [u64; 6] = [15, 10, 10, 10, 10, 10];

pub fn run() -> Result<()> {
    let _timing = usage::time_bpf_programs()?;
    println!(
        "| Program | Samples | Whole, with its frames | CPU, runtimes on over off \
         | In BPF, µs a sample: on; off | In the agent |\n|---|---|---|---|---|---|"
    );
    for program in Program::ALL {
        let folder = tempfile::tempdir()?;
        let mut rows = cpu_rows(&program.record(8, folder.path()));
        rows.retain(|row| {
            row.text("type") == program.worker().0 && row.text("stack_end") != "no_user_stack"
        });

        let running = Running::start(
            program.command(99, folder.path()).stdout(Stdio::null()).stderr(Stdio::null()),
        );
        let recorders = ["on", "off"].map(|runtimes| {
            let mut record = phaseprof();
            record.current_dir(folder.path()).args([
                "record",
                "--runtimes",
                runtimes,
                "-o",
                runtimes,
            ]);
            Running::start(record.args(["-p", &running.pid().to_string()]).stderr(Stdio::null()))
        });
        let after = |seconds| {
            sleep(Duration::from_secs(seconds));
            Ok([Usage::of(recorders[0].pid())?, Usage::of(recorders[1].pid())?])
        };
        let readings = SECONDS.into_iter().map(after).collect::<Result<Vec<_>>>()?;
        let ratios = readings.array_windows().map(|[first, last]| {
            let [on, off] = [0, 1].map(|it| (last[it].cpu_ns() - first[it].cpu_ns()) as f64);
            on / off
        });
        let (first, last) = (readings[0], readings[SECONDS.len() - 1]);
        let for_a_sample = |ns: fn(&Usage) -> u64| {
            let us = |it: usize| {
                (ns(&last[it]) - ns(&first[it])) as f64
                    / 1e3
                    / (last[it].sampler_runs - first[it].sampler_runs) as f64
            };
            format!("{:.1}; {:.1}", us(0), us(1))
        };
        println!(
            "| {program:?} | {} | {:.1}% | {} | {} | {} |",
            count(&rows, |_| true),
            100.0 * share(&rows, is_whole),
            spread(ratios, 2),
            for_a_sample(|it| it.bpf_ns),
            for_a_sample(|it| it.process_ns),
        );
    }
    println!("goals: 99%, and 1.5 times");
    Ok(())
}
