//! Monitors, as other threads hold them.

use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use anyhow::Result;
use profiler_common::region::NameId;
use profiler_common::scheduler::Thread;

use super::{Handle, Sampler};
use crate::model::{ImageId, monotonic_ns};
use crate::pipeline::Pipeline;
use crate::stalls::{
    DeclaredNames, GroupBy, Hot, MonitorId, Probes, Snapshot, TypedProcess, hottest,
};

/// The hottest functions are those of this much of the past.
const HOT_TIME: Duration = Duration::from_secs(5);
const SETTLED_NS: u64 = 50_000_000;

/// Holds its probes until it is dropped.
pub struct Monitor {
    handle: Handle,
    pub id: MonitorId,
}

impl Handle {
    pub fn open_monitor(&self, probes: Probes) -> Result<Monitor> {
        let id = self.with(move |it| it.monitors.open(probes, &mut it.programs))??;
        Ok(Monitor { handle: self.clone(), id })
    }

    /// The totals since the session's start, of the monitor's probes or of those `wanted`.
    pub fn read_monitor(
        &self,
        id: MonitorId,
        wanted: Option<Probes>,
        by: GroupBy,
    ) -> Result<Snapshot> {
        self.with(move |it| it.monitors.snapshot(id, wanted, by, &mut it.pipeline))?
    }

    pub fn hottest(&self, by: GroupBy, group: &str) -> Result<Vec<Hot>> {
        let recent = self.with(|it| it.snapshot(HOT_TIME, monotonic_ns() - SETTLED_NS))?;
        Ok(hottest(&recent.samples_only().into_batches(), by, group))
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        let id = self.id;
        let close =
            move |it: &mut Sampler| it.monitors.close(id, &mut it.programs, &mut it.pipeline);
        // A session that has ended holds no programs.
        if let Ok(Err(error)) = self.handle.with(close) {
            log::warn!("cannot detach from the scheduler: {error:#}");
        }
    }
}

impl DeclaredNames for Pipeline {
    fn declared_name(&mut self, image: ImageId, name: NameId) -> Option<Arc<str>> {
        self.labels.annotations.name(image, name)
    }

    fn runtime_name(&mut self, image: ImageId, thread: &Thread) -> Poll<Option<Arc<str>>> {
        let table = ready!(self.stacks.interpreters.table(&self.cx, image));
        let name =
            table.and_then(|table| self.labels.runtime_name(&self.cx, image, thread, &table));
        name.unwrap_or(Poll::Ready(None))
    }
}

impl Sampler {
    /// Tells the monitors which processes have begun, ended or changed.
    pub(super) fn brief_monitors(&mut self) {
        let Pipeline { cx, labels, .. } = &mut self.pipeline;
        for id in std::mem::take(&mut labels.types.changed) {
            let Some((image, identity)) = cx.processes.get(id).zip(labels.types.get_mut(id)) else {
                continue;
            };
            let policy = identity.typed().map(|typed| typed.policy.clone());
            let typed = identity
                .label(image)
                .zip(policy)
                .map(|(label, policy)| TypedProcess { label, policy });
            self.monitors.describe((image.pid, image.kernel_image), typed, image.ended_ns);
        }
        if self.monitors.advance(cx.now_ns, &mut self.pipeline) {
            // They may have asked for threads' names.
            self.pipeline.dispatch();
        }
    }
}
