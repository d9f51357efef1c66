use std::collections::BTreeSet;

use profiler_tests::python;
use profiler_tests::recording::{self, Row, count, report, share};

use super::{Check, Results, assert_books_balance, assert_cgroups};

pub const CHECKS: &[Check] = &[
    ("exact stacks, walked in the kernel", exact_stacks),
    ("phases and activities", annotations),
    ("phases from uprobes", probed),
    ("cgroup v1, for a process that is gone", |results| assert_cgroups(results, "programs")),
    ("lost mappings are counted and read again", lost_mappings),
    ("monitors", monitors),
    ("off-CPU stacks", off_cpu),
    ("Python's frames", python_frames),
    ("pages and allocations", memory),
    ("pages that the kernel moves", moved_pages),
    ("pages that the kernel merges", merged_pages),
];

fn bytes_under(report: &serde_json::Value, name: &str) -> u64 {
    let mut functions = report["functions"].as_array().expect("a list").iter();
    functions.find(|it| it["name"] == name).and_then(|it| it["total_bytes"].as_u64()).unwrap_or(0)
}

/// Only pages of 4 KiB are followed into a huge one.
fn merged_pages(results: &Results) {
    let expected = if results.release.ends_with("-16k") { 0 } else { 100 };
    let merged: u64 = results.text("merged.txt").parse().expect("a number of MiB");
    let report = report(&results.recording("merged"), &["--kind", "resident"]);
    let [kept, gone] = ["keep", "give_back"].map(|it| bytes_under(&report, it) * 100 / (32 << 20));
    assert!(
        merged >= 60 && kept.abs_diff(expected) < 20 && gone < 20,
        "{merged} MiB: {kept}%, {gone}%"
    );
}

/// Before 5.18 no tracepoint tells where a page goes, and it is no longer followed.
fn moved_pages(results: &Results) {
    let moved: u64 = results.text("moved.txt").parse().expect("a percentage");
    let expected = if results.release.starts_with("5.10.") { 100 - moved } else { 100 };
    let report = report(&results.recording("compacted"), &["--kind", "resident"]);
    let found = bytes_under(&report, "keep") * 100 / (32 << 20);
    assert!(moved >= 30 && found.abs_diff(expected) < 20, "{moved}% moved, and {found}% is found");
}

fn memory(results: &Results) {
    for kind in ["resident", "live"] {
        let report = report(&results.recording("memory"), &["--kind", kind]);
        let [kept, churned] = ["keep", "churn"].map(|name| bytes_under(&report, name));
        assert!(kept.abs_diff(10_000_000) < 1_500_000 && churned < 1_500_000, "{kind}: {report}");
    }
}

/// glibc's own frames differ with its debug data. The first round is walked in the agent, from copies.
fn exact_stacks(results: &Results) {
    let in_program = |row: &Row| -> Vec<String> {
        let frames = row
            .frames()
            .iter()
            .filter(|it| it["module"].as_str().is_some_and(|it| it.ends_with("kernels")));
        let names = frames.map(|frame| frame["name"].as_str().unwrap_or("?").to_owned());
        // The leaf asks for the time, through the program's PLT.
        names.skip_while(|name| name.ends_with("@plt")).collect()
    };
    let deep = [&["deep_leaf"][..], &["descend"; 900], &["main", "_start"]].concat();
    let handled = ["handler_leaf", "handler", "interrupted", "main", "_start"];
    let mut checked = 0;
    for chain in [&deep[..], &handled, &["calls_kernel", "main", "_start"]] {
        let mut rows = results.rows_in("programs", chain[0]);
        rows.retain(|row| !is_in_a_probe(row));
        let is_exact = |row: &Row| row.text("stack_end") == "root" && in_program(row) == chain;
        assert!(count(&rows, |_| true) > 10 && share(&rows, is_exact) == 1.0, "{}", chain[0]);
        checked += count(&rows, |_| true);
    }
    assert!(share(&results.rows_in("programs", "calls_kernel"), |row| row.calls("vfs_read")) > 0.5);

    let report = report(&results.recording("programs"), &[]);
    assert_books_balance(&report);
    let in_kernel = report["unwound_in_kernel"].as_u64().expect("a number");
    assert!(in_kernel > checked / 5, "{in_kernel} of {checked}");
}

/// The kernel is then half-way through the function's first instruction.
fn is_in_a_probe(row: &Row) -> bool {
    ["uprobe_notify_resume", "asm_exc_int3", "el0_dbg"].iter().any(|it| row.calls(it))
}

fn annotations(results: &Results) {
    for (function, key, names) in [
        ("load_data", "phases", &["load"][..]),
        ("serve_requests", "phases", &["load", "serve"]),
        ("parse", "activities", &["parse"]),
        ("render", "activities", &["render"]),
    ] {
        let inside = results.rows_in("annotated", function);
        assert!(
            count(&inside, |_| true) > 5 && share(&inside, |row| row.list(key) == names) >= 0.99,
            "{function}"
        );
    }
}

/// Phases last, so only the first round has `deep_leaf` before `handling`.
fn probed(results: &Results) {
    for (function, wanted) in
        [("deep_leaf", &["deep", "deep handling"][..]), ("handler_leaf", &["deep handling"])]
    {
        let mut rows = results.rows_in("programs", function);
        rows.retain(|row| !is_in_a_probe(row));
        let phases = |row: &Row| row.list("phases").join(" ");
        // A tick or two can fall on the probed instruction itself, before its trap.
        assert!(count(&rows, |row| phases(row).is_empty()) <= 2, "{function}");
        let found: BTreeSet<_> = rows.iter().map(phases).filter(|it| !it.is_empty()).collect();
        assert_eq!(Vec::from_iter(found), wanted, "{function}");
    }
}

/// The ring has room for under 3,300 of the 6,000.
fn lost_mappings(results: &Results) {
    let lost = &report(&results.recording("programs"), &[])["lost"];
    assert!(lost["side_band_lost"].as_u64().is_some_and(|it| (2700..6000).contains(&it)), "{lost}");
    let after = results.rows_in("programs", "after_flood");
    assert!(count(&after, |row| row.text("stack_end") == "root") > 10);
}

/// Emulation stretches the times. A reader of a Unix socket also wakes when its peer reads.
fn monitors(results: &Results) {
    let group = |file: &str, name: &str| {
        let stats = results.json(file);
        let mut groups = stats["groups"].as_array().into_iter().flatten();
        groups.find(|group| group["name"] == name).expect("the group").clone()
    };
    let client = group("calls.json", "client");
    let wait = &client["waits"][0];
    assert!(wait["waker"] == "server" && wait["count"].as_u64() >= Some(20), "{client}");
    assert!(client["blocked_ns"].as_u64() > Some(450_000_000), "{client}");
    let bursts = group("bursts.json", "scheduling");
    assert!(
        bursts["durations"][1].as_u64().is_some_and(|count| (50..55).contains(&count)),
        "{bursts}"
    );
}

fn python_frames(results: &Results) {
    let rows = results.rows_in("annotated", "py_inner");
    let callers =
        serde_json::json!([["py_outer", "/opt/chain.py", 14], ["<module>", "/opt/chain.py", 18]]);
    let is_exact =
        |row: &Row| python::is_whole(row) && callers == serde_json::json!(python::frames(row)[1..]);
    assert!(count(&rows, |_| true) > 20 && share(&rows, is_exact) > 0.95, "{:?}", rows.first());
}

fn off_cpu(results: &Results) {
    let rows = recording::rows(&results.recording("annotated"), &["--type", "client"]);
    let waits = rows.iter().filter(|row| row.text("kind") == "off_cpu" && row.calls("main"));
    let waited_ns: u64 = waits.map(|row| row.number("weight_ns")).sum();
    assert!(waited_ns > 400_000_000, "{waited_ns} ns");
    let has_waker = |row: &Row| {
        row.0["waker"] == "server" && row.0["waker_frames"].to_string().contains("main")
    };
    assert!(rows.iter().any(has_waker));
}
