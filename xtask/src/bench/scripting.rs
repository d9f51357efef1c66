//! Ruby's, PHP's and Perl's frames: how many samples of real programs are whole, and what they cost.
//!
//! Each program is recorded once at 499 Hz for the first. For the second, it is recorded at 99 Hz with
//! runtimes on and off in turn, three times over. Each of those lasts 10 s, of which the last 6 s count.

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

pub fn run() -> Result<()> {
    let _timing = usage::time_bpf_programs()?;
    println!(
        "| Program | Samples | Whole, with its frames | CPU, runtimes on over off |\n|---|---|---|---|"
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
        let cpu_ns = |runtimes: &str| -> Result<f64> {
            let mut record = phaseprof();
            record.current_dir(folder.path()).args([
                "record",
                "--runtimes",
                runtimes,
                "-p",
                &running.pid().to_string(),
            ]);
            let record = Running::start(record.stderr(Stdio::null()));
            let [warm, last] = [4, 6].map(|seconds| {
                sleep(Duration::from_secs(seconds));
                Usage::of(record.pid())
            });
            Ok((last?.cpu_ns() - warm?.cpu_ns()) as f64)
        };
        let ratios =
            (0..3).map(|_| Ok(cpu_ns("on")? / cpu_ns("off")?)).collect::<Result<Vec<_>>>()?;
        println!(
            "| {program:?} | {} | {:.1}% | {} |",
            count(&rows, |_| true),
            100.0 * share(&rows, is_whole),
            spread(ratios, 2)
        );
    }
    println!("goals: 99%, and 1.5 times");
    Ok(())
}
