//! What one collector takes in, how soon it answers, and what it stores, on both stores.
//!
//! The batches are [drawn from a recording](fleet) of PostgreSQL under `pgbench`. Some minutes of the
//! fleet are uploaded as fast as the collector answers, with senders, collector and store on the same
//! CPUs. The store then [copies](copies) them to fill the time, and a collector makes all digests.
//!
//! Queries are for the busiest type, in the phase that holds 17 in 18 of its samples. Each is asked 5
//! times, for a time that ends on the hour, and for one whose ends lie halfway between those of
//! digests. `report` and `diff` are the commands, from their start. "Page" is all that the page shows.

pub mod bytes;
mod copies;
mod fleet;

use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context as _, Result, ensure};
use profiler_tests::collector::{Collector, Store, in_parallel};
use profiler_tests::phaseprof;
use profiler_tests::process::stdout_of;

use self::fleet::{Fleet, PHASE, Recording, SAMPLES_PER_BATCH, WINDOW_NS};
use super::usage::{cpu_ns, spread};

const SENDERS: usize = 250;
const HOUR_NS: u64 = 3_600_000_000_000;
const BATCHES_PER_DAY: f64 = (24 * HOUR_NS / WINDOW_NS) as f64;
/// It is halfway through a digest of 1, 5 or 15 minutes.
const OFF_THE_HOUR_NS: u64 = HOUR_NS / 8;

pub fn on_sqlite() -> Result<()> {
    let recording = Recording::make()?;
    measure(&Fleet::new(&recording, 20, 36)?, &Store::sqlite(), &[1, 24])?;
    measure(&Fleet::new(&recording, 2, 360)?, &Store::sqlite(), &[1, 168])
}

/// With two shards. A day of 1,000 hosts would take over 30 GB, and an hour to fill.
pub fn on_clickhouse() -> Result<()> {
    let recording = Recording::make()?;
    measure(&Fleet::new(&recording, 100, 36)?, &Store::clickhouse(), &[1, 24])?;
    measure(&Fleet::new(&recording, 1000, 6)?, &Store::clickhouse(), &[1])
}

fn measure(fleet: &Fleet, store: &Store, hours: &[u64]) -> Result<()> {
    println!(
        "{} hosts; a batch has {SAMPLES_PER_BATCH} samples of {} stacks, and {:.1} kB as sent",
        fleet.hosts,
        fleet.distinct_stacks,
        fleet.mean_body_bytes() / 1e3,
    );
    let collector = Collector::start(&store.location(), &["--digest-batches", "0"]);
    ingest(fleet, &collector, store);
    collector.stop();

    let stored_ns = hours[hours.len() - 1] * HOUR_NS + OFF_THE_HOUR_NS;
    let stored_ns = stored_ns.next_multiple_of(fleet.length_ns);
    copies::fill(store, fleet, stored_ns)?;
    let batches = (stored_ns / WINDOW_NS * fleet.hosts) as f64;
    let collector = Collector::start(&store.location(), &[]);
    let client = collector.client();
    let daily_mb = || Some(client.metric("store_bytes")? / batches * BATCHES_PER_DAY / 1e6);
    let (plain_mb, before) = (daily_mb().context("no size")?, used_ns(&collector, store));
    while client.metric("digests_total") == Some(0.0) || client.metric("digests_due") != Some(0.0) {
        ensure!(!collector.log().contains("cannot"), "{}", collector.log());
        std::thread::sleep(Duration::from_secs(2));
    }
    let [own_ms, servers_ms] = ms_for_each(batches, before, used_ns(&collector, store));
    println!(
        "  digests of {batches} batches: CPU for each batch {own_ms:.2} ms in the collector and \
         {servers_ms:.2} ms in servers; the collector's peak {} MiB",
        collector.peak_memory_kib() >> 10
    );
    copies::wait_for_merges(store);
    let mb = daily_mb().context("no size")?;
    println!("  stored for a host and day: {mb:.1} MB, of which digests {:.1}", mb - plain_mb);
    for &hours in hours {
        for (name, early_ns) in [("on the hour", 0), ("off the hour", OFF_THE_HOUR_NS)] {
            println!("  {hours} h, {name} (goal: 1000 ms for the flame graph, and for the report)");
            query(fleet, &collector, fleet.end_unix_ns - early_ns, hours * HOUR_NS)?;
        }
    }
    Ok(())
}

/// By the collector, and by the store's servers.
fn used_ns(collector: &Collector, store: &Store) -> [u64; 2] {
    let servers = if let Store::Cluster(cluster) = store { cluster.pids() } else { vec![] };
    [cpu_ns(collector.pid()), servers.into_iter().map(cpu_ns).sum()]
}

fn ms_for_each(batches: f64, before: [u64; 2], after: [u64; 2]) -> [f64; 2] {
    [0, 1].map(|index| (after[index] - before[index]) as f64 / 1e6 / batches)
}

fn ingest(fleet: &Fleet, collector: &Collector, store: &Store) {
    let (client, before, started) = (collector.client(), used_ns(collector, store), Instant::now());
    in_parallel(fleet.bodies.len(), SENDERS, |index| {
        let answer = client.upload(fleet.bodies[index].clone()).send().expect("an answer");
        assert!(answer.status().is_success(), "{}: {}", answer.status(), collector.log());
    });
    let count = fleet.bodies.len() as f64;
    let rate = count / started.elapsed().as_secs_f64();
    copies::wait_for_merges(store);
    let [own_ms, servers_ms] = ms_for_each(count, before, used_ns(collector, store));
    println!(
        "  ingest: {rate:.0} batches a second (goal: 100); CPU for each {own_ms:.2} ms in the \
         collector and {servers_ms:.2} ms in servers; the collector's peak {} MiB",
        collector.peak_memory_kib() >> 10
    );
}

fn query(fleet: &Fleet, collector: &Collector, until_ns: u64, length_ns: u64) -> Result<()> {
    let [since, until] = [until_ns - length_ns, until_ns]
        .map(|ns| humantime::format_rfc3339(UNIX_EPOCH + Duration::from_nanos(ns)).to_string());
    let time = [("since", since.as_str()), ("until", &until)];
    let selection = [time, [("type", &fleet.busiest_type), ("phase", PHASE)]].concat();
    let stacks = [&selection[..], &[("keep", "stack")]].concat();
    let client = collector.client();
    let run = |words: &str| {
        let flags = selection.iter().map(|(name, value)| format!("--{name}={value}"));
        stdout_of(phaseprof().args(words.split(' ')).arg(collector.url()).args(flags))
    };
    let show = |name: &str, ask: &dyn Fn()| {
        let times = [(); 5].map(|()| {
            let started = Instant::now();
            ask();
            started.elapsed().as_secs_f64() * 1e3
        });
        println!("    {name:<12} {} ms, the first {:.0}", spread(times, 0), times[0]);
    };
    show("flame graph", &|| drop(client.bytes("/v1/sum", &stacks)));
    show("report", &|| drop(run("report")));
    show("diff", &|| drop(run("diff --a=attribute=version=1.4 --b=attribute=version=1.5")));
    show("page", &|| drop(client.bytes("/v1/page", &selection)));

    let report: serde_json::Value = serde_json::from_str(&run("report --format=json"))?;
    let sent =
        [length_ns / fleet.length_ns * fleet.selected_samples, length_ns / WINDOW_NS * fleet.hosts];
    let found = [&report["samples"], &report["batches"]];
    ensure!(found[0] == sent[0] && found[1] == sent[1], "the report has {found:?}, of {sent:?}");
    Ok(())
}
