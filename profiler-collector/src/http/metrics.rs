//! What Prometheus reads.

use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::digester::Progress;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels<const N: usize> = [(&'static str, String); N];

/// Of a store that answers.
#[derive(Clone, Copy)]
pub struct Health {
    pub bytes: u64,
    pub takes_batches: bool,
}

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram, fn() -> Histogram>,
    batches: Counter,
    received_bytes: Counter,
    store_up: Gauge,
    store_writable: Gauge,
    store_bytes: Gauge,
}

impl Metrics {
    pub fn new(digests: Progress) -> Self {
        let mut it = Self {
            registry: Registry::with_prefix("phaseprof_collector"),
            requests: Family::default(),
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 4.0, 9))
            }),
            batches: Counter::default(),
            received_bytes: Counter::default(),
            store_up: Gauge::default(),
            store_writable: Gauge::default(),
            store_bytes: Gauge::default(),
        };
        let registry = &mut it.registry;
        registry.register("requests", "Requests, by route and status", it.requests.clone());
        registry.register("request_seconds", "Time until an answer starts", it.durations.clone());
        registry.register("batches", "Uploads that were stored, repeats too", it.batches.clone());
        registry.register("received_bytes", "The size of those", it.received_bytes.clone());
        registry.register("store_up", "Whether every shard answers", it.store_up.clone());
        registry.register("store_writable", "Whether it takes batches", it.store_writable.clone());
        registry.register("store_bytes", "What the data takes on disk", it.store_bytes.clone());
        registry.register("digests", "Digests that this collector made", digests.made);
        registry.register("digests_due", "Stretches of time that await one", digests.due);
        it
    }

    pub fn count_request(&self, route: String, status: StatusCode, duration: Duration) {
        let route = ("route", route);
        self.requests.get_or_create(&[route.clone(), ("status", status.as_str().into())]).inc();
        self.durations.get_or_create(&[route]).observe(duration.as_secs_f64());
    }

    pub fn count_upload(&self, bytes: u64) {
        self.batches.inc();
        self.received_bytes.inc_by(bytes);
    }

    /// `store` is `None` while it does not answer.
    pub fn text(&self, store: Option<Health>) -> String {
        self.store_up.set(store.is_some().into());
        self.store_writable.set(store.is_some_and(|it| it.takes_batches).into());
        if let Some(Health { bytes, .. }) = store {
            self.store_bytes.set(bytes as i64);
        }
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("writing to a string");
        text
    }
}
