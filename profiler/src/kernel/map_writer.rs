//! What the agent tells the kernel programs.

use anyhow::Result;
use aya::maps::{Array, HashMap, MapData};
use profiler_common::control::{MutedThread, Plan, Process, YOUNG_NS, agent_state};
use profiler_common::runtime::Table;
use profiler_common::unwind::table::{Page, Slot};

use super::programs::{Programs, Shared};
use crate::model::monotonic_ns;

const BPF_NOEXIST: u64 = 1;

/// A write that fails leaves the kernel sending copies or provisional samples, which cost more but
/// lose nothing. So only the calls whose failure would lose samples report it.
pub trait MapWriter {
    /// Enters a process that was there before the agent, unless the kernel has entered it since.
    /// Gives the kernel's entry, or `None` if there is no room for one.
    fn follow(&mut self, pid: u32, process: Process) -> Option<Process>;
    /// Removes what the kernel holds of a process, if it is still this image.
    fn forget(&mut self, pid: u32, image: u64);
    /// The kernel's entry for a process.
    fn entry(&self, pid: u32) -> Option<Process>;
    /// The processes that have an entry.
    fn followed(&self) -> Vec<u32>;
    /// Gives whether the kernel took the plan.
    fn set_plan(&mut self, pid: u32, plan: Option<&Plan>) -> bool;
    fn set_muted(&mut self, tid: u32, thread: Option<MutedThread>);
    /// For the first samples of the later processes of a [`Process::program`].
    fn set_runtime(&mut self, program: u64, table: Table);
    fn runtime(&self, program: u64) -> Option<Table>;
    fn set_caught_up(&mut self, time_ns: u64);
    /// While no process has a type, only young ones are sampled.
    fn set_has_types(&mut self, has_types: bool);
    /// Gives whether the kernel took the page.
    fn set_page(&mut self, index: u32, page: &Page) -> bool;
    fn set_slot(&mut self, index: u32, slot: Slot);
}

pub struct Maps {
    processes: HashMap<MapData, u32, Shared<Process>>,
    plans: HashMap<MapData, u32, Shared<Plan>>,
    muted_threads: HashMap<MapData, u32, Shared<MutedThread>>,
    runtimes: HashMap<MapData, u64, Shared<Table>>,
    agent_state: Array<MapData, u64>,
    pages: Array<MapData, Page>,
    slots: Array<MapData, Shared<Slot>>,
}

impl Maps {
    pub fn take(programs: &mut Programs) -> Result<Self> {
        Ok(Self {
            processes: programs.take_map("PROCESSES")?,
            plans: programs.take_map("PLANS")?,
            muted_threads: programs.take_map("MUTED_THREADS")?,
            runtimes: programs.take_map("RUNTIMES")?,
            agent_state: programs.take_map("AGENT_STATE")?,
            pages: programs.take_map("TABLE_PAGES")?,
            slots: programs.take_map("TABLE_SLOTS")?,
        })
    }
}

impl MapWriter for Maps {
    fn follow(&mut self, pid: u32, process: Process) -> Option<Process> {
        let now = monotonic_ns();
        if process.provisional_until_ns > now {
            let _ = self.agent_state.set(agent_state::PROVISIONAL_UNTIL_NS, now + YOUNG_NS, 0);
        }
        let _ = self.processes.insert(pid, Shared(process), BPF_NOEXIST);
        self.entry(pid)
    }

    fn forget(&mut self, pid: u32, image: u64) {
        if self.entry(pid).is_none_or(|process| process.image == image) {
            let _ = self.processes.remove(&pid);
            let _ = self.plans.remove(&pid);
        }
    }

    fn entry(&self, pid: u32) -> Option<Process> {
        self.processes.get(&pid, 0).ok().map(|process| process.0)
    }

    fn followed(&self) -> Vec<u32> {
        self.processes.keys().map_while(Result::ok).collect()
    }

    fn set_plan(&mut self, pid: u32, plan: Option<&Plan>) -> bool {
        match plan {
            Some(plan) => self.plans.insert(pid, Shared(*plan), 0).is_ok(),
            None => {
                let _ = self.plans.remove(&pid);
                true
            }
        }
    }

    fn set_muted(&mut self, tid: u32, thread: Option<MutedThread>) {
        let _ = match thread {
            Some(thread) => self.muted_threads.insert(tid, Shared(thread), 0),
            None => self.muted_threads.remove(&tid),
        };
    }

    fn set_runtime(&mut self, program: u64, table: Table) {
        let _ = self.runtimes.insert(program, Shared(table), 0);
    }

    fn runtime(&self, program: u64) -> Option<Table> {
        self.runtimes.get(&program, 0).ok().map(|table| table.0)
    }

    fn set_caught_up(&mut self, time_ns: u64) {
        let _ = self.agent_state.set(agent_state::CAUGHT_UP_NS, time_ns, 0);
    }

    fn set_has_types(&mut self, has_types: bool) {
        let _ = self.agent_state.set(agent_state::HAS_TYPES, u64::from(has_types), 0);
    }

    fn set_page(&mut self, index: u32, page: &Page) -> bool {
        self.pages.set(index, page, 0).is_ok()
    }

    fn set_slot(&mut self, index: u32, slot: Slot) {
        let _ = self.slots.set(index, Shared(slot), 0);
    }
}
