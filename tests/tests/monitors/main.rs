//! Monitors, off-CPU profiles and hang profiles, on the real scheduler.

mod agent;
mod counters;
mod stalls;
mod top;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use profiler_tests::{build_folder, workload};
use serde_json::Value;

const MS: u64 = 1_000_000;

/// `tests/workloads/scheduling.c`.
fn program() -> &'static Path {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
        workload::compile_annotated("scheduling.c", &build_folder().join("scheduling"), &[])
    });
    &PROGRAM
}

fn scheduling(words: &str) -> Command {
    let mut command = Command::new(program());
    command.args(words.split(' '));
    command
}

fn json(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("no list: {value}"))
}

#[track_caller]
fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("no number: {value}"))
}

#[track_caller]
fn group<'a>(groups: &'a Value, name: &str) -> &'a Value {
    let found = list(groups).iter().find(|group| group["name"] == name);
    found.unwrap_or_else(|| panic!("no group {name} in {groups}"))
}

#[track_caller]
fn assert_near(actual: u64, expected: u64, percent: u64) {
    assert!(
        actual.abs_diff(expected) * 100 <= expected * percent,
        "{actual} is not {expected} within {percent}%"
    );
}

/// A run's 20 calls of 25 ms take 500 ms, and each run's client has printed how long they took by the clock.
/// That includes its waits for a CPU, which are no blocked time and grow on a busy machine.
#[track_caller]
fn assert_is_the_calls(time_ns: u64, printed: &str) {
    let runs = printed.lines().map(|line| line.parse::<u64>().unwrap());
    let due = runs.clone().count() as u64 * 450 * MS..runs.sum::<u64>() * 105 / 100;
    assert!(due.contains(&time_ns), "{time_ns} is not in {due:?}");
}
