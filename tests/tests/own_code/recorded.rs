//! Real programs, with no flag to say what is the user's.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use profiler_tests::process::stdout_of;
use profiler_tests::tools::conda;
use profiler_tests::workload::{compile, source};
use profiler_tests::{go, phaseprof};
use tempfile::TempDir;

use crate::run;

fn record(output: &Path, command: &[&OsStr]) {
    let mut record = phaseprof();
    stdout_of(
        record.args(["record", "-F", "999", "--off-cpu", "-o"]).arg(output).arg("--").args(command),
    );
}

/// `FILE:LINE` of the workload's line that holds the text.
fn line_with(name: &str, text: &str) -> String {
    let index = fs::read_to_string(source(name)).unwrap().lines().position(|it| it.contains(text));
    format!("{}:{}", source(name).display(), index.unwrap() + 1)
}

#[test]
fn time_in_the_c_library_leads_to_the_line_that_asked_for_it() {
    let (folder, name) = (TempDir::new().unwrap(), "own_code/orders.c");
    let folder = folder.path();
    for (output, flag) in [("phaseprof.pb", "-DFILL_MS=100"), ("slower.pb", "-DFILL_MS=400")] {
        let program = compile(name, &folder.join(output).with_extension(""), &["-g", flag]);
        record(&folder.join(output), &[program.as_os_str()]);
    }
    let lines = run(folder, "report --by line --frames mine --format json").json();
    assert_eq!(lines["groups"][0]["name"], line_with(name, "// sorts"));
    run(folder, "report").says("mutex_lock ‹ reserve");

    let shown = run(folder, "report --source checkout");
    shown
        .says("void checkout(void) {")
        .says("// fills")
        .never_says("int main")
        .never_says("changed");
    let diff = run(folder, "diff phaseprof.pb slower.pb --fail-above 20%");
    assert_eq!(diff.says(&format!("(in checkout at {})", line_with(name, "// fills"))).status, 1);
}

#[test]
fn go() {
    let folder = TempDir::new().unwrap();
    let (folder, program) = (folder.path(), folder.path().join("app"));
    stdout_of(go::build("stacks/go").args(["-ldflags=-s -w", "-o"]).arg(&program));
    record(&folder.join("phaseprof.pb"), &[program.as_os_str()]);
    let mine = run(folder, "export --format folded --frames mine");
    mine.says("main.main;main.pay").never_says("runtime.");
    run(folder, "report --source add").says("func (c *cart) add() {").says("c.total += count(");
    let lines = run(folder, "report --by line --format json").json();
    assert!(lines["groups"][0]["name"].as_str().unwrap().contains("go/main.go:"), "{lines}");
}

#[test]
fn python_with_a_perf_map_and_without() {
    let (folder, script) = (TempDir::new().unwrap(), source("stacks/chain.py"));
    let python = conda("python-3.13", &["python=3.13"]).join("bin/python");
    let (folder, python, script) = (folder.path(), python.as_os_str(), script.as_os_str());
    record(&folder.join("phaseprof.pb"), &[python, "-Xperf".as_ref(), script]);
    let [outer, inner] =
        ["py_outer", "py_inner"].map(|it| format!("py::{it}:{}_[j]", script.display()));
    run(folder, "export --format folded --frames code").says(&format!("{outer};{inner} "));
    let mine = run(folder, "report --frames mine --format json").json();
    assert!(mine["functions"][0]["name"].as_str().unwrap().starts_with("py::py_inner"), "{mine}");

    record(&folder.join("phaseprof.pb"), &[python, script]);
    let mine = run(folder, "report --frames mine --format json").json();
    assert_eq!(mine["functions"][0]["name"], "py_inner", "{mine}");
}
