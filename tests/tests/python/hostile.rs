//! A program that pretends to be Python loses its own Python frames, and nothing else.

use std::path::{Path, PathBuf};
use std::process::Command;

use profiler_tests::process::stdout_of;
use profiler_tests::python::{self, DEBIAN, is_whole, script};
use profiler_tests::recording::{Row, count, report, share};
use profiler_tests::{tools, workload};
use serde_json::json;

use crate::Recorded;

fn pretender(folder: &Path, name: &str, flags: &[&str]) -> PathBuf {
    workload::compile("python/pretender.c", &folder.join(name), &[&["-rdynamic"], flags].concat())
}

/// From when the agent had read its file.
fn rows_of(recorded: &Recorded, thread: &str) -> Vec<Row> {
    let mut rows = recorded.rows.clone();
    rows.retain(|row| row.text("thread") == thread && row.calls("_PyEval_EvalFrameDefault"));
    rows.retain(|row| row.0["runtime_gap"] != "not_yet_known");
    assert!(count(&rows, |_| true) > 50, "{thread}");
    rows
}

#[test]
fn damaged_structures_are_gaps_with_reasons() {
    let folder = tempfile::tempdir().unwrap();
    let ways = ["sound", "circle", "nowhere", "no_text", "huge", "deep", "garbage"];
    let program = pretender(folder.path(), "pretender", &[]);
    ways.iter().for_each(|way| std::fs::hard_link(&program, folder.path().join(way)).unwrap());
    pretender(folder.path(), "future", &["-DVERSION=0x036300f0"]);
    let all = format!(
        "{:?} {:?} & for way in {} future; do {:?}/$way $way; done; wait",
        python::bare(DEBIAN),
        workload::source("stacks/chain.py"),
        ways.join(" "),
        folder.path()
    );
    let recorded = Recorded::of("", &[&"sh", &"-c", &all]);
    let sound = json!(["pretended", "pretended.py", 7]);
    let unnamed = json!([null, null, null]);
    for (way, gap, frames) in [
        ("sound", None, vec![sound.clone(); 3]),
        ("circle", Some("unreadable"), vec![]),
        ("nowhere", Some("unreadable"), vec![]),
        ("no_text", Some("code_unreadable"), vec![unnamed; 3]),
        ("huge", None, vec![json!(["x".repeat(1024) + "…", "pretended.py", 7]); 3]),
        ("deep", Some("depth_limit"), vec![sound.clone(); 1024]),
        ("future", Some("unknown_version"), vec![]),
    ] {
        for row in rows_of(&recorded, way) {
            assert!(row.text("stack_end") == "root" && row.calls("main"), "{way}");
            assert_eq!(
                (row.0["runtime_gap"].as_str(), &python::frames(&row)),
                (gap, &frames),
                "{way}"
            );
        }
    }
    for row in rows_of(&recorded, "garbage") {
        assert!(row.calls("main") && row.0["runtime_gap"].is_string());
        assert!(python::frames(&row).iter().all(|frame| *frame == sound || frame[0].is_null()));
    }
    assert!(share(&rows_of(&recorded, "python3"), is_whole) > 0.95);
    assert_eq!(report(&recorded.path(), &[])["samples_lost"], 0);
}

#[test]
fn a_threads_state_is_found_under_musl() {
    tools::apt(&["musl-tools"]);
    let folder = tempfile::tempdir().unwrap();
    let (program, mut build) = (folder.path().join("on_musl"), Command::new("musl-gcc"));
    stdout_of(
        build
            .args(["-O2", "-rdynamic", "-I"])
            .arg(workload::source(""))
            .arg(script("pretender.c"))
            .arg("-o")
            .arg(&program),
    );
    let recorded = Recorded::of("", &[&"sh", &"-c", &"$0 sound; $0 sound", &program]);
    assert!(share(&rows_of(&recorded, "on_musl"), |row| row.calls("pretended")) > 0.99);
}
