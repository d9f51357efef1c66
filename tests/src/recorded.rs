//! A command's recording at 999 Hz, with what the command printed.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use crate::phaseprof;
use crate::process::{stdout_of, stdout_of_prompt};
use crate::recording::{Row, rows};

pub struct Recorded {
    pub folder: TempDir,
    pub output: String,
    pub rows: Vec<Row>,
}

impl Recorded {
    pub fn of(flags: &str, command: &[&dyn AsRef<OsStr>]) -> Self {
        let (folder, mut record) = (TempDir::new().expect("a folder"), phaseprof());
        record
            .current_dir(folder.path())
            .args(["record", "-F", "999"])
            .args(flags.split_whitespace());
        let output = stdout_of_prompt(record.arg("--").args(command));
        Self::in_folder(folder, output)
    }

    /// One that was made elsewhere.
    pub fn from_file(recording: &Path, output: String) -> Self {
        let folder = TempDir::new().expect("a folder");
        std::fs::copy(recording, folder.path().join("phaseprof.pb")).expect("a recording");
        Self::in_folder(folder, output)
    }

    fn in_folder(folder: TempDir, output: String) -> Self {
        // The export goes thread by thread.
        let mut rows = rows(&folder.path().join("phaseprof.pb"), &[]);
        rows.sort_by_key(|row| row.0.get("time_ns").and_then(Value::as_u64));
        Self { rows, folder, output }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("phaseprof.pb")
    }

    pub fn read(&self, words: &str) -> String {
        stdout_of(phaseprof().current_dir(self.folder.path()).args(words.split(' ')))
    }

    /// Each line that the program printed, with the samples of its `pid`, `start_ns` and `end_ns`.
    pub fn told(&self) -> impl Iterator<Item = (Value, Vec<Row>)> {
        self.output.lines().map(|line| {
            let told: Value = serde_json::from_str(line).expect("a sound recording");
            let times = told["start_ns"].as_u64().expect("a sound recording")
                ..told["end_ns"].as_u64().expect("a sound recording");
            let is_meant =
                |row: &&Row| row.0["pid"] == told["pid"] && times.contains(&row.number("time_ns"));
            let rows = self.rows.iter().filter(is_meant).cloned().collect();
            (told, rows)
        })
    }
}
