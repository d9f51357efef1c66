//! Who holds which probes, and so what the kernel counts, and of which processes.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context as _, Result};
use profiler_common::scheduler::Watch;
use serde::{Deserialize, Serialize};

use super::scheduler::{Level, Scheduler};
use super::thread_reader::{Pass, ThreadReader};
use super::typed_processes::{Entry, Key, TypedProcess, TypedProcesses};
use super::{DeclaredNames, GroupBy, PolicyCounters, Probes, Snapshot};
use crate::config::Probe;
use crate::kernel::Programs;
use crate::labels::selection::Selector;
use crate::model::monotonic_ns;

/// How often the kernel's entries for exited threads are counted and removed.
const PASS_NS: u64 = 1_000_000_000;
/// The same while a monitor is open, so that runtimes are asked for a thread's name before it ends.
const MONITORS_PASS_NS: u64 = 200_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MonitorId(u64);

/// It lives on the pipeline's thread. Nothing here touches a target, so none can delay it.
pub struct Monitors {
    scheduler: Scheduler,
    level: Level,
    /// What the types' policies need, whether or not any process has those types yet.
    policy_level: Level,
    /// Some policy holds the probe `blocked`.
    policy_counts_waits: bool,
    off_cpu: bool,
    open: BTreeMap<MonitorId, Probes>,
    opened: u64,
    processes: TypedProcesses,
    reader: ThreadReader,
    start_ns: u64,
    caught_up_ns: u64,
    read_ns: u64,
}

fn level_of_policies(selector: &Selector) -> Level {
    let levels = selector.policies().map(|policy| match (policy.hang, &policy.probes[..]) {
        _ if policy.off_cpu => Level::SomeStacks,
        (Some(_), _) => Level::HangStacks,
        (None, []) => Level::Off,
        (None, probes) => level_for(Probes::of(probes)),
    });
    levels.max().unwrap_or(Level::Off)
}

fn level_for(probes: Probes) -> Level {
    if probes.has(Probe::Blocked) { Level::Waits } else { Level::Activations }
}

impl Monitors {
    /// Loads no program yet. With `off_cpu`, far more waits get stacks than an agent could afford.
    pub fn new(programs: &mut Programs, off_cpu: bool) -> Result<Self> {
        Ok(Self {
            scheduler: Scheduler::take(programs)?,
            level: Level::Off,
            policy_level: Level::Off,
            policy_counts_waits: false,
            off_cpu,
            open: BTreeMap::new(),
            opened: 0,
            processes: TypedProcesses::default(),
            reader: ThreadReader::default(),
            start_ns: monotonic_ns(),
            caught_up_ns: 0,
            read_ns: 0,
        })
    }

    pub fn are_wanted_by(selector: &Selector) -> bool {
        level_of_policies(selector) != Level::Off
    }

    /// After a failure, the earlier policies stay in force.
    pub fn set_policies(&mut self, selector: &Selector, programs: &mut Programs) -> Result<()> {
        let level = if self.off_cpu { Level::AllStacks } else { level_of_policies(selector) };
        let earlier = std::mem::replace(&mut self.policy_level, level);
        let counts = selector.policies().any(|policy| policy.probes.contains(&Probe::Blocked));
        let counted = std::mem::replace(&mut self.policy_counts_waits, counts);
        self.apply(programs).inspect_err(|_| {
            (self.policy_level, self.policy_counts_waits) = (earlier, counted);
            let _ = self.apply(programs);
        })
    }

    /// So that the books of samples can be closed. Counting goes on.
    pub fn stop_sampling_waits(&mut self, programs: &mut Programs) -> Result<()> {
        self.policy_level = self.policy_level.min(Level::Waits);
        self.apply(programs)
    }

    /// An image has begun, ended or changed. `process` is `None` if it has no type.
    pub fn describe(&mut self, key: Key, process: Option<TypedProcess>, ended_ns: Option<u64>) {
        let earlier = self.processes.0.remove(&key);
        let watched_since_ns = earlier.as_ref().and_then(|entry| entry.watched_since_ns);
        let had_watch =
            watched_since_ns.is_some() && earlier.is_some_and(|it| it.ended_ns.is_none());
        if had_watch && (process.is_none() || ended_ns.is_some()) {
            self.scheduler.set_watch(key.0, None);
        }
        if let Some(process) = process {
            self.processes.0.insert(key, Entry { process, watched_since_ns, ended_ns });
            self.set_watch(key);
        }
    }

    /// What the policies' probes have counted since the last call, for a batch.
    pub fn take_policy_counters(
        &mut self,
        is_last: bool,
        names: &mut dyn DeclaredNames,
    ) -> PolicyCounters {
        self.read_threads(!is_last, names);
        std::mem::take(&mut self.reader.sums.since_last_batch)
    }

    /// The same, since the start.
    pub fn policy_totals(&self) -> PolicyCounters {
        self.reader.sums.since_start.clone()
    }

    /// How long the next call of [`Self::advance`] can wait.
    pub fn patience(&self) -> Duration {
        match self.open.is_empty() {
            true if self.level == Level::Off => Duration::MAX,
            true => Duration::from_nanos(PASS_NS / 2),
            false => Duration::from_nanos(MONITORS_PASS_NS),
        }
    }

    /// Call it each round, with the time up to which every event has been acted on. Says whether it has read threads.
    pub fn advance(&mut self, caught_up_ns: u64, names: &mut dyn DeclaredNames) -> bool {
        self.caught_up_ns = caught_up_ns;
        let pass_ns = if self.open.is_empty() { PASS_NS } else { MONITORS_PASS_NS };
        let is_due = caught_up_ns >= self.read_ns + pass_ns;
        if is_due {
            self.read_ns = caught_up_ns;
            self.read_threads(true, names);
            self.processes.forget_ended(caught_up_ns);
        }
        is_due && self.level != Level::Off
    }

    pub fn open(&mut self, probes: Probes, programs: &mut Programs) -> Result<MonitorId> {
        self.opened += 1;
        let id = MonitorId(self.opened);
        self.open.insert(id, probes);
        self.apply(programs).map(|()| id).inspect_err(|_| {
            self.open.remove(&id);
            let _ = self.apply(programs);
        })
    }

    pub fn close(
        &mut self,
        id: MonitorId,
        programs: &mut Programs,
        names: &mut dyn DeclaredNames,
    ) -> Result<()> {
        self.read_threads(false, names);
        self.open.remove(&id);
        self.apply(programs)
    }

    /// The totals since the profiler started, of the monitor's probes or of those `wanted`.
    pub fn snapshot(
        &mut self,
        id: MonitorId,
        wanted: Option<Probes>,
        by: GroupBy,
        names: &mut dyn DeclaredNames,
    ) -> Result<Snapshot> {
        let held = *self.open.get(&id).context("the monitor has been closed")?;
        let probes = held.select(wanted.unwrap_or(held))?;
        let elapsed_ns = monotonic_ns() - self.start_ns;
        self.read_threads(false, names);
        let totals = &mut self.reader.sums.by_group;
        for entry in self.processes.0.values().filter(|entry| entry.ended_ns.is_none()) {
            totals.mention_type(&entry.process.label.process_type);
        }
        let snapshot = Snapshot {
            elapsed_ns,
            probes,
            groups: totals.groups(by, probes.has(Probe::Children)),
            uncounted: self.scheduler.uncounted(),
            forgotten: totals.forgotten(),
        };
        Ok(snapshot.of_probes(probes))
    }

    fn read_threads(&mut self, skips_young: bool, names: &mut dyn DeclaredNames) {
        if self.level != Level::Off {
            let (processes, caught_up_ns) = (&self.processes, self.caught_up_ns);
            let pass = Pass { processes, names, caught_up_ns, skips_young };
            self.reader.read(&mut self.scheduler, pass);
        }
    }

    /// Makes the kernel do what its most demanding user needs, and no more.
    fn apply(&mut self, programs: &mut Programs) -> Result<()> {
        let level = self.open.values().copied().map(level_for).fold(self.policy_level, Level::max);
        for key in self.processes.0.keys().copied().collect::<Vec<_>>() {
            self.set_watch(key);
        }
        let is_held = self.open.values().any(|probes| probes.has(Probe::Blocked));
        self.scheduler.count_waits(is_held || self.policy_counts_waits);
        self.scheduler.set_level(level, programs)?;
        self.level = level;
        if level == Level::Off {
            self.reader.forget_threads();
        }
        Ok(())
    }

    fn set_watch(&mut self, key @ (pid, image): Key) {
        let Some(entry) = self.processes.0.get_mut(&key) else { return };
        let policy = &entry.process.policy;
        let hang_ns = policy.hang.map_or(0, |hang| hang.as_nanos().try_into().unwrap_or(u64::MAX));
        let is_counted = !self.open.is_empty() || hang_ns != 0 || !policy.probes.is_empty();
        let is_watched = policy.off_cpu || is_counted;
        let earlier = entry.watched_since_ns;
        entry.watched_since_ns = is_watched.then(|| earlier.unwrap_or_else(monotonic_ns));
        if entry.ended_ns.is_none() && (is_watched || earlier.is_some()) {
            let watch = |since_ns| Watch {
                image,
                since_ns,
                hang_ns,
                off_cpu: policy.off_cpu.into(),
                only_waits: (!is_counted).into(),
            };
            self.scheduler.set_watch(pid, entry.watched_since_ns.map(watch));
        }
    }
}
