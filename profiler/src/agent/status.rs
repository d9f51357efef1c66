//! How the agent is doing, as data and as text.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};
use std::net::SocketAddr;
use std::time::Duration;

use indicatif::HumanBytes;
use profiler_report::text::printable;
use serde::{Deserialize, Serialize};

use super::ledger::Samples;
use crate::books::LimitedProcess;
use crate::delivery::DeliveryStatus;
use crate::kubernetes::ClusterStatus;

/// Totals count from the agent's start, and cover the batches that it has sealed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub pid: u32,
    pub uptime_seconds: u64,
    pub config: String,
    pub reloads: u64,
    /// Why the file was refused, if it was at the latest reload.
    pub config_error: Option<String>,
    pub metrics_listen: Option<SocketAddr>,
    pub types: BTreeMap<String, TypeStatus>,
    /// For the metrics alone.
    #[serde(skip)]
    pub counters: crate::stalls::PolicyCounters,
    pub batches: u64,
    pub lost: BTreeMap<String, u64>,
    /// The processes that were over their share of something in the last minute.
    #[serde(default)]
    pub limited: Vec<LimitedProcess>,
    pub delivery: DeliveryStatus,
    /// Where the configuration has `[kubernetes]`.
    pub kubernetes: Option<ClusterStatus>,
    pub cpu_seconds: f64,
    /// Of one CPU, lately.
    pub cpu_share: f64,
    pub cpu_budget: f64,
    pub memory_bytes: u64,
    pub memory_budget_bytes: u64,
    /// Below 1 while the budgets hold the rates down.
    pub rate_scale: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TypeStatus {
    pub processes: u64,
    /// As configured. 0 for a type that is off.
    pub frequency: u32,
    #[serde(flatten)]
    pub totals: Samples,
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let uptime = humantime::format_duration(Duration::from_secs(self.uptime_seconds));
        writeln!(out, "phaseprof {}, PID {}, up {uptime}", self.version, self.pid)?;
        writeln!(out, "config    {}", self.config)?;
        if let Some(error) = &self.config_error {
            writeln!(out, "          refused at the last reload, so the old one stays:\n{error}")?;
        }
        self.write_cost(out)?;
        if let Some(address) = self.metrics_listen {
            writeln!(out, "metrics   http://{address}/metrics")?;
        }
        let lost = self.lost.iter().map(|(reason, count)| format!("{reason} {count}"));
        let lost = lost.collect::<Vec<_>>().join(", ");
        writeln!(out, "lost      {}", if lost.is_empty() { "nothing" } else { &lost })?;
        for LimitedProcess { pid, name, reason, count } in &self.limited {
            writeln!(out, "limited   {} (PID {pid}): {reason} {count}", printable(name))?;
        }
        self.write_delivery(out)?;
        if let Some(ClusterStatus { node, pods, error }) = &self.kubernetes {
            writeln!(out, "pods      {pods} on the Kubernetes node {node}")?;
            if let Some(error) = error {
                writeln!(out, "          failing, but sampling goes on: {error}")?;
            }
        }
        self.write_types(out)
    }
}

impl Status {
    fn write_cost(&self, out: &mut Formatter) -> fmt::Result {
        let (cpu, cpu_budget) = (self.cpu_share * 100.0, (self.cpu_budget * 100.0) as f32);
        let (memory, budget) =
            (HumanBytes(self.memory_bytes), HumanBytes(self.memory_budget_bytes));
        write!(out, "cost      {cpu:.2}% of a CPU (budget {cpu_budget}%), ")?;
        writeln!(out, "{memory} of memory (budget {budget})")?;
        if self.rate_scale < 1.0 {
            let divisor = 1.0 / self.rate_scale;
            writeln!(out, "          over budget, so rates are lowered to 1/{divisor:.0}")?;
        }
        Ok(())
    }

    fn write_delivery(&self, out: &mut Formatter) -> fmt::Result {
        let DeliveryStatus { spool_batches, spool_bytes, spool_limit_bytes, .. } = self.delivery;
        let (bytes, limit) = (HumanBytes(spool_bytes), HumanBytes(spool_limit_bytes));
        writeln!(out, "spool     {spool_batches} batches, {bytes} of {limit}")?;
        if let Some(error) = &self.delivery.spool_error {
            writeln!(out, "          cannot be written: {error}")?;
        }
        for receiver in &self.delivery.receivers {
            let (stored, waiting, refused) = (receiver.stored, receiver.waiting, receiver.refused);
            write!(out, "receiver  {}: ", receiver.url)?;
            writeln!(out, "{stored} stored, {waiting} waiting, {refused} refused")?;
            if let Some(error) = &receiver.last_error {
                let when = if receiver.failing { "failing" } else { "last error" };
                writeln!(out, "          {when}: {error}")?;
            }
        }
        Ok(())
    }

    fn write_types(&self, out: &mut Formatter) -> fmt::Result {
        if self.types.is_empty() {
            return writeln!(out, "\nNo type is listed, so nothing is profiled: add a [[type]].");
        }
        let width = self.types.keys().map(|name| name.chars().count()).fold(5, usize::max);
        writeln!(out, "\n{:width$}  PROCESSES     HZ  SAMPLES/S     SAMPLES   WHOLE", "TYPE")?;
        let mut row = |name: &str, processes: u64, hertz: &str, totals: Samples| {
            let whole = totals.whole_share().map(profiler_report::text::percent);
            let Samples { samples, samples_per_second: rate, .. } = totals;
            write!(out, "{name:width$}  {processes:9}  {hertz:>5}  {rate:9.1}  {samples:10}")?;
            writeln!(out, "  {:>6}", whole.as_deref().unwrap_or("-"))
        };
        for (name, TypeStatus { processes, frequency, totals }) in &self.types {
            let hertz =
                ((f64::from(*frequency) * self.rate_scale * 10.0).ceil() / 10.0).to_string();
            row(
                &printable(name),
                *processes,
                if *frequency == 0 { "off" } else { &hertz },
                *totals,
            )?;
        }
        let processes = self.types.values().map(|status| status.processes).sum();
        row("(all)", processes, "", self.types.values().map(|status| status.totals).sum())
    }
}
