//! What processes say about themselves: names, phases, attributes and logs.
//!
//! All of it is untrusted. Every list is bounded, and one process cannot change another's.

mod activities;
mod declarations;
mod follower;
mod lineage;
mod names;
mod speaker;

use std::sync::{Arc, LazyLock};

use profiler_common::region::doorbell::Message;
use profiler_common::region::{MAGIC, NameId};
use rustc_hash::FxHashMap;

pub use self::activities::Activities;
pub use self::declarations::{Declarations, Phase};
pub use self::follower::Missed;
use self::lineage::Lineage;
use self::names::{NameMemory, Names};
use self::speaker::{Speaker, Troubles, UNKNOWN_NAME};
use crate::host::region::{LogCursor, OpenError, Record, Region};
use crate::model::{Annotated, ImageId, Origin};

/// How long a region stays open after its process has ended. Samples and markers wait up to a
/// second for their labels, and need its names then.
const LINGER_NS: u64 = 2_000_000_000;

static UNKNOWN: LazyLock<Arc<str>> = LazyLock::new(|| "[unknown]".into());

#[derive(Default)]
pub struct Annotations {
    images: FxHashMap<ImageId, Speaker>,
    lineage: Lineage,
    /// The images whose regions are open.
    followed: Vec<ImageId>,
    usage: NameMemory,
}

impl Annotations {
    /// A parent must have been told of before its child.
    pub fn started(&mut self, id: ImageId, pid: u32, origin: Origin) {
        let process_of = |image| Some(self.images.get(&image)?.process);
        let process = match origin {
            Origin::Forked { parent } => self.lineage.add(id, process_of(parent)),
            Origin::Found { parent } => self.lineage.add(id, parent.and_then(process_of)),
            Origin::Execed { previous } => {
                process_of(previous).unwrap_or_else(|| self.lineage.add(id, None))
            }
        };
        let forked_from = if let Origin::Forked { parent } = origin { Some(parent) } else { None };
        let parent = forked_from.and_then(|parent| self.images.get(&parent));
        let names = parent.map_or_else(Names::default, |parent| parent.names.for_child());
        let was_found = matches!(origin, Origin::Found { .. });
        let image =
            Speaker { pid, process, forked_from, was_found, ended_ns: None, names, own: None };
        self.images.insert(id, image);
    }

    /// The image's samples may still come, and its names be asked for, up to and including the first
    /// cut at or after `time_ns`.
    pub fn ended(&mut self, id: ImageId, time_ns: u64) {
        if let Some(image) = self.images.get_mut(&id) {
            image.ended_ns = Some(time_ns);
        }
    }

    /// The library rang the doorbell. Says whether this was its first message, after which the
    /// region is to be opened and given to [`Self::opened`].
    pub fn announced(&mut self, id: ImageId, time_ns: u64, message: &Message) -> bool {
        let Some(image) = self.images.get_mut(&id) else { return false };
        self.lineage.annotate(image.process, id);
        let is_first = image.rang(message);
        image.hear(time_ns, message, &self.usage);
        is_first
    }

    pub fn opened(&mut self, id: ImageId, region: Result<Region, OpenError>) {
        if self.images.get_mut(&id).is_some_and(|image| image.opened(region, &self.usage)) {
            self.followed.push(id);
        }
    }

    /// The process had made its region before the profiler started.
    pub fn adopt(&mut self, id: ImageId, region: Region) {
        let Some(image) = self.images.get_mut(&id) else { return };
        self.lineage.annotate(image.process, id);
        let cursor = LogCursor::from_now(&region);
        if image.follow(region, cursor, &self.usage) {
            self.followed.push(id);
        }
    }

    /// A probe saw the process reach a phase.
    pub fn reached(&mut self, id: ImageId, phase: &str, time_ns: u64) {
        let Some(image) = self.images.get_mut(&id) else { return };
        self.lineage.annotate(image.process, id);
        image.reach(phase.into(), time_ns);
    }

    pub fn region(&self, id: ImageId) -> Option<&Region> {
        Some(&self.images.get(&id)?.follower()?.region)
    }

    pub fn name(&mut self, id: ImageId, name: NameId) -> Option<Arc<str>> {
        let image = self.images.get_mut(&id)?;
        if let Some(text) = image.name(name, &self.usage) {
            return Some(text);
        }
        // A child can end before its own region is opened, while its parent's is still there.
        let parent = image.forked_from?;
        let text = self.region(parent)?.name(name)?;
        let names = &mut self.images.get_mut(&id)?.names;
        names.learn(name, &text, &self.usage);
        names.get(name).cloned()
    }

    /// Counts a name that cannot be found, and gives `[unknown]` for it.
    pub fn name_or_unknown(&mut self, id: ImageId, name: NameId) -> Arc<str> {
        self.name(id, name).unwrap_or_else(|| {
            if let Some(image) = self.images.get_mut(&id) {
                image.count(UNKNOWN_NAME);
            }
            UNKNOWN.clone()
        })
    }

    pub fn activities(&mut self, id: ImageId, annotated: &Annotated) -> Activities {
        match annotated {
            Annotated::NoRegion => Activities::Nothing,
            Annotated::Unreadable => Activities::Unknown,
            Annotated::Read(state) if state.process.magic != MAGIC => Activities::Unknown,
            Annotated::Read(state) => Activities::of(state, |name| self.name_or_unknown(id, name)),
        }
    }

    pub fn has_logs(&self) -> bool {
        !self.followed.is_empty()
    }

    /// The images whose logs can be polled. This closes the regions that are no longer needed.
    pub fn followed(&mut self, now_ns: u64) -> Vec<ImageId> {
        self.followed.retain(|id| {
            let Some(image) = self.images.get_mut(id) else { return false };
            let is_over = image.ended_ns.is_some_and(|ended_ns| now_ns > ended_ns + LINGER_NS);
            if is_over && image.follower().is_some_and(|follower| follower.is_finished()) {
                image.close_region(&self.usage);
            }
            image.own().let_go_if_corrupt();
            image.follower().is_some()
        });
        self.followed.clone()
    }

    /// Delivers an image's new log records.
    pub fn poll(&mut self, id: ImageId, now_ns: u64, deliver: impl FnMut(Record)) -> Missed {
        let Some(image) = self.images.get_mut(&id) else { return Missed::default() };
        let (has_ended, follower) = (image.ended_ns.is_some(), image.own().follower.as_mut());
        follower.map(|follower| follower.poll(has_ended, now_ns, deliver)).unwrap_or_default()
    }

    pub fn has_ended(&self, id: ImageId, by_ns: u64) -> bool {
        self.images.get(&id).is_none_or(|image| image.has_ended(by_ns))
    }

    /// The images that reached a new phase by `end_ns`, each with the time of the last one.
    pub fn take_advanced(&mut self, end_ns: u64) -> Vec<(ImageId, u64)> {
        let mut advanced = Vec::new();
        for (&id, image) in self.images.iter_mut().filter(|(_, image)| image.own.is_some()) {
            image.refresh(&self.usage);
            let times = image.own().advanced.extract_if(.., |time_ns| *time_ns <= end_ns);
            advanced.extend(times.max().map(|time_ns| (id, time_ns)));
        }
        advanced
    }

    /// What went wrong with each image's annotations since this was last asked.
    pub fn take_troubles(&mut self) -> impl Iterator<Item = (ImageId, Troubles)> {
        self.images.iter_mut().filter_map(|(&id, image)| {
            let own = image.own.as_mut()?;
            own.note_misuse();
            (!own.troubles.is_empty()).then(|| (id, std::mem::take(&mut own.troubles)))
        })
    }

    /// Leaves out the images that have nothing to say.
    pub fn declarations_of(&self, ids: Vec<ImageId>) -> Arc<FxHashMap<ImageId, Declarations>> {
        let own_declarations = |id| Some(&self.images.get(&id)?.own.as_ref()?.declarations);
        let declarations_of = |id| {
            let ancestor = self.lineage.nearest_annotated_ancestor(self.images.get(&id)?.process);
            let (own, parents) = (own_declarations(id), ancestor.and_then(own_declarations));
            own.or(parents)?;
            let parent_phases =
                parents.map(|declarations| declarations.phases.clone()).unwrap_or_default();
            Some((id, Declarations { parent_phases, ..own.cloned().unwrap_or_default() }))
        };
        Arc::new(ids.into_iter().filter_map(declarations_of).collect())
    }

    /// Of the images that ended by `end_ns`, keeps only the phases that descendants still carry.
    pub fn forget_ended(&mut self, end_ns: u64) {
        let living = self.images.values().filter(|image| !image.has_ended(end_ns));
        let ancestors = self.lineage.keep(&living.map(|image| image.process).collect());
        self.images.retain(|id, image| !image.has_ended(end_ns) || ancestors.contains(id));
        for image in self.images.values_mut().filter(|image| image.has_ended(end_ns)) {
            image.names = Names::default();
        }
    }

    #[cfg(test)]
    pub fn images_known(&self) -> usize {
        self.images.len()
    }
}
