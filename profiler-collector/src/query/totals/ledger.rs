//! All that totals are made from, in a form that adds up and that most filters can still be put to.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use anyhow::{Context as _, Result, ensure};
use profiler_proto::Numbered;
use profiler_report::diff::Exposure;
use profiler_report::summary::{BatchTotals, Counters, Distribution, Markers, Stays, Totals};
use profiler_report::{Filter, as_list};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::Question;
use crate::digest::{DAMAGED, Needs};
use crate::parts::detail::compress;
use crate::parts::labels::Dimension;
use crate::query::scope;
use crate::store::{Scope, TooLarge};

/// Past these, a digest leaves out the processes of a type that has no phases, and the windows.
const MAX_PLAIN_PROCESSES: usize = 4096;
const MAX_WINDOWS: usize = 16_384;
const MAX_JSON_BYTES: usize = 32 << 20;

/// An index into [`Ledger::names`].
pub type Name = u32;
/// An index into [`Ledger::series`], or 0 for all where the filter has been applied.
pub type Series = u32;
/// The names of one label of each dimension.
pub type LabelNames = [Vec<Name>; Dimension::ALL.len()];

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    pub books: BatchTotals,
    pub counters: BTreeMap<String, Counters>,
    /// Of the markers.
    pub needs: Needs,
    #[serde(with = "as_list")]
    names: Numbered<String>,
    #[serde(with = "as_list")]
    series: Numbered<LabelNames>,
    /// The last of the key says whether they are backward.
    #[serde(with = "as_list")]
    pub markers: FxHashMap<(Series, Name, bool), Markers>,
    /// By type, id and start.
    #[serde(with = "as_list")]
    pub processes: FxHashMap<(Name, Name, u64), Process>,
    types_left_out: BTreeSet<Name>,
    /// By the series, sorted, that have samples on the CPU in them.
    #[serde(with = "as_list")]
    pub windows: FxHashMap<Vec<Series>, Exposure>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Process {
    /// Each with the time from the process's start.
    pub phases: Vec<(Name, u64)>,
    /// How many phases it had reached when each thread was last seen.
    #[serde(with = "as_list")]
    pub threads: BTreeMap<Series, usize>,
    /// By how many phases it had reached.
    #[serde(with = "as_list")]
    pub cpu_ns: BTreeMap<(Series, usize), u64>,
}

impl Process {
    pub fn add_thread(&mut self, thread: Series, phases: usize) {
        let most = self.threads.entry(thread).or_default();
        *most = phases.max(*most);
    }

    pub fn add_time(&mut self, series: Series, reached: usize, ns: u64) {
        let sum = self.cpu_ns.entry((series, reached)).or_default();
        *sum = sum.saturating_add(ns);
    }
}

pub fn add_exposure(sum: &mut Exposure, more: Exposure) {
    sum.recorded_ns += more.recorded_ns;
    for (reason, count) in more.lost {
        let lost = sum.lost.entry(reason).or_default();
        *lost = lost.saturating_add(count);
    }
}

impl Ledger {
    pub fn name(&mut self, text: &str) -> Name {
        let known = self.names.get_index_of(text);
        known.unwrap_or_else(|| self.names.insert_full(text.into()).0) as Name
    }

    pub fn series(&mut self, labels: LabelNames) -> Series {
        self.series.insert_full(labels).0 as Series
    }

    fn text(&self, name: Name) -> &str {
        &self.names[name as usize]
    }

    /// What each of another ledger's series is here, if the scope admits it.
    fn map_series(&mut self, other: &Self, scope: Option<&Scope>) -> Vec<Option<Series>> {
        let texts = |names: &[Name]| Vec::from_iter(names.iter().map(|&name| other.text(name)));
        let map = |labels: &LabelNames| match scope {
            Some(scope) => scope.admits_names(|it| texts(&labels[it as usize])).then_some(0),
            None => {
                let own = |names| texts(names).into_iter().map(|it| self.name(it)).collect();
                let labels = labels.each_ref().map(Vec::as_slice).map(own);
                Some(self.series(labels))
            }
        };
        other.series.iter().map(map).collect()
    }

    /// Adds what the question selects from a digest's ledger.
    pub fn absorb(&mut self, other: Self, question: &Question) {
        let scope = (!question.is_for_digest).then(|| scope::of_samples(question.filter));
        let series = self.map_series(&other, scope.as_ref());
        let threads = self.map_series(&other, scope.map(Scope::of_whole_threads).as_ref());
        let Self { books, counters, needs, names, markers, processes, windows, .. } = other;
        let text = |name: Name| names[name as usize].as_str();
        self.books.merge(books);
        self.needs = self.needs.and(needs);
        for (name, counters) in counters {
            self.counters.entry(name).or_default().merge(counters);
        }
        for ((its, name, backward), markers) in markers {
            if let Some(series) = series[its as usize] {
                let key = (series, self.name(text(name)), backward);
                self.markers.entry(key).or_default().merge(&markers);
            }
        }
        for ((process_type, id, start_ns), process) in processes {
            if process.threads.keys().all(|&thread| threads[thread as usize].is_none()) {
                continue;
            }
            let key = (self.name(text(process_type)), self.name(text(id)), start_ns);
            let phases = process.phases.iter().map(|&(name, ns)| (self.name(text(name)), ns));
            let phases = Vec::from_iter(phases);
            let own = self.processes.entry(key).or_default();
            own.phases.extend(phases.into_iter().skip(own.phases.len()));
            for (thread, phases) in process.threads {
                if let Some(thread) = threads[thread as usize] {
                    own.add_thread(thread, phases);
                }
            }
            for ((its, reached), ns) in process.cpu_ns {
                if let Some(series) = series[its as usize] {
                    own.add_time(series, reached, ns);
                }
            }
        }
        for name in other.types_left_out {
            let name = self.name(text(name));
            self.types_left_out.insert(name);
        }
        for (all, exposure) in windows.into_iter().filter(|_| question.with_windows) {
            let selected = BTreeSet::from_iter(all.iter().filter_map(|&it| series[it as usize]));
            if !selected.is_empty() {
                add_exposure(self.windows.entry(Vec::from_iter(selected)).or_default(), exposure);
            }
        }
    }

    pub fn forget_samples_and_markers(&mut self) {
        self.processes.values_mut().for_each(|process| process.cpu_ns.clear());
        (self.markers, self.windows) = Default::default();
    }

    fn phased_types(&self) -> FxHashSet<Name> {
        let phased = self.processes.iter().filter(|(_, process)| !process.phases.is_empty());
        phased.map(|(key, _)| key.0).collect()
    }

    /// Whether a type that has phases had none in some digest, which then left out its processes.
    pub fn lacks_processes(&self) -> bool {
        self.phased_types().iter().any(|name| self.types_left_out.contains(name))
    }

    /// Leaves out what a digest has no room for, and says whether the windows are still there.
    pub fn shrink(&mut self) -> bool {
        let (phased, mut counts) = (self.phased_types(), FxHashMap::<Name, usize>::default());
        self.processes.keys().for_each(|key| *counts.entry(key.0).or_default() += 1);
        counts.retain(|name, count| *count > MAX_PLAIN_PROCESSES && !phased.contains(name));
        let has_windows = self.windows.len() <= MAX_WINDOWS;
        self.processes.retain(|key, _| !counts.contains_key(&key.0));
        self.types_left_out.extend(counts.keys());
        // This drops the names that nothing refers to.
        let (filter, scope) = (&Filter::default(), &scope::of_batches(&Filter::default()));
        let question = Question { filter, scope, with_windows: has_windows, is_for_digest: true };
        let whole = std::mem::take(self);
        self.absorb(whole, &question);
        has_windows
    }

    pub fn json_bytes(&self) -> usize {
        struct Count(usize);
        impl io::Write for Count {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0 += bytes.len();
                Ok(bytes.len())
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let mut count = Count(0);
        serde_json::to_writer(&mut count, self).map_or(usize::MAX, |()| count.0)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_vec(self)?;
        // Counters can be nested deeper than the parser goes.
        ensure!(json.len() <= MAX_JSON_BYTES && Self::decode(&json).is_ok(), TooLarge::Rows);
        Ok(compress(&json))
    }

    pub fn decode(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json).context(DAMAGED)
    }

    fn stays(&self, filter: &Filter) -> Vec<Stays> {
        let mut rows = BTreeMap::<(Name, Option<Name>), [Distribution; 2]>::new();
        for (&(process_type, ..), process) in &self.processes {
            for reached in 0..=process.threads.values().copied().max().unwrap_or(0) {
                let phases = &process.phases[..reached];
                if filter.selects_reached(phases.iter().map(|phase| self.text(phase.0))) {
                    let key = (process_type, phases.last().map(|phase| phase.0));
                    let [reached_ns, cpu_ns] = rows.entry(key).or_default();
                    reached_ns.add(phases.last().map_or(0, |phase| phase.1));
                    cpu_ns.add(process.cpu_ns.get(&(0, reached)).copied().unwrap_or(0));
                }
            }
        }
        let row = |((process_type, phase), [reached_ns, cpu_ns]): ((_, Option<_>), [_; 2])| Stays {
            process_type: self.text(process_type).into(),
            phase: phase.map(|name| self.text(name).into()),
            reached_ns,
            cpu_ns,
        };
        rows.into_iter().map(row).collect()
    }

    /// The filter must have been applied.
    pub fn into_totals(mut self, filter: &Filter, with_exposure: bool) -> Totals {
        let mut exposure = Exposure::default();
        self.windows.drain().for_each(|(_, more)| add_exposure(&mut exposure, more));
        let [mut markers, mut intervals] = [(); 2].map(|()| BTreeMap::<String, Markers>::new());
        for (&(_, name, backward), more) in &self.markers {
            markers.entry(self.text(name).into()).or_default().merge(more);
            if !backward {
                intervals.entry(self.text(name).into()).or_default().merge(more);
                *exposure.markers.entry(self.text(name).into()).or_default() += more.count;
            }
        }
        self.counters.retain(|name, _| filter.selects_type(name));
        let (stays, exposure) = (self.stays(filter), with_exposure.then_some(exposure));
        Totals { books: self.books, counters: self.counters, markers, intervals, stays, exposure }
    }
}
