//! A collector gives the answers that the same batches give in a file.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use profiler_proto::example::BatchBuilder;
use profiler_tests::collector::{Client, Collector, Store};
use profiler_tests::process::{Running, stdout_of};
use profiler_tests::recording::report;
use profiler_tests::{build_folder, phaseprof};
use serde_json::{Value, json};

use crate::fleet::{self, HOSTILE};
use crate::on_every_store;

type Filters<'a> = &'a [(&'a str, &'a str)];

pub const DOWNLOADS: &str = r#"requests_total{route="GET /v1/batches",status="200"}"#;

const SELECTIONS: &[Filters] = &[
    &[],
    &[("type", "chrome/network"), ("thread", "io"), ("before", "ready")],
    &[("type", "chrome"), ("type", "server"), ("host", "us"), ("host", "eu/db2")],
    &[("type", "chrome/"), ("after", "ready"), ("activity", "layout")],
    &[("phase", "startup"), ("trigger", "continuous")],
    &[("after", "startup/config"), ("after", "serve")],
    &[("parent-phase", "startup")],
    &[("parent-after", "startup"), ("parent-before", "exit"), ("thread", "io-0")],
    &[
        ("attribute", "version=1.5"),
        ("attribute", "version=2"),
        ("attribute", "cgroup=/system.slice"),
    ],
    &[("pid", "101"), ("pid", "203")],
    &[("thread", "102"), ("thread", "Chrome_ChildIOT")],
    &[("trigger", "hang")],
    &[("trigger", "snapshot")],
    // Through ordered samples, along windows' edges, and past samples older than their window.
    &[("since", "2026-01-01T00:00:10.2Z"), ("until", "2026-01-01T00:00:30.7Z")],
    &[("since", "2026-01-01T00:00:10Z"), ("until", "2026-01-01T00:00:20Z")],
    &[("since", "2026-01-01T00:00:25Z"), ("type", "server")],
    &[("host", HOSTILE), ("type", HOSTILE), ("thread", HOSTILE), ("phase", HOSTILE)],
];

const EMPTY_SELECTIONS: &[Filters] =
    &[&[("phase", "start")], &[("type", "' OR 1=1 --")], &[("until", "2020-01-01T00:00:00Z")]];

fn flags(filters: Filters) -> Vec<String> {
    filters.iter().map(|(name, value)| format!("--{name}={value}")).collect()
}

fn run(command: &[&str], input: impl AsRef<OsStr>, filters: Filters) -> String {
    stdout_of(phaseprof().arg(command[0]).arg(input).args(&command[1..]).args(flags(filters)))
}

on_every_store!(answers_equal_those_from_a_file);
fn answers_equal_those_from_a_file(store: Store) {
    let collector = Collector::start(&store.location(), &[]);
    let client = collector.client();
    assert_eq!(client.batches("/v1/sum", &[]), []);
    collector.upload_all(&fleet::batches());
    check_fleet(&collector);
    check_page(&client);

    let folder = tempfile::tempdir().unwrap();
    let file = fleet::write(folder.path(), &fleet::batches()).display().to_string();
    let (worker, only_snapshots) = ([("type", "worker")], [("since", "2026-01-01T00:01:01Z")]);
    let [remote, local] = [collector.url(), file].map(|input| {
        let outputs = [
            "--by=host,type,thread,thread-type,phase,parent-phase,activity,attribute",
            "--by=trigger,module,stack-end",
            "--by=pid,value",
            "--by=waker,wait-class --off-cpu",
        ]
        .map(|flags| {
            let command = ["export", "--format=folded"].into_iter().chain(flags.split(' '));
            run(&Vec::from_iter(command), &input, &[])
        });
        let selections = ["--a=attribute=version=1.4", "--b=attribute=version=1.5"];
        let diff = run(&["diff", selections[0], selections[1]], &input, &[("host", "us")]);
        assert!(diff.contains("resolve"), "{diff}");
        let snapshot = run(&["export", "--format=folded"], &input, &only_snapshots);
        assert_ne!(snapshot, "");
        (
            outputs,
            snapshot,
            [run(&["report"], &input, &worker), diff].map(|it| it.replace(&input, "")),
        )
    });
    assert_eq!(remote, local);
}

on_every_store!(what_runtimes_add_is_kept);
fn what_runtimes_add_is_kept(store: Store) {
    let batches = [0, 1].map(|window| {
        // The deepest stack that an agent writes.
        let deepest = "walk_[p];".repeat(2048) + &"fault_[k];".repeat(127);
        let process = BatchBuilder::new(window).process(1, "shop").sample("main;eval", 1);
        let worker = process.thread(2, "python3", "other").runtime_thread("pool/worker-1");
        let worker = worker.sample("main;eval;checkout_[p]", 2).sample(&deepest, 1);
        let mut batch = worker.runtime_gap("main;eval", "not_yet_known", 4).build();
        // This one has segments before its runtime.
        batch.modules[0].runtime = window as u32 * batch.modules[1].runtime;
        batch
    });
    let (collector, folder) =
        (Collector::start(&store.location(), &[]), tempfile::tempdir().unwrap());
    collector.upload_all(&batches);
    assert!(collector.client().batches("/v1/batches", &[]) == batches);
    let (file, sum) = (fleet::write(folder.path(), &batches), folder.path().join("sum.pb"));
    for filters in [&[][..], &[("thread", "pool")], &[("thread", "2")]] {
        let folded = ["export", "--format=folded", "--by=thread,runtime-thread,runtime-gap"];
        let expected = run(&folded, &file, filters);
        assert!(expected.contains("python3;pool/worker-1;not_yet_known;main;eval 8"), "{expected}");
        assert_eq!(run(&folded, collector.url(), filters), expected);
    }
    assert_eq!(collector.client().metric(DOWNLOADS), Some(1.0));
    std::fs::write(&sum, collector.client().bytes("/v1/sum", &[])).unwrap();
    assert!(run(&["export", "--format=jsonl"], &sum, &[]).contains(r#""runtime":"python""#));
}

#[test]
fn a_real_recording_exports_the_same_in_every_format() {
    let (store, folder) = (Store::sqlite(), tempfile::tempdir().unwrap());
    let collector = Collector::start(&store.location(), &[]);
    let file = folder.path().join("real.pb").display().to_string();
    let record = ["record", "--ordered", "-d", "1s", "-o", &file, "--upload", &collector.url()];
    let service = build_folder().join("demo-service");
    let service = Running::start(Command::new(service).arg("--forever"));
    stdout_of(phaseprof().args(record).args(["-F", "999", "-p", &service.pid().to_string()]));
    drop(service);
    assert_ne!(report(file.as_ref(), &[])["samples"], 0);
    for format in ["jsonl", "folded", "pprof", "firefox", "otlp", "chromium"] {
        let [remote, local] = [&collector.url(), &file].map(|input| {
            let output = phaseprof().args(["export", input, "--format", format]).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            output.stdout
        });
        assert!(remote == local, "{format}");
    }
}

#[test]
fn folded_stacks_come_from_sums_unless_snapshots_are_all_there_is() {
    let store = Store::sqlite();
    let collector = Collector::start(&store.location(), &[]);
    let folded = || run(&["export", "--format=folded"], collector.url(), &[]);
    let snapshot = BatchBuilder::new(1).trigger("snapshot").process(1, "app").sample("main", 2);
    collector.upload_all(&[snapshot.build()]);
    assert_eq!(folded(), "main 2\n");
    collector.upload_all(&[fleet::numbered(0)]);
    assert_eq!(folded(), "main;f0 1\n");
    assert_eq!(collector.client().metric(DOWNLOADS), Some(1.0));
}

fn check_page(client: &Client) {
    let samples = |parameters: Filters, part: &str| -> u64 {
        let page: Value = serde_json::from_slice(&client.bytes("/v1/page", parameters)).unwrap();
        page[part]["count"].as_array().unwrap().iter().map(|it| it.as_u64().unwrap()).sum()
    };
    let network = [("type", "chrome/network"), ("before", "ready")];
    assert_eq!([samples(&network, "samples"), samples(&network, "load")], [510, 510]);
}

/// The collector must hold [`fleet::batches`].
pub fn check_fleet(collector: &Collector) {
    let (folder, client) = (tempfile::tempdir().unwrap(), collector.client());
    let batches = fleet::batches();
    let file = fleet::write(folder.path(), &batches);
    assert!(client.batches("/v1/batches", &[]) == batches, "batches come back as they were sent");
    for filters in SELECTIONS.iter().chain(EMPTY_SELECTIONS) {
        for command in [["report", "--format=json"], ["export", "--format=jsonl"]] {
            let expected = run(&command, &file, filters);
            assert_eq!(run(&command, collector.url(), filters), expected, "{filters:?}");
        }
        check_sums(&client, &file, filters);
    }
    check_steps(&client);
    check_labels(&client);
}

fn check_sums(client: &Client, file: &Path, filters: Filters) {
    let sum = file.with_file_name("sum.pb");
    let flags = flags(filters);
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    let expected = report(file, &flags);
    assert_eq!(expected["samples"] == 0, EMPTY_SELECTIONS.contains(&filters), "{filters:?}");
    let everything = "stack,host,type,thread,phase,parent-phase,activity,attribute,wait";
    let by_labels = ["export", "--format=folded", "--by=host,type,thread,phase,activity"];
    for (keep, command) in [("stack", &by_labels[..2]), (everything, &by_labels)] {
        let parameters = [filters, &[("keep", keep)]].concat();
        std::fs::write(&sum, client.bytes("/v1/sum", &parameters)).unwrap();
        let [summed, whole] = [&sum, file].map(|input| {
            let mut lines: Vec<_> =
                run(command, input, filters).lines().map(String::from).collect();
            lines.sort_unstable();
            lines
        });
        assert_eq!(summed, whole, "{parameters:?}");
    }
    let summed = report(&sum, &flags);
    for key in ["samples", "whole", "lost"] {
        assert_eq!(summed[key], expected[key], "{key} of {filters:?}");
    }
}

fn check_steps(client: &Client) {
    let parameters = [("type", "chrome/network"), ("host", "us"), ("keep", ""), ("step", "30s")];
    let steps = client.batches("/v1/sum", &parameters);
    let counts: Vec<_> = steps.iter().map(|batch| batch.samples_delivered()).collect();
    assert_eq!(counts, [60 + 90 + 120, 150 + 180 + 210]);
    assert!(steps.iter().all(|batch| batch.frames.is_empty() && batch.is_balanced()));
}

fn check_labels(client: &Client) {
    let parameters = [("host", "us"), ("since", "2026-01-01T00:00:21Z")];
    let labels: Value = serde_json::from_slice(&client.bytes("/v1/labels", &parameters)).unwrap();
    let expected = json!({
        "start_ms": 1_767_225_620_000_u64, "end_ms": 1_767_225_660_001_u64, "batches": 4,
        "hosts": ["us/web1"], "types": ["chrome/network", "chrome/renderer"],
        "threads": ["io", "main"], "triggers": ["hang", "manual"], "phases": ["ready"],
        "activities": ["frame", "layout/text"],
        "attributes": {"cgroup": ["/system.slice/browser.service"], "version": ["1.4", "1.5"]},
    });
    assert_eq!(labels, expected);
}

#[test]
fn the_live_page_takes_globs_for_the_users_own_code() {
    let store = Store::sqlite();
    let collector = Collector::start(&store.location(), &[]);
    collector.upload_all(&[profiler_tests::shop::shop(200)]);
    let own_files = |parameters: &[(&str, &str)]| {
        let page: Value =
            serde_json::from_slice(&collector.client().bytes("/v1/page", parameters)).unwrap();
        let places = ["role", "file"].map(|column| page["places"][column].as_array().unwrap());
        let own =
            places[0].iter().zip(places[1]).filter(|(role, _)| role.as_u64().unwrap() & 1 != 0);
        let mut files = Vec::from_iter(
            own.map(|(_, file)| page["files"][file.as_u64().unwrap() as usize].to_string()),
        );
        files.sort();
        files.dedup();
        (page["frames"].clone(), files.len(), files.concat().contains("cron.py"))
    };
    assert_eq!(own_files(&[]), ("code".into(), 3, true));
    assert_eq!(own_files(&[("mine", "cart.py"), ("mine", "app.*")]), ("mine".into(), 2, false));
}
