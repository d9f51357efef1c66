//! The process table: what is known of each followed process and its code. It is computed from
//! events, and asks nothing of the host.

mod backing;
mod image;
mod space;

use profiler_common::stack_end::StackEnd;
use rustc_hash::FxHashMap;

pub use self::backing::{Backing, Content};
use self::image::ExecUnderWay;
pub use self::image::Image;
pub use self::space::{AddressSpace, Range};
use crate::kernel::{Description, Event, EventKind, UserStack, until_nul};
use crate::model::{ImageId, text_of};

/// Twice what a process may have mapped by default. The rest of such a list was unmapped long ago.
const MAX_RANGES: usize = 1 << 17;

/// What an event means for the later stages.
pub enum Change {
    Began(ImageId),
    /// What rules can see of it has changed.
    Described(ImageId),
    MappedFile(ImageId),
    /// Some of its code has made way for other code, or is no longer known.
    ReplacedCode(ImageId),
    Ended(ImageId),
    /// An event that is not the table's business, with the image that it is of.
    Passed(ImageId, Event),
    /// An event of an image whose start was missed.
    Stranger(Event),
}

#[derive(Default)]
pub struct Processes {
    images: FxHashMap<ImageId, Box<Image>>,
    /// The latest image of each process id.
    by_pid: FxHashMap<u32, ImageId>,
    last_id: u64,
    /// Mappings that were known before this time may be incomplete.
    pub distrusted_ns: u64,
}

impl Processes {
    /// `changes` is the caller's, so that an event allocates nothing.
    pub fn apply(&mut self, event: Event, changes: &mut Vec<Change>) {
        let Event { time_ns, pid, image: kernel_image, .. } = event;
        let latest = self.by_pid.get(&pid).and_then(|id| self.images.get_mut(id));
        // `/proc` is ahead of the stream, so a process may be known before its fork or exec is told.
        let is_known = latest.as_ref().is_some_and(|it| it.kernel_image >= kernel_image);
        let is_same = latest.as_ref().is_some_and(|it| it.kernel_image == kernel_image);
        match (event.kind, latest) {
            (EventKind::Forked { .. }, _) if is_known => {}
            (EventKind::Execed(_), Some(image)) if is_known => image.exec = None,
            (EventKind::Forked { parent }, _) => {
                self.forked(pid, kernel_image, parent, time_ns, changes)
            }
            (EventKind::Execed(it), _) => self.execed(pid, kernel_image, &it, time_ns, changes),
            (EventKind::ExecBegan, Some(image)) if image.is_alive() => {
                let space = AddressSpace::complete_at(time_ns);
                image.exec = Some(ExecUnderWay { program: None, space });
            }
            (kind @ (EventKind::Mapped(_) | EventKind::MappingsDropped(_)), Some(image)) => {
                mapped(image, kind, time_ns, changes);
            }
            (EventKind::ExecBegan | EventKind::Mapped(_) | EventKind::MappingsDropped(_), _) => {}
            (EventKind::Described(description), Some(image)) if is_same => {
                // In the middle of an exec, the name is the next program's.
                if image.is_alive() && image.exec.is_none() && image.describe(&description) {
                    changes.push(Change::Described(image.id));
                }
            }
            (EventKind::Exited, Some(image)) if is_same => {
                let id = image.id;
                self.end(id, time_ns, changes);
            }
            (EventKind::Renamed { tid, name }, Some(image)) if is_same => {
                let (id, kind) = (image.id, EventKind::Renamed { tid, name });
                changes.push(Change::Passed(id, Event { kind, ..event }));
                if tid == pid && image.facts.comm.as_bytes() != until_nul(&name) {
                    image.facts.comm = text_of(until_nul(&name));
                    changes.push(Change::Described(id));
                }
            }
            (kind, Some(image)) if is_same || is_tick_inside_exec(&kind, image, time_ns) => {
                changes.push(Change::Passed(image.id, Event { kind, ..event }));
            }
            (kind, _) => changes.push(Change::Stranger(Event { kind, ..event })),
        }
    }

    /// `None` unless it is the latest of its process.
    pub fn image_of(&self, event: &Event) -> Option<ImageId> {
        self.by_pid(event.pid)
            .filter(|image| image.kernel_image == event.image)
            .map(|image| image.id)
    }

    fn forked(
        &mut self,
        pid: u32,
        image: u64,
        parent: u32,
        time_ns: u64,
        changes: &mut Vec<Change>,
    ) {
        let id = self.next_id();
        match self.living(parent).filter(|parent| parent.kernel_image < image) {
            Some(parent) => self.begin(parent.fork(id, pid, image), time_ns, changes),
            None => {
                let kind = EventKind::Forked { parent };
                changes.push(Change::Stranger(Event { time_ns, pid, image, kind }));
            }
        }
    }

    fn execed(
        &mut self,
        pid: u32,
        image: u64,
        told: &Description,
        time_ns: u64,
        changes: &mut Vec<Change>,
    ) {
        let mut image = Image::new(self.next_id(), pid, image, Default::default());
        if let Some(previous) = self.living(pid).map(|it| it.id).and_then(|id| self.get_mut(id)) {
            image.take_over_from(previous);
        }
        image.environment = told.environment_type.as_deref().map(|value| text_of(value).into());
        image.describe(told);
        self.begin(image, time_ns, changes);
    }

    /// Enters an image, in the place of whichever had its process id.
    pub fn begin(&mut self, image: Image, time_ns: u64, changes: &mut Vec<Change>) {
        changes.push(Change::Began(image.id));
        if let Some(previous) = self.by_pid.insert(image.pid, image.id) {
            self.end(previous, time_ns, changes);
        }
        self.images.insert(image.id, Box::new(image));
    }

    pub fn end(&mut self, id: ImageId, time_ns: u64, changes: &mut Vec<Change>) {
        if let Some(image) = self.get_mut(id).filter(|image| image.is_alive()) {
            (image.ended_ns, image.exec) = (Some(time_ns), None);
            changes.push(Change::Ended(id));
        }
    }

    /// Gives a parent to an image whose fork was missed.
    pub fn adopt(&mut self, id: ImageId, parent: ImageId) {
        if id != parent
            && let [Some(image), Some(parent)] = self.images.get_disjoint_mut([&id, &parent])
        {
            image.descend_from(parent);
        }
    }

    pub fn next_id(&mut self) -> ImageId {
        self.last_id += 1;
        ImageId(self.last_id)
    }

    pub fn get(&self, id: ImageId) -> Option<&Image> {
        self.images.get(&id).map(|image| &**image)
    }

    pub fn get_mut(&mut self, id: ImageId) -> Option<&mut Image> {
        self.images.get_mut(&id).map(|image| &mut **image)
    }

    /// The latest image that had this process id. It may have ended.
    pub fn by_pid(&self, pid: u32) -> Option<&Image> {
        self.get(*self.by_pid.get(&pid)?)
    }

    pub fn living(&self, pid: u32) -> Option<&Image> {
        self.by_pid(pid).filter(|image| image.is_alive())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Image> {
        self.images.values().map(|image| &**image)
    }

    pub fn iter_living(&self) -> impl Iterator<Item = &Image> {
        self.iter().filter(|image| image.is_alive())
    }

    pub fn remove(&mut self, id: ImageId) {
        if let Some(image) = self.images.remove(&id)
            && self.by_pid.get(&image.pid) == Some(&id)
        {
            self.by_pid.remove(&image.pid);
        }
    }
}

fn mapped(image: &mut Image, kind: EventKind, time_ns: u64, changes: &mut Vec<Change>) {
    if !image.is_alive() || time_ns < image.kernel_image {
        return;
    }
    let is_file = matches!(&kind, EventKind::Mapped(mapping) if mapping.inode != 0);
    let space = match (&mut image.exec, &kind) {
        (Some(exec), EventKind::Mapped(mapping)) => {
            // The kernel maps the program before its loader.
            if is_file && exec.program.is_none() {
                exec.program = Some(text_of(&mapping.path));
            }
            Some(&mut exec.space)
        }
        (Some(exec), _) => Some(&mut exec.space),
        (None, _) => {
            changes.extend(is_file.then_some(Change::MappedFile(image.id)));
            image.space.as_mut()
        }
    };
    let Some(space) = space else { return };
    let mut replaces = match kind {
        EventKind::Mapped(mapping) => space.map(*mapping, time_ns),
        EventKind::MappingsDropped(dropped) => space.forget(&dropped, time_ns),
        _ => false,
    };
    if space.range_count() > MAX_RANGES {
        (*space, replaces) = (AddressSpace::default(), true);
    }
    changes.extend((replaces && image.exec.is_none()).then_some(Change::ReplacedCode(image.id)));
}

/// A tick can interrupt the exec's own program, which has read its time but has yet to enter the
/// new image. The sample then comes after the exec, and names the image before it.
fn is_tick_inside_exec(kind: &EventKind, image: &Image, time_ns: u64) -> bool {
    let EventKind::Sample(sample) = kind else { return false };
    matches!(sample.user_stack, UserStack::Walked(StackEnd::NoUserStack))
        && image.is_alive()
        && image.kernel_image <= time_ns
}
