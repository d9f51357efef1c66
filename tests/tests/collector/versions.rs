//! Stores that earlier releases wrote can be read, and those of later ones are refused.
//!
//! The stores in `stores/` hold [`fleet::batches`], and are never written again. Each comes from
//! uploads to `phaseprof collect`. A ClickHouse one is a cluster's tables, each dumped
//! with `SELECT * FROM phaseprof.TABLE_all FORMAT Native`. `1-numbered` holds the first 1,000 of
//! [`fleet::numbered`] instead.

use std::fs::{self, File};
use std::io::{BufRead as _, BufReader};
use std::process::Stdio;
use std::time::Duration;

use profiler_tests::collector::{Cluster, Collector, Store};
use profiler_tests::process::Running;
use profiler_tests::recording::report;
use profiler_tests::{phaseprof, workspace};

use crate::answers::check_fleet;
use crate::digests::wait_for_digests;
use crate::fleet;

pub const FOR_EVER: [&str; 2] = ["--retention", "500years"];

fn committed(name: &str) -> Vec<u8> {
    let path = workspace().join("tests/tests/collector/stores").join(name);
    zstd::decode_all(File::open(path).unwrap()).unwrap()
}

pub fn refusal(location: &str) -> String {
    let collect = ["collect", "--listen", "127.0.0.1:0", "--store", location];
    let output = phaseprof().args(collect).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

/// Sending the batches again shows that their ids are recognized too.
fn check_and_stop(location: &str) {
    let collector = Collector::start(location, &[&FOR_EVER[..], &["--digest-batches=9"]].concat());
    assert_eq!(collector.client().batches("/v1/batches", &[]).len(), fleet::batches().len());
    collector.upload_all(&fleet::batches()[..2]);
    wait_for_digests(&collector, 0.0);
    check_fleet(&collector);
    collector.stop();
}

#[test]
fn sqlite_of_version_1() {
    let store = Store::sqlite();
    let path = store.location();
    fs::write(&path, committed("1.sqlite.zst")).unwrap();
    check_and_stop(&path);

    // The places of `user_version` and `application_id` in SQLite's header.
    for (offset, advice) in [(60, "upgrade phaseprof"), (68, "another program's")] {
        let store = Store::sqlite();
        let mut file = committed("1.sqlite.zst");
        file[offset + 3] += 100;
        fs::write(store.location(), &file).unwrap();
        assert!(refusal(&store.location()).contains(advice));
        assert!(fs::read(store.location()).unwrap() == file);
    }
}

#[test]
fn sqlite_of_version_2() {
    let store = Store::sqlite();
    fs::write(store.location(), committed("2.sqlite.zst")).unwrap();
    check_and_stop(&store.location());
}

/// These stores have digests of all their batches.
fn check_with_digests(location: &str) {
    let (collector, folder) = (Collector::start(location, &FOR_EVER), tempfile::tempdir().unwrap());
    assert!(collector.client().batches("/v1/batches", &[]) == fleet::batches());
    let file = fleet::write(folder.path(), &fleet::batches());
    assert_eq!(report(collector.url().as_ref(), &[]), report(&file, &[]));
}

#[test]
fn sqlite_of_version_3() {
    let store = Store::sqlite();
    fs::write(store.location(), committed("3.sqlite.zst")).unwrap();
    check_with_digests(&store.location());
}

#[test]
fn clickhouse_of_version_2() {
    let cluster = Cluster::start();
    Collector::start(&cluster.location(), &FOR_EVER).stop();
    load(&cluster, 2, &["symbols", "sums", "batches", "digests"]);
    check_with_digests(&cluster.location());
}

#[test]
fn an_upgrade_of_sqlite_survives_kills() {
    let store = Store::sqlite();
    fs::write(store.location(), committed("1-numbered.sqlite.zst")).unwrap();
    let log = format!("{}-wal", store.location());
    let (mut left_at_starts, mut random) = (Vec::new(), fastrand::Rng::with_seed(25));
    loop {
        let collect = ["collect", "--listen", "127.0.0.1:0", "--store", &store.location()];
        let mut process =
            Running::start(phaseprof().args(collect).args(FOR_EVER).stderr(Stdio::piped()));
        let mut line = String::new();
        BufReader::new(process.0.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        if !line.contains("upgrading") {
            break;
        }
        left_at_starts.push(line);
        // The kill comes in or after a step's commit, which writes the log.
        let written = || fs::metadata(&log).and_then(|it| it.modified()).ok();
        let before = written();
        while written() == before && process.0.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(200));
        }
        std::thread::sleep(Duration::from_micros(random.u64(..3000)));
    }
    left_at_starts.dedup();
    assert!(left_at_starts.len() > 1, "no kill came halfway: {left_at_starts:?}");
    let collector = Collector::start(&store.location(), &FOR_EVER);
    assert_eq!(fleet::stored_numbers(&collector.client()), Vec::from_iter(0..1000));
}

fn set_version(cluster: &Cluster, server: usize, version: u64) {
    let view = "phaseprof.schema_version";
    cluster.sql(server, &format!("DROP TABLE {view}"));
    cluster.sql(server, &format!("CREATE VIEW {view} AS SELECT toUInt64({version}) AS version"));
}

pub fn load_version_1(cluster: &Cluster) {
    Collector::start(&cluster.location(), &FOR_EVER).stop();
    for server in 0..2 {
        for table in ["digests_all", "digests", "debug_pieces_all", "debug_pieces"] {
            cluster.sql(server, &format!("DROP TABLE phaseprof.{table}"));
        }
        set_version(cluster, server, 1);
    }
    load(cluster, 1, &["symbols", "sums", "batches"]);
}

fn load(cluster: &Cluster, version: u64, tables: &[&str]) {
    for table in tables {
        let into = format!("INSERT INTO phaseprof.{table}_all FORMAT Native\n");
        cluster.send(0, [into.into_bytes(), committed(&format!("{version}.{table}.zst"))].concat());
    }
}

#[test]
fn clickhouse_of_version_1() {
    let cluster = Cluster::start();
    load_version_1(&cluster);
    check_and_stop(&cluster.location());

    assert_eq!(cluster.sql(0, "SELECT version FROM phaseprof.schema_version"), "2\n");
    set_version(&cluster, 1, 3);
    assert!(refusal(&cluster.location()).contains("upgrade phaseprof"));
    let one_of_two = format!("clickhouse://{}?cluster=fleet", cluster.address(0));
    assert!(refusal(&one_of_two).contains("list every server"));
}
