//! Filters, `--by`, and the formats that the design lays down.

use profiler_proto::example::{BatchBuilder, START_NS, START_UNIX_NS, service, service_in};
use profiler_tests::phaseprof;
use profiler_tests::process::stdout_of;
use profiler_tests::recording::{count, report, rows};
use serde_json::{Value, json};

use crate::Recording;

fn samples(recording: &Recording, filters: &str) -> u64 {
    let filters: Vec<&str> = filters.split_whitespace().collect();
    let reported = report(&recording.path, &filters)["samples"].as_u64().unwrap();
    assert_eq!(count(&rows(&recording.path, &filters), |row| row.text("kind") == "cpu"), reported);
    reported
}

#[test]
fn each_filter_selects_its_samples() {
    let recording = Recording::of([service(0)]);
    for (filters, expected) in [
        ("", 200),
        ("--type worker", 150),
        ("--type work", 0),
        ("--type worker --type server", 200),
        ("--thread io", 30),
        ("--thread io-0", 30),
        ("--pid 100,7", 50),
        ("--host example", 200),
        ("--host other", 0),
        ("--trigger periodic", 0),
        ("--phase startup", 40),
        ("--phase startup/cache", 25),
        ("--phase start", 0),
        ("--after startup/cache", 35),
        ("--after load --after serve", 120),
        ("--before serve", 70),
        ("--before startup/cache", 165),
        ("--parent-phase startup", 30),
        ("--parent-after startup", 150),
        ("--parent-before serve --type worker", 30),
        ("--activity request", 90),
        ("--activity request --activity flush", 120),
        ("--attribute version=1.4 --attribute version=1.5", 200),
        ("--attribute version=1.4 --attribute startup=cold", 0),
        ("--phase serve --type server", 10),
    ] {
        assert_eq!(samples(&recording, filters), expected, "{filters}");
    }
}

#[test]
fn times_select_whole_batches_or_single_ordered_samples() {
    let aggregated = Recording::of((0..3).map(service));
    assert_eq!(samples(&aggregated, "--since 2026-01-01T00:00:10Z"), 400);
    assert_eq!(samples(&aggregated, "--until 2026-01-01T01:00:11+01:00"), 400);
    assert_eq!(samples(&aggregated, "--since 100years"), 600);
    let ordered = Recording::of([service_in(BatchBuilder::new(0).ordered(true))]);
    assert_eq!(samples(&ordered, "--until 2026-01-01T00:00:00.1Z"), 20);
}

#[test]
fn repeats_count_only_when_asked_for_or_alone() {
    let of = |trigger| service_in(BatchBuilder::new(0).trigger(trigger));
    let mixed = Recording::of([of("snapshot"), of("hang"), of("periodic"), of("snapshot")]);
    assert_eq!(samples(&mixed, ""), 200);
    assert_eq!(samples(&mixed, "--trigger snapshot"), 400);
    assert_eq!(samples(&mixed, "--trigger hang"), 200);
    assert_eq!(samples(&Recording::of([of("snapshot"), of("snapshot")]), ""), 400);
    assert_eq!(samples(&Recording::of([of("hang")]), ""), 200);
}

#[test]
fn the_report_has_the_counts_and_the_books() {
    let report = report(&Recording::of([service(0), service(1)]).path, &["--by", "type"]);
    let counts = |of: &Value| json!([of["samples"], of["whole"], of["no_user_stack"]]);
    assert_eq!(counts(&report), json!([400, 396, 0]));
    assert_eq!(report["lost"], json!({"ring_full": 6}));
    assert_eq!(report["start_ns"], START_UNIX_NS);
    assert_eq!(report["end_ns"], START_UNIX_NS + 20_000_000_000);
    assert_eq!(report["groups"][0]["name"], "worker");
    assert_eq!(counts(&report["groups"][0]), json!([300, 296, 0]));
    assert_eq!(report["off_cpu"]["weight_ns"], 500_000_000);
    assert_eq!(report["markers"][0]["duration_ns"]["p95"], 8_000_000);
}

#[test]
fn groups_add_up_to_the_whole() {
    let recording = Recording::of([service(0)]);
    for (by, expected) in [
        ("thread-type", json!([["main", 170], ["io", 30]])),
        ("activity", json!([["request", 90], ["(none)", 80], ["flush", 30]])),
        ("value:queue", json!([["3", 90], ["(none)", 80], ["0", 30]])),
        ("attribute", json!([["version=1.4", 200]])),
        ("parent-phase", json!([["serve", 120], ["(none)", 50], ["startup/config", 30]])),
        ("pid,thread", json!([["101,main", 120], ["100,main", 50], ["101,io-0", 30]])),
    ] {
        let report = report(&recording.path, &["--by", by]);
        let groups = report["groups"].as_array().unwrap().iter();
        assert_eq!(
            groups.map(|it| json!([it["name"], it["samples"]])).collect::<Value>(),
            expected
        );
    }
}

#[test]
fn json_lines_have_every_field() {
    let recording = Recording::of([service_in(BatchBuilder::new(0).ordered(true))]);
    let inlined = &rows(&recording.path, &["--phase", "startup/cache"])[0];
    assert_eq!(inlined.functions(), ["hash", "warm_cache", "main"]);
    assert_eq!(inlined.frames()[0]["inlined"], true);
    assert_eq!(inlined.frames()[0]["file"], "app.c");
    let mut wait = rows(&recording.path, &["--activity", "flush"]).pop().unwrap().0;
    assert_eq!(wait["frames"].take()[0]["kind"], "kernel");
    let expected = json!({
        "kind": "off_cpu", "count": 1, "weight_ns": 250_000_000, "time_ns": START_NS + 1_500_000_000,
        "host": "example", "type": "worker", "pid": 101, "process": "example-101", "tid": 102,
        "thread": "io-0", "thread_type": "io", "trigger": "manual",
        "batch_start": START_UNIX_NS, "batch_end": START_UNIX_NS + 10_000_000_000,
        "phases": ["load", "serve"], "parent_phases": ["startup/config", "serve"],
        "activities": ["flush"], "values": {"queue": 0}, "attributes": {"version": "1.4"},
        "waker": "server", "wait_class": "read", "stack_end": "root", "frames": null,
    });
    assert_eq!(wait, expected);
    let all = rows(&recording.path, &[]);
    let marker = all.iter().find(|row| row.text("kind") == "marker").unwrap();
    assert_eq!(marker.number("end_ns") - marker.number("time_ns"), 2_000_000);
    assert_eq!((marker.text("name"), marker.text("host")), ("paint", "example"));
}

#[test]
fn folded_lines_are_root_first() {
    let recording = Recording::of([service(0), service(1)]);
    let folded = |arguments: &[&str]| {
        stdout_of(
            phaseprof().args(["export", "--format", "folded"]).arg(&recording.path).args(arguments),
        )
    };
    assert_eq!(
        folded(&["--type", "server"]),
        "main;accept_loop;accept;sys_accept_[k] 20\nmain;load_config;parse 30\nmain;warm_cache;hash_[i] 50\n"
    );
    assert_eq!(
        folded(&["--off-cpu", "--by", "type,waker"]),
        "worker;server;start_thread;flush;recv;schedule_[k] 500000\n"
    );
}
