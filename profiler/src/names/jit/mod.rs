//! Names of generated code, from the `/tmp/perf-PID.map` that its runtime writes.

#[cfg(feature = "fuzz")]
pub mod fuzz;
mod perf_map;
mod process;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use self::perf_map::PerfMap;
pub use self::process::JitProcess;
use super::worker::{Job, Place};
use super::{module_at, only, reason};
use crate::model::{Module, Naming, monotonic_ns};

pub const MODULE: &str = "[jit]";

/// How long a frame waits for its line in the map, if no flush comes first.
const PATIENCE_NS: u64 = 15_000_000_000;
/// For the indexes of all maps. One that is dropped is read again when it is needed.
const BUDGET_BYTES: usize = 12 << 20;

pub struct JitNames {
    module: Arc<Module>,
    processes: FxHashMap<u64, Followed>,
}

#[derive(Default)]
struct Followed {
    process: Weak<JitProcess>,
    map: PerfMap,
    waiting: Vec<Job>,
    used_ns: u64,
}

impl Default for JitNames {
    fn default() -> Self {
        Self { module: module_at(MODULE), processes: FxHashMap::default() }
    }
}

impl JitNames {
    pub(super) fn add(&mut self, job: Job) {
        if let Place::Jit { process, .. } = &job.place {
            let followed = self.processes.entry(process.id).or_default();
            followed.process = Arc::downgrade(process);
            followed.waiting.push(job);
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.processes.values().any(|followed| !followed.waiting.is_empty())
    }

    /// Names the frames whose lines are there. Without `flush`, the others go on waiting.
    pub fn name(&mut self, flush: bool) {
        let now = monotonic_ns();
        let give_up_before_ns = if flush { u64::MAX } else { now.saturating_sub(PATIENCE_NS) };
        loop {
            let mut for_parents = Vec::new();
            for followed in self.processes.values_mut().filter(|it| !it.waiting.is_empty()) {
                followed.used_ns = now;
                followed.name(&self.module, give_up_before_ns, &mut for_parents);
            }
            if for_parents.is_empty() {
                break;
            }
            for_parents.into_iter().for_each(|job| self.add(job));
        }
        self.keep_to_budget();
    }

    fn keep_to_budget(&mut self) {
        let mut all: Vec<_> = self.processes.values_mut().collect();
        all.sort_unstable_by_key(|followed| std::cmp::Reverse(followed.used_ns));
        let mut bytes = 0;
        for followed in all {
            bytes += followed.map.bytes();
            if bytes > BUDGET_BYTES && bytes > followed.map.bytes() {
                followed.map = PerfMap::default();
            }
        }
    }

    pub fn sweep(&mut self) {
        self.processes.retain(|_, followed| followed.process.strong_count() > 0);
    }
}

impl Followed {
    fn name(&mut self, module: &Arc<Module>, give_up_before_ns: u64, for_parents: &mut Vec<Job>) {
        let Some(process) = self.process.upgrade() else { return };
        let file = process.open_map().and_then(|file| {
            self.map.update(&file).map(|()| file).map_err(|error| reason::of(&error))
        });
        let writes = process.writes();
        for mut job in std::mem::take(&mut self.waiting) {
            let Place::Jit { address, time_ns, .. } = job.place else { continue };
            let file = file.as_ref().map_err(|&reason| reason);
            let name = file.and_then(|file| self.map.find(file, &writes, address, time_ns));
            let may_come = matches!(name, Err(reason::NO_PERF_MAP | reason::NOT_IN_PERF_MAP));
            if may_come && time_ns >= give_up_before_ns {
                self.waiting.push(job);
            } else if may_come && let Some(parent) = process.parent.clone() {
                job.place = Place::Jit { process: parent, address, time_ns: process.start_ns };
                for_parents.push(job);
            } else {
                let lines = name.map(only);
                job.finish(Naming { module: module.clone(), offset: address, lines });
            }
        }
    }
}
