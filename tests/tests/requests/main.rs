//! Why was this request slow? Ids, intervals, waits and locks, in real programs of each language.

mod goroutines;
mod ids;
mod libraries;
mod programs;
mod slow;
mod waits;

use profiler_tests::recording::{Row, count};

/// The CPU samples under a function whose name ends so.
fn under<'a>(rows: &'a [Row], function: &str) -> Vec<&'a Row> {
    let calls = |row: &&Row| {
        row.functions().iter().any(|name| name.rsplit(['.', ':']).next() == Some(function))
    };
    rows.iter().filter(|row| row.text("kind") == "cpu").filter(calls).collect()
}

/// `told` has a line for each of `first` and `second`, with its ids. `neither` has none.
#[track_caller]
fn assert_ids_are_exact(rows: &[Row], told: &str) {
    assert_eq!(told.lines().count(), 2, "{told}");
    for line in told.lines() {
        let [function, trace, span] = Vec::from_iter(line.split(' '))[..] else { panic!("{line}") };
        let is_right = |row: &Row| row.0["trace_id"] == trace && row.0["span_id"] == span;
        assert_eq!(
            under(rows, function).into_iter().find(|row| !is_right(row)).map(|row| &row.0),
            None,
            "{line}"
        );
        assert!(count(rows, is_right) >= 20, "{line}");
    }
    let others = under(rows, "neither");
    assert!(!others.is_empty() && others.iter().all(|row| row.0.get("trace_id").is_none()));
}
