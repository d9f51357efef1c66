//! All of this is read from the collector.

use std::collections::BTreeSet;

use profiler_tests::recording::{Row, count};

use super::{Check, Results, assert_books_balance};

pub const CHECKS: &[Check] = &[
    ("nginx has its types and phases in the collector", types_and_phases),
    ("the collector's stacks are whole, and its books balance", whole_and_balanced),
];

fn types_and_phases(results: &Results) {
    let row = |line| Row(serde_json::from_str(line).expect("a JSON line"));
    let text = results.text("service.jsonl");
    let mut rows: Vec<_> = text.lines().map(row).collect();
    let types: BTreeSet<_> = rows.iter().map(|row| row.text("type")).collect();
    assert!(types.is_subset(&["master", "worker"].into()), "{types:?}");
    rows.retain(|row| row.calls("deflate"));
    let is_right = |row: &Row| {
        row.text("type") == "worker"
            && row.list("phases") == ["working"]
            && row.list("parent_phases") == ["configuring"]
            && row.calls("ngx_http_gzip_body_filter")
    };
    assert_eq!(rows.iter().find(|row| !is_right(row)).map(|row| &row.0), None);
    assert!(count(&rows, |_| true) > 50, "{} samples", count(&rows, |_| true));
}

fn whole_and_balanced(results: &Results) {
    let (report, status) = (results.json("service.json"), results.json("status.json"));
    assert_books_balance(&report);
    assert!(report["whole_share"].as_f64() >= Some(0.99), "{}: {status}", report["broken"]);
    assert_eq!(report["samples_lost"], 0, "{}", report["lost"]);
    // The agent's last batch is sealed after its status was taken.
    let sealed = status["types"]["worker"]["samples"].as_u64().expect("the agent's own count");
    assert!(
        report["batches"].as_u64() >= Some(3)
            && report["samples"].as_u64() >= Some(sealed.max(100)),
        "{} samples in {} batches: {status}",
        report["samples"],
        report["batches"]
    );
}
