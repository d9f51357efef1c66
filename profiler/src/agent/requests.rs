//! What the agent answers on its control socket.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::status::{Status, TypeStatus};
use super::{Agent, lock};
use crate::control::{Reply, Request};
use crate::host::own_usage;
use crate::kubernetes::Cluster;
use crate::labels::selection::{Explanation, Policy};
use crate::pipeline::{GRACE, Pipeline};
use crate::session::Sampler;
use crate::usage::Usage;

impl Agent {
    pub(super) fn answer(&self, request: Request, reply: &mut Reply) -> Result<()> {
        match request {
            Request::Status => reply.send(&self.status()?),
            Request::Tag { pid, name } => reply.send(&self.tag(pid, Some(name.into()))?),
            Request::Untag { pid } => reply.send(&self.tag(pid, None)?),
            Request::Snapshot { last } => self.snapshots.send(&self.sampler, last, reply),
            Request::Monitor { probes } => {
                let monitor = self.sampler.open_monitor(probes)?;
                reply.send(&monitor.id)?;
                while !reply.closes_within(Duration::from_secs(3600)) {}
                Ok(())
            }
            Request::Counters { monitor, probes, by } => {
                reply.send(&self.sampler.read_monitor(monitor, probes, by)?)
            }
            Request::Hottest { by, group } => reply.send(&self.sampler.hottest(by, &group)?),
            Request::Explain { pid } => {
                let explanation = self.sampler.with(move |it| explain(&mut it.pipeline, pid))?;
                reply.send(&explanation.ok_or_else(|| no_process(pid))?.to_string())
            }
        }
    }

    fn tag(&self, pid: u32, name: Option<Arc<str>>) -> Result<()> {
        let listed = lock(&self.state).config.type_names().join(", ");
        self.sampler.with(move |Sampler { pipeline, .. }| {
            if let Some(name) =
                name.as_ref().filter(|it| pipeline.labels.types.selector.policy_of(it).is_none())
            {
                let advice = format!("add a [[type]] with that name, or choose from: {listed}");
                return Err(Usage(format!("the agent has no type {name:?}; {advice}")).into());
            }
            let id = pipeline.cx.processes.living(pid).ok_or_else(|| no_process(pid))?.id;
            pipeline.labels.tag(&mut pipeline.cx, id, name);
            pipeline.dispatch();
            Ok(())
        })?
    }

    pub(super) fn status(&self) -> Result<Status> {
        let ledger = lock(&self.ledger).clone();
        let mut names = lock(&self.state).config.type_names();
        names.retain(|name| !name.contains('$'));
        names.extend(ledger.types.keys().map(|name| name.as_str().into()));
        let (mut types, counters, limited, kubernetes) = self.sampler.with(move |sampler| {
            let limited = sampler.pipeline.cx.books.limited.lately();
            let kubernetes = sampler.pipeline.labels.pods.cluster.as_ref().map(Cluster::status);
            (census(sampler, &names), sampler.monitors.policy_totals(), limited, kubernetes)
        })?;
        for (name, totals) in ledger.types {
            types.entry(name).or_default().totals = totals;
        }
        let (delivery, state) = (self.delivery.status(), lock(&self.state));
        Ok(Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            uptime_seconds: self.started.elapsed().as_secs(),
            config: self.config_path.display().to_string(),
            reloads: state.reloads,
            config_error: state.config_error.clone(),
            metrics_listen: self.metrics_listen,
            types,
            counters,
            batches: ledger.batches,
            lost: ledger.lost,
            limited,
            delivery,
            kubernetes,
            cpu_seconds: own_usage::cpu_time().as_secs_f64(),
            cpu_share: state.cost.cpu_share(),
            cpu_budget: state.config.budget.cpu,
            memory_bytes: state.cost.memory,
            memory_budget_bytes: state.config.budget.memory,
            rate_scale: state.governor.scale(),
        })
    }
}

/// The rate and the number of processes of these types, and of any other that a process has.
fn census(Sampler { pipeline, .. }: &Sampler, names: &[Arc<str>]) -> BTreeMap<String, TypeStatus> {
    let status = |policy: &Policy| TypeStatus {
        frequency: if policy.enabled { policy.frequency } else { 0 },
        ..TypeStatus::default()
    };
    let selector = &pipeline.labels.types.selector;
    let listed = |name: &Arc<str>| {
        Some((name.to_string(), status(selector.policy_of(name).or(selector.service_policy())?)))
    };
    let mut types: BTreeMap<_, _> = names.iter().filter_map(listed).collect();
    let living = pipeline.cx.processes.iter_living();
    for typed in living.filter_map(|image| pipeline.labels.types.typed(image.id)) {
        types.entry(typed.name.to_string()).or_insert_with(|| status(&typed.policy)).processes += 1;
    }
    types
}

/// By its facts as they are now, if those can be read in time.
fn explain(pipeline: &mut Pipeline, pid: u32) -> Option<Explanation> {
    pipeline.labels.reread(&pipeline.cx, |image| image.pid == pid);
    pipeline.settle(Instant::now() + 5 * GRACE);
    pipeline.labels.types.explain(pipeline.cx.processes.living(pid)?)
}

fn no_process(pid: u32) -> anyhow::Error {
    anyhow!("the agent knows no running process {pid}: give a process's id, and not a thread's")
}
