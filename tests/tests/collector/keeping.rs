//! What is kept, how often, and for how long.

use std::time::{Duration, Instant};

use profiler_proto::encode_body;
use profiler_proto::example::BatchBuilder;
use profiler_tests::collector::{Client, Collector, Port, Store};
use profiler_tests::phaseprof;
use profiler_tests::process::{Running, wait_for};

use crate::fleet::{numbered, stored_numbers};
use crate::on_every_store;

on_every_store!(a_batch_counts_once_however_it_is_sent);
fn a_batch_counts_once_however_it_is_sent(store: Store) {
    let collectors = [(); 2].map(|()| Collector::start(&store.location(), &[]));
    let twice: Vec<_> = (0..80).map(|number| numbered(number / 2)).collect();
    std::thread::scope(|scope| {
        for collector in &collectors {
            scope.spawn(|| collector.upload_all(&twice));
        }
    });
    collectors[0].upload_all(&twice[..10]);
    for collector in &collectors {
        assert_eq!(stored_numbers(&collector.client()), Vec::from_iter(0..40));
    }
    assert_eq!(collectors[1].client().metric("batches_total"), Some(80.0));
}

on_every_store!(each_batch_keeps_its_architecture);
fn each_batch_keeps_its_architecture(store: Store) {
    let batches = Vec::from_iter((0..).zip(["", "x86_64", "aarch64"]).map(|(window, name)| {
        let batch = BatchBuilder::new(window).process(1, "app").sample("main;work", 1).build();
        profiler_proto::Batch { architecture: name.into(), ..batch }
    }));
    let collector = Collector::start(&store.location(), &[]);
    collector.upload_all(&batches);
    assert_eq!(collector.client().batches("/v1/batches", &[]), batches);
}

on_every_store!(stacks_and_names_are_stored_once);
fn stacks_and_names_are_stored_once(store: Store) {
    // A megabyte of names that do not compress.
    let mut random = fastrand::Rng::with_seed(1);
    let mut name = || (0..10_000).map(|_| random.alphanumeric()).collect::<String>();
    let stack = (0..100).map(|_| name()).collect::<Vec<_>>().join(";");
    let batch = |window| BatchBuilder::new(window).process(1, "app").sample(&stack, 1).build();

    let collector = Collector::start(&store.location(), &[]);
    let size = || collector.client().metric("store_bytes").unwrap();
    collector.upload_all(&[batch(0)]);
    assert!(size() > 700_000.0, "{}", size());
    collector.upload_all(&Vec::from_iter((1..20).map(batch)));
    // Twice that, should the day end in between.
    assert!(size() < 3_500_000.0, "{}", size());
    assert!(collector.client().batches("/v1/batches", &[]) == Vec::from_iter((0..20).map(batch)));
}

on_every_store!(old_data_expires_and_new_data_stays);
fn old_data_expires_and_new_data_stays(store: Store) {
    let brief = Collector::start(&store.location(), &["--retention", "3s"]);
    let client = brief.client();
    let (empty_bytes, started) = (client.metric("store_bytes"), Instant::now());
    brief.upload_all(&[numbered(0), numbered(1)]);
    let is_empty =
        || client.get("/v1/batches").send().unwrap().headers()["phaseprof-batches"] == "0";
    wait_for("the batches to expire", || is_empty().then_some(()));
    assert!(started.elapsed() >= Duration::from_secs(3));
    wait_for("their space", || (client.metric("store_bytes") == empty_bytes).then_some(()));

    // The same stack again, and one that shares a frame with a batch that is about to expire.
    brief.upload_all(&[numbered(0), numbered(2)]);
    let lasting = Collector::start(&store.location(), &["--retention", "30d"]);
    lasting.upload_all(&[numbered(3)]);
    let count = || client.get("/v1/batches").send().unwrap().headers()["phaseprof-batches"].clone();
    wait_for("the others to expire", || (count() == "1").then_some(()));
    std::thread::sleep(Duration::from_millis(2500));
    assert_eq!(stored_numbers(&client), [3]);
}

#[test]
fn a_clickhouse_that_can_sync_is_told_to() {
    let store = Store::chdb();
    Collector::start(&store.location(), &[]).stop();
    let server = Client::new(&store.location().replace("clickhouse:", "http:"));
    let synced = "SELECT name FROM system.tables WHERE database = 'phaseprof' \
                  AND engine_full LIKE '%fsync_after_insert = 1%' ORDER BY name";
    let tables = server.post("").body(synced).send().unwrap().text().unwrap();
    assert_eq!(tables, "batches\ndebug_pieces\ndigests\nsums\nsymbols\n");
}

#[test]
fn clickhouses_password_comes_from_the_environment() {
    let (store, port) = (Store::clickhouse(), Port::reserve());
    let mut collect = phaseprof();
    collect.args(["collect", "--listen", &port.address(), "--store"]);
    collect.arg(store.location().replace("://", "://collector@"));
    let refused = collect.env("PHASEPROF_CLICKHOUSE_PASSWORD", "barley").output().unwrap();
    let message = String::from_utf8(refused.stderr).unwrap();
    assert!(message.contains("Wrong password") && !message.contains("barley"), "{message}");

    let _collector = Running::start(collect.env("PHASEPROF_CLICKHOUSE_PASSWORD", "sesame"));
    wait_for("the collector", || port.is_listening().then_some(()));
    let client = Client::new(&format!("http://{}", port.address()));
    assert_eq!(client.upload(encode_body(&numbered(5))).send().unwrap().status(), 200);
    assert_eq!(stored_numbers(&client), [5]);
}
