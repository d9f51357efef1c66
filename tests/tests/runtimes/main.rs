//! The frames of every runtime but Python, on the versions that `profiler_tests::jits::versions` gives.

mod hangs;
mod hostile;
mod jvm;
mod node;
mod pools;
mod scripting;
mod source_maps;

use std::ffi::OsStr;
use std::process::Command;

use profiler_tests::jits::{self, Program, is_whole};
use profiler_tests::recorded::Recorded;
use profiler_tests::recording::{Row, count, cpu_rows, share};
use profiler_tests::servers::words;
use serde_json::Value;

fn record(flags: &str, command: &Command) -> Recorded {
    let words = words(command);
    Recorded::of(flags, &Vec::from_iter(words.iter().map(|word| word as &dyn AsRef<OsStr>)))
}

/// A function's name, its file's name without the folder, and its line.
type Call = (String, String, u64);

fn call(name: &Value, file: &Value, line: &Value) -> Call {
    let file = file.as_str().unwrap_or_default().rsplit('/').next().unwrap();
    (name.as_str().unwrap_or_default().into(), file.into(), line.as_u64().unwrap_or(0))
}

/// Leaf first.
fn calls(row: &Row) -> Vec<Call> {
    let frames = row.frames().iter().filter(|frame| frame["runtime"].is_string());
    frames.map(|it| call(&it["name"], &it["file"], &it["line"])).collect()
}

/// Holds each case's samples against the callers that the runtime itself gave for `leaf`. `plain` leaves
/// out what the runtime's own traces do not have. Gives the samples that are in `leaf`.
fn check_callers(
    what: &str,
    recorded: &Recorded,
    leaf: &str,
    plain: impl Fn(Vec<Call>) -> Vec<Call>,
) -> Vec<Row> {
    let mut all = Vec::new();
    for (told, mut rows) in recorded.told() {
        let what = format!("{what}, {}", told["case"]);
        let callers = told["callers"].as_array().unwrap().iter();
        let callers = plain(callers.map(|it| call(&it[0], &it[1], &it[2])).collect());
        rows.retain(|row| row.text("kind") == "cpu" && row.text("stack_end") != "no_user_stack");
        let broken = rows.iter().find(|row| !is_whole(row));
        assert!(
            share(&rows, is_whole) > if what.contains("--stress") { 0.3 } else { 0.9 },
            "{what}: {:?}",
            broken.map(|it| (&it.0["stack_end"], &it.0["runtime_gap"], it.functions()))
        );
        let (rows, others): (Vec<_>, Vec<_>) = (rows.into_iter())
            .partition(|row| is_whole(row) && calls(row).first().is_some_and(|it| it.0 == leaf));
        for row in &rows {
            assert_eq!(plain(calls(row)[1..].to_vec()), callers, "{what}: {:?}", row.functions());
        }
        // These spend nearly all of their time elsewhere.
        let is_rare = ["intrinsic", "thrown", "matched"].contains(&told["case"].as_str().unwrap());
        assert!(
            is_rare || count(&rows, |_| true) >= 5,
            "{what}: {} samples are elsewhere, as in {:?}",
            count(&others, |_| true),
            others.last().map(Row::functions)
        );
        all.extend(rows);
    }
    all
}

/// For a program that runs one function after another, each named as its case.
fn check_replaced(what: &str, recorded: &Recorded) {
    let named = |row: &Row| {
        Some(
            row.functions()
                .into_iter()
                .find_map(|it| it.get(it.find("Gen1")?..)?.get(..6))?
                .to_owned(),
        )
    };
    let mut found = 0;
    for (told, rows) in recorded.told() {
        let names = Vec::from_iter(rows.iter().filter_map(named));
        assert!(names.iter().all(|name| *name == told["case"]), "{what}: {names:?} in {told}");
        found += usize::from(!names.is_empty());
    }
    // While the agent is still reading the runtime's own file, functions are gone before it gets to them.
    assert!(found > 10, "{what}: {found}");
}

#[test]
fn real_programs_are_whole_and_named() {
    for (program, function) in [
        (Program::Javac, "com.sun.tools.javac.comp.Attr.attribClass"),
        (Program::JavaServer, "shop.Server.listOrders"),
        (Program::Tsc, "checkSourceFile"),
        (Program::NodeServer, "listOrders"),
    ] {
        for version in jits::versions(if program.is_java() { &jits::JAVAS } else { &jits::NODES }) {
            let folder = tempfile::tempdir().unwrap();
            let mut rows = cpu_rows(&program.record(version, &[], 4, folder.path()));
            rows.retain(|row| row.text("stack_end") != "no_user_stack");
            // The benchmark holds them to 99%. Here, other tests compete with the agent.
            let whole = share(&rows, is_whole);
            assert!(
                whole > 0.97 && count(&rows, |row| row.calls(function)) > 5,
                "{program:?} {version}: {whole}"
            );
        }
    }
}
