//! Gives processes their pods. A container runs before anything tells of it, so its first samples wait.

use rustc_hash::FxHashMap;

use super::selection::PodCgroup;
use super::types::Types;
use crate::context::Context;
use crate::kubernetes::Cluster;
use crate::model::{ImageId, Placement};
use crate::processes::Image;

/// From when a container is first seen. A kubelet takes a second or two to report it.
const PATIENCE_NS: u64 = 5_000_000_000;
/// How long a container that stays unknown, as a pod's sandbox does, is not waited for again.
const MEMORY_NS: u64 = 600_000_000_000;

#[derive(Default)]
pub struct Pods {
    pub cluster: Option<Cluster>,
    version: u64,
    /// By container id, or by pod where there is none.
    deadlines: FxHashMap<String, u64>,
    awaited: FxHashMap<ImageId, u64>,
    is_closing: bool,
}

impl Pods {
    pub fn is_awaited(&self, id: ImageId) -> bool {
        self.awaited.contains_key(&id)
    }

    /// Brings `known` up to date, and says whether that changed it.
    pub fn place(&mut self, image: &Image, known: &mut Option<Placement>, now_ns: u64) -> bool {
        let Some(cluster) = &self.cluster else { return false };
        self.awaited.remove(&image.id);
        let Some(PodCgroup { uid, container }) = PodCgroup::of(&image.facts.cgroup) else {
            return known.take().is_some();
        };
        let (found, is_complete) = cluster.find(&uid, container);
        // A process can outlive the memory of its pod.
        let is_forgotten = known.as_ref().is_some_and(|known| {
            let has_less = |it: &Placement| it.pod.details.is_none() && known.pod.details.is_some();
            known.pod.uid == uid && found.as_ref().is_none_or(has_less)
        });
        if is_forgotten {
            return false;
        }
        if !is_complete && !self.is_closing {
            let key = container.map_or(uid, str::to_owned);
            let deadline_ns = *self.deadlines.entry(key).or_insert(now_ns + PATIENCE_NS);
            self.awaited.extend((now_ns < deadline_ns).then_some((image.id, deadline_ns)));
        }
        let has_changed = *known != found;
        *known = found;
        has_changed
    }

    /// Gives the images whose pods have changed, or are no longer waited for.
    pub fn review(&mut self, cx: &Context, types: &mut Types) -> Vec<ImageId> {
        let Some(version) = self.cluster.as_ref().map(Cluster::version) else { return Vec::new() };
        let has_news = std::mem::replace(&mut self.version, version) != version;
        let due = self.awaited.iter().filter(|(_, until_ns)| has_news || **until_ns <= cx.now_ns);
        let mut ids: Vec<ImageId> = due.map(|(id, _)| *id).collect();
        if has_news {
            ids.extend(
                cx.processes.iter_living().map(|it| it.id).filter(|id| !self.is_awaited(*id)),
            );
        }
        ids.retain(|&id| {
            let was_awaited = self.awaited.remove(&id).is_some();
            let has_changed =
                cx.processes.get(id).zip(types.get_mut(id)).is_some_and(|(image, identity)| {
                    self.place(image, &mut identity.claims.placement, cx.now_ns)
                });
            has_changed || (was_awaited && !self.is_awaited(id))
        });
        ids
    }

    /// Ends a round.
    pub fn dispatch(&self) {
        self.cluster
            .iter()
            .filter(|_| !self.awaited.is_empty())
            .for_each(Cluster::look_at_log_links);
    }

    pub fn sweep(&mut self, now_ns: u64) {
        self.deadlines.retain(|_, deadline_ns| now_ns < *deadline_ns + MEMORY_NS);
    }

    /// Before the last cut: samples go on with what is known.
    pub fn stop_waiting(&mut self) {
        self.is_closing = true;
        self.awaited.clear();
    }
}
