//! What OTLP and Pyroscope receivers need, on made-up batches that wait in the spool.

use std::collections::BTreeSet;
use std::fs;

use profiler_proto::Batch;
use profiler_proto::example::{BatchBuilder, PERIOD_NS};
use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::process::stdout_of;
use profiler_tests::recording::{self, Row};
use serde_json::{Value, json};

use crate::assert_has;
use crate::receiver::{Mood, Receiver};

fn start_with_spool(host: &Host, batches: &[Batch], config: &str) -> Agent {
    let spool = host.folder().join("spool");
    fs::create_dir(&spool).unwrap();
    fs::write(spool.join("1.version"), "").unwrap();
    for (number, batch) in (1..).zip(batches) {
        let name = format!("{number:012}-1-{}-0.pb", batch.samples_taken);
        recording::write(spool.join(name), [batch]);
    }
    Agent::start(host, &format!("batch_interval = '10m'{config}"))
}

fn wait_for_delivery(agent: &Agent) -> Value {
    agent.wait_until("an empty spool", |status| status["delivery"]["spool_batches"] == 0)
}

fn app(window: u64) -> BatchBuilder {
    BatchBuilder::new(window).process(7, "app")
}

/// As a C++ compiler's: many stacks, with long names.
fn large(window: u64, samples: u64) -> Batch {
    let add = |batch: BatchBuilder, n| batch.sample(&format!("main;f{};{n:01500}", n % 9), 1);
    (0..samples).fold(app(window), add).build()
}

fn samples(rows: &[Row]) -> u64 {
    rows.iter().map(|row| row.number("ns")).sum::<u64>() / PERIOD_NS
}

#[test]
fn requests_are_split_and_stacks_are_cut_at_the_root() {
    let (host, receivers) = (Host::boot(), [Mood::Well; 2].map(Receiver::start));
    let deep: Vec<String> = (0..1100).map(|depth| format!("f{depth}")).collect();
    let deep = app(1).sample(&deep.join(";"), 5).sample(&deep[..1000].join(";"), 3).build();
    let config =
        receivers[0].table("protocol = 'otlp'") + &receivers[1].table("protocol = 'pyroscope'");
    wait_for_delivery(&start_with_spool(&host, &[large(0, 2000), deep], &config));
    for (protocol, receiver) in ["otlp", "pyroscope"].iter().zip(&receivers) {
        let rows = receiver.decode_as(protocol, host.folder());
        assert_eq!(samples(&rows), 2008);
        let deep = rows.iter().filter(|row| row.number("depth") == 1000);
        let ends: BTreeSet<_> = deep.map(|row| (row.text("leaf"), row.text("root"))).collect();
        assert_eq!(ends, [("f1099", "[truncated]"), ("f999", "f0")].into());
        let requests = receiver.requests();
        let keys: BTreeSet<_> = requests.iter().map(|it| &it.headers["idempotency-key"]).collect();
        assert!(keys.len() == requests.len() && keys.len() > 2);
    }
}

#[test]
fn ids_are_sent_only_where_they_are_asked_for() {
    let (host, receivers) = (Host::boot(), [Mood::Well; 4].map(Receiver::start));
    let cases = [("otlp", false), ("otlp", true), ("pyroscope", false), ("pyroscope", true)];
    let table = |(receiver, (protocol, ids)): (&Receiver, (&str, bool))| {
        receiver.table(&format!("protocol = '{protocol}'\n{}", if ids { "ids = true" } else { "" }))
    };
    let in_container = |batch: BatchBuilder, pid| {
        let batch = batch.process(pid, "app").attribute("container", "c0ffee");
        batch.thread(pid + 1, "io", "io").sample("main", 2)
    };
    let batch = [10, 20].into_iter().fold(BatchBuilder::new(0), in_container).build();
    let config: String = receivers.iter().zip(cases).map(table).collect();
    wait_for_delivery(&start_with_spool(&host, &[batch], &config));

    let keys = ["pid", "tid", "process.pid", "thread.id", "thread.name", "container.id"];
    let wanted = [
        json!([[null, null, null, null, "io", "c0ffee"]]),
        json!([[10, 11, 10, 11, "io", "c0ffee"], [20, 21, 20, 21, "io", "c0ffee"]]),
        json!([[null, null, null, null, null, null]]),
        json!([["10", "11", null, null, null, null], ["20", "21", null, null, null, null]]),
    ];
    for ((receiver, (protocol, _)), wanted) in receivers.iter().zip(cases).zip(wanted) {
        let rows = receiver.decode_as(protocol, host.folder());
        let labels: Vec<_> = rows.iter().map(|row| keys.map(|key| &row.0["labels"][key])).collect();
        assert_eq!((json!(labels), samples(&rows)), (wanted, 4), "{protocol}");
    }
}

#[test]
fn a_pod_is_an_otlp_resource() {
    let (host, receiver) = (Host::boot(), Receiver::start(Mood::Well));
    let in_pod = app(0).attribute("pod", "web-1").attribute("container_name", "web");
    let outside = in_pod.attribute("namespace", "shop").sample("main", 1).process(8, "other");
    let batch = outside.attribute("namespace", "its-own").sample("main", 1).build();
    wait_for_delivery(&start_with_spool(&host, &[batch], &receiver.table("protocol = 'otlp'")));
    let rows = receiver.decode_as("otlp", host.folder());
    let keys = ["k8s.namespace.name", "k8s.pod.name", "k8s.container.name"];
    let labels = |service| {
        let row = rows.iter().find(|row| row.text("service") == service).unwrap();
        json!(keys.map(|key| &row.0["labels"][key]))
    };
    assert_eq!(labels("app"), json!(["shop", "web-1", "web"]));
    assert_eq!(labels("other"), json!([null, null, null]));
}

#[test]
fn a_wrong_otlp_token_loses_nothing() {
    let (host, receiver) = (Host::boot(), Receiver::start(Mood::Answering(401)));
    let batch = app(0).sample("main", 3).build();
    let agent = start_with_spool(&host, &[batch], &receiver.table("protocol = 'otlp'"));
    receiver.wait_for_requests(Mood::Answering(401), 2);
    let status = stdout_of(&mut agent.command("status"));
    assert_has(&status, "failing: 401 Unauthorized");
    assert_has(&status, "check this receiver's token");
    receiver.set(Mood::Answering(403));
    receiver.wait_for_requests(Mood::Answering(403), 2);
    receiver.set(Mood::Well);
    wait_for_delivery(&agent);
    assert_eq!(samples(&receiver.decode_as("otlp", host.folder())), 3);
}

#[test]
fn a_batch_that_gets_429_for_ever_blocks_no_other_and_is_counted() {
    let (host, receiver) = (Host::boot(), Receiver::start(Mood::Limiting(2000)));
    let small = (1..=20).map(|window| app(window).sample("main", 1).build());
    let batches: Vec<Batch> = [large(0, 300)].into_iter().chain(small).collect();
    let table = receiver.table("protocol = 'otlp'").replace("200ms", "20ms");
    let mut agent = start_with_spool(&host, &batches, &table);
    agent.wait_until("the others", |status| status["delivery"]["receivers"][0]["waiting"] == 0);
    let status = &wait_for_delivery(&agent)["delivery"]["receivers"][0];
    assert_eq!(json!([status["stored"], status["refused"]]), json!([20, 1]));
    assert_has(status["last_error"].as_str().unwrap(), "while later batches are taken: 429");
    assert_eq!(samples(&receiver.decode_as("otlp", host.folder())), 20);
    agent.reload(&table);
    agent.wait_until("the count", |status| status["lost"]["refused"] == 300);
    agent.stop();
}
