//! Joins the stack that was taken when a wait began to the news of its end.
//!
//! Either can come first, since the samples of a young process are held back.

use std::sync::Arc;

use profiler_common::scheduler::waker;
use rustc_hash::FxHashMap;

use super::typed_processes::nameless_waker;
use crate::model::{ImageId, Sample, SampleKind, Wait};

/// An end whose beginning has not come by then is that of a thread which is not profiled. A
/// beginning can wait for its labels for three seconds.
const PATIENCE_NS: u64 = 5_000_000_000;

/// A wait that is over, or taken to be.
#[derive(Clone)]
pub struct Finished {
    /// Its time is when the wait began, and its weight how long that lasted.
    pub sample: Sample,
    /// How many waits it stands for.
    pub stride: u64,
    /// It has been looked at for a hang while it lasted.
    pub was_examined: bool,
}

struct End {
    duration_ns: u64,
    waker: Arc<str>,
}

#[derive(Default)]
pub struct Waiters {
    /// By thread, with an unknown waker and no weight.
    begun: FxHashMap<u32, Finished>,
    /// By thread, and the time at which the wait began.
    ended: FxHashMap<(u32, u64), End>,
}

impl Waiters {
    /// The kernel gives the stride as the sample's weight.
    pub fn began(&mut self, mut sample: Sample, class: u16) -> Option<Finished> {
        let (tid, stride) = (sample.subject.tid, std::mem::take(&mut sample.weight_ns));
        let waker = nameless_waker(waker::UNKNOWN);
        sample.kind = SampleKind::OffCpu(Box::new(Wait { waker, class, length_ns: 0 }));
        let end = self.ended.remove(&(tid, sample.time_ns));
        let wait = Finished { sample, stride, was_examined: false };
        self.begun.remove(&tid);
        match end {
            Some(end) => wait.ended(end),
            None => self.begun.insert(tid, wait).and(None),
        }
    }

    pub fn ended(
        &mut self,
        tid: u32,
        began_ns: u64,
        duration_ns: u64,
        waker: Arc<str>,
    ) -> Option<Finished> {
        let end = End { duration_ns, waker };
        if self.begun.get(&tid).is_some_and(|wait| wait.sample.time_ns == began_ns) {
            return self.begun.remove(&tid)?.ended(end);
        }
        self.ended.insert((tid, began_ns), end);
        None
    }

    /// The thread has been seen running, so the end of its wait was lost.
    pub fn ran(&mut self, tid: u32) {
        if !self.begun.is_empty() {
            self.begun.remove(&tid);
        }
    }

    pub fn is_waiting(&self, tid: u32) -> bool {
        self.begun.contains_key(&tid)
    }

    pub fn forget(&mut self, image: ImageId) {
        self.begun.retain(|_, wait| wait.sample.subject.process.image != image);
    }

    pub fn expire(&mut self, now_ns: u64) {
        self.ended.retain(|(_, began_ns), end| now_ns < began_ns + end.duration_ns + PATIENCE_NS);
    }

    /// The waits that go on and that `is_due` picks by their length so far, each of them once.
    pub fn examine(&mut self, now_ns: u64, is_due: impl Fn(&Sample, u64) -> bool) -> Vec<Sample> {
        let mut due = Vec::new();
        for wait in self.begun.values_mut().filter(|wait| !wait.was_examined) {
            let weight_ns = now_ns.saturating_sub(wait.sample.time_ns);
            if is_due(&wait.sample, weight_ns) {
                wait.was_examined = true;
                due.push(Sample { weight_ns, ..wait.sample.clone() });
            }
        }
        due
    }

    /// Ends every wait at `now_ns`, with an unknown waker.
    pub fn cut_short(&mut self, now_ns: u64) -> Vec<Finished> {
        let cut = |(_, wait): (u32, Finished)| {
            let duration_ns = now_ns.saturating_sub(wait.sample.time_ns);
            wait.ended(End { duration_ns, waker: nameless_waker(waker::UNKNOWN) })
        };
        self.begun.drain().filter_map(cut).collect()
    }
}

impl Finished {
    fn ended(mut self, End { duration_ns, waker }: End) -> Option<Self> {
        self.sample.weight_ns = duration_ns;
        let SampleKind::OffCpu(wait) = &mut self.sample.kind else { return None };
        (wait.waker, wait.length_ns) = (waker, duration_ns);
        (duration_ns > 0).then_some(self)
    }
}
