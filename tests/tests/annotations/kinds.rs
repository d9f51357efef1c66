//! Each workload spins in a function whose name says what is true, so every sample can be checked.

use std::collections::BTreeSet;

use profiler_tests::process::stdout_of;
use profiler_tests::recording::{count, cpu_rows, report, rows};
use profiler_tests::workload::compile;
use serde_json::json;

use crate::rig::*;

#[test]
fn phases_keep_the_order_of_arrival_and_ignore_a_repeat() {
    let rig = Rig::new("kinds");
    let file = rig.record("phases", &[]);
    for (first, second) in [("paint", "load"), ("load", "paint")] {
        let rows = rows(&file, &["--attribute", &format!("first={first}")]);
        assert_carries(&rows, "before_any", "phases", &[]);
        assert_carries(&rows, "in_first", "phases", &[first]);
        assert_carries(&rows, "in_second", "phases", &[first, second]);
        assert_carries(&rows, "in_sub_phase", "phases", &[first, second, "serve/warm"]);
        assert_carries(&rows, "after_repeat", "phases", &[first, second, "serve/warm"]);
    }
    let all = cpu_rows(&file);
    let selected = |filter: [&str; 2]| report(&file, &filter)["samples"].as_u64().unwrap();
    let warm = count(&all, |row| row.list("phases").contains(&"serve/warm"));
    assert_eq!(selected(["--phase", "serve"]), warm);
    assert_eq!(selected(["--before", "serve"]), count(&all, |_| true) - warm);
    assert_eq!(
        selected(["--after", "load"]),
        count(&all, |it| it.list("phases").contains(&"load"))
    );

    let table = report(&file, &[])["phases"].take();
    let row = table.as_array().unwrap().iter().find(|row| row["phase"] == "serve/warm").unwrap();
    assert!(row["processes"] == 2 && row["samples"] == warm, "{row}");
    // Each has spun for 160 ms by then, and the later of the two is the 95th percentile.
    let reached = ["p50", "p95", "max"].map(|key| row["reached_ns"][key].as_u64().unwrap());
    assert!(160_000_000 <= reached[0] && reached[0] < reached[1] && reached[1] == reached[2]);
    let hottest = [0, 1].map(|at| row["functions"][at]["name"].as_str().unwrap());
    assert_eq!(BTreeSet::from(hottest), ["after_repeat", "in_sub_phase"].into());
}

#[test]
fn children_carry_their_parents_phases_whether_forked_execed_or_annotated() {
    let rig = Rig::new("kinds");
    let unannotated = compile("annotations/unannotated.c", &rig.path("unannotated"), &[]);
    stdout_of(rig.recorder_of("parents", &[]).env("UNANNOTATED", unannotated));
    let file = rig.path("out.pb");
    let mut children = split_by_process(&cpu_rows(&file));
    children.retain(|rows| rows.iter().any(|row| row.calls("child_early")));
    let mut own_phases = Vec::new();
    for rows in &children {
        assert_carries(rows, "child_early", "parent_phases", &["boot"]);
        assert_carries(rows, "child_late", "parent_phases", &["boot", "ready"]);
        own_phases.push(samples_in(rows, "child_late")[0].list("phases").join(" "));
    }
    own_phases.sort();
    assert_eq!(own_phases, ["", "", "own"]);
    let early = rows(&file, &["--parent-phase", "boot"]);
    assert!(early.iter().any(|row| row.calls("child_early")));
    assert!(!early.iter().any(|row| row.calls("child_late")));
}

#[test]
fn activities_are_exact_at_any_rate_of_change() {
    let rig = Rig::new("kinds");
    let file = rig.record("activities", &[]);
    let rows = cpu_rows(&file);
    assert_carries(&rows, "in_a", "activities", &["a"]);
    assert_carries(&rows, "in_a_and_b", "activities", &["a", "b"]);
    assert_carries(&rows, "in_b", "activities", &["b"]);
    assert_carries(&rows, "in_neither", "activities", &[]);
    assert_carries(&rows, "bystander", "activities", &["gc"]);
    let open: Vec<_> = (0..16).map(|number| format!("open/{number}")).collect();
    let open: Vec<_> = open.iter().map(String::as_str).chain(["gc"]).collect();
    assert_carries(&rows, "in_sixteen", "activities", &open);
    let in_b = count(&rows, |row| row.list("activities").contains(&"b"));
    assert_eq!(report(&file, &["--activity", "b"])["samples"], in_b);
    let batches = batches(&file);
    assert_eq!([lost(&batches, "activity_limit"), lost(&batches, "unmatched_end")], [1, 1]);
}

#[test]
fn ten_thousand_names_stay_apart() {
    let rig = Rig::new("kinds");
    let (file, _) = rig.record_once_followed("many_names", 1);
    let rows = rows(&file, &[]);
    for row in samples_in(&rows, "in_numbered") {
        let [activity] = row.list("activities")[..] else { panic!("{}", row.0) };
        let number: u64 = activity.strip_prefix("job/").expect(activity).parse().unwrap();
        assert_eq!(row.0["values"]["job"], number / 50);
    }
    let marked = rows.iter().filter(|row| row.text("kind") == "marker");
    let names: BTreeSet<_> = marked.map(|row| row.text("name").to_owned()).collect();
    assert!(names == (0..10_000).map(|number| format!("job/{number}")).collect());
}

#[test]
fn a_backward_annotation_marks_exactly_its_threads_samples() {
    let rig = Rig::new("kinds");
    for flags in [&[][..], &["--ordered"]] {
        let mut recorder = Dialogue::start(&mut rig.recorder_of("backward", flags));
        wait_until_following(&recorder.process, 1);
        assert!(recorder.finish().success());
        let rows = cpu_rows(&rig.path("out.pb"));
        assert_carries(&rows, "turned_out_slow", "activities", &["slow"]);
        assert_carries(&rows, "turned_out_fine", "activities", &[]);
        assert_carries(&rows, "bystander", "activities", &[]);
        assert!(rows.iter().all(|row| row.0["time_ns"].is_u64() != flags.is_empty()));
    }
}

#[test]
fn values_and_attributes_arrive_and_variety_is_capped() {
    let rig = Rig::new("kinds");
    let file = rig.record("values", &[]);
    let rows = cpu_rows(&file);
    for (function, values) in [
        ("with_both", json!({"queue": 3, "tenant": i64::MIN})),
        ("with_the_process_value", json!({"tenant": i64::MIN})),
        ("with_none", json!({})),
    ] {
        for row in samples_in(&rows, function) {
            assert_eq!(row.0["values"], values, "{function}");
            assert_eq!(row.0["attributes"]["startup"], "cold");
        }
    }
    let batches = batches(&file);
    let requests: BTreeSet<_> =
        rows.iter().filter_map(|row| row.0["values"]["request"].as_i64()).collect();
    assert!((256..=256 * batches.len()).contains(&requests.len()), "{}", requests.len());
    let folded = count(&samples_in(&rows, "with_a_new_value"), |row| row.0["values"] == json!({}));
    let counted = lost(&batches, "values_folded");
    // The loop around the function has a few samples too.
    assert!((folded..=folded + folded / 10).contains(&counted), "{folded} {counted}");
}

#[test]
fn markers_are_exact() {
    let rig = Rig::new("kinds");
    let (file, _) = rig.record_once_followed("markers", 1);
    let rows = rows(&file, &[]);
    let durations = |name| -> Vec<u64> {
        markers(&rows, name)
            .iter()
            .map(|row| row.number("end_ns") - row.number("time_ns"))
            .collect()
    };
    assert_eq!(durations("paint"), (1..=100).map(|us| us * 1000).collect::<Vec<_>>());
    assert_eq!(durations("tick"), [0; 100]);
    let paint =
        json!({"p50": 50_000, "p95": 95_000, "p99": 99_000, "max": 100_000, "sum": 5_050_000});
    assert_eq!(
        report(&file, &[])["markers"],
        json!([
            {"name": "paint", "count": 100, "late": 0, "intervals": 100, "duration_ns": paint},
            {"name": "tick", "count": 100, "late": 0, "intervals": 0, "duration_ns": null},
        ])
    );
}
