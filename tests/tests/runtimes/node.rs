use std::path::Path;
use std::process::Command;

use profiler_tests::callers::plain_node as plain;
use profiler_tests::jits::{self, NODES, is_whole, versions};
use profiler_tests::workload;

use crate::{calls, check_callers, check_replaced, record};

fn chains(version: &str, flags: &str, cases: &str, folder: &Path) -> Command {
    let add_on =
        workload::compile("node/add_on.c", &folder.join("add_on.node"), &["-shared", "-fPIC"]);
    let mut command = Command::new("env");
    command.arg(format!("ADD_ON={}", add_on.display())).arg(jits::node(version));
    command
        .args(flags.split_whitespace())
        .arg(workload::source("node/chains.js"))
        .args(cases.split(' '));
    command
}

#[test]
fn stacks_are_v8s_own_in_every_tier() {
    let all =
        "plain constructed deep sorted generated thrown matched wasm native allocating worker";
    for version in versions(&NODES) {
        let folder = tempfile::tempdir().unwrap();
        for (flags, cases, inlines) in [
            ("--max-lazy --no-opt --no-maglev --no-sparkplug", "constructed generated", false),
            ("--no-opt --no-maglev --always-sparkplug", "constructed generated", false),
            (if *version == "24" { "--no-turbofan" } else { "" }, "plain constructed", true),
            ("", all, true),
            ("--stress-compaction --max-semi-space-size=1", "allocating", true),
        ] {
            let (what, recorded) = (
                format!("{version} {flags}"),
                record("--ordered", &chains(version, flags, cases, folder.path())),
            );
            let rows = check_callers(&what, &recorded, "work", plain);
            assert_eq!(
                rows.iter().any(|row| row
                    .frames()
                    .iter()
                    .any(|it| it["runtime"] == "v8" && it["inlined"] == true)),
                inlines,
                "{what}"
            );
            // Its loop is on this line.
            assert!(
                profiler_tests::recording::share(&rows, |row| calls(row)[0].2 == 10) > 0.5,
                "{what}"
            );
            for name in ["(regular expression)", "(WebAssembly)", "call_back"]
                .iter()
                .filter(|_| cases == all)
            {
                assert!(
                    recorded
                        .rows
                        .iter()
                        .any(|row| row.calls(name) && row.calls("measure") && is_whole(row)),
                    "{what}: {name}"
                );
            }
        }
    }
}

#[test]
fn a_function_that_takes_anothers_place_has_its_own_name() {
    for version in versions(&NODES) {
        for tier in ["--no-opt", "--opt"] {
            let mut node = Command::new(jits::node(version));
            // Inlined, these would be the same machine code in the same caller.
            node.args(["--no-turbo-inlining", "--no-maglev-inlining"]);
            node.args([tier, "--expose-gc", "--compact-on-every-full-gc"])
                .arg(workload::source("node/replaced.js"));
            check_replaced(version, &record("--ordered", &node));
        }
    }
}

#[test]
fn readers_hide_the_machinery_and_waits_have_frames() {
    for version in versions(&NODES) {
        let folder = tempfile::tempdir().unwrap();
        let recorded = record(
            "--off-cpu",
            &chains(
                version,
                "--no-opt --no-maglev --no-sparkplug",
                "sorted waiting",
                folder.path(),
            ),
        );
        let wait =
            recorded.rows.iter().find(|row| row.text("kind") == "off_cpu" && row.calls("measure"));
        assert!(wait.is_some_and(is_whole), "{version}");
        let folded = recorded.read("export --format folded --frames code");
        let chain = "(anonymous chains.js:47:36)_[j];outer_[j];middle_[j];größe_[j];work_[j] ";
        assert!(
            folded.lines().any(|line| line.contains(
                "measure_[j];(anonymous chains.js:47:17)_[j];Builtins_ArrayPrototypeSort;"
            ) && line.contains(chain)),
            "{folded}"
        );
        assert!(recorded.read("report --source work").contains("x = (x * 31"));

        let copied =
            record("--ordered --unwind copy", &chains(version, "", "allocating", folder.path()));
        check_callers(version, &copied, "work", plain);
    }
}

#[test]
fn a_module_has_its_path_and_a_perf_map_keeps_its_names() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("my shop €.mjs");
    std::fs::write(
        &script,
        "// €\r\nfunction spin() {\r\n  while (performance.now() < 1500) for (let n = 0; n < 1e6; n++);\r\n}\r\nspin();",
    )
    .unwrap();
    for version in versions(&NODES) {
        let recorded =
            record("", Command::new(jits::node(version)).arg("--perf-basic-prof").arg(&script));
        let _ = std::fs::remove_file(format!("/tmp/perf-{}.map", recorded.rows[0].number("pid")));
        let row = recorded.rows.iter().max_by_key(|row| row.number("count")).unwrap();
        let spins = Vec::from_iter(
            row.frames()
                .iter()
                .filter(|it| it["name"].as_str().is_some_and(|it| it.contains("spin"))),
        );
        let [spin] = spins[..] else { panic!("{spins:?}") };
        assert!(
            spin["name"].as_str().unwrap().starts_with("JS:") && spin["module"] == "[jit]",
            "{spin}"
        );
        assert!(
            spin["runtime"] == "v8"
                && spin["file"] == script.to_str().unwrap()
                && spin["line"] == 3,
            "{spin}"
        );
    }
}
