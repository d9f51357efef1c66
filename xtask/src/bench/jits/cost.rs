//! What reading runtimes adds to the cost of `record` at 99 Hz.
//!
//! For each workload, recordings with runtimes on and off take turns, three times over. The steady cost
//! leaves out the first 10 s. It covers 20 s for the workload of the benchmark `cost`, and 10 s for a server.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use profiler_tests::jits::{JAVAS, NODES, Program};
use profiler_tests::phaseprof;
use profiler_tests::process::Running;

use crate::bench::cost::start_busy_programs;
use crate::bench::usage::{self, Usage, spread};

const WARM: Duration = Duration::from_secs(10);

pub fn run() -> Result<()> {
    let _timing = usage::time_bpf_programs()?;
    println!(
        "| Workload | On, % of a CPU | Off | On over off | Memory added, MiB |\n|---|---|---|---|---|"
    );
    compare("Python and Node", &start_busy_programs(), 2 * WARM)?;
    for (program, version) in [(Program::JavaServer, JAVAS[2]), (Program::NodeServer, NODES[2])] {
        let folder = tempfile::tempdir()?;
        let (mut server, load) = program.commands(version, &[], 999, folder.path());
        let _load = load.map(|mut load| Running::start(&mut load));
        let server = [Running::start(&mut server)];
        sleep(2 * WARM);
        compare(&format!("{program:?}"), &server, WARM)?;
    }
    println!("goals: 1.5 times, and 8 MiB for each process");
    Ok(())
}

fn compare(name: &str, programs: &[Running], steady: Duration) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let measure = |runtimes: &str| -> Result<(f64, f64)> {
        let mut record = phaseprof();
        record
            .current_dir(folder.path())
            .args(["record", "--runtimes", runtimes])
            .stderr(Stdio::null());
        let record = Running::start(
            record.args(programs.iter().flat_map(|it| ["-p".into(), it.pid().to_string()])),
        );
        let [warm, last] = [WARM, steady].map(|time| {
            sleep(time);
            Usage::of(record.pid())
        });
        let (warm, last) = (warm?, last?);
        Ok((
            100.0 * (last.cpu_ns() - warm.cpu_ns()) as f64 / steady.as_nanos() as f64,
            last.mebibytes(),
        ))
    };
    let pairs =
        (0..3).map(|_| Ok((measure("on")?, measure("off")?))).collect::<Result<Vec<_>>>()?;
    let column = |figure: fn((f64, f64), (f64, f64)) -> f64, decimals| {
        spread(pairs.iter().map(|(on, off)| figure(*on, *off)), decimals)
    };
    let (on, off) = (column(|on, _| on.0, 2), column(|_, off| off.0, 2));
    println!(
        "| {name} | {on} | {off} | {} | {} |",
        column(|on, off| on.0 / off.0, 2),
        column(|on, off| on.1 - off.1, 1)
    );
    Ok(())
}
