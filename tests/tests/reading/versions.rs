//! A file of each format version stays readable. They hold the example service, first in order and
//! then aggregated, and are never written again.

use profiler_tests::recording::{count, report, rows};
use profiler_tests::workspace;
use serde_json::json;

#[test]
fn a_file_of_version_1_is_read() {
    let file = workspace().join("tests/tests/reading/files/1.pb");
    let report = report(&file, &[]);
    let keys = ["batches", "skipped", "samples", "whole", "weight_ns", "samples_taken", "lost"];
    assert_eq!(
        json!(keys.map(|key| &report[key])),
        json!([2, 0, 400, 396, 4_000_000_000_u64, 408, {"ring_full": 6}])
    );

    let rows = rows(&file, &["--type", "worker", "--phase", "serve"]);
    assert_eq!(
        rows[0].0,
        json!({
            "kind": "cpu", "count": 1, "weight_ns": 10_000_000, "time_ns": 1_000_300_000_000_u64,
            "host": "example", "type": "worker", "pid": 101, "process": "example-101",
            "tid": 101, "thread": "main", "thread_type": "main", "trigger": "manual",
            "batch_start": 1_767_225_600_000_000_000_u64, "batch_end": 1_767_225_610_000_000_000_u64,
            "phases": ["load", "serve"], "parent_phases": ["startup/config", "serve"],
            "activities": ["request"], "values": {"queue": 3}, "attributes": {"version": "1.4"},
            "stack_end": "root", "frames": rows[0].frames(),
        })
    );
    assert_eq!(rows[0].functions(), ["render", "handle", "serve", "main"]);
    assert_eq!(count(&rows, |row| row.0["waker"] == "server"), 2);
    assert_eq!(rows.iter().filter(|row| row.0["name"] == "paint").count(), 4);
}
