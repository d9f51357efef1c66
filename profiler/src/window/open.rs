//! The window that is being filled, and its memory limits.

use std::sync::Arc;

use profiler_proto::loss::Unit;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Settings;
use super::entries::{HeldAside, HeldSample, Interval, Presence, Role, Track, subject_bytes};
use super::losses::{self, Lost};
use super::sealed::Content;
use super::timeline::{Timeline, entries};
use crate::books::MEMORY_MISSED;
use crate::labels::annotations::Activities;
use crate::model::{Aside, Detail, ImageId, Sample, Stack, Subject};

/// A track, and its entry in the map that finds it.
const TRACK_BYTES: usize = 128;

/// The addresses of a track's subject and name, which the track keeps alive.
type TrackKey = (usize, usize, Role);

pub struct OpenWindow {
    first_start_ns: u64,
    start_ns: u64,
    /// The latest time that anything has shown to be past.
    latest_ns: u64,
    sample_limit: usize,
    marker_limit: usize,
    samples: Timeline<HeldSample>,
    asides: Timeline<HeldAside>,
    presences: Timeline<Presence>,
    markers: Timeline<Interval>,
    completions: Timeline<Interval>,
    losses: Vec<Lost>,
    tracks: FxHashMap<TrackKey, Arc<Track>>,
    /// The addresses of the stacks and subjects whose memory is accounted for.
    accounted: FxHashSet<usize>,
    last_subject: usize,
    /// Every image that has an entry, and the memory that its intervals take.
    images: FxHashMap<ImageId, usize>,
    shared_marker_bytes: usize,
}

impl OpenWindow {
    pub fn new(settings: &Settings) -> Self {
        Self {
            first_start_ns: settings.start_ns,
            start_ns: settings.start_ns,
            latest_ns: settings.start_ns,
            sample_limit: settings.sample_bytes,
            marker_limit: settings.marker_bytes,
            samples: Timeline::default(),
            asides: Timeline::default(),
            presences: Timeline::default(),
            markers: Timeline::default(),
            completions: Timeline::default(),
            losses: Vec::new(),
            tracks: FxHashMap::default(),
            accounted: FxHashSet::default(),
            last_subject: 0,
            images: FxHashMap::default(),
            shared_marker_bytes: 0,
        }
    }

    pub fn start_ns(&self) -> u64 {
        self.start_ns
    }

    pub fn advance(&mut self, now_ns: u64) {
        self.latest_ns = self.latest_ns.max(now_ns);
    }

    pub fn is_crowded(&self) -> bool {
        self.sample_bytes() > self.sample_limit / 2 || self.marker_bytes() > self.marker_limit / 4
    }

    pub fn lose(&mut self, reason: &'static str, unit: Unit, count: u64) {
        self.lose_at(self.latest_ns, reason, unit, count);
    }

    pub fn lose_at(&mut self, time_ns: u64, reason: &'static str, unit: Unit, count: u64) {
        losses::count(&mut self.losses, Lost { reason, unit, count, time_ns });
    }

    pub fn add_sample(&mut self, sample: Sample, activities: Activities) {
        let Sample { subject, time_ns, weight_ns, stack, unwound_in_kernel, kind, .. } = sample;
        self.advance(time_ns);
        if self.sample_bytes() >= self.sample_limit {
            let reason = if kind.in_batches().is_memory() { MEMORY_MISSED } else { losses::BUDGET };
            return self.lose(reason, Unit::Samples, 1);
        }
        let mut extra = activities.heap_bytes() + kind.wait().map_or(0, size_of_val);
        extra += self.account_for(&subject) + self.account_for_stack(&stack);
        let extra_bytes = extra.try_into().unwrap_or(u32::MAX);
        self.samples.push(HeldSample {
            subject,
            stack,
            activities,
            kind,
            time_ns,
            weight_ns,
            unwound_in_kernel,
            extra_bytes,
        });
    }

    pub fn add_aside(&mut self, aside: Aside) {
        if self.sample_bytes() >= self.sample_limit {
            return self.lose(losses::ASIDE_BUDGET, Unit::Events, 1);
        }
        let extra_bytes = if let Detail::Waker(stack) = &aside.detail {
            self.account_for_stack(stack)
        } else {
            0
        };
        self.asides.push(HeldAside { aside, extra_bytes });
    }

    pub fn add_presence(&mut self, subject: Arc<Subject>, time_ns: u64) {
        if self.sample_bytes() < self.sample_limit {
            self.images.entry(subject.process.image).or_default();
            self.presences.push(Presence { subject, time_ns });
        }
    }

    pub fn add_marker(&mut self, subject: &Arc<Subject>, name: &Arc<str>, times: (u64, u64)) {
        self.add_interval(subject, name, Role::Marker, times);
    }

    pub fn add_completed(&mut self, subject: &Arc<Subject>, name: &Arc<str>, times: (u64, u64)) {
        let (since_ns, end_ns) = times;
        if end_ns > self.start_ns {
            self.add_interval(subject, name, Role::Completed, times);
        }
        let sealed = (since_ns.max(self.first_start_ns), end_ns.min(self.start_ns));
        if self.start_ns > self.first_start_ns && sealed.0 <= sealed.1 {
            self.lose(losses::BACKWARD_SEALED, Unit::Events, 1);
            self.add_interval(subject, name, Role::SealedPart, sealed);
        }
    }

    /// Takes what is not later than `end_ns`, with the images that it may mention.
    pub fn cut(&mut self, end_ns: u64) -> (Content, Vec<ImageId>) {
        let mut content = Content {
            samples: self.samples.take_until(end_ns),
            asides: self.asides.take_until(end_ns),
            presences: self.presences.take_until(end_ns),
            markers: self.markers.take_until(end_ns),
            completions: self.completions.take_until(end_ns),
            losses: std::mem::take(&mut self.losses),
            declarations: Vec::new(),
            shared_bytes: std::mem::take(&mut self.shared_marker_bytes),
        };
        // One that completed just after the cut still reaches this window's samples.
        content.completions.extend_from_slice(self.completions.blocks());
        let images = self.images.drain().map(|(image, _)| image).collect();
        self.tracks.clear();
        self.accounted.clear();
        self.last_subject = 0;
        self.start_ns = end_ns;
        self.advance(end_ns);
        self.account_for_the_rest();
        (content, images)
    }

    /// Adds what may be later than `start_ns` to `content`, and gives the images it may mention.
    pub fn share_into(&mut self, content: &mut Content, start_ns: u64) -> Vec<ImageId> {
        let open = Content {
            samples: self.samples.blocks().to_vec(),
            asides: self.asides.blocks().to_vec(),
            presences: self.presences.blocks().to_vec(),
            markers: self.markers.blocks().to_vec(),
            completions: self.completions.blocks().to_vec(),
            losses: self.losses.clone(),
            ..Content::default()
        };
        content.extend_since(&open, start_ns);
        self.images.keys().copied().collect()
    }

    fn add_interval(
        &mut self,
        subject: &Arc<Subject>,
        name: &Arc<str>,
        role: Role,
        (start_ns, end_ns): (u64, u64),
    ) {
        let free = self.marker_limit.saturating_sub(self.marker_bytes());
        let used = self.images.entry(subject.process.image).or_default();
        // Whatever one process writes, it leaves as much room for the others as it takes.
        if *used >= free {
            return self.lose(losses::MARKER_BUDGET, Unit::Markers, 1);
        }
        let key = (Arc::as_ptr(subject).addr(), Arc::as_ptr(name).addr(), role);
        let track = self.tracks.entry(key).or_insert_with(|| {
            let is_new = self.accounted.insert(key.0);
            let bytes = TRACK_BYTES + if is_new { subject_bytes(subject) } else { 0 };
            self.shared_marker_bytes += bytes;
            *used += bytes;
            Arc::new(Track { subject: subject.clone(), name: name.clone(), role })
        });
        *used += size_of::<Interval>();
        let interval = Interval { track: track.clone(), end_ns, duration_ns: end_ns - start_ns };
        match role {
            Role::Completed => self.completions.push(interval),
            Role::Marker | Role::SealedPart => self.markers.push(interval),
        }
    }

    fn account_for(&mut self, subject: &Arc<Subject>) -> usize {
        let address = Arc::as_ptr(subject).addr();
        if std::mem::replace(&mut self.last_subject, address) == address
            || !self.accounted.insert(address)
        {
            return 0;
        }
        self.images.entry(subject.process.image).or_default();
        subject_bytes(subject)
    }

    fn account_for_stack(&mut self, stack: &Arc<Stack>) -> usize {
        let is_new = self.accounted.insert(Arc::as_ptr(stack).addr());
        if is_new { size_of_val(&**stack) + size_of_val(&*stack.frames) } else { 0 }
    }

    /// Enters what the cut has left into the new window's books.
    fn account_for_the_rest(&mut self) {
        let sampled = entries(self.samples.blocks()).map(|sample| &sample.subject);
        let present = entries(self.presences.blocks()).map(|presence| &presence.subject);
        for subject in sampled.chain(present) {
            self.images.entry(subject.process.image).or_default();
        }
        for interval in entries(self.markers.blocks()).chain(entries(self.completions.blocks())) {
            let image = interval.track.subject.process.image;
            *self.images.entry(image).or_default() += size_of::<Interval>();
        }
    }

    fn sample_bytes(&self) -> usize {
        self.samples.bytes() + self.asides.bytes() + self.presences.bytes()
    }

    fn marker_bytes(&self) -> usize {
        self.markers.bytes() + self.completions.bytes() + self.shared_marker_bytes
    }
}
