//! A runtime that cannot be read loses its own names, and nothing else.

use std::path::Path;
use std::process::Command;

use profiler_tests::jits::{self, NODES, is_whole};
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::recorded::Recorded;
use profiler_tests::recording::{Row, report, share};
use profiler_tests::{phaseprof, workload};

/// Once it has `sign`, which shows that the program has started.
fn explanation(program: &Path, sign: &str) -> String {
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
    wait_for(sign, || Some(explain()).filter(|it| it.contains(sign)))
}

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
        let text = explanation(&program, "generated code");
        assert!(text.contains(finding) && text.contains(advice), "{text}");
    }

    let all = "$0 $1 plain plain & $2/garbage; $2/future; wait";
    let recorded = Recorded::of(
        "--ordered",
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
    // At first, the agent is still reading Node's file.
    let (_, mut last) = recorded.told().last().unwrap();
    last.retain(|row| row.calls("work"));
    assert!(share(&last, is_whole) > 0.9);
    assert_eq!(report(&recorded.path(), &[])["samples_lost"], 0);
}

#[test]
fn an_interpreter_of_garbage_or_of_the_future_keeps_its_native_frames() {
    for (flag, main_loop, advice) in [
        ("-DRUBY", "rb_vm_exec", "use Ruby 3.1, 3.4 or 4.0"),
        ("-DPHP", "execute_ex", "use PHP 8.2 or 8.5"),
        ("-DPERL", "Perl_runops_standard", "use Perl 5.36 or 5.44"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let [_, future] =
            [("garbage", "-DFUTURE=0"), ("future", "-DFUTURE=1")].map(|(name, version)| {
                workload::compile(
                    "scripting/pretender.c",
                    &folder.path().join(name),
                    &["-rdynamic", flag, version],
                )
            });
        let text = explanation(&future, "libc.so");
        assert!(text.contains(advice), "{text}");

        let recorded =
            Recorded::of("", &[&"sh", &"-c", &"$0/garbage & $0/future; wait", &folder.path()]);
        for name in ["garbage", "future"] {
            let is_own = |row: &&Row| row.text("thread") == name && row.calls(main_loop);
            let rows = Vec::from_iter(recorded.rows.iter().filter(is_own).cloned());
            let has_gap = |row: &Row| {
                row.0["runtime_gap"]
                    .as_str()
                    .is_some_and(|it| (it == "unknown_version") == (name == "future"))
            };
            assert!(
                share(&rows, |row| has_gap(row) && row.text("stack_end") == "root") > 0.9,
                "{flag} {name}"
            );
            assert!(rows.iter().all(|row| crate::calls(row).is_empty()), "{flag} {name}");
        }
    }
}
