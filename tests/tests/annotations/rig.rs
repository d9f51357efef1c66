//! Runs the workloads in `tests/workloads/annotations`, and talks to them.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead as _, BufReader, Write as _};
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, ExitStatus, Stdio};

use profiler_proto::Batch;
use profiler_proto::file::Reader;
use profiler_tests::phaseprof;
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::recording::{Row, count};
use profiler_tests::workload::compile_annotated;
use tempfile::TempDir;

pub struct Rig {
    folder: TempDir,
    pub program: PathBuf,
}

impl Rig {
    pub fn new(workload: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        let source = format!("annotations/{workload}.c");
        Self { program: compile_annotated(&source, &folder.path().join(workload), &[]), folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn recorder(&self, output: &str) -> Command {
        let mut command = phaseprof();
        command.args(["record", "-F", "999", "-o"]).arg(self.path(output));
        command
    }

    pub fn recorder_of(&self, scenario: &str, flags: &[&str]) -> Command {
        let mut command = self.recorder("out.pb");
        command.args(flags).arg("--").arg(&self.program).arg(scenario);
        command
    }

    pub fn record(&self, scenario: &str, flags: &[&str]) -> PathBuf {
        stdout_of(&mut self.recorder_of(scenario, flags));
        self.path("out.pb")
    }

    /// For a scenario that waits until `regions` regions are being followed. Markers need that.
    pub fn record_once_followed(&self, scenario: &str, regions: usize) -> (PathBuf, ExitStatus) {
        let mut recorder = Dialogue::start(&mut self.recorder_of(scenario, &[]));
        wait_until_following(&recorder.process, regions);
        (0..regions).for_each(|_| recorder.prompt());
        (self.path("out.pb"), recorder.finish())
    }
}

/// A process that goes on at each line of its input, and answers in lines.
pub struct Dialogue {
    pub process: Running,
    answers: BufReader<ChildStdout>,
}

impl Dialogue {
    pub fn start(command: &mut Command) -> Self {
        Self::start_with(command, Running::start)
    }

    pub fn start_with(command: &mut Command, start: impl FnOnce(&mut Command) -> Running) -> Self {
        let mut process = start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        Self { answers: BufReader::new(process.0.stdout.take().unwrap()), process }
    }

    pub fn prompt(&mut self) {
        // The process may have needed fewer lines, and ended.
        let _ = self.process.0.stdin.as_mut().unwrap().write_all(b"\n");
    }

    pub fn answer(&mut self) -> String {
        let mut line = String::new();
        assert!(self.answers.read_line(&mut line).unwrap() > 0, "the workload ended early");
        line.trim().to_owned()
    }

    pub fn ask(&mut self) -> String {
        self.prompt();
        self.answer()
    }

    pub fn finish(&mut self) -> ExitStatus {
        drop(self.process.0.stdin.take());
        exit_of(&mut self.process)
    }
}

pub fn exit_of(process: &mut Running) -> ExitStatus {
    wait_for("a process to end", || process.0.try_wait().unwrap())
}

pub fn wait_until_following(profiler: &Running, regions: usize) {
    wait_for("the profiler to open the regions", || {
        let maps = fs::read_to_string(format!("/proc/{}/maps", profiler.pid())).unwrap();
        let mapped = maps.lines().filter(|line| line.contains("phaseprof-region"));
        let inodes: BTreeSet<_> = mapped.map(|line| line.split_whitespace().nth(4)).collect();
        (inodes.len() >= regions).then_some(())
    });
}

pub fn batches(file: &Path) -> Vec<Batch> {
    let mut reader = Reader::open(file).unwrap();
    std::iter::from_fn(|| Some(reader.next_record()?.unwrap().decode().unwrap())).collect()
}

pub fn lost(batches: &[Batch], reason: &str) -> u64 {
    let losses = batches.iter().flat_map(|batch| &batch.lost);
    losses.filter(|loss| loss.reason == reason).map(|loss| loss.count).sum()
}

pub fn markers<'a>(rows: &'a [Row], name: &str) -> Vec<&'a Row> {
    rows.iter().filter(|row| row.text("kind") == "marker" && row.text("name") == name).collect()
}

/// The rows of a function's samples, of which there must be some.
#[track_caller]
pub fn samples_in(rows: &[Row], function: &str) -> Vec<Row> {
    let found: Vec<_> = rows.iter().filter(|row| row.calls(function)).cloned().collect();
    assert!(count(&found, |_| true) >= 5, "too few samples in {function}: {found:?}");
    found
}

/// Every single sample in `function` has exactly these names under `key`. Phases have an order.
#[track_caller]
pub fn assert_carries(rows: &[Row], function: &str, key: &str, expected: &[&str]) {
    let normal = |names: &[&str]| {
        let mut names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
        if key == "activities" {
            names.sort();
        }
        names
    };
    for row in samples_in(rows, function) {
        assert_eq!(normal(&row.list(key)), normal(expected), "{key} in {function}: {}", row.0);
    }
}

pub fn split_by_process(rows: &[Row]) -> Vec<Vec<Row>> {
    let ids: BTreeSet<_> = rows.iter().map(|row| row.text("process")).collect();
    let of = |id| rows.iter().filter(|row| row.text("process") == id).cloned().collect();
    ids.into_iter().map(of).collect()
}
