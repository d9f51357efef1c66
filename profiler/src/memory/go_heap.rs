//! One Go process's heap, as its runtime's profile was when it was last read.

use std::sync::Arc;

use super::go_profile::{Counts, Reading};
use crate::kernel::{MemorySample, RawSample};
use crate::model::Stack;

/// A bucket's objects become no more samples than this.
const MOST_PIECES: u64 = 16;

#[derive(Default)]
struct Bucket {
    stack: Option<Arc<Stack>>,
    counts: Counts,
    /// How many of its allocations are in batches already, or are from before profiling.
    told: u64,
}

#[derive(Default)]
pub struct GoHeap {
    buckets: Vec<Bucket>,
    has_read: bool,
}

impl GoHeap {
    /// Gives the stacks that are to be named. `is_older` says that the process ran before profiling began.
    pub fn take(&mut self, reading: Reading, is_older: bool, now_ns: u64) -> Vec<RawSample> {
        let (known, is_first) = (self.buckets.len(), !std::mem::replace(&mut self.has_read, true));
        self.buckets.resize_with(known + reading.stacks.len(), Bucket::default);
        for (bucket, counts) in self.buckets.iter_mut().zip(reading.counts) {
            bucket.counts = counts.unwrap_or(bucket.counts);
            if is_first && is_older {
                bucket.told = bucket.counts.allocated;
            }
        }
        let sample = |(number, (frames, end))| RawSample {
            weight_ns: number,
            memory: Some(MemorySample::GoBucket),
            ..RawSample::of_frames(frames, end, now_ns)
        };
        (known as u64..).zip(reading.stacks).map(sample).collect()
    }

    pub fn name(&mut self, number: u64, stack: Arc<Stack>) {
        self.buckets
            .get_mut(number as usize)
            .into_iter()
            .for_each(|it| it.stack = Some(stack.clone()));
    }

    pub fn live(&self) -> impl Iterator<Item = (Arc<Stack>, u64)> {
        self.buckets.iter().flat_map(|bucket| bucket.pieces(bucket.counts.live))
    }

    /// Since the last call.
    pub fn take_allocated(&mut self) -> impl Iterator<Item = (Arc<Stack>, u64)> {
        self.buckets.iter_mut().filter(|it| it.stack.is_some()).flat_map(|bucket| {
            let told = std::mem::replace(&mut bucket.told, bucket.counts.allocated);
            bucket.pieces(bucket.counts.allocated.saturating_sub(told))
        })
    }
}

impl Bucket {
    fn pieces(&self, objects: u64) -> impl Iterator<Item = (Arc<Stack>, u64)> + use<> {
        let pieces = objects.min(MOST_PIECES);
        let bytes = (objects as f64 * self.counts.bytes / pieces.max(1) as f64).min(1e15) as u64;
        let piece = self.stack.clone().map(|stack| (stack, bytes));
        piece.into_iter().flat_map(move |piece| std::iter::repeat_n(piece, pieces as usize))
    }
}
