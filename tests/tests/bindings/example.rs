//! The examples all do the same, so one check serves them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use profiler_tests::process::stdout_of;
use profiler_tests::recording::{Row, count, rows};
use profiler_tests::{phaseprof, workspace};

pub fn sdk() -> PathBuf {
    workspace().join("profiler-sdk")
}

pub fn copy(name: &str, folder: &Path) -> PathBuf {
    fs::copy(sdk().join("examples").join(name), folder.join(name)).unwrap();
    folder.join(name)
}

/// Runs an example alone, and then under `phaseprof record`.
pub fn check(command_line: &[&Path]) {
    stdout_of(Command::new(command_line[0]).args(&command_line[1..]));
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.pb");
    stdout_of(
        phaseprof().args(["record", "-F", "997", "-o"]).arg(&output).arg("--").args(command_line),
    );

    let (samples, markers): (Vec<Row>, Vec<Row>) =
        rows(&output, &["--type", "worker"]).into_iter().partition(|row| row.text("kind") == "cpu");
    let serving = |activity: &str, tenant: Option<i64>| {
        count(&samples, |row| {
            row.list("phases") == ["serve"]
                && row.list("activities") == [activity]
                && row.0["values"]["tenant"].as_i64() == tenant
        })
    };
    for (activity, tenant) in [("request", Some(0)), ("request", Some(1)), ("cleanup", None)] {
        assert!(serving(activity, tenant) >= 5, "too few samples of {activity}, {tenant:?}");
    }
    assert_eq!(count(&samples, |row| row.list("activities").len() > 1), 0);
    assert_eq!(serving("cleanup", Some(0)) + serving("cleanup", Some(1)), 0);
    assert_eq!(markers.iter().filter(|row| row.text("name") == "latency").count(), 20);
}
