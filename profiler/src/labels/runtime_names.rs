//! A runtime keeps its names for threads in its heap, and tells nobody of a change. So workers read
//! them while a thread is being sampled or counted, at doubling intervals.

use std::sync::Arc;

use profiler_common::runtime::{Table, ThreadSlot, family};
use profiler_common::scheduler;
use rustc_hash::{FxHashMap, FxHashSet};

use super::threads::Thread;
use crate::context::Context;
use crate::kernel::RawSample;
use crate::model::{ImageId, monotonic_ns};
use crate::runtimes::{self, NameSearch, Pages, Reader};
use crate::stacks::Generated;
use crate::workers::{Errands, Wake, Workers};

const INTERVALS_NS: (u64, u64) = (250_000_000, 4_000_000_000);
/// A look costs as much as dozens of samples. So at the longest interval, a thread that is sampled also
/// waits for this many of them, or for this much more time.
const SELDOM_RUNNING: (u32, u64) = (100, 56_000_000_000);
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
    /// Since it was last asked for.
    samples: u32,
}

impl Schedule {
    /// Says whether a look, if it is due, is worth its cost.
    fn count_sample(&mut self, time_ns: u64) -> bool {
        self.samples = self.samples.saturating_add(1);
        self.interval_ns < INTERVALS_NS.1
            || self.samples >= SELDOM_RUNNING.0
            || time_ns >= self.due_ns + SELDOM_RUNNING.1
    }
}

pub struct RuntimeNames {
    by_image: FxHashMap<ImageId, OfImage>,
    /// Those that have questions.
    asking: FxHashSet<ImageId>,
    errands: Errands<Answer>,
}

#[derive(Default)]
struct OfImage {
    wanted: Vec<Question>,
    search: NameSearch,
    /// `u64::MAX` while a worker looks.
    paused_until_ns: u64,
    /// How many threads have yet to get their first answer.
    awaited: usize,
}

/// What a sample or a monitor has shown of a thread. A monitor does not know its state.
struct Seen {
    tid: u32,
    tag: u16,
    slot: ThreadSlot,
    place: runtimes::Thread,
    /// When it began, if it is its process's first.
    main_since_ns: Option<u64>,
}

struct Question {
    seen: Seen,
    /// `None` for a JIT's thread.
    reader: Option<&'static dyn Reader>,
    is_first: bool,
}

struct Answer {
    image: ImageId,
    search: NameSearch,
    firsts: usize,
    paused_until_ns: u64,
    names: Names,
}

impl RuntimeNames {
    pub fn new(workers: &Workers) -> Self {
        let (by_image, asking) = Default::default();
        Self { by_image, asking, errands: Errands::new(workers) }
    }

    pub fn sampled(
        &mut self,
        id: ImageId,
        thread: &mut Thread,
        raw: &RawSample,
        is_main: bool,
        time_ns: u64,
    ) -> Option<()> {
        let head = raw.runtime.as_ref().map(|it| it.head).filter(|it| it.thread_state != 0)?;
        thread.name_schedule.count_sample(time_ns).then_some(())?;
        let place = runtimes::Thread { pointer: head.thread_pointer, state: head.thread_state };
        let main_since_ns = is_main.then_some(raw.thread_start_ns);
        let seen =
            Seen { tid: raw.tid, tag: head.tag, slot: head.thread_slot, place, main_since_ns };
        self.ask_if_due(id, thread, seen, time_ns)
    }

    pub fn counted(
        &mut self,
        id: ImageId,
        thread: &mut Thread,
        counted: &scheduler::Thread,
        table: &Table,
        time_ns: u64,
    ) {
        let place = runtimes::Thread { pointer: counted.thread_pointer, state: 0 };
        let main_since_ns = (counted.tid == counted.pid).then_some(counted.image);
        let seen = Seen {
            tid: counted.tid,
            tag: table.tag,
            slot: table.thread_slot,
            place,
            main_since_ns,
        };
        self.ask_if_due(id, thread, seen, time_ns);
    }

    fn ask_if_due(
        &mut self,
        id: ImageId,
        thread: &mut Thread,
        seen: Seen,
        time_ns: u64,
    ) -> Option<()> {
        let Schedule { due_ns, interval_ns, .. } = thread.name_schedule;
        let reader = (family::names_threads(seen.tag) && time_ns >= due_ns)
            .then(|| runtimes::reader_of(seen.tag))?;
        if let Some(start_ns) = seen.main_since_ns.filter(|_| due_ns == 0)
            && let Some(name) = reader.and_then(|it| it.main_thread())
        {
            thread.set_runtime_name(name.into());
            thread.name_schedule.due_ns = start_ns + MAIN_THREADS_AGE_NS;
            return self.ask_if_due(id, thread, seen, time_ns);
        }
        let (own, is_first) = (self.by_image.entry(id).or_default(), interval_ns == 0);
        let interval_ns = (interval_ns * 2).clamp(INTERVALS_NS.0, INTERVALS_NS.1);
        thread.name_schedule = Schedule { due_ns: time_ns + interval_ns, interval_ns, samples: 0 };
        own.wanted.push(Question { seen, reader, is_first });
        own.awaited += usize::from(is_first);
        self.asking.insert(id);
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
        for image in std::mem::take(&mut self.asking) {
            let pid = cx.processes.get(image).map(|it| it.pid);
            let Some((pid, own)) = pid.zip(self.by_image.get_mut(&image)) else { continue };
            if own.paused_until_ns > cx.now_ns {
                self.asking.insert(image);
                continue;
            }
            own.paused_until_ns = u64::MAX;
            let (host, questions, mut search) =
                (cx.host.clone(), std::mem::take(&mut own.wanted), own.search);
            let firsts = questions.iter().filter(|question| question.is_first).count();
            let generated = generated_of(image);
            self.errands.send(pid, if firsts > 0 { Wake::AtOnce } else { Wake::No }, move || {
                let mut memory = Pages::new(|address, len| host.memory(pid, address, len));
                let mut jit = generated.as_ref().map(|it| it.reading());
                let ask = |it: &Question| {
                    let Seen { tid, slot, place, .. } = it.seen;
                    let name = match it.reader {
                        Some(reader) => reader.thread_name(place, &mut search, &mut memory),
                        None if place.state == 0 => {
                            jit.as_mut()?.thread_name(slot.read(place.pointer, &mut memory))
                        }
                        None => jit.as_mut()?.thread_name(place.state),
                    };
                    Some((tid, name?.into()))
                };
                let mut names = Vec::from_iter(questions.iter().filter_map(ask));
                // Once a thread has ended, the next one gets its thread pointer.
                names.retain(|(tid, _)| *tid == pid || host.task(pid, *tid).is_some());
                let excess = memory.effort().checked_sub(EFFORT.0);
                let paused_until_ns = excess.map_or(0, |excess| monotonic_ns() + excess * EFFORT.1);
                Answer { image, search, firsts, paused_until_ns, names }
            });
        }
    }

    pub fn sweep(&mut self, cx: &Context) {
        self.by_image.retain(|id, _| cx.processes.get(*id).is_some());
    }

    /// Gives an image, and the names of some of its threads.
    pub fn next_answer(&mut self) -> Option<(ImageId, Names)> {
        let Answer { image, search, firsts, paused_until_ns, names } =
            self.errands.next_answer()?;
        if let Some(own) = self.by_image.get_mut(&image) {
            (own.search, own.paused_until_ns, own.awaited) =
                (search, paused_until_ns, own.awaited.saturating_sub(firsts));
        }
        Some((image, names))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_settled_thread_is_looked_at_after_a_hundred_samples_or_a_minute() {
        let asked_at_0 = |interval_ns| Schedule { due_ns: interval_ns, interval_ns, samples: 0 };
        assert!(asked_at_0(INTERVALS_NS.0).count_sample(INTERVALS_NS.0));
        let mut settled = asked_at_0(INTERVALS_NS.1);
        assert_eq!((1..).find(|_| settled.count_sample(59_000_000_000)), Some(100));
        assert!(asked_at_0(INTERVALS_NS.1).count_sample(60_000_000_000));
    }
}
