//! Python's own frames, on the versions that `profiler_tests::python::versions` gives.

mod chains;
mod hostile;
mod reading;
mod starts;
mod threads;

use std::ffi::OsStr;
use std::path::PathBuf;

use profiler_tests::process::stdout_of;
use profiler_tests::recording::{Row, rows};
use profiler_tests::{phaseprof, python, workspace};
use serde_json::Value;
use tempfile::TempDir;

struct Recorded {
    folder: TempDir,
    output: String,
    rows: Vec<Row>,
}

impl Recorded {
    fn of(flags: &str, command: &[&dyn AsRef<OsStr>]) -> Self {
        let (folder, mut record) = (TempDir::new().unwrap(), phaseprof());
        record
            .current_dir(folder.path())
            .args(["record", "-F", "999"])
            .args(flags.split_whitespace());
        let output = stdout_of(record.arg("--").args(command));
        Self { rows: rows(&folder.path().join("phaseprof.pb"), &[]), folder, output }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("phaseprof.pb")
    }

    fn read(&self, words: &str) -> String {
        stdout_of(phaseprof().current_dir(self.folder.path()).args(words.split(' ')))
    }

    /// Each line that the program printed, with the samples of its `pid`, `start_ns` and `end_ns`.
    fn told(&self) -> impl Iterator<Item = (Value, Vec<Row>)> {
        self.output.lines().map(|line| {
            let told: Value = serde_json::from_str(line).unwrap();
            let times = told["start_ns"].as_u64().unwrap()..told["end_ns"].as_u64().unwrap();
            let is_meant =
                |row: &&Row| row.0["pid"] == told["pid"] && times.contains(&row.number("time_ns"));
            let rows = self.rows.iter().filter(is_meant).cloned().collect();
            (told, rows)
        })
    }
}

#[test]
fn the_committed_layouts_are_those_of_the_headers() {
    let table = workspace().join("profiler/src/runtimes/python/layouts.rs");
    let table = std::fs::read_to_string(table).unwrap();
    for version in python::versions() {
        assert!(table.contains(&python::layout(&version)), "{version}: run `cargo xtask layouts`");
    }
}
