//! What a Python programmer sees of a real recording.

use profiler_tests::python::{self, DEBIAN};
use profiler_tests::recording::report;
use profiler_tests::workload;

use serde_json::Value;

use crate::Recorded;

/// The interpreter does all of this in functions of its own.
const INDEX: &str = "
import sys
def rebuild_index(turns):
    index = {}
    for number in range(turns):
        index[number % 999] = (number * 3.5, [number])
def serve():
    for number in range(3_000_000): number + number
serve(), rebuild_index(int(sys.argv[1]))";

#[test]
fn a_functions_self_time_includes_the_interpreters_and_diff_blames_it() {
    for version in [DEBIAN, "3.13"] {
        let record =
            |turns: &str| Recorded::of("", &[&python::bare(version), &"-c", &INDEX, &turns]);
        let (before, after) = (record("1000000"), record("5000000"));
        let summary = report(&after.path(), &["--frames", "code"]);
        let (top, all) = (&summary["functions"][0], summary["samples"].as_f64().unwrap());
        assert!(
            top["name"] == "rebuild_index" && top["self"].as_f64().unwrap() > 0.5 * all,
            "{version}: {top} of {all}"
        );
        let text = after.read("report");
        assert!(
            text.contains("rebuild_index") && !text.contains("_PyFunction_Vectorcall"),
            "{text}"
        );
        let diff = after.read(&format!("diff {} phaseprof.pb", before.path().display()));
        assert!(
            diff.find("rebuild_index").unwrap() < diff.find("_Py").unwrap_or(usize::MAX),
            "{diff}"
        );
        let lines = report(&after.path(), &["--frames", "code", "--by", "line"]);
        assert!(lines["groups"][0]["name"].as_str().unwrap().ends_with("<string>:6"), "{lines}");
    }
}

#[test]
fn the_source_and_the_exports_have_its_files_and_lines() {
    let script = workload::source("stacks/chain.py");
    let recorded = Recorded::of("", &[&python::bare(DEBIAN), &script]);
    assert!(recorded.read("report --source py_inner").contains("for _ in range(turns):"));
    assert!(
        recorded
            .read("export --format folded --frames mine")
            .contains("<module>_[j];py_outer_[j];py_inner_[j] ")
    );
    let firefox: Value = serde_json::from_str(&recorded.read("export --format firefox")).unwrap();
    let thread = &firefox["threads"][0];
    let cell = |table: &str, column: &str, row: &Value| {
        &thread[table][column][row.as_u64().unwrap() as usize]
    };
    let text = |index: &Value| &thread["stringArray"][index.as_u64().unwrap() as usize];
    let functions = thread["frameTable"]["func"].as_array().unwrap().iter();
    let mut frames = functions.zip(thread["frameTable"]["line"].as_array().unwrap());
    let (outer, _) = frames
        .find(|(it, line)| text(cell("funcTable", "name", it)) == "py_outer" && **line == 14)
        .unwrap();
    assert_eq!(text(cell("funcTable", "fileName", outer)), script.to_str().unwrap());
    let row = recorded.rows.iter().find(|row| row.calls("py_inner")).unwrap();
    let outer = row.frames().iter().find(|frame| frame["name"] == "py_outer").unwrap();
    for (key, value) in [
        ("runtime", "python"),
        ("module", "[python]"),
        ("kind", "jit"),
        ("file", script.to_str().unwrap()),
    ] {
        assert_eq!(outer[key], value);
    }
    assert_eq!(outer["line"], 14);
}

/// Its table of lines comes from the kernel in pieces.
#[test]
fn a_function_of_thousands_of_lines_has_the_right_one() {
    let script = "
import time
def spin():
    while time.process_time() < 1: pass
exec('def long():\\n' + '    x = 1\\n' * 8000 + '    spin()')
long()
";
    let recorded = Recorded::of("", &[&python::bare(DEBIAN), &"-c", &script]);
    let lines = recorded.rows.iter().filter(|row| row.calls("spin")).filter_map(|row| {
        row.frames().iter().find(|frame| frame["name"] == "long")?["line"].as_u64()
    });
    let lines = Vec::from_iter(lines);
    assert!(lines.len() > 100 && lines.iter().all(|line| *line == 8002), "{lines:?}");
}

#[test]
fn a_call_that_a_perf_map_names_too_stands_once_with_that_name() {
    let script = workload::source("stacks/chain.py");
    let recorded = Recorded::of("", &[&python::bare("3.13"), &"-Xperf", &script]);
    let _ = std::fs::remove_file(format!("/tmp/perf-{}.map", recorded.rows[0].number("pid")));
    let name = |function| format!("py::{function}:{}", script.display());
    let inside = Vec::from_iter(
        recorded.rows.iter().filter(|row| row.calls(&name("py_inner")) && python::is_whole(row)),
    );
    assert!(!inside.is_empty());
    for row in inside.into_iter().filter(|row| python::frames(row).len() == 3) {
        assert_eq!(python::frames(row)[1], serde_json::json!([name("py_outer"), script, 14]));
        assert_eq!(row.functions().iter().filter(|it| it.contains("py_outer")).count(), 1);
    }
}
