//! Collectors and shards die, and nothing that was acknowledged is lost or counted twice.

use std::io::{Read as _, Write as _};
use std::net::TcpListener;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use profiler_proto::{Batch, encode_body};
use profiler_tests::agent::Agent;
use profiler_tests::collector::{Client, Cluster, Collector, Store};
use profiler_tests::host::Host;
use profiler_tests::phaseprof;
use profiler_tests::process::{Running, wait_for};

use crate::fleet::{self, numbered, stored_numbers};
use crate::on_every_store;

/// Senders that, like agents, send each batch until it gets a 2xx, and then never again.
#[derive(Default)]
pub struct Load {
    pub next: AtomicUsize,
    pub acknowledged: Mutex<Vec<usize>>,
    failures: AtomicUsize,
    is_over: AtomicBool,
}

impl Load {
    /// Gives the numbers that were acknowledged, which in the end are all that were sent.
    pub fn during(url: &str, trouble: impl FnOnce(&Self)) -> Vec<usize> {
        let (load, client) = (std::sync::Arc::new(Self::default()), Client::new(url));
        let client = std::sync::Arc::new(client);
        // Not scoped, so that a panic in `trouble` fails the test at once.
        let senders = [(); 16].map(|()| {
            let (load, client) = (load.clone(), client.clone());
            std::thread::spawn(move || load.send(&client))
        });
        trouble(&load);
        load.is_over.store(true, SeqCst);
        senders.into_iter().for_each(|sender| sender.join().unwrap());
        assert!(load.failures.load(SeqCst) > 0, "the trouble never met an upload");
        let mut acknowledged = load.acknowledged.lock().unwrap().clone();
        acknowledged.sort_unstable();
        acknowledged
    }

    fn send(&self, client: &Client) {
        while !self.is_over.load(SeqCst) {
            let number = self.next.fetch_add(1, SeqCst);
            wait_for("a 2xx", || {
                let answer = client.upload(encode_body(&numbered(number))).send();
                let is_stored = answer.is_ok_and(|answer| answer.status().is_success());
                self.failures.fetch_add((!is_stored).into(), SeqCst);
                is_stored.then_some(())
            });
            self.acknowledged.lock().unwrap().push(number);
        }
    }

    pub fn wait_for_progress(&self) {
        let count = || self.acknowledged.lock().unwrap().len();
        let before = count();
        wait_for("uploads to be stored", || (count() > before).then_some(()));
    }
}

/// A real agent, which also sends every batch to a collector that meets no trouble.
struct RealAgent {
    agent: Agent,
    witness: Collector,
    _rest: (Running, Host, Store),
}

impl RealAgent {
    fn start(url: &str) -> Self {
        let (host, store) = (Host::boot(), Store::sqlite());
        let witness = Collector::start(&store.location(), &[]);
        let app = host.start(&mut host.steps("pulse=3600000"));
        let uploads = [url, &witness.url()]
            .map(|url| format!("[[upload]]\nurl = '{url}'\nmax_backoff = '1s'\n"));
        let rule = "[[type]]\nname = 'app'\nmatch.comm = 'steps'";
        let agent = Agent::start(&host, &format!("host = 'real'\n{}{rule}", uploads.concat()));
        Self { agent, witness, _rest: (app, host, store) }
    }

    fn check_that_all_arrives(self, client: &Client) {
        let stored = |client: &Client| client.batches("/v1/batches", &[("host", "real")]);
        self.agent.wait_for_batches(2);
        let sealed = self.agent.status()["batches"].as_u64().unwrap() as usize;
        let [expected, found] = [&self.witness.client(), client].map(|client| {
            wait_for("the agent's batches", || Some(stored(client)).filter(|it| it.len() >= sealed))
        });
        assert!(found[..sealed] == expected[..sealed]);
        assert!(found.iter().any(|batch| batch.samples_delivered() > 0));
    }
}

on_every_store!(twenty_kills_under_load_lose_nothing: sqlite, clickhouse);
fn twenty_kills_under_load_lose_nothing(store: Store) {
    let mut collector = Collector::start(&store.location(), &[]);
    let (agent, mut random) = (RealAgent::start(&collector.url()), fastrand::Rng::with_seed(8));
    let acknowledged = Load::during(&collector.url(), |load| {
        for _ in 0..20 {
            load.wait_for_progress();
            std::thread::sleep(Duration::from_millis(random.u64(0..300)));
            collector.restart();
        }
    });
    assert_eq!(stored_numbers(&collector.client()), acknowledged);
    agent.check_that_all_arrives(&collector.client());
}

#[test]
fn without_a_shard_queries_fail_and_uploads_wait() {
    let mut cluster = Cluster::start();
    let collector = Collector::start(&cluster.location(), &[]);
    let (client, agent) = (collector.client(), RealAgent::start(&collector.url()));
    let status = |path| client.get(path).send().unwrap().status();
    let acknowledged = Load::during(&collector.url(), |load| {
        for shard in 0..2 {
            load.wait_for_progress();
            cluster.stop_server(shard);
            // Twice each, since the servers take turns at leading a query.
            for path in ["/v1/sum", "/v1/batches", "/v1/labels", "/healthz"] {
                assert_eq!([status(path), status(path)], [503, 503], "{path}");
            }
            let report = phaseprof().args(["report", &collector.url()]).output().unwrap();
            assert_eq!((report.status.code(), &report.stdout[..]), (Some(1), &b""[..]));
            assert_eq!(client.metric("store_up"), Some(0.0));
            let refusals = r#"requests_total{route="POST /v1/batches",status="503"}"#;
            wait_for("an upload to be refused", || client.metric(refusals));
            cluster.start_server(shard);
        }
        load.wait_for_progress();
    });
    assert_eq!(status("/healthz"), 200);
    assert_eq!(stored_numbers(&client), acknowledged);
    for shard in 0..2 {
        assert_ne!(cluster.sql(shard, "SELECT count() FROM phaseprof.batches"), "0\n");
    }
    agent.check_that_all_arrives(&client);
}

#[test]
fn rows_that_were_never_committed_do_not_count() {
    let cluster = Cluster::start();
    let collector = Collector::start(&cluster.location(), &[]);
    let (client, batches) = (collector.client(), Vec::from_iter((0..8).map(numbered)));
    let rename = |from: &str, to: &str| {
        for shard in 0..2 {
            cluster.sql(shard, &format!("RENAME TABLE phaseprof.{from} TO phaseprof.{to}"));
        }
    };
    rename("batches_all", "away");
    for batch in &batches[..3] {
        assert_eq!(client.upload(encode_body(batch)).send().unwrap().status(), 503);
    }
    rename("away", "batches_all");
    assert_eq!(cluster.sql(0, "SELECT uniqExact(attempt) FROM phaseprof.sums_all"), "3\n");
    assert_eq!(stored_numbers(&client), [0; 0]);
    collector.upload_all(&batches[1..]);
    assert_eq!(stored_numbers(&client), Vec::from_iter(1..8));
}

/// What `report` says of an answer that has these batches, and claims `count`.
fn complaint_about(batches: &[Batch], count: usize) -> String {
    let folder = tempfile::tempdir().unwrap();
    let file = std::fs::read(fleet::write(folder.path(), batches)).unwrap();
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut client, _) = proxy.accept().unwrap();
        assert!(client.read(&mut [0; 4096]).unwrap() > 0);
        let length = file.len();
        write!(
            client,
            "HTTP/1.1 200 OK\r\nPhaseprof-Batches: {count}\r\nContent-Length: {length}\r\n\r\n"
        )
        .unwrap();
        client.write_all(&file).unwrap();
    });
    let report = phaseprof().args(["report", "--by=pid", &url]).output().unwrap();
    assert_eq!((report.status.code(), &report.stdout[..]), (Some(1), &b""[..]));
    String::from_utf8(report.stderr).unwrap()
}

#[test]
fn an_answer_that_is_cut_short_or_has_a_bad_batch_is_an_error() {
    let mut batches = [numbered(0), numbered(1)];
    assert!(complaint_about(&batches, 3).contains("lacks 1 batches"));
    batches[1].profiles[0].process = 9;
    assert!(complaint_about(&batches, 2).contains("not valid"));
}
