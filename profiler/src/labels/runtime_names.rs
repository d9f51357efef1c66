//! A runtime keeps its names for threads in its heap, and tells nobody of a change. So workers read
//! them while a thread is being sampled, at doubling intervals.

use std::sync::Arc;

use profiler_common::runtime::family;
use rustc_hash::FxHashMap;

use super::threads::Thread;
use crate::context::Context;
use crate::kernel::RawSample;
use crate::model::{ImageId, monotonic_ns};
use crate::runtimes::{self, Pages, Reader};
use crate::stacks::Generated;
use crate::workers::{Errands, Wake, Workers};

const INTERVALS_NS: (u64, u64) = (250_000_000, 4_000_000_000);
/// The main thread seldom has any but its usual name, so a short process is not asked for it.
const MAIN_THREADS_AGE_NS: u64 = 500_000_000;

/// A look that takes more [`Pages::effort`] than the first of these puts the process's next one off by
/// the second for each further unit. So huge dictionaries cost a small share of a worker's time.
const EFFORT: (u64, u64) = (256, 1_000_000);

/// Each with its thread's id.
type Names = Vec<(u32, Arc<str>)>;

/// One thread's.
#[derive(Default)]
pub struct Schedule {
    due_ns: u64,
    /// 0 until it has been asked for.
    interval_ns: u64,
}

pub struct RuntimeNames {
    by_image: FxHashMap<ImageId, OfImage>,
    errands: Errands<Answer>,
}

#[derive(Default)]
struct OfImage {
    wanted: Vec<Question>,
    /// See [`Reader::thread_name`].
    list: u64,
    /// `u64::MAX` while a worker looks.
    paused_until_ns: u64,
    /// How many threads have yet to get their first answer.
    awaited: usize,
}

struct Question {
    tid: u32,
    /// `None` for a JIT's thread.
    reader: Option<&'static dyn Reader>,
    thread: runtimes::Thread,
    is_first: bool,
}

struct Answer {
    image: ImageId,
    list: u64,
    firsts: usize,
    paused_until_ns: u64,
    names: Names,
}

impl RuntimeNames {
    pub fn new(workers: &Workers) -> Self {
        Self { by_image: FxHashMap::default(), errands: Errands::new(workers) }
    }

    pub fn sampled(
        &mut self,
        id: ImageId,
        thread: &mut Thread,
        raw: &RawSample,
        is_main: bool,
        time_ns: u64,
    ) -> Option<()> {
        let head = raw.runtime.as_ref()?.head;
        let Schedule { due_ns, interval_ns } = thread.name_schedule;
        let reader =
            (head.thread_state != 0 && family::names_threads(head.tag) && time_ns >= due_ns)
                .then(|| runtimes::reader_of(head.tag))?;
        if let Some(name) =
            reader.filter(|_| is_main && due_ns == 0).and_then(|it| it.main_thread())
        {
            thread.set_runtime_name(name.into());
            thread.name_schedule.due_ns = raw.thread_start_ns + MAIN_THREADS_AGE_NS;
            return self.sampled(id, thread, raw, is_main, time_ns);
        }
        let (own, is_first) = (self.by_image.entry(id).or_default(), interval_ns == 0);
        let interval_ns = (interval_ns * 2).clamp(INTERVALS_NS.0, INTERVALS_NS.1);
        thread.name_schedule = Schedule { due_ns: time_ns + interval_ns, interval_ns };
        let thread = runtimes::Thread { pointer: head.thread_pointer, state: head.thread_state };
        own.wanted.push(Question { tid: raw.tid, reader, thread, is_first });
        own.awaited += usize::from(is_first);
        Some(())
    }

    /// Whether some thread's labels lack a name that is about to come.
    pub fn is_awaited(&self, id: ImageId) -> bool {
        self.by_image.get(&id).is_some_and(|own| own.awaited > 0)
    }

    /// Ends a round.
    pub fn dispatch(
        &mut self,
        cx: &Context,
        generated_of: impl Fn(ImageId) -> Option<Arc<Generated>>,
    ) {
        self.by_image.retain(|id, _| cx.processes.get(*id).is_some());
        for (&image, own) in self
            .by_image
            .iter_mut()
            .filter(|(_, it)| it.paused_until_ns <= cx.now_ns && !it.wanted.is_empty())
        {
            let Some(pid) = cx.processes.get(image).map(|it| it.pid) else { continue };
            own.paused_until_ns = u64::MAX;
            let (host, questions, mut list) =
                (cx.host.clone(), std::mem::take(&mut own.wanted), own.list);
            let firsts = questions.iter().filter(|question| question.is_first).count();
            let generated = generated_of(image);
            self.errands.send(pid, if firsts > 0 { Wake::AtOnce } else { Wake::No }, move || {
                let mut memory = Pages::new(|address, len| host.memory(pid, address, len));
                let mut jit = generated.as_ref().map(|it| it.reading());
                let ask = |it: &Question| {
                    let name = match it.reader {
                        Some(reader) => reader.thread_name(it.thread, &mut list, &mut memory),
                        None => jit.as_mut()?.thread_name(it.thread.state),
                    };
                    Some((it.tid, name?.into()))
                };
                let mut names = Vec::from_iter(questions.iter().filter_map(ask));
                // Once a thread has ended, the next one gets its thread pointer.
                names.retain(|(tid, _)| *tid == pid || host.task(pid, *tid).is_some());
                let excess = memory.effort().checked_sub(EFFORT.0);
                let paused_until_ns = excess.map_or(0, |excess| monotonic_ns() + excess * EFFORT.1);
                Answer { image, list, firsts, paused_until_ns, names }
            });
        }
    }

    /// Gives an image, and the names of some of its threads.
    pub fn next_answer(&mut self) -> Option<(ImageId, Names)> {
        let Answer { image, list, firsts, paused_until_ns, names } = self.errands.next_answer()?;
        if let Some(own) = self.by_image.get_mut(&image) {
            (own.list, own.paused_until_ns, own.awaited) =
                (list, paused_until_ns, own.awaited.saturating_sub(firsts));
        }
        Some((image, names))
    }
}
