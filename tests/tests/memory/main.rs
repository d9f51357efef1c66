//! Profiles of memory, of programs whose behaviour is known.

mod heaps;
mod pages;
mod reading;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use profiler_tests::process::stdout_of;
use profiler_tests::recorded::Recorded;
use profiler_tests::recording::report;
use profiler_tests::{build_folder, go, python, workload};
use serde_json::Value;

const MB: u64 = 1_000_000;
const MIB: u64 = 1 << 20;
const BOTH: &str = "--memory --heap --heap-budget 100% --batch-interval 200ms";

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = build_folder().join("memory-programs");
    std::fs::create_dir_all(&folder).map(|()| folder).unwrap()
});

static KNOWN_C: LazyLock<PathBuf> =
    LazyLock::new(|| workload::compile_annotated("memory/known.c", &FOLDER.join("known"), &["-g"]));

fn of_kind(input: &Path, kind: &str, flags: &[&str]) -> Value {
    report(input, &[&["--kind", kind, "--top", "9999"], flags].concat())
}

fn bytes_under(report: &Value, function: &str) -> u64 {
    let mut functions = report["functions"].as_array().unwrap().iter();
    functions.find(|it| it["name"] == function).map_or(0, |it| it["total_bytes"].as_u64().unwrap())
}

#[track_caller]
fn assert_near(found: u64, truth: u64, what: &str) {
    println!("NEAR {what} {truth} {:.1}", found as f64 / truth as f64 * 100.0 - 100.0);
    assert!(found.abs_diff(truth) <= truth / 10, "{what}: {found}, not {truth}");
}

/// `truths` are the bytes that the program keeps, leaks and churns through.
fn assert_known(input: &Path, prefix: &str, [kept, leaked, churned]: [u64; 3]) {
    let [keep, leak, churn] = ["keep", "leak", "churn"].map(|name| format!("{prefix}{name}"));
    for kind in ["resident", "live", "allocated"] {
        let report = of_kind(input, kind, &[]);
        let found = [&keep, &leak, &churn].map(|name| bytes_under(&report, name));
        println!("{kind}: {found:?} of {}; lost: {}", report["bytes"], report["lost"]);
        assert_near(found[0], kept, kind);
        assert_near(found[1], leaked, kind);
        assert!(report["whole_share"].as_f64() > Some(0.97), "{kind}: {}", report["broken"]);
        if kind == "allocated" {
            assert_near(found[2], churned, kind);
        } else {
            assert!(found[2] < report["bytes"].as_u64().unwrap() / 20, "{kind}: {found:?}");
        }
    }
}

fn grows(report: &Value, function: &str) -> Option<usize> {
    let mut growing = report["growing"].as_array().unwrap().iter();
    growing.position(|it| it["stack"].as_array().unwrap().contains(&function.into()))
}

#[test]
fn in_c_each_estimate_is_true_and_has_its_phase_and_the_leak_comes_first() {
    let recorded = Recorded::of(BOTH, &[&*KNOWN_C]);
    let input = &recorded.path();
    assert_known(input, "", [200 * MB, 80 * MB, 2000 * MB]);
    for kind in ["resident", "live"] {
        let [load, request] =
            [["--phase", "load"], ["--activity", "request"]].map(|it| of_kind(input, kind, &it));
        assert_near(load["bytes"].as_u64().unwrap(), 200 * MB, kind);
        assert_near(request["bytes"].as_u64().unwrap(), 80 * MB, kind);
        let all = of_kind(input, kind, &[]);
        assert_eq!(grows(&all, "leak"), Some(0), "{}", all["growing"]);
    }
    let lines = of_kind(input, "allocated", &["--by", "line"]);
    assert!(lines["groups"][0]["name"].as_str().unwrap().ends_with("known.c:16"), "{lines}");
}

#[test]
fn in_python_each_estimate_is_true() {
    let script = workload::source("memory/known.py");
    let recorded = Recorded::of(BOTH, &[&python::bare(python::DEBIAN), &script]);
    assert_known(&recorded.path(), "", [200 * MB, 80 * MB, 2000 * MB]);
}

#[test]
fn in_go_the_runtimes_own_profile_is_read_or_said_to_be_missing() {
    let build = |name: &str, flags: &[&str]| {
        stdout_of(go::build("memory/known").args(flags).arg("-o").arg(FOLDER.join(name)));
        FOLDER.join(name)
    };
    let recorded = Recorded::of(BOTH, &[&build("known-go", &["-ldflags=-s -w"])]);
    assert_known(&recorded.path(), "main.", [2000 * 98304, 2000 * 40960, 2000 * MIB]);
    let live =
        recorded.rows.iter().rfind(|row| row.text("kind") == "live" && row.calls("main.keep"));
    assert_eq!(
        live.unwrap().functions()[..4],
        ["main.filled", "main.keep", "main.main", "runtime.main"]
    );

    let without = Recorded::of("--heap -d 1s", &[&build("unprofiled-go", &["-tags=unprofiled"])]);
    let text = without.read("report --kind live");
    assert!(text.contains("keeps no profile of its allocations"), "{text}");
}
