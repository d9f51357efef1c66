//! Tells the kernel when to sample each process, and where its code and unwind rules are.

use std::hash::{BuildHasher as _, RandomState};

use profiler_common::control::{MAX_MAPPINGS, Mapping, Plan};
use profiler_common::request::Source;
use profiler_common::runtime::{Table, family};
use profiler_proto::loss::Unit;
use rustc_hash::{FxHashMap, FxHashSet};

use super::unwind::{MadeTable, Tables};
use crate::agenda::Agenda;
use crate::books::PROCESS_LIMIT;
use crate::context::Context;
use crate::model::{ImageId, Origin};
use crate::processes::{Content, Image, Range};
use crate::workers::{Errands, Wake, Workers, aside};

/// Code that took another file's place is walked from copies for this long, which cannot go stale.
const SETTLING_NS: u64 = 10_000_000_000;
/// By this long after a process's first copy, the kernel has the tables of the code that it mostly runs.
const WARMING_NS: u64 = 3_000_000_000;
const MAX_WANTED: usize = 4096;

pub struct Plans {
    /// When the newest file in any plan was mapped. New code is the likeliest to be replaced.
    pub new_code_ns: u64,
    tables: Tables,
    by_image: FxHashMap<ImageId, Planned>,
    due: FxHashSet<ImageId>,
    agenda: Agenda<()>,
    /// Its key is secret, so no process can choose mappings with the hash of its earlier ones.
    hasher: RandomState,
    errands: Errands<MadeTable>,
}

#[derive(Default)]
struct Planned {
    /// An address in each mapping that samples have been in, oldest first.
    hot: Vec<u64>,
    /// The addresses of walks that the kernel could not finish.
    wanted: Vec<u64>,
    /// The last of those gave the kernel nothing that it lacked.
    has_nothing_to_learn: bool,
    /// The hash of what the kernel has, which is far smaller than a plan; `None` where that is not known.
    published: Option<u64>,
    runtime: Table,
    request: Source,
    replan_ns: u64,
    first_wanted_ns: Option<u64>,
    /// When the newest file among `hot` was mapped.
    new_code_ns: u64,
}

impl Planned {
    /// Some of a JIT's frames can be read only by the kernel's walk, so there a copy costs more than time.
    fn can_wait_for_tables(&mut self, now_ns: u64) -> bool {
        let is_warm = *self.first_wanted_ns.get_or_insert(now_ns) + WARMING_NS < now_ns;
        is_warm && !family::is_jit(self.runtime.tag)
    }
}

impl Plans {
    pub(super) fn new(workers: &Workers, tables: Tables) -> Self {
        let (new_code_ns, by_image, due, agenda, hasher) = Default::default();
        Self { new_code_ns, tables, by_image, due, agenda, hasher, errands: Errands::new(workers) }
    }

    /// A young process is sampled whatever its plan says, so it needs one when its youth ends.
    pub(super) fn begin(&mut self, image: &Image) {
        self.agenda.add(image.young_until_ns(0), image.id, ());
        // The kernel has given a child its parent's plan.
        if let Origin::Forked { parent } = image.origin
            && let Some(parent) = self
                .by_image
                .get(&parent)
                .filter(|it| !it.hot.is_empty() || it.runtime.tag != 0 || it.request.kind != 0)
        {
            let (hot, runtime, request) = (parent.hot.clone(), parent.runtime, parent.request);
            self.by_image.insert(image.id, Planned { hot, runtime, request, ..Planned::default() });
        }
    }

    pub fn next_due_ns(&self) -> u64 {
        self.agenda.first_ns().unwrap_or(u64::MAX)
    }

    pub fn revisit(&mut self, image: ImageId) {
        self.due.insert(image);
    }

    pub(super) fn set_runtime(&mut self, image: ImageId, table: Table) {
        self.by_image.entry(image).or_default().runtime = table;
        self.revisit(image);
    }

    pub(super) fn set_request_source(&mut self, image: ImageId, source: Source) {
        self.by_image.entry(image).or_default().request = source;
        self.revisit(image);
    }

    pub(super) fn want(&mut self, image: ImageId, addresses: &[u64]) {
        let wanted = &mut self.by_image.entry(image).or_default().wanted;
        wanted.extend(addresses.iter().take(MAX_WANTED.saturating_sub(wanted.len())));
        self.revisit(image);
    }

    /// Whether the kernel is likely to need fewer copies once the next one has been walked.
    pub(super) fn is_learning(&self, image: ImageId) -> bool {
        !self.by_image.get(&image).is_some_and(|planned| planned.has_nothing_to_learn)
    }

    pub(super) fn end(&mut self, image: ImageId) {
        let ended_ns = self.by_image.remove(&image).map_or(0, |planned| planned.new_code_ns);
        if ended_ns != 0 && ended_ns == self.new_code_ns {
            self.new_code_ns = self.by_image.values().map(|it| it.new_code_ns).max().unwrap_or(0);
        }
        self.due.remove(&image);
    }

    pub(super) fn collect(&mut self, cx: &mut Context) {
        while let Some(table) = self.errands.next_answer() {
            self.tables.load(table, &mut *cx.kernel);
        }
    }

    pub(super) fn sweep(&mut self) {
        self.tables.sweep();
    }

    /// Writes the plans that are due. `schedule` gives an image's plan without its mappings, or
    /// `None` if it will never be sampled.
    pub fn publish(&mut self, cx: &mut Context, schedule: impl Fn(&Image, u64) -> Option<Plan>) {
        while let Some((_, id, ())) = self.agenda.next_due(cx.now_ns) {
            self.due.extend(cx.processes.get(id).filter(|it| it.is_alive()).map(|it| it.id));
        }
        for id in std::mem::take(&mut self.due) {
            let Some(image) = cx.processes.get(id).filter(|it| it.is_alive()) else { continue };
            self.learn(image, cx.now_ns);
            let plan =
                schedule(image, cx.now_ns).map(|it| self.with_mappings(it, image, cx.now_ns));
            let planned = self.by_image.entry(id).or_default();
            if let Some(until_ns) = plan.as_ref().map(|it| it.until_ns).filter(|it| *it != u64::MAX)
                && std::mem::replace(&mut planned.replan_ns, until_ns) != until_ns
            {
                self.agenda.add(until_ns, id, ());
            }
            let hash = self.hasher.hash_one(plan.as_deref().map(bytemuck::bytes_of));
            if planned.published != Some(hash) {
                // The process id may be another image's by now, whose plan came from its parent.
                let is_current = cx.is_current(image);
                let is_taken = is_current && cx.kernel.set_plan(image.pid, plan.as_deref());
                planned.published = is_taken.then_some(hash);
                cx.books.lose(PROCESS_LIMIT, Unit::Events, (is_current && !is_taken).into());
            }
        }
    }

    /// Adds the mappings that walks have wanted, and has a worker make their tables.
    fn learn(&mut self, image: &Image, now_ns: u64) {
        let planned = self.by_image.entry(image.id).or_default();
        planned.has_nothing_to_learn |= !planned.wanted.is_empty();
        for address in std::mem::take(&mut planned.wanted) {
            let can_wait = planned.can_wait_for_tables(now_ns);
            let range = settled_range(image, address, now_ns);
            let Some(range) = range.filter(|it| mapping_of(it, &mut self.tables).is_some()) else {
                continue;
            };
            if !planned.hot.iter().any(|hot| (range.start..range.end).contains(hot)) {
                if planned.hot.len() == MAX_MAPPINGS {
                    planned.hot.remove(0);
                }
                planned.hot.push(address);
                planned.has_nothing_to_learn = false;
                // The profiler is often the newest process, and never replaces its code.
                let file = range.backing.as_ref().filter(|_| image.pid != std::process::id());
                let mapped_ns = file.map_or(0, |file| image.has_had_since(file));
                planned.new_code_ns = planned.new_code_ns.max(mapped_ns);
                self.new_code_ns = self.new_code_ns.max(mapped_ns);
            }
            if let Some(backing) = &range.backing
                && let Some(Content::File(file)) = backing.opened()
                && (!can_wait
                    || self.tables.proves_its_worth(file, backing.offset_of(address), now_ns))
                && let Some(make) = self.tables.order(file, backing.offset_of(address))
            {
                planned.has_nothing_to_learn = false;
                self.errands.send(aside(image.pid), Wake::AtOnce, make);
            }
        }
    }

    fn with_mappings(&mut self, plan: Plan, image: &Image, now_ns: u64) -> Box<Plan> {
        let mut plan = Box::new(plan);
        (plan.runtime, plan.request) =
            self.by_image.get(&image.id).map(|it| (it.runtime, it.request)).unwrap_or_default();
        let hot = self.by_image.get(&image.id).into_iter().flat_map(|planned| &planned.hot);
        let mapping_at =
            |hot: &u64| mapping_of(settled_range(image, *hot, now_ns)?, &mut self.tables);
        let mut mappings: Vec<_> = hot.filter_map(mapping_at).collect();
        mappings.sort_unstable_by_key(|mapping| mapping.start);
        mappings.dedup();
        plan.mappings[..mappings.len()].copy_from_slice(&mappings);
        plan.mapping_count = mappings.len() as u16;
        // It moves only when code is replaced, so that an unchanged plan need not be written.
        plan.generation = image.space.as_ref().map_or(0, |space| space.replaced_ns);
        plan
    }
}

fn settled_range(image: &Image, address: u64, now_ns: u64) -> Option<&Range> {
    let range = image.space.as_ref()?.find(address)?;
    (!range.replaced_a_file || range.replaced_ns + SETTLING_NS <= now_ns).then_some(range)
}

fn mapping_of(range: &Range, tables: &mut Tables) -> Option<Mapping> {
    let Range { start, mut end, .. } = *range;
    let position = match range.backing.as_deref() {
        None => Mapping::NO_TABLE,
        Some(backing) => match backing.opened()? {
            Content::Generated => Mapping::NO_TABLE,
            Content::File(file) => {
                // A loader maps all of a library as its first segment, and that can be code.
                let offset = backing.offset_of(start);
                end = start + (end - start).min(file.pinned.size().saturating_sub(offset));
                tables.position(file, offset, end - start)?
            }
        },
    };
    Some(Mapping { start, end, position })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_warm_process_without_a_jit_waits_for_tables() {
        let waits = [0, family::PYTHON, family::V8, family::HOTSPOT].map(|tag| {
            let mut planned =
                Planned { runtime: Table { tag, ..Table::default() }, ..Planned::default() };
            [1, WARMING_NS, 2 * WARMING_NS].map(|now_ns| planned.can_wait_for_tables(now_ns))
        });
        assert_eq!(waits, [[false, false, true], [false, false, true], [false; 3], [false; 3]]);
    }
}
