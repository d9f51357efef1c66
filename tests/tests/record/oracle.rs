//! A stack that ends at `root` is also the right stack: gdb finds the same one.

use profiler_tests::callers::check_against_gdb;
use profiler_tests::process::stdout_of;
use profiler_tests::{tools, workload};

use crate::Scene;

/// The program must use the CPU until it is killed.
fn agrees_with_gdb(program: &[&str]) {
    tools::apt(&["gdb", "python3"]);
    let scene = Scene::new();
    let mut record = scene.record("-F 1999 --ordered -- gdb -nx -batch -iex");
    record.arg("set debuginfod enabled off").arg("-x").arg(workload::source("record/freeze.py"));
    let output = stdout_of(record.arg("--args").args(program));
    check_against_gdb(&scene.rows(), &output);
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
