//! The page that the collector serves, in headless Chromium. The clicks are in `web/test/collector.ts`.

use std::time::UNIX_EPOCH;

use profiler_proto::example::{BatchBuilder, WINDOW_NS};
use profiler_proto::{Batch, encode_body};
use profiler_tests::collector::{Collector, Port, Store};
use profiler_tests::process::stdout_of;
use profiler_tests::{phaseprof_path, shop, web};

const HOSTILE: &str = "</script><img src=x onerror=alert(1)><!-- \"'&amp#";

fn minutes_ago(minutes: u64, builder: BatchBuilder) -> Batch {
    let start_unix_ns = (UNIX_EPOCH.elapsed().unwrap().as_secs() - 60 * minutes) * 1_000_000_000;
    let id = fastrand::u128(..).to_le_bytes().into();
    Batch { id, start_unix_ns, end_unix_ns: start_unix_ns + WINDOW_NS, ..builder.build() }
}

fn worker(host: &str, version: &str, [render, compress]: [u64; 2]) -> BatchBuilder {
    let process = BatchBuilder::new(0).host(host).process(100, "worker");
    let loaded = process.attribute("version", version).phase("load").sample("main;parse", 800);
    loaded.phase("serve").sample("main;render", render).sample("main;compress", compress)
}

fn hostile() -> BatchBuilder {
    let process = BatchBuilder::new(0).host(HOSTILE).process(100, HOSTILE).phase(HOSTILE);
    process.thread(101, HOSTILE, HOSTILE).sample(&format!("main;{HOSTILE}"), 500)
}

#[test]
fn the_page_picks_compares_and_shares() {
    // Whatever has to be installed must not use up the batches' last 15 minutes.
    let mut browser = web::in_browser("collector");
    let store = Store::sqlite();
    let collector = Collector::start(&store.location(), &[]);
    collector.upload_all(&[
        minutes_ago(40, worker("db1", "1.4", [800, 400])),
        minutes_ago(3, worker("db1", "1.4", [800, 400])),
        minutes_ago(
            2,
            worker("db2", "1.5", [1400, 200])
                .trigger("hang")
                .thread(100, "main", "main")
                .sample("main;spin_lock", 40),
        ),
        minutes_ago(1, hostile()),
    ]);
    let unsent = format!("{:?}", encode_body(&minutes_ago(1, hostile())));
    stdout_of(browser.args([&format!("{}/", collector.url()), HOSTILE, &unsent]));
    assert_eq!(collector.client().metric("batches_total"), Some(4.0));
}

#[test]
fn the_page_asks_for_requests() {
    let store = Store::sqlite();
    let collector = Collector::start(&store.location(), &[]);
    collector.upload_all(&[shop::requests()]);
    stdout_of(
        web::in_browser("requests").arg(format!("{}/?since=2026-01-01T00:00:00Z", collector.url())),
    );
}

#[test]
fn the_page_says_what_is_wrong_with_its_collector_and_recovers() {
    let mut browser = web::in_browser("outage");
    let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
    for (name, minutes) in [("old", 180), ("recent", 0)] {
        let batch = BatchBuilder::new(0).process(100, "worker").sample("main;render", 300);
        std::fs::write(folder.path().join(name), encode_body(&minutes_ago(minutes, batch)))
            .unwrap();
    }
    stdout_of(browser.arg(phaseprof_path()).arg(port.address()).arg(folder.path()));
}
