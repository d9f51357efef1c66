//! How long `report` takes over a day of one host's batches, and over ten days.
//!
//! The batches are real, of PostgreSQL and pgbench with two clients. They are recorded at a high rate
//! into short batches, each of which holds about as many samples as 10 s of one or of two busy CPUs
//! at the default rate. A day is 8,640 of those in turn, with their times moved. Ten days are that
//! file named ten times. It is in the page cache. A day is read five times over.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context as _, Result, ensure};
use profiler_proto::Batch;
use profiler_proto::file::{Reader, Writer};
use profiler_tests::process::{Running, stdout_of};
use profiler_tests::servers::Postgres;
use profiler_tests::{phaseprof, phaseprof_path, tools};

use super::usage::spread;

const DAY: u64 = 8640;
const WINDOW_NS: u64 = 10_000_000_000;
const RECORDED: usize = 8;

pub fn run() -> Result<()> {
    tools::apt(&["time"]);
    let folder = tempfile::tempdir()?;
    let day = folder.path().join("day.pb");
    let [one_cpu, two_cpus] = record(folder.path())?;
    for (mut batches, lengths) in [(one_cpu, &[1, 10][..]), (two_cpus, &[1])] {
        write_day(&mut batches, &day)?;
        let mean = |of: fn(&Batch) -> usize| batches.iter().map(of).sum::<usize>() / batches.len();
        println!(
            "{} samples, {} stacks and {} frames a batch; {:.0} MB a day",
            mean(|batch| batch.samples_delivered() as usize),
            mean(|batch| batch.stacks.len()),
            mean(|batch| batch.frames.len()),
            fs::metadata(&day)?.len() as f64 / 1e6,
        );
        lengths.iter().try_for_each(|&days| time_report(&day, days))?;
    }
    Ok(())
}

fn write_day(batches: &mut [Batch], day: &Path) -> Result<()> {
    let mut writer = Writer::new(File::create(day)?)?;
    let start_unix_ns = batches[0].start_unix_ns;
    for window in 0..DAY {
        let batch = &mut batches[window as usize % RECORDED];
        batch.start_unix_ns = start_unix_ns + window * WINDOW_NS;
        batch.end_unix_ns = batch.start_unix_ns + WINDOW_NS;
        writer.write(batch)?;
    }
    Ok(writer.into_inner().sync_all()?)
}

fn time_report(day: &Path, days: u64) -> Result<()> {
    let figures = day.with_extension("figures");
    let mut report = Command::new("/usr/bin/time");
    report.args(["-f", "%e %M", "-o"]).arg(&figures);
    report.arg(phaseprof_path()).arg("report").args((0..days).map(|_| day));
    let run = |_| {
        ensure!(stdout_of(&mut report).contains("Call tree"), "the report is empty");
        let figures = fs::read_to_string(&figures)?;
        let (seconds, kibibytes) = figures.trim().split_once(' ').context("two figures")?;
        Ok((seconds.parse::<f64>()?, kibibytes.parse::<f64>()? / 1024.0))
    };
    let runs = (0..if days == 1 { 5 } else { 1 }).map(run).collect::<Result<Vec<_>>>()?;
    println!(
        "  {:>5} batches: {} s (goal: {} s), {} MiB",
        DAY * days,
        spread(runs.iter().map(|run| run.0), 1),
        5 * days,
        spread(runs.iter().map(|run| run.1), 0)
    );
    Ok(())
}

fn record(folder: &Path) -> Result<[Vec<Batch>; 2]> {
    let postgres = Postgres::create(folder);
    let server = Running::start(&mut postgres.command());
    postgres.wait_until_ready();
    stdout_of(postgres.client("pgbench").args(["--initialize", "--scale=2"]));
    let load = Running::start(postgres.client("pgbench").args(["-n", "--client=2", "--time=600"]));

    let targets = format!("{},{}", server.pid(), load.pid());
    let record = |interval_ms: usize| {
        let (mut record, recording) = (phaseprof(), folder.join("postgres.pb"));
        record.args(["record", "-F", "1980", "-p", &targets, "-o"]).arg(&recording);
        record.arg(format!("--batch-interval={interval_ms}ms"));
        stdout_of(record.arg(format!("--duration={}ms", interval_ms * (RECORDED + 3))));
        // The first and the last are not full.
        let batches = Reader::open(recording)?.collect::<Result<Vec<_>, _>>()?;
        anyhow::Ok(batches.get(1..=RECORDED).context("too few batches were recorded")?.to_vec())
    };
    Ok([record(250)?, record(500)?])
}
