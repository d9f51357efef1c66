//! Works in two spans of `tracing`, and prints the ids that OpenTelemetry has given them.

use std::hint::black_box;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use opentelemetry::trace::{TraceContextExt as _, TracerProvider as _};
use tracing_opentelemetry::OpenTelemetrySpanExt as _;
use tracing_subscriber::prelude::*;

fn spin() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(2) {
        black_box(());
    }
}

fn first() {
    spin();
}

fn second() {
    spin();
}

fn neither() {
    spin();
}

fn price(prices: &Mutex<()>) {
    drop(prices.lock());
}

fn refresh_prices(prices: &Mutex<()>) {
    std::thread::scope(|scope| {
        let held = prices.lock();
        scope.spawn(|| price(prices));
        std::thread::sleep(Duration::from_millis(300));
        drop(held);
    });
}

fn main() {
    let tracer = opentelemetry_sdk::trace::SdkTracerProvider::builder().build().tracer("shop");
    let tracer = tracing_opentelemetry::layer().with_tracer(tracer);
    tracing_subscriber::registry().with(tracer).with(phaseprof::SpanLayer).init();
    let outer = tracing::info_span!("first");
    let inner = tracing::info_span!(parent: &outer, "second");
    for _ in 0..100 {
        outer.in_scope(|| {
            inner.in_scope(second);
            first();
        });
        neither();
    }
    for (name, span) in [("first", outer), ("second", inner)] {
        let ids = span.context().span().span_context().clone();
        println!("{name} {} {}", ids.trace_id(), ids.span_id());
    }
    refresh_prices(&Mutex::new(()));
}
