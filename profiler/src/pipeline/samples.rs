//! Gives samples their labels. Those of a young process or thread wait until its type is final.

use std::collections::BTreeMap;
use std::sync::Arc;

use profiler_common::control::MutedThread;
use profiler_common::region::NO_NAME;
use profiler_common::stack_end::StackEnd;
use profiler_proto::loss::Unit;

use super::agenda::Task;
use super::{Pipeline, books};
use crate::kernel::{RawSample, UserStack, until_nul};
use crate::model::{Annotated, ImageId, Sample, Stack, Subject};
use crate::processes::Thread;

/// For the stack copies of samples that are not selected so far. Further ones are cut short.
const MAX_COPY_BYTES: usize = 16 << 20;
const SHORT_COPY: usize = 512;

#[derive(Default)]
pub struct Held {
    by_thread: BTreeMap<(ImageId, u32), Vec<Waiting>>,
    copy_bytes: usize,
}

struct Waiting {
    time_ns: u64,
    raw: Box<RawSample>,
    /// A sample that is selected so far is unwound at once, while its files can be opened.
    stack: Option<Arc<Stack>>,
}

impl Held {
    pub fn has(&self, image: ImageId, tid: u32) -> bool {
        self.by_thread.contains_key(&(image, tid))
    }

    pub fn threads_of(&self, image: ImageId) -> Vec<u32> {
        self.by_thread.range((image, 0)..=(image, u32::MAX)).map(|((_, tid), _)| *tid).collect()
    }
}

fn copy_bytes(raw: &RawSample) -> usize {
    match &raw.user_stack {
        UserStack::Unfinished(copy) => copy.first.len() + copy.second.len(),
        UserStack::Walked(_) => 0,
    }
}

fn shorten_copy(raw: &mut RawSample, len: usize) {
    if let UserStack::Unfinished(copy) = &mut raw.user_stack {
        (copy.first, copy.second) = (copy.first[..len.min(copy.first.len())].to_vec(), Vec::new());
    }
}

fn declared_type(raw: &RawSample) -> u64 {
    if let Annotated::Read(state) = &raw.annotated { state.thread.thread_type } else { NO_NAME }
}

impl Pipeline {
    pub(super) fn sampled(
        &mut self,
        pid: u32,
        kernel_image: u64,
        time_ns: u64,
        mut raw: Box<RawSample>,
    ) {
        self.books.received += 1;
        self.books.copies_this_round +=
            u64::from(matches!(raw.user_stack, UserStack::Unfinished(_)));
        let image = self.image_of(pid, kernel_image);
        let Some(id) = image.or_else(|| self.image_being_entered(pid, time_ns, &raw)) else {
            return self.lose(books::PROCESS_UNKNOWN, Unit::Samples, 1);
        };
        self.note_thread(id, &raw);
        let Some(image) = self.processes.get_mut(id) else { return };
        let (subject, young_until_ns) =
            (image.subject(raw.tid, time_ns), image.young_until_ns(raw.thread_start_ns));
        if self.now_ns >= young_until_ns {
            return match subject {
                Some(subject) => self.deliver(subject, Waiting { time_ns, raw, stack: None }),
                None => self.mute(id, time_ns, &raw),
            };
        }

        let stack = subject.map(|_| self.stack_of(id, time_ns, &raw));
        if stack.is_some() {
            shorten_copy(&mut raw, 0);
        } else if self.held.copy_bytes > MAX_COPY_BYTES {
            shorten_copy(&mut raw, SHORT_COPY);
        }
        self.held.copy_bytes += copy_bytes(&raw);
        let waiting = self.held.by_thread.entry((id, raw.tid)).or_insert_with(|| {
            self.agenda.add(young_until_ns, id, Task::Release { tid: raw.tid });
            Vec::new()
        });
        waiting.push(Waiting { time_ns, raw, stack });
    }

    /// A tick can interrupt the exec's own program, which has read its time but has yet to enter the
    /// new image. The sample then comes after the exec, and names the image before it.
    fn image_being_entered(&mut self, pid: u32, time_ns: u64, raw: &RawSample) -> Option<ImageId> {
        let is_in_exec = matches!(raw.user_stack, UserStack::Walked(StackEnd::NoUserStack));
        let image = self.processes.living(pid)?;
        (is_in_exec && image.kernel_image <= time_ns).then_some(image.id)
    }

    fn note_thread(&mut self, id: ImageId, raw: &RawSample) -> Option<()> {
        let is_another =
            |thread: &Thread| thread.start_ns != 0 && thread.start_ns != raw.thread_start_ns;
        if self.processes.get(id)?.threads.get(raw.tid).is_some_and(is_another) {
            self.release(id, raw.tid, u64::MAX);
            self.kernel.set_muted(raw.tid, None);
            *self.processes.get_mut(id)?.threads.entry(raw.tid) = Thread::default();
        }
        let image = self.processes.get_mut(id)?;
        // In the middle of an exec, the name is the next program's.
        let name = if image.next.is_none() { Some(until_nul(&raw.thread_name)) } else { None };
        let thread = image.threads.seen(raw.tid, raw.inner_tid);
        thread.start_ns = raw.thread_start_ns;
        thread.declare(declared_type(raw), || self.recorder.name(id, declared_type(raw)));
        thread.rename(name?);
        Some(())
    }

    /// Stops the sampling of a thread whose process is profiled, but not its type of thread.
    fn mute(&mut self, id: ImageId, time_ns: u64, raw: &RawSample) {
        if let Some(image) = self.processes.get_mut(id).filter(|image| image.is_alive())
            && image.window(time_ns).is_some_and(|window| window.start_ns <= time_ns)
        {
            image.threads.entry(raw.tid).is_muted = true;
            let (start_ns, name) = (raw.thread_start_ns, bytemuck::cast(raw.thread_name));
            self.kernel.set_muted(
                raw.tid,
                Some(MutedThread { start_ns, name, declared_type: declared_type(raw) }),
            );
        }
    }

    /// Labels a thread's held samples up to `until_ns`. Those that are not selected are dropped,
    /// unnamed and uncounted.
    pub(super) fn release(&mut self, id: ImageId, tid: u32, until_ns: u64) {
        let Some(mut due) = self.held.by_thread.remove(&(id, tid)) else { return };
        let later = due.split_off(due.partition_point(|waiting| waiting.time_ns <= until_ns));
        if !later.is_empty() {
            self.held.by_thread.insert((id, tid), later);
        }
        for waiting in due {
            self.held.copy_bytes -= copy_bytes(&waiting.raw);
            if let Some(subject) =
                self.processes.get_mut(id).and_then(|it| it.subject(tid, waiting.time_ns))
            {
                self.deliver(subject, waiting);
            }
        }
    }

    /// A cut waits for no one. Threads that are not selected so far may still be, in a later window.
    pub(super) fn release_selected(&mut self, until_ns: u64) {
        let threads: Vec<_> =
            self.held.by_thread.iter().map(|(key, held)| (*key, held[0].time_ns)).collect();
        for ((id, tid), first_ns) in threads {
            let is_selected = |time_ns| {
                self.processes.get_mut(id).and_then(|it| it.subject(tid, time_ns)).is_some()
            };
            if [first_ns, until_ns].into_iter().any(is_selected) {
                self.release(id, tid, until_ns);
            }
        }
    }

    fn deliver(&mut self, subject: Arc<Subject>, Waiting { time_ns, raw, stack }: Waiting) {
        let stack = stack.unwrap_or_else(|| self.stack_of(subject.process.image, time_ns, &raw));
        let unwound_in_kernel =
            matches!(raw.user_stack, UserStack::Walked(end) if end != StackEnd::NoUserStack);
        let RawSample { weight_ns, annotated, activation, wait_class, .. } = *raw;
        let sample =
            Sample { subject, time_ns, weight_ns, stack, unwound_in_kernel, annotated, wait: None };
        self.route(sample, activation, wait_class);
    }
}
