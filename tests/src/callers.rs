//! Holds samples against the callers that a runtime, or gdb, has found by itself.

use serde_json::Value;

use crate::jits::is_whole;
use crate::recorded::Recorded;
use crate::recording::{Row, count, share};

/// A function's name, its file's name without the folder, and its line.
pub type Call = (String, String, u64);

fn call(name: &Value, file: &Value, line: &Value) -> Call {
    let file =
        file.as_str().unwrap_or_default().rsplit('/').next().expect("what the program tells");
    (name.as_str().unwrap_or_default().into(), file.into(), line.as_u64().unwrap_or(0))
}

/// Leaf first.
pub fn calls(row: &Row) -> Vec<Call> {
    let frames = row.frames().iter().filter(|frame| frame["runtime"].is_string());
    frames.map(|it| call(&it["name"], &it["file"], &it["line"])).collect()
}

/// Holds each case's samples against the callers that the runtime itself gave for `leaf`. `plain` leaves
/// out what the runtime's own traces do not have. Gives the samples that are in `leaf`.
pub fn check_callers(
    what: &str,
    recorded: &Recorded,
    leaf: &str,
    plain: impl Fn(Vec<Call>) -> Vec<Call>,
) -> Vec<Row> {
    let mut all = Vec::new();
    for (told, mut rows) in recorded.told() {
        let what = format!("{what}, {}", told["case"]);
        let callers = told["callers"].as_array().expect("what the program tells").iter();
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
        let is_rare = ["intrinsic", "thrown", "matched"]
            .contains(&told["case"].as_str().expect("what the program tells"));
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

/// Without what the VM hides, and without a virtual thread's carrier.
pub fn plain_java(calls: Vec<Call>) -> Vec<Call> {
    let hidden = ["$$Lambda", "java.lang.invoke.", "Thread.runWith", "VThreadContinuation"];
    let own = calls.into_iter().take_while(|it| !it.0.starts_with("jdk.internal.vm.Continuation"));
    own.filter(|it| !hidden.iter().any(|part| it.0.contains(part))).collect()
}

/// The program's own functions. V8's traces give an anonymous one no name.
pub fn plain_node(mut calls: Vec<Call>) -> Vec<Call> {
    calls.retain(|it| it.1 == "chains.js");
    calls
        .iter_mut()
        .filter(|it| it.0.starts_with("(anonymous chains.js:"))
        .for_each(|it| it.0.clear());
    calls
}

/// Its traces give a built-in method its caller's place, and until 3.4 no method its class.
pub fn plain_ruby(mut calls: Vec<Call>, has_classes: bool) -> Vec<Call> {
    for at in (0..calls.len()).rev() {
        // They also call evaluated text after its surroundings.
        calls[at].0 = calls[at].0.replace("<compiled>", "block in <main>");
        if let Some(caller) = calls.get(at + 1).cloned().filter(|_| calls[at].1 != "chains.rb") {
            (calls[at].1, calls[at].2) = (caller.1, caller.2);
        }
        if let Some((class, method)) = calls[at].0.rsplit_once(['#', '.']).filter(|_| !has_classes)
        {
            calls[at].0 = format!("{}{method}", &class[..class.rfind(' ').map_or(0, |at| at + 1)]);
        }
    }
    calls
}

/// A fiber's stack ends where it was started.
pub fn plain_php(calls: Vec<Call>) -> Vec<Call> {
    calls.into_iter().take_while(|it| it.0 != "Fiber::start").collect()
}

/// Native code is all that calls a thread's first sub.
pub fn plain_perl(mut calls: Vec<Call>) -> Vec<Call> {
    calls.truncate(
        calls.iter().position(|it| it.0 == "main::measure").expect("what the program tells") + 1,
    );
    calls
}

fn offsets(row: &Row) -> Value {
    let real =
        row.frames().iter().filter(|frame| frame["inlined"] != true && frame["runtime"].is_null());
    real.map(|frame| frame["offset"].clone()).collect()
}

/// `output` is that of `tests/workloads/record/freeze.py`.
pub fn check_against_gdb(rows: &[Row], output: &str) {
    let stops: Vec<Value> = output
        .lines()
        .filter_map(|line| serde_json::from_str(line.strip_prefix("stop ")?).ok())
        .collect();
    assert_eq!(stops.len(), 40, "{output}");

    let mut compared = 0;
    for stop in &stops {
        let number = |key: &str| stop[key].as_u64().expect("what the program tells");
        let frozen: Vec<_> = rows
            .iter()
            .filter(|row| row.number("pid") == number("pid") && row.text("stack_end") == "root")
            .filter(|row| (number("start_ns")..number("end_ns")).contains(&row.number("time_ns")))
            .filter(|row| row.frames()[0]["kind"] == "user")
            .collect();
        compared += u32::from(!frozen.is_empty());
        frozen
            .iter()
            .for_each(|row| assert_eq!(offsets(row), stop["offsets"], "{:?}", row.functions()));
    }
    assert!(compared >= 36, "only {compared} of 40 places have a whole stack");
}
