//! The start-up table: when each type's processes reached each phase, and what they did in it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Distribution, Stays, Weight, increase};
use crate::stacks::{FunctionId, Stacks};
use crate::{Filter, Sample, Thread};

/// A process is followed from batch to batch, so that it counts once. Past this many, the half that
/// was seen longest ago is taken to have ended.
const MAX_FOLLOWED: usize = 1 << 16;

#[derive(Clone, Debug, Default)]
pub struct PhaseRow {
    pub process_type: String,
    /// `None` is the time before the first phase.
    pub phase: Option<String>,
    /// One value for each process, counted from its start.
    pub reached_ns: Distribution,
    /// One value for each process: its CPU time while this was its current phase.
    pub cpu_ns: Distribution,
    pub cpu: Weight,
    own_times: FxHashMap<FunctionId, Weight>,
}

impl PhaseRow {
    /// The most self time first.
    pub fn functions(&self, stacks: &Stacks) -> Vec<(FunctionId, Weight)> {
        let mut functions: Vec<_> = self.own_times.iter().map(|(&id, &own)| (id, own)).collect();
        functions.sort_unstable_by_key(|&(id, own)| (Reverse(own), stacks.sort_key(id)));
        functions
    }
}

#[derive(Default)]
pub(super) struct Phases {
    rows: Vec<PhaseRow>,
    row_indexes: FxHashMap<(String, Option<String>), usize>,
    followed: Vec<Followed>,
    followed_indexes: FxHashMap<ProcessKey, usize>,
    current: usize,
    threads_seen: u64,
}

/// Its id, its type and when it started.
type ProcessKey = (String, String, u64);

struct Followed {
    key: ProcessKey,
    last_seen: u64,
    /// Indexed by how many phases had been reached. `None` where the filter rules the phase out.
    stays: Vec<Option<Stay>>,
}

struct Stay {
    row: usize,
    reached_ns: u64,
    cpu_ns: u64,
}

impl Followed {
    fn add_to(&self, rows: &mut [PhaseRow]) {
        for stay in self.stays.iter().flatten() {
            rows[stay.row].reached_ns.add(stay.reached_ns);
            rows[stay.row].cpu_ns.add(stay.cpu_ns);
        }
    }
}

impl Phases {
    pub fn begin_thread(&mut self, thread: Thread<'_>, filter: &Filter) {
        if self.followed.len() >= MAX_FOLLOWED {
            self.retire_half();
        }
        let process = thread.process;
        let key = (thread.process_id().into(), thread.process_type().into(), process.start_ns);
        self.current = *self.followed_indexes.entry(key).or_insert_with_key(|key| {
            self.followed.push(Followed { key: key.clone(), last_seen: 0, stays: Vec::new() });
            self.followed.len() - 1
        });
        self.threads_seen += 1;
        self.followed[self.current].last_seen = self.threads_seen;
        for reached in self.followed[self.current].stays.len()..=process.phases.len() {
            let phase = process.phases[..reached].last();
            let stay = filter.selects_phases(thread, reached).then(|| Stay {
                row: self.row(thread.process_type(), phase.map(|it| thread.batch.string(it.name))),
                reached_ns: phase.map_or(0, |phase| phase.time_ns.saturating_sub(process.start_ns)),
                cpu_ns: 0,
            });
            self.followed[self.current].stays.push(stay);
        }
    }

    pub fn add(&mut self, sample: &Sample<'_>, leaf: FunctionId) {
        let reached = sample.annotations.phases_reached as usize;
        let phase = sample.phases().next_back();
        let row = match &mut self.followed[self.current].stays[reached] {
            Some(stay) if self.rows[stay.row].phase.as_deref() == phase => {
                increase(&mut stay.cpu_ns, sample.weight_ns);
                stay.row
            }
            // A collector's sums have no ids, so unlike processes pass for one.
            _ => self.row(sample.thread.process_type(), phase),
        };
        self.rows[row].cpu += Weight::of(sample);
        *self.rows[row].own_times.entry(leaf).or_default() += Weight::of(sample);
    }

    /// In place of all that was learned of single processes.
    pub fn adopt(&mut self, stays: Vec<Stays>) {
        (self.followed, self.followed_indexes) = Default::default();
        self.rows.iter_mut().for_each(|row| (row.reached_ns, row.cpu_ns) = Default::default());
        for Stays { process_type, phase, reached_ns, cpu_ns } in stays {
            let row = self.row(&process_type, phase.as_deref());
            (self.rows[row].reached_ns, self.rows[row].cpu_ns) = (reached_ns, cpu_ns);
        }
    }

    /// Types that have no phases are left out.
    pub fn rows(&self) -> Vec<PhaseRow> {
        let mut rows = self.rows.clone();
        self.followed.iter().for_each(|process| process.add_to(&mut rows));
        let phased = self.rows.iter().filter(|row| row.phase.is_some());
        let phased: rustc_hash::FxHashSet<_> = phased.map(|row| &row.process_type).collect();
        rows.retain(|row| {
            phased.contains(&row.process_type) && (row.phase.is_some() || row.cpu.samples > 0)
        });
        rows.sort_by_cached_key(|row| {
            let usual_ns = row.reached_ns.percentile(50);
            (row.process_type.clone(), row.phase.is_some(), usual_ns, row.phase.clone())
        });
        rows
    }

    fn row(&mut self, process_type: &str, phase: Option<&str>) -> usize {
        let key = (process_type.to_owned(), phase.map(str::to_owned));
        *self.row_indexes.entry(key).or_insert_with_key(|key| {
            let (process_type, phase) = key.clone();
            self.rows.push(PhaseRow { process_type, phase, ..PhaseRow::default() });
            self.rows.len() - 1
        })
    }

    fn retire_half(&mut self) {
        self.followed.sort_unstable_by_key(|process| Reverse(process.last_seen));
        self.followed.drain(MAX_FOLLOWED / 2..).for_each(|process| process.add_to(&mut self.rows));
        let keys = self.followed.iter().map(|process| process.key.clone());
        self.followed_indexes = keys.zip(0..).collect();
    }
}
