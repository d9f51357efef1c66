//! A runtime that cannot be read loses its own names, and nothing else.

use std::process::Command;

use profiler_tests::jits::{self, NODES, is_whole};
use profiler_tests::process::{Running, stdout_of};
use profiler_tests::recorded::Recorded;
use profiler_tests::recording::{report, share};
use profiler_tests::{phaseprof, workload};

#[test]
fn garbage_and_unknown_versions_are_gaps_that_explain_tells_of() {
    let folder = tempfile::tempdir().unwrap();
    let pretenders = [
        (
            "garbage",
            "-DJVM",
            "HotSpot, whose functions cannot be read",
            "its tables cannot be read",
        ),
        ("future", "-DV8", "V8 99.1, whose functions cannot be read", "use Node 20, 22 or 24"),
    ];
    for (name, flag, finding, advice) in pretenders {
        let program =
            workload::compile("jvm/pretender.c", &folder.path().join(name), &["-rdynamic", flag]);
        let (waiting, config) = (
            Running::start(Command::new(program).arg("wait")),
            tempfile::NamedTempFile::new().unwrap(),
        );
        let explain = || {
            stdout_of(
                phaseprof()
                    .args(["explain", &waiting.pid().to_string(), "--config"])
                    .arg(config.path()),
            )
        };
        let text = profiler_tests::process::wait_for("its code", || {
            Some(explain()).filter(|it| it.contains("generated code"))
        });
        assert!(text.contains(finding) && text.contains(advice), "{text}");
    }

    let all = "$0 $1 plain & $2/garbage; $2/future; wait";
    let recorded = Recorded::of(
        "",
        &[
            &"sh",
            &"-c",
            &all,
            &jits::node(NODES[2]),
            &workload::source("node/chains.js"),
            &folder.path(),
        ],
    );
    let rows_in = |function: &str| {
        Vec::from_iter(recorded.rows.iter().filter(|row| row.calls(function)).cloned())
    };
    for (name, ..) in pretenders {
        let mut rows = rows_in("spin");
        rows.retain(|row| row.text("thread") == name);
        assert!(
            share(&rows, |row| row.0["runtime_gap"] == "unknown_version" && row.calls("main"))
                > 0.9,
            "{name}"
        );
    }
    assert!(share(&rows_in("work"), is_whole) > 0.95);
    assert_eq!(report(&recorded.path(), &[])["samples_lost"], 0);
}
