//! The samples of young processes and threads, which wait until their labels are final.
//!
//! ```text
//!            ┌─ selected so far ─► stacks ─► unwound ─┐
//! sample ────┤                       ▲                ├─ at the release, if selected ─► labelled
//!            └─ not so far ─► unselected              ┘
//! ```
//!
//! One that is selected so far is unwound at once, while its files can be opened. One that is never
//! selected is dropped, unnamed and uncounted.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::types::Types;
use crate::context::Context;
use crate::model::{ImageId, Stack};
use crate::stacks::Admitted;

/// For the stack copies of unselected samples. A process leaves as much of it free as it takes, and
/// its further copies are cut short.
const MAX_COPY_BYTES: usize = 32 << 20;
const SHORT_COPY: usize = 512;

#[derive(Default)]
pub struct YoungSamples {
    /// For `stacks`.
    pub admitted: Vec<Admitted>,
    /// Each has its subject.
    pub labelled: Vec<(Admitted, Arc<Stack>)>,
    by_thread: BTreeMap<(ImageId, u32), OfThread>,
    copy_bytes: usize,
    copy_bytes_by_image: FxHashMap<ImageId, usize>,
}

/// In order of time, the unwound ones first.
#[derive(Default)]
struct OfThread {
    unwound: Vec<(Admitted, Arc<Stack>)>,
    unselected: Vec<Admitted>,
}

impl YoungSamples {
    pub fn has(&self, image: ImageId, tid: u32) -> bool {
        self.by_thread.contains_key(&(image, tid))
    }

    pub fn threads_of(&self, image: ImageId) -> Vec<u32> {
        self.by_thread.range((image, 0)..=(image, u32::MAX)).map(|((_, tid), _)| *tid).collect()
    }

    /// Says whether the thread had nothing waiting, and so needs a release.
    pub fn hold(&mut self, mut sample: Admitted, is_selected: bool) -> bool {
        let (id, tid) = (sample.image, sample.raw.tid);
        let is_new = !self.has(id, tid);
        let thread = self.by_thread.entry((id, tid)).or_default();
        if is_selected {
            let earlier = std::mem::take(&mut thread.unselected);
            self.give_back_room(id, &earlier);
            self.admitted.extend(earlier.into_iter().chain([sample]));
        } else {
            let own_bytes = self.copy_bytes_by_image.entry(id).or_default();
            if self.copy_bytes + *own_bytes > MAX_COPY_BYTES {
                sample.raw.shorten_copy(SHORT_COPY);
            }
            *own_bytes += sample.raw.bytes();
            self.copy_bytes += sample.raw.bytes();
            thread.unselected.push(sample);
        }
        is_new
    }

    /// Takes any sample back from `stacks`.
    pub fn unwound(
        &mut self,
        cx: &Context,
        types: &mut Types,
        sample: Admitted,
        stack: Arc<Stack>,
    ) {
        let key = (sample.image, sample.raw.tid);
        match sample.subject.is_none().then(|| self.by_thread.get_mut(&key)).flatten() {
            Some(thread) => thread.unwound.push((sample, stack)),
            None => self.labelled.extend(with_subject(cx, types, sample).map(|it| (it, stack))),
        }
    }

    /// Labels a thread's samples up to `until_ns`.
    pub fn release(
        &mut self,
        cx: &Context,
        types: &mut Types,
        id: ImageId,
        tid: u32,
        until_ns: u64,
    ) {
        let Some(mut due) = self.by_thread.remove(&(id, tid)) else { return };
        if until_ns < u64::MAX {
            let later = OfThread {
                unwound: due
                    .unwound
                    .split_off(due.unwound.partition_point(|(it, _)| it.time_ns <= until_ns)),
                unselected: due
                    .unselected
                    .split_off(due.unselected.partition_point(|it| it.time_ns <= until_ns)),
            };
            self.by_thread.insert((id, tid), later);
        }
        self.give_back_room(id, &due.unselected);
        for (sample, stack) in due.unwound {
            self.labelled.extend(with_subject(cx, types, sample).map(|it| (it, stack)));
        }
        let selected = due.unselected.into_iter().filter_map(|it| with_subject(cx, types, it));
        self.admitted.extend(selected);
    }

    /// A cut waits for no one. Threads that are not selected so far may still be, in a later window.
    /// So may those of a process that `is_awaited`.
    pub fn release_selected(
        &mut self,
        cx: &Context,
        types: &mut Types,
        until_ns: u64,
        is_awaited: impl Fn(ImageId) -> bool,
    ) {
        let first_ns = |it: &OfThread| {
            Some(it.unwound.first().map(|(it, _)| it).or(it.unselected.first())?.time_ns)
        };
        let threads = self.by_thread.iter().filter_map(|(key, it)| Some((*key, first_ns(it)?)));
        for ((id, tid), first_ns) in
            threads.filter(|((id, _), _)| !is_awaited(*id)).collect::<Vec<_>>()
        {
            if [first_ns, until_ns].into_iter().any(|it| types.subject(cx, id, tid, it).is_some()) {
                self.release(cx, types, id, tid, until_ns);
            }
        }
    }

    fn give_back_room(&mut self, id: ImageId, samples: &[Admitted]) {
        let bytes: usize = samples.iter().map(|sample| sample.raw.bytes()).sum();
        self.copy_bytes -= bytes;
        if let Some(own_bytes) = self.copy_bytes_by_image.remove(&id).filter(|it| *it > bytes) {
            self.copy_bytes_by_image.insert(id, own_bytes - bytes);
        }
    }
}

fn with_subject(cx: &Context, types: &mut Types, mut sample: Admitted) -> Option<Admitted> {
    if sample.subject.is_none() {
        sample.subject = Some(types.subject(cx, sample.image, sample.raw.tid, sample.time_ns)?);
    }
    Some(sample)
}
