//! With digests, and with sums in place of whole batches, every reader says what it says of a file.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use profiler_proto::Batch;
use profiler_proto::example::BatchBuilder;
use profiler_tests::collector::{Collector, Store};
use profiler_tests::phaseprof;
use profiler_tests::process::wait_for;
use serde_json::Value;

use crate::answers::DOWNLOADS;
use crate::random_fleet::{self, MINUTES};
use crate::{fleet, on_every_store};

const FILTERS: [&str; 19] = [
    "--type=web",
    "--type=web/front",
    "--type=cron",
    "--host=eu",
    "--thread=worker-1",
    "--thread=2",
    "--pid=1",
    "--trigger=startup",
    "--trigger=snapshot",
    "--phase=serve",
    "--after=load",
    "--before=serve/hot",
    "--parent-phase=serve",
    "--activity=request",
    "--attribute=version=1.4",
    "--attribute=pod=job-7",
    "--trace=2",
    "--value=queue=1",
    "--during=request --slower-than=p50",
];
const KEYS: [&str; 6] =
    ["host", "attribute:version", "attribute,activity", "thread", "parent-phase,waker", "line"];
const DIFF: &str = "diff --format=json --scale=rate --b=phase=serve";

/// `made` is how many the collector had made before the latest uploads.
pub fn wait_for_digests(collector: &Collector, made: f64) -> f64 {
    let client = collector.client();
    wait_for("digests", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        assert!(!collector.log().contains("cannot make"), "{}", collector.log());
        let total = client.metric("digests_total").filter(|&total| total > made);
        total.filter(|_| client.metric("digests_due") == Some(0.0))?;
        client.metric("digests_total")
    })
}

/// The exit code and the output, which is text unless it is JSON.
fn run(words: &str, input: &str) -> (Option<i32>, Value) {
    let output = phaseprof().args(words.split(' ')).arg(input).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap().replace(input, "");
    assert_ne!(output.status.code(), Some(2), "{}", String::from_utf8_lossy(&output.stderr));
    (output.status.code(), serde_json::from_str(&text).unwrap_or(text.into()))
}

/// Fractions are sums in another order. All else must be the same.
fn check_alike(remote: &Value, local: &Value, place: &str) {
    match (remote, local) {
        (Value::Object(remote), Value::Object(local)) if remote.keys().eq(local.keys()) => {
            for (key, value) in remote {
                check_alike(value, &local[key], &format!("{place} .{key}"));
            }
        }
        (Value::Array(remote), Value::Array(local)) if remote.len() == local.len() => {
            remote.iter().zip(local).for_each(|(remote, local)| check_alike(remote, local, place));
        }
        (Value::Number(remote), Value::Number(local)) if local.is_f64() => {
            let [remote, local] = [remote, local].map(|number| number.as_f64().unwrap());
            assert!((remote - local).abs() <= 1e-6 * local.abs(), "{place}: {remote}, {local}");
        }
        _ => assert!(remote == local, "{place}:\n{remote:#}\n{local:#}"),
    }
}

fn check(collector: &Collector, file: &Path, words: &str) -> Value {
    let (remote, local) = (run(words, &collector.url()), run(words, file.to_str().unwrap()));
    assert_eq!(remote.0, local.0, "{words}: {}", collector.log());
    check_alike(&remote.1, &local.1, words);
    local.1
}

fn any_selection(random: &mut Rng) -> String {
    let mut times = [(); 2].map(|()| {
        let minute = MINUTES[random.usize(..MINUTES.len())] + random.u64(..2);
        let (day, hour, second) = (1 + minute / 1440, minute / 60 % 24, random.u8(..3));
        let second = ["00", "00.1", "25"][usize::from(second)];
        format!("2026-01-0{day}T{hour:02}:{:02}:{second}Z", minute % 60)
    });
    times.sort_by_key(|time| time.replace('Z', ""));
    let times = [format!(" --since={}", times[0]), format!(" --until={}", times[1])];
    let times = String::from_iter(times.into_iter().filter(|_| random.u8(..3) > 0));
    let filter = |random: &mut Rng| format!(" {}", FILTERS[random.usize(..FILTERS.len())]);
    (0..random.u8(..3)).fold(times, |all, _| all + &filter(random))
}

fn check_any(collector: &Collector, file: &Path, selections: usize, random: &mut Rng) {
    let (client, mut summed) = (collector.client(), 0);
    for _ in 0..selections {
        let (selection, keys) = (any_selection(random), KEYS[random.usize(..KEYS.len())]);
        let downloads = client.metric(DOWNLOADS);
        let report =
            check(collector, file, &format!("report --format=json --by={keys}{selection}"));
        check(collector, file, &format!("report{selection}"));
        summed += usize::from(report["samples"] != 0 && client.metric(DOWNLOADS) == downloads);
        check(collector, file, &format!("{DIFF}{selection}"));
    }
    assert!(2 * summed >= selections, "only {summed} of {selections} were summed");
}

fn write(folder: &Path, batches: &mut [Batch]) -> PathBuf {
    batches.sort_by_key(|batch| batch.start_unix_ns);
    fleet::write(folder, batches)
}

on_every_store!(answers_equal_those_from_a_file_as_batches_come_and_go);
fn answers_equal_those_from_a_file_as_batches_come_and_go(store: Store) {
    let selections = if matches!(store, Store::Sqlite(_)) { 40 } else { 4 };
    let (folder, random) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(25));
    let check_whole = |collector: &Collector, file: &Path| {
        let downloads = collector.client().metric(DOWNLOADS);
        assert_ne!(check(collector, file, "report --format=json")["samples"], 0);
        assert_ne!(check(collector, file, DIFF)["overall"]["noise"], Value::Null);
        assert_eq!(collector.client().metric(DOWNLOADS), downloads);
    };
    let collector = Collector::start(&store.location(), &["--digest-batches", "12"]);
    let mut batches = random_fleet::batches(0, random);
    collector.upload_all(&batches);
    let made = wait_for_digests(&collector, 0.0);
    check_any(&collector, &write(folder.path(), &mut batches), selections, random);

    // These come late, in another period, and share their windows with others.
    let late = Vec::from_iter(random_fleet::batches(1, random).into_iter().take(5));
    let other = Collector::start(&store.location(), &["--retention=3608s", "--digest-batches=0"]);
    other.upload_all(&late);
    batches.extend(late);
    let file = write(folder.path(), &mut batches);
    check_whole(&other, &file);
    wait_for_digests(&collector, made);
    check_whole(&collector, &file);

    // One of the two periods expires.
    let tight = Collector::start(&store.location(), &["--max-size=1B", "--digest-batches=0"]);
    wait_for("expiry", || {
        let answer = tight.client().get("/v1/batches").send().ok()?;
        let left: usize = answer.headers().get("phaseprof-batches")?.to_str().ok()?.parse().ok()?;
        (left <= 5 || left == batches.len() - 5).then_some(())
    });
    let mut left = tight.client().batches("/v1/batches", &[]);
    check_whole(&tight, &write(folder.path(), &mut left));
}

fn job(builder: BatchBuilder, pid: u32) -> BatchBuilder {
    let job = builder.process(pid, "job").attribute("pod", &pid.to_string());
    job.attribute("version", "2").sample("main;run", 1)
}

/// So many processes with no phase, each in its own pod, that a digest keeps neither apart.
fn many_jobs() -> Batch {
    (0..4200).fold(BatchBuilder::new(0), job).build()
}

#[test]
fn a_time_that_digests_cover_is_answered_without_its_batches() {
    let (store, folder) = (Store::clickhouse(), tempfile::tempdir().unwrap());
    let Store::Cluster(cluster) = &store else { unreachable!() };
    let mut batches = random_fleet::batches(0, &mut Rng::with_seed(7));
    batches.truncate(70);
    batches.push(many_jobs());
    Collector::start(&store.location(), &[]).upload_all(&batches);
    let collector = Collector::start(&store.location(), &["--digest-batches", "60"]);
    wait_for_digests(&collector, 0.0);
    let labels = collector.client().bytes("/v1/labels", &[]);
    for shard in 0..2 {
        cluster.sql(shard, "DROP TABLE phaseprof.sums");
        cluster.sql(shard, "ALTER TABLE phaseprof.batches DROP COLUMN detail");
    }
    let file = write(folder.path(), &mut batches);
    for words in [
        "report",
        "report --format=json --by=attribute:version",
        "report --attribute=version=2",
        DIFF,
    ] {
        assert_ne!(check(&collector, &file, words), "");
    }
    assert_eq!(collector.client().bytes("/v1/labels", &[]), labels);
}

#[test]
fn what_a_digest_has_no_room_for_comes_from_batches() {
    let phased = job(BatchBuilder::new(6), 1).phase("done").sample("main;exit", 1).build();
    let (store, folder) = (Store::sqlite(), tempfile::tempdir().unwrap());
    let collector = Collector::start(&store.location(), &["--digest-batches", "1"]);
    let batches = &mut [many_jobs(), phased];
    collector.upload_all(batches);
    wait_for_digests(&collector, 0.0);
    let file = write(folder.path(), batches);
    assert_eq!(check(&collector, &file, "report --format=json")["phases"][0]["processes"], 4201);
    assert_eq!(check(&collector, &file, "report --format=json --attribute=pod=9")["samples"], 1);
    assert_eq!(collector.client().metric(DOWNLOADS), None);

    let small = Collector::start(&store.location(), &["--max-query-memory=64KiB"]);
    assert_eq!(check(&small, &file, "report --format=json")["samples"], 4202);
    assert_eq!(small.client().metric(DOWNLOADS), Some(1.0));
}

#[test]
fn a_request_is_found_without_reading_the_batches_that_lack_it() {
    let batch = |window: u64| {
        let length_ns = if window == 17 { 300_000_000 } else { 2_000_000 };
        let builder = BatchBuilder::new(window).process(1, "app").sample("main;idle", 3);
        let builder = builder.values(&[("tenant", window as i64)]);
        let builder = builder.request((window + 100).into(), &[("request", length_ns)]);
        builder.sample("main;serve", 1 + window).marker("request", length_ns).build()
    };
    let (store, folder) = (Store::sqlite(), tempfile::tempdir().unwrap());
    let mut batches = Vec::from_iter((0..60).map(batch));
    Collector::start(&store.location(), &[]).upload_all(&batches);
    let collector = Collector::start(&store.location(), &["--digest-batches", "60"]);
    wait_for_digests(&collector, 0.0);
    let spoil = "UPDATE batches SET detail = x'00' WHERE start_ns != ?";
    let store = rusqlite::Connection::open(store.location()).unwrap();
    assert_eq!(store.execute(spoil, [batches[17].start_unix_ns]).unwrap(), 59);

    let file = write(folder.path(), &mut batches);
    for filter in ["--trace=75", "--value=tenant=17", "--during=request --slower-than=p99"] {
        assert_eq!(
            check(&collector, &file, &format!("report --format=json {filter}"))["samples"],
            18
        );
    }
}
