//! `record --tasks` gives a running task the callers that await it.

use profiler_tests::python::{self, is_whole, script};
use serde_json::{Value, json};

use crate::Recorded;

/// The script's own functions, outermost first, each with its line.
fn own_calls(row: &profiler_tests::recording::Row) -> Vec<Value> {
    let mut frames = python::frames(row);
    frames.retain(|it| it[1].as_str().is_some_and(|file| file.ends_with("/awaits.py")));
    frames.iter().rev().map(|it| json!([it[0], it[2]])).collect()
}

#[test]
fn a_task_has_its_awaiters_however_it_is_awaited() {
    let source = std::fs::read_to_string(script("awaits.py")).unwrap();
    let call = |function: &str, text: &str| {
        let mut lines =
            (1..).zip(source.lines()).skip_while(|it| !it.1.contains(&format!("def {function}(")));
        json!([function, lines.find(|it| it.1.contains(text)).unwrap().0])
    };
    for version in python::versions() {
        let recorded =
            Recorded::of("--tasks --ordered", &[&python::bare(&version), &script("awaits.py")]);
        assert!(recorded.output.lines().count() >= 6);
        for line in recorded.output.lines() {
            let [way, start, end] = Vec::from_iter(line.split(' '))[..] else { panic!("{line}") };
            let during = start.parse().unwrap()..end.parse::<u64>().unwrap();
            let mut expected = vec![call("child", "spin")];
            if way != "forgotten" {
                let waits_at = if way == "grouped" { "async with" } else { "await" };
                expected.splice(
                    ..0,
                    [call("main", "handle(way)"), call("handle", "await"), call(way, waits_at)],
                );
            }
            let spins = recorded
                .rows
                .iter()
                .filter(|row| during.contains(&row.number("time_ns")) && row.calls("spin"));
            let spins = Vec::from_iter(spins.filter(|row| is_whole(row)).map(own_calls));
            assert!(spins.len() > 10, "{version} {way}");
            for calls in spins {
                assert_eq!(calls[1..calls.len() - 1], expected, "{version} {way}");
            }
        }
    }
}
