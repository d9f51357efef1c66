//! The status, for Prometheus.

use std::fmt;
use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Result;
use axum::http::{StatusCode, header};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric as _, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::metrics::{counter::ConstCounter, gauge::ConstGauge};
use prometheus_client::registry::Registry;

use super::status::{Status, TypeStatus};
use crate::books::LimitedProcess;
use crate::delivery::ReceiverStatus;
use crate::kubernetes::ClusterStatus;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A name, a kind, a description, and the way to read it.
type Metric<T> = (&'static str, MetricType, &'static str, fn(&T) -> f64);

#[rustfmt::skip]
const OF_AGENT: &[Metric<Status>] = &[
    ("uptime_seconds", Gauge, "Time since the agent started", |it| it.uptime_seconds as f64),
    ("reloads", Counter, "Configurations loaded after the first", |it| it.reloads as f64),
    ("config_refused", Gauge, "1 if the latest reload failed", |it| it.config_error.is_some().into()),
    ("batches", Counter, "Batches sealed", |it| it.batches as f64),
    ("spool_batches", Gauge, "Batches in the spool", |it| it.delivery.spool_batches as f64),
    ("spool_bytes", Gauge, "Size of the spool", |it| it.delivery.spool_bytes as f64),
    ("spool_limit_bytes", Gauge, "Limit of the spool", |it| it.delivery.spool_limit_bytes as f64),
    ("memory_batches", Gauge, "Batches held in memory, since the spool cannot be written", |it| it.delivery.memory_batches as f64),
    ("spool_failing", Gauge, "1 if the latest write failed", |it| it.delivery.spool_error.is_some().into()),
    ("cpu_seconds", Counter, "CPU time of the agent's process", |it| it.cpu_seconds),
    ("cpu_budget_ratio", Gauge, "CPU budget, as a share of one CPU", |it| it.cpu_budget),
    ("memory_bytes", Gauge, "The agent's heap, stacks and BPF maps", |it| it.memory_bytes as f64),
    ("memory_budget_bytes", Gauge, "Memory budget", |it| it.memory_budget_bytes as f64),
    ("rate_scale_ratio", Gauge, "Share of the configured rates in use", |it| it.rate_scale),
];

#[rustfmt::skip]
const OF_TYPE: &[Metric<TypeStatus>] = &[
    ("processes", Gauge, "Running processes", |it| it.processes as f64),
    ("frequency_hertz", Gauge, "Configured sampling rate", |it| it.frequency.into()),
    ("samples", Counter, "Samples sealed", |it| it.totals.samples as f64),
    ("whole_samples", Counter, "Samples whose stack reaches its root", |it| it.totals.whole as f64),
    ("no_user_stack_samples", Counter, "Samples with no user stack", |it| it.totals.no_user_stack as f64),
];

#[rustfmt::skip]
const OF_RECEIVER: &[Metric<ReceiverStatus>] = &[
    ("receiver_waiting_batches", Gauge, "Batches not yet answered for", |it| it.waiting as f64),
    ("receiver_stored_batches", Counter, "Batches stored", |it| it.stored as f64),
    ("receiver_refused_batches", Counter, "Batches refused for good", |it| it.refused as f64),
    ("receiver_failures", Counter, "Attempts that had to be repeated", |it| it.failures as f64),
    ("receiver_failing", Gauge, "1 if the latest attempt failed", |it| it.failing.into()),
];

#[rustfmt::skip]
const OF_CLUSTER: &[Metric<ClusterStatus>] = &[
    ("kubernetes_pods", Gauge, "Pods on this node", |it| it.pods as f64),
    ("kubernetes_failing", Gauge, "1 if the API server cannot be watched", |it| it.error.is_some().into()),
];

const OF_LOSS: &[Metric<u64>] = &[("lost", Counter, "What batches count as lost", |it| *it as f64)];

/// Answers `GET /metrics` in the background.
pub fn serve(
    listener: TcpListener,
    status: impl Fn() -> Result<Status> + Send + Sync + 'static,
) -> Result<()> {
    let status = Arc::new(status);
    let scrape = move || {
        std::future::ready(match status().and_then(|status| Ok(render(status)?)) {
            Ok(text) => Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], text)),
            Err(error) => Err((StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}\n"))),
        })
    };
    let routes = axum::Router::new().route("/metrics", axum::routing::get(scrape));
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let serving = async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await };
    std::thread::Builder::new().name("metrics".into()).spawn(move || {
        if let Err(error) = runtime.block_on(serving) {
            log::warn!("metrics are no longer served: {error}");
        }
    })?;
    Ok(())
}

fn render(status: Status) -> Result<String, fmt::Error> {
    let (mut registry, mut text) = (Registry::with_prefix("phaseprof"), String::new());
    registry.register_collector(Box::new(status));
    text::encode(&mut text, &registry).map(|()| text)
}

impl Collector for Status {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        encode(&mut out, OF_AGENT, None, [(&String::new(), self)].into_iter())?;
        encode(&mut out, OF_TYPE, Some("type"), self.types.iter())?;
        encode(&mut out, OF_LOSS, Some("reason"), self.lost.iter())?;
        encode(&mut out, OF_CLUSTER, None, self.kubernetes.iter().map(|it| (&it.node, it)))?;
        encode_limited(&mut out, &self.limited)?;
        super::counter_metrics::encode(&mut out, &self.counters)?;
        let receivers = self.delivery.receivers.iter().map(|receiver| (&receiver.url, receiver));
        encode(&mut out, OF_RECEIVER, Some("url"), receivers)
    }
}

fn encode<'a, T: 'a>(
    out: &mut DescriptorEncoder,
    metrics: &[Metric<T>],
    label: Option<&str>,
    subjects: impl Iterator<Item = (&'a String, &'a T)> + Clone,
) -> fmt::Result {
    for (name, kind, help, read) in metrics {
        let mut family = out.encode_descriptor(name, help, None, *kind)?;
        for (value, subject) in subjects.clone() {
            let value = label_value(value);
            let labels: Vec<_> = label.map(|label| (label, value)).into_iter().collect();
            let series = family.encode_family(&labels)?;
            match kind {
                Counter => ConstCounter::new(read(subject)).encode(series)?,
                _ => ConstGauge::new(read(subject)).encode(series)?,
            }
        }
    }
    Ok(())
}

fn encode_limited(out: &mut DescriptorEncoder, limited: &[LimitedProcess]) -> fmt::Result {
    let help = "What a process has had dropped, while it is over its share";
    let mut family = out.encode_descriptor("limited_process", help, None, Gauge)?;
    for LimitedProcess { pid, name, reason, count } in limited {
        let labels =
            [("pid", pid.to_string()), ("name", label_value(name)), ("reason", reason.clone())];
        ConstGauge::new(*count as f64).encode(family.encode_family(&labels)?)?;
    }
    Ok(())
}

/// The library writes label values as they are.
pub(super) fn label_value(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_inside_its_label() {
        let types = [(r#"a"} 1\"#.to_owned(), TypeStatus { processes: 2, ..Default::default() })];
        let text = render(Status { types: types.into(), ..Default::default() }).unwrap();
        assert!(text.contains(r#"phaseprof_processes{type="a\"} 1\\"} 2"#), "{text}");
    }
}
