//! Who holds a process's memory: its resident pages, and its allocations.
//!
//! ```text
//! kernel ─► sampled, released ─► ledger ─► resident ─┐
//! stacks, labels ─► label ─────────┘                 ├─► levels, at each cut
//! heaps ─► search, go_profile ─► go_heap ────────────┘
//! ```

mod allocators;
mod go_heap;
mod go_profile;
mod heaps;
mod ledger;
mod resident;
mod samplers;
mod search;

use std::sync::Arc;

use profiler_common::control::Plan;
use profiler_proto::profile::Kind;
use rustc_hash::FxHashMap;

use self::go_heap::GoHeap;
pub use self::heaps::Heaps;
pub use self::ledger::Owner;
use self::ledger::{Block, Ledger};
use self::resident::Balance;
use crate::context::Context;
use crate::kernel::{Blocks, MemorySample, RawSample};
use crate::labels::Labels;
use crate::labels::annotations::Activities;
use crate::model::{ImageId, Origin, Sample, SampleKind, Stack, Subject, Trigger};
use crate::stacks::Admitted;

/// The agent's own memory for blocks: those of one ledger, and all.
const LIMITS: (usize, usize) = (4 << 20, 24 << 20);
/// A sample that has no labels so long after its stack is of a thread or a time that is not profiled.
const LABELS_WITHIN_NS: u64 = 3_000_000_000;

/// What one process has of one kind, at a cut.
pub struct Level {
    /// Its main thread's. The level stands even if it is empty.
    pub subject: Arc<Subject>,
    pub kind: Kind,
    /// Each with when it was taken, or 0, and its bytes.
    pub parts: Vec<(Owner, u64, u64)>,
}

#[derive(Default)]
struct Account {
    pages: Ledger,
    heap: Ledger,
    go: GoHeap,
    balance: Balance,
    subject: Option<Arc<Subject>>,
}

#[derive(Default)]
pub struct Memory {
    /// `None` unless memory is profiled.
    pub blocks: Option<Blocks>,
    pub follows_pages: bool,
    pub heaps: Option<Heaps>,
    /// The images whose plans are out of date, until the pipeline has passed that on.
    pub replanned: Vec<ImageId>,
    accounts: FxHashMap<ImageId, Account>,
    newly_seen: Vec<ImageId>,
    has_grown: bool,
    /// The kernel follows blocks that no ledger has.
    has_dropped: bool,
}

/// Whether the image's pages are profiled, and its heap.
fn wishes(labels: &Labels, id: ImageId) -> (bool, bool) {
    labels.types.typed(id).map_or((false, false), |it| (it.policy.memory, it.policy.heap))
}

impl Memory {
    /// Call it when an image begins, maps a file or gets another type.
    pub fn revisit(&mut self, cx: &Context, id: ImageId) {
        if let Some(image) = self.blocks.as_ref().and_then(|_| cx.processes.get(id)) {
            self.newly_seen.extend((!matches!(image.origin, Origin::Execed { .. })).then_some(id));
            self.heaps.iter_mut().for_each(|heaps| heaps.revisit(image, cx.now_ns));
        }
    }

    /// Call it in the order of time, as for [`Self::released`].
    pub fn sampled(
        &mut self,
        cx: &Context,
        id: ImageId,
        time_ns: u64,
        raw: &RawSample,
    ) -> Option<()> {
        let (account, pid) = (self.accounts.entry(id).or_default(), cx.processes.get(id)?.pid);
        let ledger = match raw.memory? {
            MemorySample::Page => Some(&mut account.pages),
            _ => self.heaps.as_ref()?.follows(pid, time_ns).then_some(&mut account.heap),
        };
        (self.has_grown, self.has_dropped) = (true, self.has_dropped || ledger.is_none());
        ledger?.enter(time_ns, Block { bytes: raw.weight_ns, owner: None });
        Some(())
    }

    pub fn released(&mut self, id: ImageId, block: u64) -> Option<()> {
        let account = self.accounts.get_mut(&id)?;
        account.pages.release(block).or_else(|| account.heap.release(block)).map(drop)
    }

    /// Frees will be missed, so nothing is known of the blocks that are held.
    pub fn heap_is_hot(&mut self, cx: &mut Context, id: ImageId) -> Option<()> {
        self.heaps.as_mut()?.back_off(cx, id)?;
        self.has_dropped |= self.accounts.get_mut(&id)?.heap.retain(|_, _| false);
        Some(())
    }

    /// Takes a sample that has its stack. Gives it back if it is for the window too.
    pub fn label(
        &mut self,
        labels: &mut Labels,
        sample: Admitted,
        stack: Arc<Stack>,
    ) -> Option<Sample> {
        let Admitted { image: id, time_ns, raw, subject } = sample;
        let RawSample { weight_ns, annotated, request, memory, .. } = *raw;
        let subject = subject.filter(|it| it.trigger != Trigger::Hang)?;
        let account = self.accounts.get_mut(&id)?;
        account.subject.get_or_insert_with(|| subject.clone());
        let ledger = match memory? {
            MemorySample::Page => &mut account.pages,
            MemorySample::Allocation => &mut account.heap,
            MemorySample::GoBucket => {
                account.go.name(weight_ns, stack);
                return None;
            }
        };
        if ledger.holds(time_ns) {
            let activities = labels.annotations.activities(id, &annotated).and(request.clone());
            ledger.assign(
                time_ns,
                Owner { subject: subject.clone(), stack: stack.clone(), activities },
            );
        }
        let kind = SampleKind::Memory(Kind::Allocated);
        let sample = Sample {
            subject,
            time_ns,
            weight_ns,
            stack,
            unwound_in_kernel: false,
            annotated,
            request,
            kind,
        };
        (memory == Some(MemorySample::Allocation) && wishes(labels, id).1).then_some(sample)
    }

    /// For a time in which pages are not followed.
    pub fn forget_pages(&mut self, cx: &Context) {
        for account in self.accounts.values_mut() {
            (account.pages, account.balance) = Default::default();
        }
        self.sweep_kernel(cx);
    }

    pub fn end(&mut self, cx: &Context, id: ImageId) -> Option<()> {
        let image = cx.processes.get(id)?;
        self.heaps.iter_mut().for_each(|heaps| heaps.end(cx, image));
        self.accounts.get_mut(&id)?.balance.end(image.origin);
        Some(())
    }

    pub fn coarsen_plan(&self, id: ImageId, mut plan: Plan) -> Plan {
        if let Some(Account { pages, heap, .. }) = self.accounts.get(&id) {
            for (bytes, ledger) in [(&mut plan.page_bytes, pages), (&mut plan.heap_bytes, heap)] {
                *bytes = if *bytes == 0 { 0 } else { ledger.least_bytes };
            }
        }
        plan
    }

    /// Ends a round. Go's new stacks go to `labels`' list for `stacks`.
    pub fn tend(&mut self, cx: &mut Context, labels: &mut Labels) {
        for id in std::mem::take(&mut self.newly_seen) {
            if wishes(labels, id).0
                && !self.accounts.get(&id).is_some_and(|it| it.balance.is_known())
            {
                self.count(cx, labels, id);
            }
        }
        if std::mem::take(&mut self.has_grown) && self.keep_limits() {
            self.sweep_kernel(cx);
        }
        let Some(heaps) = &mut self.heaps else { return };
        heaps.run_agenda(cx, |id| wishes(labels, id).1);
        for (id, reading) in heaps.readings.drain(..) {
            let Some(image) = cx.processes.get(id) else { continue };
            let (account, time_ns) = (self.accounts.entry(id).or_default(), cx.now_ns);
            account.find_subject(cx, labels, id);
            for raw in
                account.go.take(reading, matches!(image.origin, Origin::Found { .. }), time_ns)
            {
                let subject = account.subject.clone();
                labels.samples.admitted.push(Admitted {
                    image: id,
                    time_ns,
                    raw: raw.into(),
                    subject,
                });
            }
        }
    }

    /// Says whether blocks were dropped.
    fn keep_limits(&mut self) -> bool {
        let ledgers = self
            .accounts
            .iter_mut()
            .flat_map(|(id, it)| [(*id, &mut it.pages), (*id, &mut it.heap)]);
        let (mut ledgers, before) = (Vec::from_iter(ledgers), self.replanned.len());
        let mut own_bytes: usize = ledgers.iter().map(|(_, ledger)| ledger.own_bytes).sum();
        while let Some((id, largest)) = ledgers.iter_mut().max_by_key(|(_, it)| it.own_bytes)
            && (largest.own_bytes > LIMITS.0 || own_bytes > LIMITS.1)
        {
            own_bytes -= largest.own_bytes;
            largest.coarsen(&mut fastrand::Rng::new());
            own_bytes += largest.own_bytes;
            self.replanned.push(*id);
        }
        self.replanned.len() > before
    }

    fn sweep_kernel(&mut self, cx: &Context) {
        self.has_dropped = false;
        let Some(blocks) = &mut self.blocks else { return };
        blocks.retain(|it| {
            let image = cx.processes.by_pid(it.header.pid);
            let account = image.and_then(|image| self.accounts.get(&image.id));
            it.block > cx.now_ns
                || account.is_some_and(|at| at.pages.holds(it.block) || at.heap.holds(it.block))
        });
    }

    /// Before a cut, call this, drain the kernel's events, and then call [`Self::count_all`].
    pub fn count_ahead(&mut self, cx: &Context, labels: &Labels) {
        for image in cx.processes.iter_living().filter(|image| wishes(labels, image.id).0) {
            self.accounts.entry(image.id).or_default().balance.counted_before =
                cx.host.anonymous_bytes(image.pid);
        }
    }

    /// Samples from before `unwound_ns` have their stacks.
    pub fn count_all(&mut self, cx: &Context, labels: &mut Labels, unwound_ns: u64) {
        let is_unlabelled = |time_ns, block: &Block| {
            block.owner.is_none() && time_ns + LABELS_WITHIN_NS < unwound_ns
        };
        for ledger in self.accounts.values_mut().flat_map(|it| [&mut it.pages, &mut it.heap]) {
            self.has_dropped |= ledger.retain(|time_ns, block| !is_unlabelled(time_ns, block));
        }
        for image in cx.processes.iter_living() {
            wishes(labels, image.id).0.then(|| self.count(cx, labels, image.id));
        }
    }

    fn count(&mut self, cx: &Context, labels: &mut Labels, id: ImageId) -> Option<()> {
        let image = cx.processes.get(id).filter(|it| it.is_alive())?;
        let counted = cx.host.anonymous_bytes(image.pid).filter(|_| cx.is_current(image))?;
        let account = self.accounts.entry(id).or_default();
        account.balance.meet(account.pages.estimate(), counted);
        account.find_subject(cx, labels, id);
        Some(())
    }

    /// Gives every level, and forgets what will have no other.
    pub fn cut(&mut self, cx: &Context, labels: &Labels) -> Vec<Level> {
        let mut levels = Vec::new();
        self.accounts.retain(|&id, account| {
            let (image, wishes) = (cx.processes.get(id), wishes(labels, id));
            image.into_iter().for_each(|it| account.add_levels(it.origin, wishes, &mut levels));
            let may_change = image.is_some_and(|it| cx.now_ns < it.young_until_ns(0));
            for (ledger, is_wished) in
                [(&mut account.pages, wishes.0), (&mut account.heap, wishes.1)]
            {
                self.has_dropped |= ledger.retain(|_, _| is_wished || may_change);
                self.replanned
                    .extend((ledger.own_bytes < LIMITS.0 / 8 && ledger.refine()).then_some(id));
            }
            let is_waiting = account
                .pages
                .blocks()
                .chain(account.heap.blocks())
                .any(|(_, it)| it.owner.is_none());
            let stays =
                image.is_some_and(|it| is_waiting || (it.is_alive() && (wishes.0 || wishes.1)));
            self.has_dropped |= !stays && account.pages.own_bytes + account.heap.own_bytes > 0;
            stays
        });
        if self.has_dropped {
            self.sweep_kernel(cx);
        }
        levels
    }
}

impl Account {
    fn find_subject(&mut self, cx: &Context, labels: &mut Labels, id: ImageId) {
        let main =
            cx.processes.get(id).and_then(|it| labels.types.subject(cx, id, it.pid, cx.now_ns));
        self.subject = main.filter(|it| it.trigger != Trigger::Hang).or(self.subject.take());
    }

    fn add_levels(&mut self, origin: Origin, (pages, heap): (bool, bool), levels: &mut Vec<Level>) {
        let Some(subject) = &self.subject else { return };
        let owned =
            |(time_ns, block): (u64, &Block)| Some((block.owner.clone()?, time_ns, block.bytes));
        let of_go = |(stack, bytes)| {
            (Owner { subject: subject.clone(), stack, activities: Activities::Nothing }, 0, bytes)
        };
        let mut add = |kind, parts| levels.push(Level { subject: subject.clone(), kind, parts });
        if pages {
            let sampled = self.pages.blocks().filter_map(owned);
            let sampled =
                sampled.map(|(owner, time_ns, bytes)| (owner, time_ns, self.balance.scaled(bytes)));
            let rest = self.balance.rest(origin, subject).map(|(owner, bytes)| (owner, 0, bytes));
            add(Kind::Resident, sampled.chain(rest).collect());
        }
        if heap {
            add(
                Kind::Live,
                self.heap.blocks().filter_map(owned).chain(self.go.live().map(of_go)).collect(),
            );
            let allocated = Vec::from_iter(self.go.take_allocated().map(of_go));
            (!allocated.is_empty()).then(|| add(Kind::Allocated, allocated));
        }
    }
}
