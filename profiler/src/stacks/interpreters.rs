//! Which runtime each process runs, and the table that the kernel reads it by.

use std::sync::Arc;
use std::task::Poll;

use profiler_common::runtime::{Gap, MAX_LINES, Table, ThreadSlot};
use rustc_hash::FxHashMap;

use super::code::Opener;
use crate::context::Context;
use crate::kernel::{RawFunction, RuntimeStack};
use crate::model::{ImageId, Origin};
use crate::processes::{AddressSpace, Backing, Content, Image};
use crate::runtimes::{self, FUNCTIONS_LIMITED, Functions, Pages, Recognizer, Runtime};
use crate::workers::{Errands, Wake, Workers, aside};

/// How soon a process's memory may be read again. The pause doubles each time, up to the second.
const PAUSES_NS: (u64, u64) = (10_000_000, 2_000_000_000);
const MOST_HINTED: usize = 8;

pub struct Interpreters {
    /// `None` while runtimes are off.
    pub recognizer: Option<Arc<Recognizer>>,
    pub(super) functions: Functions,
    /// Whose tables have changed, until the plans have heard of it.
    pub(super) changed: Vec<(ImageId, Table)>,
    by_image: FxHashMap<ImageId, Running>,
    /// Those whose files have been looked into ahead of a sample, and whether the answer has come.
    looked_into: FxHashMap<ImageId, bool>,
    errands: Errands<(ImageId, Finding)>,
}

#[derive(Clone)]
struct Running {
    runtime: Arc<Runtime>,
    table: Table,
    pause_ns: u64,
    paused_until_ns: u64,
}

enum Finding {
    Runtime(Option<Arc<Runtime>>),
    Slot(Option<ThreadSlot>),
}

impl Interpreters {
    pub(super) fn new(workers: &Workers) -> Self {
        let (functions, changed, by_image, looked_into) = Default::default();
        let (recognizer, errands) = (Some(Arc::default()), Errands::new(workers));
        Self { recognizer, functions, changed, by_image, looked_into, errands }
    }

    pub(super) fn begin(&mut self, image: &Image) {
        if let Origin::Forked { parent } = image.origin
            && let Some(running) = self.by_image.get(&parent)
        {
            self.by_image.insert(image.id, Running { pause_ns: PAUSES_NS.0, ..running.clone() });
        }
    }

    pub(super) fn forget(&mut self, id: ImageId) {
        self.by_image.remove(&id);
        self.looked_into.remove(&id);
        self.functions.forget(id);
    }

    pub fn describe(&mut self, cx: &mut Context, id: ImageId, function: &RawFunction) {
        if !self.functions.add(id, function, cx.now_ns) {
            note_limit(cx, id);
        }
    }

    pub(super) fn runtime(&self, id: ImageId) -> Option<Arc<Runtime>> {
        Some(self.by_image.get(&id)?.runtime.clone())
    }

    /// For a process that may have had no sample. It is pending while its files are first looked into.
    pub fn table(&mut self, cx: &Context, id: ImageId) -> Poll<Option<Table>> {
        if let Some(running) = self.by_image.get(&id) {
            return Poll::Ready(Some(running.table));
        }
        if !self.looked_into.contains_key(&id) {
            self.look_ahead(cx, id);
        }
        if self.looked_into.get(&id) == Some(&false) { Poll::Pending } else { Poll::Ready(None) }
    }

    /// What a JIT has found of its own process.
    pub(super) fn set_table(&mut self, id: ImageId, table: Table) {
        if let Some(running) = self.by_image.get_mut(&id).filter(|it| it.table != table) {
            running.table = table;
            self.changed.push((id, table));
        }
    }

    pub(super) fn of(&mut self, id: ImageId) -> (Option<&Runtime>, &mut Functions) {
        (self.by_image.get(&id).map(|running| &*running.runtime), &mut self.functions)
    }

    /// `None` if there is no need to look for the image's runtime.
    pub(super) fn recognizer_for(&self, id: ImageId) -> Option<Arc<Recognizer>> {
        self.recognizer.clone().filter(|_| !self.by_image.contains_key(&id))
    }

    /// A process that was found asleep may give only one sample, which is too late to learn from.
    pub(super) fn look_ahead(&mut self, cx: &Context, id: ImageId) -> Option<()> {
        let (image, recognizer) = (cx.processes.get(id)?, self.recognizer_for(id)?);
        let space = image.space.clone().filter(|space| hinted(space).next().is_some())?;
        let opener = Opener::new(&cx.host, image);
        self.looked_into.entry(id).or_default();
        self.errands.send(aside(image.pid), Wake::AtOnce, move || {
            (id, Finding::Runtime(hinted_runtime(&space, &opener, &recognizer)))
        });
        Some(())
    }

    pub(super) fn adopt(&mut self, cx: &mut Context, id: ImageId, runtime: Arc<Runtime>) {
        if self.by_image.contains_key(&id) || cx.processes.get(id).is_none() {
            return;
        }
        let mut table = runtime.table();
        // An earlier process of the program may have had its slot looked for.
        let earlier = program_of(cx, id).and_then(|program| cx.kernel.runtime(program));
        if let Some(earlier) = earlier.filter(|it| it.tag == table.tag && !runtime.generates_code) {
            table.thread_slot = earlier.thread_slot;
        }
        let space = cx.processes.get(id).and_then(|image| image.space.as_ref());
        space
            .and_then(|space| space.code_start(runtime.file_id))
            .into_iter()
            .for_each(|start| runtime.place(&mut table, start));
        self.by_image
            .insert(id, Running { runtime, table, pause_ns: PAUSES_NS.0, paused_until_ns: 0 });
        self.announce(cx, id, table);
    }

    fn announce(&mut self, cx: &mut Context, id: ImageId, table: Table) -> Option<()> {
        let image = cx.processes.get(id).filter(|_| table.tag != 0)?;
        self.changed.extend(image.is_alive().then_some((id, table)));
        let program = program_of(cx, id)?;
        cx.kernel.set_runtime(program, Table { addresses: Default::default(), ..table });
        Some(())
    }

    /// Has a worker remove the cause of a sample's gap, so that later samples have none.
    pub(super) fn mend(
        &mut self,
        cx: &mut Context,
        id: ImageId,
        seen: &RuntimeStack,
        gap: Gap,
    ) -> Option<()> {
        if seen.head.gap == Gap::CodeLimited as u32 || gap == Gap::CodeLimited {
            note_limit(cx, id);
        }
        let (head, running) = (seen.head, self.by_image.get_mut(&id)?);
        let is_current =
            (head.tag, head.thread_slot) == (running.table.tag, running.table.thread_slot);
        let lacks_slot = gap == Gap::NotYetKnown && is_current;
        if (!lacks_slot && head.unread.len == 0) || cx.now_ns < running.paused_until_ns {
            return None;
        }
        running.paused_until_ns = cx.now_ns + running.pause_ns;
        running.pause_ns = (running.pause_ns * 2).min(PAUSES_NS.1);
        let (host, pid, reader) =
            (cx.host.clone(), cx.processes.get(id)?.pid, running.runtime.reader()?);
        let table = running.table;
        self.errands.send(pid, if lacks_slot { Wake::AtOnce } else { Wake::No }, move || {
            if !lacks_slot {
                // The kernel programs cannot bring a page in, but this does.
                host.memory(
                    pid,
                    head.unread.address,
                    head.unread.len.min(MAX_LINES as u64) as usize,
                );
                return (id, Finding::Slot(None));
            }
            let mut memory = Pages::new(|address, len| host.memory(pid, address, len));
            (id, Finding::Slot(reader.find_thread_slot(&table, head.thread_pointer, &mut memory)))
        });
        Some(())
    }

    pub(super) fn collect(&mut self, cx: &mut Context) {
        while let Some((id, finding)) = self.errands.next_answer() {
            self.looked_into.entry(id).and_modify(|is_answered| *is_answered = true);
            match (finding, self.by_image.get_mut(&id)) {
                (Finding::Runtime(Some(runtime)), _) => self.adopt(cx, id, runtime),
                (Finding::Slot(Some(slot)), Some(Running { table, .. })) => {
                    table.thread_slot = slot;
                    let table = *table;
                    self.announce(cx, id, table);
                }
                _ => {}
            }
        }
    }

    pub(super) fn sweep(&mut self, now_ns: u64) {
        self.functions.sweep(now_ns);
        self.recognizer.iter().for_each(|recognizer| recognizer.sweep());
    }
}

fn program_of(cx: &Context, id: ImageId) -> Option<u64> {
    let image = cx.processes.get(id)?;
    let entry = cx.kernel.entry(image.pid).filter(|it| it.image == image.kernel_image)?;
    Some(entry.program).filter(|program| *program != 0)
}

/// For a worker, which has opened the files that these addresses are in.
pub(super) fn runtime_at(
    addresses: &[u64],
    space: &AddressSpace,
    recognizer: &Recognizer,
) -> Option<Arc<Runtime>> {
    let mut backings =
        Vec::from_iter(addresses.iter().filter_map(|it| space.find(*it)?.backing.as_ref()));
    backings.dedup_by_key(|backing| Arc::as_ptr(backing));
    backings.into_iter().find_map(|backing| runtime_in(backing.opened()?, recognizer))
}

/// For a worker: it opens the files whose names are those of a runtime.
pub(super) fn hinted_runtime(
    space: &AddressSpace,
    opener: &Opener,
    recognizer: &Recognizer,
) -> Option<Arc<Runtime>> {
    hinted(space).filter_map(|it| opener.open(it).ok()).find_map(|it| runtime_in(it, recognizer))
}

fn hinted(space: &AddressSpace) -> impl Iterator<Item = &Backing> {
    space.backings().filter(|backing| runtimes::is_hinted(backing.path())).take(MOST_HINTED)
}

fn runtime_in(content: &Content, recognizer: &Recognizer) -> Option<Arc<Runtime>> {
    if let Content::File(file) = content { recognizer.runtime_in(file) } else { None }
}

fn note_limit(cx: &mut Context, id: ImageId) {
    if let Some(image) = cx.processes.get(id) {
        cx.books.limited.note(image.pid, &image.facts.comm, FUNCTIONS_LIMITED, 1);
    }
}
