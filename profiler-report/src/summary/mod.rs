//! Where the time went: the sums behind `report`.

mod batch_totals;
mod counters;
mod distribution;
mod growth;
mod json;
mod phases;
mod stack_weights;
mod totals;
mod waiting;
mod wall_time;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use profiler_proto::Batch;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use self::batch_totals::{BatchTotals, Lost};
pub use self::counters::Counters;
pub use self::distribution::Distribution;
pub use self::growth::{Grower, Growth};
pub use self::phases::PhaseRow;
use self::phases::Phases;
pub use self::stack_weights::{FunctionTime, StackWeights, Weight};
pub use self::totals::{Stays, Totals};
pub use self::waiting::{Cause, Wait, Waiting};
pub use self::wall_time::WallTime;
use crate::stacks::{StackId, Stacks};
use crate::{Filter, Key, Kind, Marker, Sample, Thread, Visitor};

/// A server may start a thread for each request, and number it.
const MOST_THREADS: usize = 10_000;

#[derive(Default)]
pub struct Summary {
    pub stacks: Stacks,
    pub books: BatchTotals,
    pub all: Group,
    pub waiting: Waiting,
    /// The CPU time of the threads that a runtime has named.
    pub runtime_threads: BTreeMap<String, Weight>,
    pub markers: BTreeMap<String, Markers>,
    /// By process type.
    pub counters: BTreeMap<String, Counters>,
    /// Only for a level of memory.
    pub growth: Option<Growth>,
    /// What the input holds, whether or not it was asked for.
    pub memory_kinds: BTreeSet<Kind>,
    keys: Vec<Key>,
    filter: Filter,
    groups: Vec<(Vec<String>, Group)>,
    group_indexes: FxHashMap<Vec<String>, usize>,
    labels: Vec<String>,
    phases: Phases,
}

#[derive(Default)]
pub struct Group {
    /// Or the memory, if a kind of that was asked for.
    pub cpu: StackWeights,
    pub off_cpu: StackWeights,
}

/// All the markers of one name.
#[derive(Default, Serialize, Deserialize)]
pub struct Markers {
    pub count: u64,
    pub late: u64,
    /// Of those that are intervals.
    pub durations_ns: Distribution,
    /// Of their time: what was spent waiting for a CPU, and what lies before their batches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queued_ns: Option<u64>,
    #[serde(default)]
    pub sealed_ns: u64,
}

impl Markers {
    pub fn add(&mut self, marker: &Marker<'_>) {
        self.count += 1;
        self.late += u64::from(marker.late);
        if marker.end_ns > marker.start_ns {
            self.durations_ns.add(marker.end_ns - marker.start_ns);
            increase(
                &mut self.sealed_ns,
                marker.thread.batch.start_ns.min(marker.end_ns).saturating_sub(marker.start_ns),
            );
            self.add_queued(marker.queued_ns);
        }
    }

    fn add_queued(&mut self, ns: Option<u64>) {
        ns.into_iter().for_each(|ns| increase(self.queued_ns.get_or_insert(0), ns));
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.late += other.late;
        self.durations_ns.merge(&other.durations_ns);
        increase(&mut self.sealed_ns, other.sealed_ns);
        self.add_queued(other.queued_ns);
    }
}

impl Group {
    fn add(&mut self, sample: &Sample<'_>, stack: StackId) {
        let weights = if sample.thread.is_off_cpu() { &mut self.off_cpu } else { &mut self.cpu };
        weights.add(sample, stack);
    }
}

impl Summary {
    /// With keys, samples are also summed for each combination of their labels.
    pub fn new(keys: &[Key]) -> Self {
        Self { keys: keys.into(), labels: vec![String::new(); keys.len()], ..Self::default() }
    }

    /// Leaves out the phases and counters that `filter` rules out, which are not samples.
    pub fn within(self, filter: &Filter) -> Self {
        let growth = filter.kind.filter(|kind| kind.is_level()).map(Growth::new);
        Self { filter: filter.clone(), growth, ..self }
    }

    /// If there is one, weights are bytes.
    pub fn memory_kind(&self) -> Option<Kind> {
        self.filter.memory_kind()
    }

    /// After it has been shown sums, which lack all of this.
    pub fn adopt(&mut self, Totals { books, counters, markers, stays, .. }: Totals) {
        (self.books, self.counters, self.markers) = (books, counters, markers);
        self.phases.adopt(stays);
    }

    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// Each with a label for each key, and the most CPU time first.
    pub fn groups(&self) -> Vec<(&[String], &Group)> {
        let mut groups: Vec<_> = self.groups.iter().map(|(it, group)| (&it[..], group)).collect();
        groups.sort_by_key(|&(labels, group)| {
            (std::cmp::Reverse((group.cpu.total.ns, group.off_cpu.total.ns)), labels)
        });
        groups
    }

    /// The start-up table: by type, and then in the order that the phases are usually reached.
    pub fn phases(&self) -> Vec<PhaseRow> {
        self.phases.rows()
    }

    fn add_to_thread(&mut self, sample: &Sample<'_>) {
        let name = sample.thread.runtime_name();
        let has_room =
            self.runtime_threads.len() < MOST_THREADS || self.runtime_threads.contains_key(name);
        *entry(&mut self.runtime_threads, if has_room { name } else { "[other threads]" }) +=
            Weight::of(sample);
    }

    fn group_of(&mut self, sample: &Sample<'_>) -> &mut Group {
        for (key, label) in self.keys.iter().zip(&mut self.labels) {
            key.write_label(sample, label);
        }
        let index = self.group_indexes.get(&self.labels).copied().unwrap_or_else(|| {
            self.group_indexes.insert(self.labels.clone(), self.groups.len());
            self.groups.push((self.labels.clone(), Group::default()));
            self.groups.len() - 1
        });
        &mut self.groups[index].1
    }
}

impl Visitor for Summary {
    fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        self.stacks.begin_batch(batch);
        if self.memory_kind().is_some() {
            self.books.add_memory(batch);
            return Ok(());
        }
        self.books.add(batch);
        self.memory_kinds.extend(batch.memory_profiles().map(|profile| profile.kind()));
        for group in &batch.counters {
            let name = batch.string(group.name);
            if self.filter.selects_type(name) {
                entry(&mut self.counters, name).add(batch, group);
            }
        }
        Ok(())
    }

    fn thread(&mut self, thread: Thread<'_>) -> io::Result<()> {
        self.phases.begin_thread(thread, &self.filter);
        Ok(())
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        let stack = self.stacks.add(sample.thread.batch, sample.stack);
        self.all.add(sample, stack);
        if !self.keys.is_empty() {
            self.group_of(sample).add(sample, stack);
        }
        if sample.thread.is_off_cpu() {
            self.waiting.add(sample, stack, &mut self.stacks);
        } else {
            self.phases.add(sample, self.stacks.leaf(stack));
            if sample.thread.profile.runtime_thread != 0 {
                self.add_to_thread(sample);
            }
        }
        Ok(())
    }

    fn marker(&mut self, marker: &Marker<'_>) -> io::Result<()> {
        entry(&mut self.markers, marker.name).add(marker);
        Ok(())
    }

    fn history(&mut self) -> Option<&mut dyn Visitor> {
        self.growth.as_mut().map(|growth| growth as _)
    }
}

/// Like `BTreeMap::entry`, but copies the name only the first time.
fn entry<'a, T: Default>(map: &'a mut BTreeMap<String, T>, name: &str) -> &'a mut T {
    if !map.contains_key(name) {
        map.insert(name.into(), T::default());
    }
    map.get_mut(name).expect("just inserted")
}

/// A batch may claim any count.
fn increase(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}
