//! What `record --tasks` adds to one wait of a goroutine, in a program that does nothing but wait.

use anyhow::Result;
use profiler_tests::process::stdout_of;
use profiler_tests::{go, phaseprof};

const RUNS: usize = 5;

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    stdout_of(go::build("requests/pingpong").arg("-o").arg(folder.path().join("app")));
    for flags in [&[][..], &["--tasks"]] {
        let mut record = phaseprof();
        record.current_dir(folder.path()).arg("record").args(flags).args(["--", "./app"]);
        let runs = (0..RUNS).map(|_| stdout_of(&mut record).trim().parse::<u64>());
        let mut times_ns = runs.collect::<Result<Vec<_>, _>>()?;
        times_ns.sort_unstable();
        println!(
            "record {flags:?}: {} ns a wait ({} to {})",
            times_ns[RUNS / 2],
            times_ns[0],
            times_ns[RUNS - 1]
        );
    }
    Ok(())
}
