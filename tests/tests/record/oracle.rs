//! A stack that ends at `root` is also the right stack: gdb finds the same one.

use profiler_tests::process::stdout_of;
use profiler_tests::recording::Row;
use profiler_tests::{tools, workload};
use serde_json::Value;

use crate::Scene;

fn offsets(row: &Row) -> Value {
    let real =
        row.frames().iter().filter(|frame| frame["inlined"] != true && frame["runtime"].is_null());
    real.map(|frame| frame["offset"].clone()).collect()
}

/// The program must use the CPU until it is killed.
fn agrees_with_gdb(program: &[&str]) {
    tools::apt(&["gdb", "python3"]);
    let scene = Scene::new();
    let mut record = scene.record("-F 1999 --ordered -- gdb -nx -batch -iex");
    record.arg("set debuginfod enabled off").arg("-x").arg(workload::source("record/freeze.py"));
    let output = stdout_of(record.arg("--args").args(program));
    let stops: Vec<Value> = output
        .lines()
        .filter_map(|line| serde_json::from_str(line.strip_prefix("stop ")?).ok())
        .collect();
    assert_eq!(stops.len(), 40, "{output}");

    let rows = scene.rows();
    let mut compared = 0;
    for stop in &stops {
        let number = |key: &str| stop[key].as_u64().unwrap();
        let frozen: Vec<_> = rows
            .iter()
            .filter(|row| row.number("pid") == number("pid") && row.text("stack_end") == "root")
            .filter(|row| (number("start_ns")..number("end_ns")).contains(&row.number("time_ns")))
            .filter(|row| row.frames()[0]["kind"] == "user")
            .collect();
        compared += u32::from(!frozen.is_empty());
        frozen
            .iter()
            .for_each(|row| assert_eq!(offsets(row), stop["offsets"], "{:?}", row.functions()));
    }
    assert!(compared >= 36, "only {compared} of 40 places have a whole stack");
}

#[test]
fn python() {
    let work = "import json, re\nwhile True: sorted(re.findall('\\\\d+', json.dumps([[n / 3] for n in range(99)])), key=int)";
    agrees_with_gdb(&["/usr/bin/python3", "-c", work]);
}

#[test]
fn perl() {
    agrees_with_gdb(&[
        "/usr/bin/perl",
        "-e",
        "while (1) { %h = map { sprintf('%g', $_ / 7) => 1 } 1..99; @k = sort { $a <=> $b } keys %h }",
    ]);
}

#[test]
fn bash() {
    agrees_with_gdb(&[
        "/bin/bash",
        "-c",
        "f() { (($1 < 2)) || { f $(($1 - 1)); f $(($1 - 2)); }; }; while :; do f 12; done",
    ]);
}
