//! Every process's [`Identity`], kept true as its facts and claims change.

use std::sync::Arc;

use profiler_common::control::{MutedThread, Plan};
use profiler_proto::loss::Unit;
use rustc_hash::FxHashMap;

use super::identity::Identity;
use super::logs::{MAIN_THREAD, Subjects};
use super::selection::{Explanation, Selector, Source, Typed};
use crate::books::BAD_ENVIRONMENT_ATTRIBUTE;
use crate::context::Context;
use crate::host::region::Region;
use crate::kernel::RawSample;
use crate::model::{ImageId, Origin, Placement, Subject, Trigger, Variables};
use crate::processes::Image;

pub struct Types {
    pub selector: Selector,
    /// The images whose plans are out of date, until the pipeline has passed that on.
    pub retyped: Vec<ImageId>,
    /// The images that have begun, ended or been relabelled, until the monitors have heard of it.
    pub changed: Vec<ImageId>,
    by_image: FxHashMap<ImageId, Identity>,
    /// What the kernel was told. It turns false only at a cut.
    has_any: bool,
}

impl Types {
    pub fn new(selector: Selector) -> Self {
        let (retyped, changed, by_image, has_any) = Default::default();
        Self { selector, retyped, changed, by_image, has_any }
    }

    pub fn get_mut(&mut self, id: ImageId) -> Option<&mut Identity> {
        self.by_image.get_mut(&id)
    }

    pub fn typed(&self, id: ImageId) -> Option<&Typed> {
        self.by_image.get(&id)?.typed()
    }

    pub(super) fn variables(&self, id: ImageId) -> Option<&Arc<Variables>> {
        self.by_image.get(&id)?.claims.variables.as_ref()
    }

    /// The type has yet to be decided anew.
    pub(super) fn set_variables(
        &mut self,
        cx: &mut Context,
        id: ImageId,
        variables: Arc<Variables>,
    ) -> Option<()> {
        let identity = self.by_image.get_mut(&id)?;
        identity.claims.variables = Some(variables);
        let (_, left_out) = self.selector.environment_attributes(&identity.claims);
        identity.typed().map(|_| cx.books.lose(BAD_ENVIRONMENT_ATTRIBUTE, Unit::Events, left_out))
    }

    /// Gives the processes that may now have a better name, since old ones have made room.
    pub(super) fn sweep_names(&mut self, now_ns: u64) -> Vec<ImageId> {
        let in_use = self.by_image.values().filter_map(|it| Some(&*it.typed()?.name));
        match self.selector.sweep(in_use, now_ns) {
            true => self.by_image.keys().copied().collect(),
            false => Vec::new(),
        }
    }

    pub fn has_any(&self) -> bool {
        self.has_any
    }

    pub fn schedule(&self, image: &Image, now_ns: u64) -> Option<Plan> {
        self.by_image.get(&image.id)?.schedule(image, self.selector.highest_frequency(), now_ns)
    }

    pub fn explain(&mut self, image: &Image) -> Option<Explanation> {
        Some(self.selector.explain(&self.by_image.get(&image.id)?.claims, &image.facts))
    }

    /// `region` is that of a process which was found running.
    pub(super) fn begin(
        &mut self,
        cx: &mut Context,
        id: ImageId,
        region: Option<&Region>,
        placement: Option<Placement>,
    ) -> Option<()> {
        let (image, mut identity) = (cx.processes.get(id)?, Identity::default());
        identity.claims.environment = image.own_environment();
        identity.claims.placement = placement;
        if let Origin::Forked { parent } = image.origin {
            identity.claims.variables = self.variables(parent).cloned();
        }
        identity.claims.inherited = match image.origin {
            Origin::Forked { parent } | Origin::Found { parent: Some(parent) } => {
                self.by_image.get(&parent).and_then(Identity::bequest)
            }
            Origin::Execed { previous } => {
                self.by_image.get(&previous).and_then(|it| it.claims.inherited.clone())
            }
            Origin::Found { parent: None } => None,
        };
        if let Some(region) = region {
            identity.claims.declared = region.process_type().map(Into::into);
            identity.threads.learn_all(&*cx.host, image.pid);
            for (_, thread) in identity.threads.iter_mut() {
                let declared = region.thread(thread.inner_tid).map(|state| state.thread_type);
                declared
                    .into_iter()
                    .for_each(|it| thread.declare(it, || region.name(it).map(Into::into)));
            }
        }
        let is_typed = identity.decide(image, &mut self.selector);
        // A young process is sampled whatever its plan says, so it needs one at once only to be thinned.
        let timer_frequency = self.selector.highest_frequency();
        if matches!(image.origin, Origin::Found { .. })
            || (is_typed && self.selector.policies().any(|it| it.frequency != timer_frequency))
        {
            self.retyped.push(id);
        }
        self.by_image.insert(id, identity);
        self.changed.push(id);
        self.set_has_any(cx, self.has_any || is_typed);
        Some(())
    }

    /// Says whether the type or its policy has changed.
    pub(super) fn decide(&mut self, cx: &mut Context, id: ImageId) -> bool {
        let Some((identity, image)) = self.by_image.get_mut(&id).zip(cx.processes.get(id)) else {
            return false;
        };
        self.changed.push(id);
        let has_changed = identity.decide(image, &mut self.selector);
        if has_changed {
            self.retyped.push(id);
            self.set_has_any(cx, true);
            self.unmute(cx, id);
        }
        has_changed
    }

    /// New rules may give a parent a type that its running children are to have too.
    pub(super) fn inherit_anew(&mut self, cx: &Context, id: ImageId) -> Option<()> {
        let image = cx.processes.get(id)?;
        let parent = cx
            .processes
            .living(*image.lineage.get(1)?)
            .filter(|it| it.start_ns <= image.start_ns)?;
        let parent = self.by_image.get(&parent.id)?;
        let passed_on = [Source::Rule, Source::Environment, Source::Parent, Source::Fallback];
        parent.typed().filter(|typed| passed_on.contains(&typed.source))?;
        self.by_image.get_mut(&id)?.claims.inherited = parent.bequest();
        Some(())
    }

    pub fn subject(
        &mut self,
        cx: &Context,
        id: ImageId,
        tid: u32,
        time_ns: u64,
    ) -> Option<Arc<Subject>> {
        self.by_image.get_mut(&id)?.subject(cx.processes.get(id)?, tid, time_ns)
    }

    /// Stops the sampling of a thread whose process is profiled, but not its type of thread.
    pub(super) fn mute(
        &mut self,
        cx: &mut Context,
        id: ImageId,
        time_ns: u64,
        raw: &RawSample,
    ) -> Option<()> {
        let (identity, image) =
            (self.by_image.get_mut(&id)?, cx.processes.get(id).filter(|it| it.is_alive())?);
        identity.window(image, time_ns).filter(|window| window.start_ns <= time_ns)?;
        identity.typed().filter(|typed| typed.policy.mutes_threads())?;
        identity.threads.entry(raw.tid).is_muted = true;
        let (start_ns, name) = (raw.thread_start_ns, bytemuck::cast(raw.thread_name));
        cx.kernel.set_muted(
            raw.tid,
            Some(MutedThread { start_ns, name, declared_type: raw.declared_type() }),
        );
        Some(())
    }

    /// Lets the kernel sample every thread of the image again.
    pub(super) fn unmute(&mut self, cx: &mut Context, id: ImageId) {
        for (tid, thread) in
            self.by_image.get_mut(&id).into_iter().flat_map(|it| it.threads.iter_mut())
        {
            if std::mem::take(&mut thread.is_muted) {
                cx.kernel.set_muted(tid, None);
            }
        }
    }

    pub(super) fn remove(&mut self, id: ImageId) {
        self.by_image.remove(&id);
    }

    /// Call it after each cut. `is_awaited` says whether a thread has samples that wait for labels.
    pub(super) fn sweep(&mut self, cx: &mut Context, is_awaited: impl Fn(ImageId, u32) -> bool) {
        for (&id, identity) in &mut self.by_image {
            identity.was_profiled = false;
            let Some(image) = cx.processes.get(id).filter(|it| it.is_alive()) else { continue };
            for tid in identity.threads.sweep(&*cx.host, image.pid, |tid| is_awaited(id, tid)) {
                cx.kernel.set_muted(tid, None);
            }
        }
        self.set_has_any(cx, self.by_image.values().any(|identity| identity.typed().is_some()));
    }

    fn set_has_any(&mut self, cx: &mut Context, has_any: bool) {
        if std::mem::replace(&mut self.has_any, has_any) != has_any {
            cx.kernel.set_has_types(has_any);
        }
    }
}

impl Subjects for (&mut Types, &Context) {
    fn subject(&mut self, id: ImageId, inner_tid: u32, time_ns: u64) -> Option<Arc<Subject>> {
        let (types, cx) = self;
        let identity = types.by_image.get_mut(&id).filter(|it| it.typed().is_some())?;
        let image = cx.processes.get(id)?;
        let tid = match inner_tid {
            MAIN_THREAD => image.pid,
            _ => identity.threads.tid_of(&*cx.host, image.pid, inner_tid),
        };
        identity.subject(image, tid, time_ns).filter(|subject| subject.trigger != Trigger::Hang)
    }

    fn was_profiled(&self, id: ImageId) -> bool {
        self.0.by_image.get(&id).is_some_and(|identity| identity.was_profiled)
    }
}
