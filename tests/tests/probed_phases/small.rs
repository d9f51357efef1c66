//! Exact cases, on `tests/workloads/library/stages.c`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use profiler_tests::recording::{Row, count, cpu_rows};
use profiler_tests::workload;

use crate::{record, type_table};

const PHASES: [(&str, &str); 2] = [("started", "start"), ("serving", "serve")];

fn stages(folder: &Path, name: &str, flags: &[&str]) -> PathBuf {
    workload::compile("library/stages.c", &folder.join(name), flags)
}

fn config(phases: &[(&str, &str)]) -> String {
    type_table("app", "exe = '*/stages'", phases)
}

/// Gives stdout and stderr.
fn run(record: &mut Command) -> (String, String) {
    let output = record.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let (stdout, stderr) = (text(output.stdout), text(output.stderr));
    assert!(output.status.success(), "{}\n{stdout}\n{stderr}", output.status);
    (stdout, stderr)
}

#[track_caller]
fn assert_all(rows: &[Row], function: &str, key: &str, expected: &[&str]) {
    assert!(count(rows, |row| row.calls(function)) >= 20, "too few samples in {function}");
    for row in rows.iter().filter(|row| row.calls(function)) {
        assert_eq!(row.list(key), expected, "{key} in {function}");
    }
}

#[test]
fn a_phase_begins_at_its_functions_entry_even_just_after_the_exec() {
    let folder = tempfile::tempdir().unwrap();
    let program = stages(folder.path(), "stages", &[]);
    let (mut record, output) = record(folder.path(), &config(&PHASES));
    let (stdout, stderr) = run(record.arg(program));
    assert_eq!(stdout, "done\n");
    assert!(!stderr.contains("function"), "{stderr}");

    let rows = cpu_rows(&output);
    // `serve.cold` has run by then, and `serve.isra.0` has not.
    assert_all(&rows, "before", "phases", &["started"]);
    assert_all(&rows, "during", "phases", &["started", "serving"]);
    assert_all(&rows, "in_child", "phases", &[]);
    assert_all(&rows, "in_child", "parent_phases", &["started", "serving"]);
}

#[test]
fn a_function_is_found_in_a_library_of_a_program_that_was_not_foreseen() {
    let folder = tempfile::tempdir().unwrap();
    // The program is all in the library, and its first stage waits for the probes.
    let flags = ["-shared", "-fPIC", "-DWAIT_FOR_PROBE"];
    let library = stages(folder.path(), "libstages.so", &flags);
    run(Command::new("gcc").arg(library).arg("-o").arg(folder.path().join("stages")));
    let (mut record, output) = record(folder.path(), &config(&PHASES[1..]));
    let (_, stderr) = run(record.args(["sh", "-c", "exec $0/stag??"]).arg(folder.path()));
    assert!(!stderr.contains("function"), "{stderr}");
    assert_all(&cpu_rows(&output), "during", "phases", &["serving"]);
}

#[test]
fn what_is_no_function_is_reported_once_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let program = stages(folder.path(), "stages", &[]);
    let phases = [("typo", "sevre"), ("data", "variable"), PHASES[1]];
    let (mut record, output) = record(folder.path(), &config(&phases));
    let (stdout, stderr) = run(record.arg(program));
    assert_eq!(stdout, "done\n");
    for function in ["sevre", "variable"] {
        assert_eq!(stderr.matches(&format!("{function:?} is not in")).count(), 1, "{stderr}");
    }
    assert_all(&cpu_rows(&output), "during", "phases", &["serving"]);
}

#[test]
fn a_hot_probe_is_detached_with_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let program = stages(folder.path(), "stages", &[]);
    let (mut record, _) = record(folder.path(), &config(&PHASES));
    let (stdout, stderr) = run(record.arg(program).arg("hot"));
    assert_eq!(stdout, "probed: 1, then 0\n");
    assert_eq!(stderr.matches("is hot").count(), 1, "{stderr}");
    assert!(stderr.contains(r#""serve""#), "{stderr}");
}

/// The old offsets are in the middle of the new program's instructions.
#[test]
fn a_program_that_is_overwritten_in_place_runs_unharmed() {
    let folder = tempfile::tempdir().unwrap();
    stages(folder.path(), "stages", &[]);
    stages(folder.path(), "upgrade", &["-O0", "-DGREETING=\"new\"", "-DWAIT_FOR_PROBE"]);
    let (mut record, output) = record(folder.path(), &config(&PHASES[1..]));
    let script = "./stages; cp upgrade stages; ./stages";
    let (stdout, _) = run(record.args(["sh", "-ec", script]).current_dir(folder.path()));
    assert_eq!(stdout, "done\nnew\n");
    let rows = cpu_rows(&output);
    assert_all(&rows, "during", "phases", &["serving"]);
    let contents = |name| fs::read(folder.path().join(name)).unwrap();
    assert!(contents("stages") == contents("upgrade"));
}
