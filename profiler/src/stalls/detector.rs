//! Between a sample's labels and the window: waits get their ends, and hangs are looked for.

use std::sync::Arc;

use profiler_common::scheduler::{HangSeen, Queued, WaitClass, WaitEnded, waker};
use profiler_common::stack_end::StackEnd;
use profiler_proto::loss::Unit;

use super::hangs::{self, Hangs};
use super::nameless_waker;
use super::waits::{Finished, Waiters};
use crate::context::Context;
use crate::kernel::{RawSample, UserStack};
use crate::labels::Labels;
use crate::model::{Aside, Detail, ImageId, Sample, SampleKind, Stack, Wait};
use crate::stacks::Admitted;

const HANG_RATE: &str = "hang_rate";
const HANG_UNSAMPLED: &str = "hang_unsampled";
const REVIEW_NS: u64 = 500_000_000;

#[derive(Default)]
pub struct Stalls {
    /// These two are for the window.
    pub done: Vec<Sample>,
    pub asides: Vec<Aside>,
    waiters: Waiters,
    hangs: Hangs,
    reviewed_ns: u64,
}

fn threshold_ns(labels: &Labels, sample: &Sample) -> Option<u64> {
    let hang = labels.types.typed(sample.subject.process.image)?.policy.hang?;
    Some(hang.as_nanos().try_into().unwrap_or(u64::MAX))
}

/// The kernel gives the sample the wait's end as its time, and the stride as its weight.
fn task_wait(sample: Sample, class: u16, since_ns: u64) -> Option<Sample> {
    let length_ns = sample.time_ns.checked_sub(since_ns).filter(|_| sample.is_profiled())?;
    let by = if class == WaitClass::Lock as u16 { waker::SAME_PROCESS } else { waker::UNKNOWN };
    let kind = SampleKind::OffCpu(Box::new(Wait { waker: nameless_waker(by), class, length_ns }));
    Some(Sample {
        time_ns: since_ns,
        weight_ns: length_ns.saturating_mul(sample.weight_ns),
        kind,
        ..sample
    })
}

impl Stalls {
    pub fn add(
        &mut self,
        labels: &Labels,
        Admitted { time_ns, raw, subject, .. }: Admitted,
        stack: Arc<Stack>,
    ) {
        let Some(subject) = subject else { return };
        if let Some((tid, time_ns)) = raw.wakes {
            return self.asides.push(Aside { tid, time_ns, detail: Detail::Waker(stack) });
        }
        let unwound_in_kernel =
            matches!(raw.user_stack, UserStack::Walked(end) if end != StackEnd::NoUserStack);
        let RawSample {
            weight_ns,
            annotated,
            request,
            activation,
            wait_class,
            waited_since_ns,
            ..
        } = *raw;
        let kind = SampleKind::Cpu;
        let sample = Sample {
            subject,
            time_ns,
            weight_ns,
            stack,
            unwound_in_kernel,
            annotated,
            request,
            kind,
        };
        if let Some((class, since_ns)) = wait_class.zip(waited_since_ns) {
            return self.done.extend(task_wait(sample, class, since_ns));
        }
        if let Some(class) = wait_class {
            let finished = self.waiters.began(sample, class);
            return finished.into_iter().for_each(|wait| self.record_wait(labels, wait));
        }
        self.waiters.ran(sample.subject.tid);
        self.look_for_hang(labels, &sample, activation);
        self.done.extend(sample.is_profiled().then_some(sample));
    }

    pub fn wait_ended(&mut self, cx: &Context, labels: &Labels, end: &WaitEnded) {
        let waker =
            cx.processes.by_pid(end.waker.pid).filter(|it| it.kernel_image == end.waker.image);
        let waker = waker.and_then(|image| Some(labels.types.typed(image.id)?.name.clone()));
        let waker = waker.unwrap_or_else(|| nameless_waker(end.waker.kind));
        if let Some(wait) = self.waiters.ended(end.tid, end.began_ns, end.duration_ns, waker) {
            self.record_wait(labels, wait);
        }
    }

    pub fn queued(&mut self, &Queued { tid, since_ns, length_ns, weight_ns, .. }: &Queued) {
        self.asides.push(Aside {
            tid,
            time_ns: since_ns,
            detail: Detail::Queued { length_ns, weight_ns },
        });
    }

    pub fn hang_seen(&mut self, cx: &Context, &HangSeen { header, tid, outer_begins }: &HangSeen) {
        if let Some(image) =
            cx.processes.by_pid(header.pid).filter(|it| it.kernel_image == header.image)
        {
            self.hangs
                .unsampled
                .seen_by_kernel((image.id, tid, outer_begins as u16), header.time_ns);
        }
    }

    /// Ends a round: finds the hangs that no later sample will end. `oldest_ns` gives the time of the
    /// oldest sample that is still being unwound, whose wait or hang must not be given up.
    pub fn review(
        &mut self,
        cx: &mut Context,
        labels: &Labels,
        oldest_ns: impl FnOnce() -> Option<u64>,
    ) {
        cx.books.lose(HANG_RATE, Unit::Events, std::mem::take(&mut self.hangs.suppressed));
        if cx.now_ns < self.reviewed_ns + REVIEW_NS {
            return;
        }
        self.reviewed_ns = cx.now_ns;
        let complete_ns = oldest_ns().unwrap_or(cx.now_ns);
        self.waiters.expire(complete_ns);
        self.hangs.expire(complete_ns, |tid| self.waiters.is_waiting(tid));
        let unsampled =
            self.hangs.unsampled.expire(complete_ns, |tid| self.waiters.is_waiting(tid));
        cx.books.lose(HANG_UNSAMPLED, Unit::Events, unsampled);
        let is_due = |wait: &Sample, so_far_ns| {
            hangs::has_activity(wait)
                && threshold_ns(labels, wait)
                    .is_some_and(|it| so_far_ns > it.max(hangs::REPORTED_AFTER_NS))
        };
        for wait in self.waiters.examine(cx.now_ns, is_due) {
            self.look_for_hang(labels, &wait, 0);
        }
        self.done.append(&mut self.hangs.found);
    }

    pub fn end(&mut self, id: ImageId) {
        self.waiters.forget(id);
        self.hangs.end_where(|(image, _), _| image == id);
        self.done.append(&mut self.hangs.found);
    }

    /// Before the last cut: the waits and hangs that go on count as far as they have got.
    pub fn end_all(&mut self, cx: &mut Context, labels: &Labels) {
        for wait in self.waiters.cut_short(cx.now_ns) {
            self.record_wait(labels, wait);
        }
        self.hangs.end_where(|_, _| true);
        self.done.append(&mut self.hangs.found);
        self.review(cx, labels, || None);
        cx.books.lose(
            HANG_UNSAMPLED,
            Unit::Events,
            self.hangs.unsampled.expire(u64::MAX, |_| false),
        );
    }

    fn record_wait(
        &mut self,
        labels: &Labels,
        Finished { mut sample, stride, was_examined }: Finished,
    ) {
        if !was_examined {
            self.look_for_hang(labels, &sample, 0);
        }
        if sample.subject.off_cpu && sample.is_profiled() {
            sample.weight_ns = sample.weight_ns.saturating_mul(stride);
            self.done.push(sample);
        }
    }

    fn look_for_hang(&mut self, labels: &Labels, sample: &Sample, activation: u64) {
        if let Some(threshold_ns) = threshold_ns(labels, sample) {
            self.hangs.see(sample, activation, threshold_ns);
            self.done.append(&mut self.hangs.found);
        }
    }
}
