//! A window or a snapshot after its cut. It never changes, and can go to another thread.

use std::sync::Arc;

use profiler_proto::Batch;
use profiler_proto::profile::Kind;
use rustc_hash::FxHashMap;

use super::Settings;
use super::batch::Batches;
use super::entries::{HeldAside, HeldSample, Interval, Presence};
use super::losses::{BACKWARD_SEALED, Lost};
use super::profile;
use super::timeline::Block;
use crate::labels::annotations::{Annotations, Declarations};
use crate::memory::{Level, Owner};
use crate::model::{ImageId, SampleKind, Subject};
use crate::stalls::PolicyCounters;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Holds everything that arrived for it, even what is older than its start.
    Window,
    /// Holds exactly what lies in its span. Every profile is ordered, with the trigger `snapshot`.
    Snapshot,
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start_ns: u64,
    pub end_ns: u64,
    pub end_unix_ns: u64,
}

#[derive(Clone, Default)]
pub struct Content {
    pub samples: Vec<Block<HeldSample>>,
    pub asides: Vec<Block<HeldAside>>,
    pub presences: Vec<Block<Presence>>,
    pub markers: Vec<Block<Interval>>,
    pub completions: Vec<Block<Interval>>,
    pub losses: Vec<Lost>,
    /// One map for each window, oldest first.
    pub declarations: Vec<Arc<FxHashMap<ImageId, Declarations>>>,
    /// The memory of the tracks that the intervals share.
    pub shared_bytes: usize,
}

impl Content {
    /// Shares those of `other`'s blocks that hold something later than `start_ns`.
    pub fn extend_since(&mut self, other: &Self, start_ns: u64) {
        fn share<T: Clone>(into: &mut Vec<Block<T>>, from: &[Block<T>], start_ns: u64) {
            into.extend(from.iter().filter(|block| block.last_ns > start_ns).cloned());
        }
        share(&mut self.samples, &other.samples, start_ns);
        share(&mut self.asides, &other.asides, start_ns);
        share(&mut self.presences, &other.presences, start_ns);
        share(&mut self.markers, &other.markers, start_ns);
        share(&mut self.completions, &other.completions, start_ns);
        self.losses.extend(other.losses.iter().filter(|lost| lost.time_ns > start_ns));
        self.declarations.extend_from_slice(&other.declarations);
        self.shared_bytes += other.shared_bytes;
    }

    pub fn bytes(&self) -> usize {
        let blocks: usize = self.extents().map(|(_, bytes)| bytes).sum();
        let declarations: usize =
            self.declarations.iter().flat_map(|map| map.values()).map(Declarations::bytes).sum();
        blocks + declarations + size_of_val(&*self.losses) + self.shared_bytes
    }

    /// The earliest time such that the blocks which end by then take `bytes` of memory.
    pub fn time_that_frees(&self, bytes: usize) -> Option<u64> {
        let mut extents: Vec<_> = self.extents().collect();
        extents.sort_unstable();
        let mut freed = 0;
        extents.into_iter().find_map(|(last_ns, block_bytes)| {
            freed += block_bytes;
            (freed >= bytes).then_some(last_ns)
        })
    }

    pub fn declarations_of(&self, image: ImageId) -> Option<&Declarations> {
        self.declarations.iter().rev().find_map(|map| map.get(&image))
    }

    /// Each block's last time and size.
    fn extents(&self) -> impl Iterator<Item = (u64, usize)> {
        fn of<T>(blocks: &[Block<T>]) -> impl Iterator<Item = (u64, usize)> {
            blocks.iter().map(|block| (block.last_ns, block.bytes))
        }
        let intervals = of(&self.markers).chain(of(&self.completions));
        of(&self.samples).chain(of(&self.asides)).chain(of(&self.presences)).chain(intervals)
    }
}

pub struct Sealed {
    pub(super) settings: Settings,
    pub(super) purpose: Purpose,
    pub(super) span: Span,
    pub(super) content: Content,
    /// Each stands even if it has no samples.
    pub(super) levels: Vec<(Arc<Subject>, Kind, Vec<HeldSample>)>,
    /// They go into its last batch.
    pub counters: PolicyCounters,
}

impl Sealed {
    pub fn start_ns(&self) -> u64 {
        self.span.start_ns
    }

    pub fn end_ns(&self) -> u64 {
        self.span.end_ns
    }

    pub fn add_levels(&mut self, levels: Vec<Level>, annotations: &Annotations) {
        let images = Vec::from_iter(levels.iter().map(|level| level.subject.process.image));
        self.content.declarations.push(annotations.declarations_of(images));
        for Level { subject, kind, parts } in levels {
            let sample = |(Owner { subject, stack, activities }, time_ns, weight_ns)| HeldSample {
                subject,
                stack,
                activities,
                kind: SampleKind::Memory(kind),
                time_ns,
                weight_ns,
                unwound_in_kernel: false,
                extra_bytes: 0,
            };
            self.levels.push((subject, kind, parts.into_iter().map(sample).collect()));
        }
    }

    /// For a reader that wants only stacks. Markers can outnumber samples a thousand to one.
    pub fn samples_only(mut self) -> Self {
        (self.content.markers, self.content.completions) = Default::default();
        self
    }

    /// Gives at least one batch, and several if one would be too large. It waits for frames to be
    /// named, so it belongs on a thread other than the pipeline's.
    pub fn into_batches(self) -> Vec<Batch> {
        let mut batches = Vec::new();
        self.for_each_batch(|batch| batches.push(batch));
        batches
    }

    /// As [`Self::into_batches`], with only one batch in memory at a time.
    pub fn for_each_batch(&self, mut take: impl FnMut(Batch)) {
        let mut batches = Batches::new(self, &mut take);
        profile::write_all(self, &mut batches);
        batches.finish();
    }

    /// A snapshot spans the windows, so a backward annotation reaches all of its samples there.
    pub(super) fn losses(&self) -> impl Iterator<Item = &Lost> {
        let is_window = self.purpose == Purpose::Window;
        self.content.losses.iter().filter(move |lost| is_window || lost.reason != BACKWARD_SEALED)
    }

    pub(super) fn holds(&self, time_ns: u64) -> bool {
        let Span { start_ns, end_ns, .. } = self.span;
        self.purpose == Purpose::Window || (start_ns < time_ns && time_ns <= end_ns)
    }
}
