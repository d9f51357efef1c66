//! From a sample's addresses to a stack of frames.
//!
//! A stack that the kernel walked, over files that are open, is finished at once. Any other goes to a
//! worker with the mappings of its moment, and the process's later samples go after it. So each
//! process's samples leave in the order in which they came. A JIT's frames need a worker if their code is new.

mod code;
mod frames;
mod generated;
mod interpreters;
mod job;
mod plans;
mod request_sources;
mod shared;
pub mod unwind;
mod walked;
mod weave;

use std::sync::Arc;

use profiler_common::stack_end::StackEnd;
use profiler_proto::loss::Unit;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::code::Opener;
use self::frames::{Frames, InRuntime};
pub use self::generated::Generated;
use self::interpreters::Interpreters;
use self::job::{Job, Walk, Walks};
pub use self::plans::Plans;
use self::request_sources::{RequestSources, Search};
use self::shared::SharedStacks;
use self::unwind::{RuleCache, Tables};
use self::walked::Walked;
use self::weave::Weaver;
use crate::books::{MEMORY_MISSED, Work};
use crate::context::Context;
use crate::host::files::FILE_TIMEOUT;
use crate::kernel::{RawSample, UserStack};
use crate::model::{CodeMapping, ImageId, Origin, Stack, Subject, monotonic_ns};
use crate::names::Namer;
use crate::processes::{AddressSpace, Image};
use crate::workers::{Errands, NO_PROCESS, Wake};

const UNWIND_BACKLOG: &str = "unwind_backlog";
/// For the samples that wait for a worker. One process leaves as much of it free as it takes.
const MAX_WAITING_BYTES: usize = 192 << 20;
/// How often a process's mappings may be read, since some are missing.
const REREAD_NS: u64 = 1_000_000_000;
/// A long list is read that much less often, for each mapping in it.
const REREAD_NS_A_MAPPING: u64 = 500_000;

/// A sample that is selected, so far at least.
pub struct Admitted {
    pub image: ImageId,
    pub time_ns: u64,
    pub raw: Box<RawSample>,
    /// `None` while its labels can change.
    pub subject: Option<Arc<Subject>>,
}

pub enum Unwound {
    Sample(Admitted, Arc<Stack>),
    /// The samples from before the image's end have all come.
    Ended(ImageId),
}

pub struct Stacks {
    pub plans: Plans,
    pub namer: Namer,
    pub interpreters: Interpreters,
    /// For the next stage.
    pub done: Vec<Unwound>,
    pub request_sources: RequestSources,
    rules: Arc<RuleCache>,
    shared: SharedStacks,
    queues: FxHashMap<ImageId, Queue>,
    /// Those with samples that no worker has yet.
    unsent: FxHashSet<ImageId>,
    waiting_bytes: usize,
    most_waiting_bytes: usize,
    /// Stands in for that of a kernel thread, or of a process that has run no user code.
    no_code: AddressSpace,
    errands: Errands<(ImageId, StackWork)>,
}

#[derive(Default)]
struct Queue {
    frames: Frames,
    search: Search,
    generated: Option<Arc<Generated>>,
    /// Each with the mappings of its moment, or `None` while those are being read.
    unsent: Vec<(Admitted, Option<AddressSpace>)>,
    /// These two cover the samples that workers have, too.
    samples: usize,
    bytes: usize,
    /// None of those samples is older than this.
    oldest_ns: u64,
    is_reading_mappings: bool,
    reread_ns: u64,
    end_is_owed: bool,
}

enum StackWork {
    Mappings { mappings: Vec<CodeMapping>, read_ns: u64 },
    Walks(Box<Walks>),
}

impl Stacks {
    pub fn new(cx: &Context, tables: Tables, namer: Namer) -> Self {
        let (done, queues, unsent, waiting_bytes, no_code) = Default::default();
        let (rules, errands) = (tables.rules(), Errands::new(&cx.workers));
        let plans = Plans::new(&cx.workers, tables);
        let interpreters = Interpreters::new(&cx.workers);
        Self {
            plans,
            namer,
            interpreters,
            done,
            request_sources: RequestSources::new(&cx.workers),
            rules,
            shared: SharedStacks::default(),
            queues,
            unsent,
            waiting_bytes,
            most_waiting_bytes: 0,
            no_code,
            errands,
        }
    }

    pub fn begin(&mut self, cx: &mut Context, id: ImageId) -> Option<()> {
        self.queues.insert(id, Queue::default());
        let image = cx.processes.get(id)?;
        self.plans.begin(image);
        self.interpreters.begin(image);
        // Its parent's later children then have their mappings, however briefly they live.
        if let (Origin::Forked { parent }, None) = (image.origin, &image.space) {
            self.read_mappings(cx, parent);
        }
        Some(())
    }

    /// A process that was there before the agent may end soon after its first sample, so its mappings
    /// are read as soon as it has a type.
    pub fn retyped(&mut self, cx: &mut Context, id: ImageId, has_type: bool) {
        self.plans.revisit(id);
        if has_type && cx.processes.get(id).is_some_and(|image| image.space.is_none()) {
            self.read_mappings(cx, id);
        } else if has_type {
            self.look_for_tasks(cx, id);
        }
    }

    /// A process whose goroutines only wait may never be sampled.
    fn look_for_tasks(&mut self, cx: &Context, id: ImageId) -> Option<()> {
        self.request_sources.goroutines.as_ref()?;
        self.request_sources.sampled(cx, id, &mut self.queues.get_mut(&id)?.search, None)
    }

    pub fn mapped_file(&mut self, id: ImageId) {
        self.queues.entry(id).and_modify(|queue| queue.search.mapped_file());
    }

    pub fn code_replaced(&mut self, id: ImageId) {
        self.plans.revisit(id);
        self.queues.entry(id).and_modify(|queue| queue.frames.forget_stacks());
    }

    pub fn end(&mut self, id: ImageId) {
        self.plans.end(id);
        match self.queues.get_mut(&id) {
            Some(queue) if queue.samples > 0 => queue.end_is_owed = true,
            _ => self.done.push(Unwound::Ended(id)),
        }
    }

    /// No more of its samples will come.
    pub fn forget(&mut self, cx: &mut Context, id: ImageId) {
        if let Some(queue) = self.queues.remove(&id) {
            self.waiting_bytes -= queue.bytes;
            cx.books.lose(UNWIND_BACKLOG, Unit::Samples, queue.samples as u64);
        }
        self.interpreters.forget(id);
        cx.processes.get_mut(id).into_iter().for_each(|image| image.space = None);
    }

    pub fn add(&mut self, cx: &mut Context, sample: Admitted) {
        let id = sample.image;
        let (Some(image), Some(queue)) = (cx.processes.get(id), self.queues.get_mut(&id)) else {
            return cx.books.lose(crate::books::PROCESS_UNKNOWN, Unit::Samples, 1);
        };
        self.request_sources.sampled(cx, id, &mut queue.search, sample.raw.request.as_deref());
        let lacks_mappings = lacks_mappings(image, &sample.raw, cx.processes.distrusted_ns);
        let wants_mappings = lacks_mappings && queue.reread_ns <= cx.now_ns;
        let space = image.space.as_ref().unwrap_or(&self.no_code);
        if queue.samples == 0
            && !wants_mappings
            && let Some(walked) = Walked::by_kernel(&sample.raw, space)
            && let seen = sample.raw.runtime.as_deref()
            && let Some(in_runtime) = match seen.is_some_and(|seen| !seen.jit_frames.is_empty()) {
                true => queue
                    .generated
                    .as_ref()
                    .and_then(|it| it.name_from_earlier(&sample, &walked, space))
                    .map(|(named, expects_map)| InRuntime::Jit { named, expects_map }),
                false => Some(
                    Weaver::new(&mut self.interpreters, id, seen)
                        .map_or(InRuntime::Nothing, InRuntime::Interpreter),
                ),
            }
            && let Some(stack) = queue.frames.stack(
                &sample.raw,
                sample.time_ns,
                &walked,
                space,
                (&mut self.namer, &mut self.shared),
                in_runtime,
            )
        {
            return self.pass_on(cx, sample, stack);
        }

        let bytes = sample.raw.bytes();
        if self.waiting_bytes + queue.bytes > MAX_WAITING_BYTES {
            cx.books.limited.note(image.pid, &image.facts.comm, UNWIND_BACKLOG, 1);
            let reason = if sample.raw.memory.is_some() { MEMORY_MISSED } else { UNWIND_BACKLOG };
            return cx.books.lose(reason, Unit::Samples, 1);
        }
        if queue.samples == 0 {
            queue.oldest_ns = sample.time_ns;
        }
        (queue.samples, queue.bytes) = (queue.samples + 1, queue.bytes + bytes);
        self.waiting_bytes += bytes;
        self.most_waiting_bytes = self.most_waiting_bytes.max(self.waiting_bytes);
        let will_know_more = wants_mappings || (lacks_mappings && queue.is_reading_mappings);
        queue.unsent.push((sample, (!will_know_more).then(|| space.clone())));
        self.unsent.insert(id);
        cx.books.effort.add(Work::Walk, 1);
        if wants_mappings {
            self.read_mappings(cx, id);
        }
    }

    fn pass_on(&mut self, cx: &mut Context, sample: Admitted, stack: Arc<Stack>) {
        if let Some(seen) = &sample.raw.runtime {
            self.interpreters.mend(cx, sample.image, seen, stack.runtime_gap);
        }
        self.done.push(Unwound::Sample(sample, stack));
    }

    fn read_mappings(&mut self, cx: &mut Context, id: ImageId) -> Option<()> {
        let queue = self.queues.get_mut(&id).filter(|queue| !queue.is_reading_mappings)?;
        let image = cx.processes.get_mut(id).filter(|image| !image.is_kernel_thread)?;
        queue.is_reading_mappings = true;
        // From now on its events are followed.
        image.space.get_or_insert_default();
        let (host, pid) = (cx.host.clone(), image.pid);
        self.errands.send(pid, Wake::AtOnce, move || {
            let read_ns = monotonic_ns();
            (
                id,
                StackWork::Mappings {
                    mappings: host.code_mappings(pid).unwrap_or_default(),
                    read_ns,
                },
            )
        });
        Some(())
    }

    /// Ends a round: each process's new samples go to a worker together.
    pub fn dispatch(&mut self, cx: &Context) {
        for id in self.unsent.drain() {
            let queue = self.queues.get_mut(&id).filter(|queue| !queue.is_reading_mappings);
            let (Some(queue), Some(image)) = (queue, cx.processes.get(id)) else { continue };
            let (samples, opener) =
                (std::mem::take(&mut queue.unsent), Opener::new(&cx.host, image));
            // Until the kernel knows the runtime, its frames are lost.
            if self.plans.is_learning(id) {
                self.interpreters.look_ahead(cx, id);
            }
            let job = Job {
                opener,
                rules: self.rules.clone(),
                perf_map: queue.frames.jit.clone(),
                generated: queue
                    .generated
                    .get_or_insert_with(|| Generated::new(&cx.host, image.pid).into())
                    .clone(),
                recognizer: self.interpreters.recognizer_for(id),
                runtime: self.interpreters.runtime(id),
            };
            let wake = if self.plans.is_learning(id) { Wake::AtOnce } else { Wake::No };
            let job = move || (id, StackWork::Walks(job.run(samples).into()));
            self.errands.send(image.pid, wake, job);
        }
    }

    /// Takes what the workers have finished.
    pub fn collect(&mut self, cx: &mut Context) {
        self.plans.collect(cx);
        while let Some((id, answer)) = self.errands.next_answer() {
            match answer {
                StackWork::Mappings { mappings, read_ns } => {
                    self.take_mappings(cx, id, mappings, read_ns)
                }
                StackWork::Walks(walks) => self.take_walks(cx, id, *walks),
            };
        }
        while let Some((id, answer)) = self.request_sources.next_answer() {
            let is_alive = cx.processes.get(id).is_some_and(Image::is_alive);
            let source = self
                .queues
                .get_mut(&id)
                .filter(|_| is_alive)
                .and_then(|queue| queue.search.take(answer));
            source.into_iter().for_each(|source| self.plans.set_request_source(id, source));
        }
        self.interpreters.collect(cx);
        for (id, table) in self.interpreters.changed.drain(..) {
            self.plans.set_runtime(id, table);
        }
    }

    fn take_mappings(
        &mut self,
        cx: &mut Context,
        id: ImageId,
        mappings: Vec<CodeMapping>,
        read_ns: u64,
    ) -> Option<()> {
        let (queue, image) = (self.queues.get_mut(&id)?, cx.processes.get(id)?);
        queue.is_reading_mappings = false;
        queue.reread_ns = read_ns + REREAD_NS + REREAD_NS_A_MAPPING * mappings.len() as u64;
        let is_of_image = !mappings.is_empty() && image.exec.is_none() && cx.is_current(image);
        // A child that has gone had the code of its parent, which was asked at the fork.
        let parent = if let Origin::Forked { parent } = image.origin {
            cx.processes.get(parent)
        } else {
            None
        };
        let parents = parent.and_then(|parent| parent.space.clone());
        let space = cx.processes.get_mut(id)?.space.get_or_insert_default();
        if is_of_image && space.merge(mappings, read_ns) {
            self.plans.revisit(id);
        }
        let known = if space.range_count() > 0 { Some(&*space) } else { parents.as_ref() };
        for (_, space) in queue.unsent.iter_mut().filter(|(_, space)| space.is_none()) {
            *space = known.cloned();
        }
        queue.frames.forget_stacks();
        queue.search.mapped_file();
        self.unsent.extend((!queue.unsent.is_empty()).then_some(id));
        self.look_for_tasks(cx, id);
        self.interpreters.look_ahead(cx, id)
    }

    fn take_walks(&mut self, cx: &mut Context, id: ImageId, walks: Walks) -> Option<()> {
        let Walks { walks, runtime, table, expects_map } = walks;
        self.queues.get(&id)?;
        if let Some(runtime) = runtime {
            self.interpreters.adopt(cx, id, runtime);
        }
        if let Some(table) = table.filter(|_| cx.processes.get(id).is_some_and(Image::is_alive)) {
            self.interpreters.set_table(id, table);
        }
        for Walk { mut sample, space, walked, named } in walks {
            let (queue, image) = (self.queues.get_mut(&id)?, cx.processes.get(id)?);
            let bytes = sample.raw.bytes();
            (queue.samples, queue.bytes) = (queue.samples - 1, queue.bytes - bytes);
            (queue.oldest_ns, self.waiting_bytes) = (sample.time_ns, self.waiting_bytes - bytes);
            if image.is_alive() && walked.by_kernel < walked.addresses.len() {
                self.plans.want(id, &walked.addresses[walked.by_kernel..]);
                // Generated code that an interpreter's loop stands in for is not among those.
                if let UserStack::Unfinished(copy) = &sample.raw.user_stack {
                    self.plans.want(id, &[copy.stopped_at.address()]);
                }
            }
            let in_runtime = match named {
                Some(named) => InRuntime::Jit { named, expects_map },
                None => Weaver::new(&mut self.interpreters, id, sample.raw.runtime.as_deref())
                    .map_or(InRuntime::Nothing, InRuntime::Interpreter),
            };
            let stack = queue.frames.stack(
                &sample.raw,
                sample.time_ns,
                &walked,
                &space,
                (&mut self.namer, &mut self.shared),
                in_runtime,
            );
            let stack = stack.unwrap_or_else(|| Arc::new(Stack::empty(StackEnd::FileUnavailable)));
            sample.raw.shorten_copy(0);
            self.pass_on(cx, sample, stack);
        }
        let (queue, image) = (self.queues.get_mut(&id)?, cx.processes.get(id)?);
        // These stacks are of the mappings as they were.
        if image.space.as_ref().is_none_or(|space| space.replaced_ns > 0) {
            queue.frames.forget_stacks();
        }
        if let timeouts @ 1.. = std::mem::take(&mut queue.frames.timeouts) {
            cx.books.limited.note(image.pid, &image.facts.comm, FILE_TIMEOUT, timeouts);
        }
        if queue.samples == 0 && std::mem::take(&mut queue.end_is_owed) {
            self.done.push(Unwound::Ended(id));
        }
        Some(())
    }

    pub fn generated(&self, id: ImageId) -> Option<Arc<Generated>> {
        self.queues.get(&id)?.generated.clone()
    }

    /// Of the samples that wait for workers.
    pub fn backlog_bytes(&self) -> usize {
        self.waiting_bytes
    }

    /// The most that has waited for workers since the last call.
    pub fn take_backlog_bytes(&mut self) -> usize {
        std::mem::replace(&mut self.most_waiting_bytes, self.waiting_bytes)
    }

    /// The time of the oldest sample that has yet to come out.
    pub fn oldest_ns(&self) -> Option<u64> {
        let queues = (self.waiting_bytes > 0).then(|| self.queues.values())?;
        queues.filter(|queue| queue.samples > 0).map(|queue| queue.oldest_ns).min()
    }

    /// At the end: the samples that still wait are lost.
    pub fn give_up(&mut self, cx: &mut Context) {
        let waiting = self.queues.iter().filter(|(_, queue)| queue.samples > 0);
        for id in waiting.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.forget(cx, id);
        }
    }

    /// Forgets what is not in use. Call it once a batch.
    pub fn sweep(&mut self, cx: &Context) {
        self.queues.values_mut().for_each(|queue| queue.frames.forget_stacks());
        self.shared = SharedStacks::default();
        self.namer.sweep();
        self.plans.sweep();
        self.request_sources.sweep(cx.now_ns);
        self.interpreters.sweep(cx.now_ns);
        let (host, rules) = (cx.host.clone(), self.rules.clone());
        cx.workers.run(NO_PROCESS, Wake::No, move || {
            rules.sweep();
            host.sweep();
        });
    }
}

/// Whether `/proc` may know more. `mremap` moves code with no record at all.
fn lacks_mappings(image: &Image, raw: &RawSample, distrusted_ns: u64) -> bool {
    let has_user_stack = !matches!(raw.user_stack, UserStack::Walked(StackEnd::NoUserStack));
    let Some(space) = &image.space else { return has_user_stack };
    let is_lost = || match &raw.user_stack {
        UserStack::Unfinished(copy) => space.find(copy.registers.cursor().ip).is_none(),
        UserStack::Walked(_) => false,
    };
    // While a flood lasts, a list would be wrong before it had been read.
    let is_calm = || space.flooded_ns == 0 || space.flooded_ns + REREAD_NS < monotonic_ns();
    has_user_stack
        && (space.complete_ns.is_none_or(|it| it < distrusted_ns) || is_lost())
        && is_calm()
}
