//! A host for the stages' tests, on which a target can hold a question up.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};

use super::files::{FileRequest, MappedFile};
use super::proc_fs::Stat;
use super::region::{OpenError, Region};
use super::{Host, Survey, Task};
use crate::model::{CodeMapping, Facts, Variables};

#[derive(Default)]
pub struct FakeHost {
    pub processes: Mutex<BTreeMap<u32, FakeProcess>>,
    /// Slow questions about this process wait.
    stuck: Mutex<Option<u32>>,
    freed: Condvar,
}

#[derive(Clone, Default)]
pub struct FakeProcess {
    pub parent: u32,
    pub facts: Facts,
    pub mappings: Vec<CodeMapping>,
}

impl FakeHost {
    pub fn set_stuck(&self, pid: Option<u32>) {
        *self.stuck.lock().unwrap() = pid;
        self.freed.notify_all();
    }

    fn quickly(&self, pid: u32) -> Option<FakeProcess> {
        self.processes.lock().unwrap().get(&pid).cloned()
    }

    fn slowly(&self, pid: u32) -> Option<FakeProcess> {
        drop(self.freed.wait_while(self.stuck.lock().unwrap(), |stuck| *stuck == Some(pid)));
        self.quickly(pid)
    }
}

impl Host for FakeHost {
    fn pids(&self) -> Vec<u32> {
        self.processes.lock().unwrap().keys().copied().collect()
    }

    fn tids(&self, pid: u32) -> Vec<u32> {
        self.quickly(pid).map(|_| pid).into_iter().collect()
    }

    fn task(&self, pid: u32, tid: u32) -> Option<Task> {
        let process = self.quickly(pid).filter(|_| tid == pid)?;
        Some(Task { parent: process.parent, inner_tid: tid, name: process.facts.comm.into() })
    }

    fn executable(&self, pid: u32) -> Option<String> {
        Some(self.quickly(pid)?.facts.exe)
    }

    fn cgroup(&self, pid: u32, _: u64) -> Option<String> {
        Some(self.quickly(pid)?.facts.cgroup)
    }

    fn anonymous_bytes(&self, _: u32) -> Option<u64> {
        None
    }

    fn survey(&self, pid: u32) -> Option<Survey> {
        let FakeProcess { parent, facts, .. } = self.slowly(pid)?;
        let stat =
            Stat { name: facts.comm.clone().into(), parent, is_kernel_thread: false, start_ns: 1 };
        Some(Survey { stat, facts, environment: None, region: None })
    }

    fn facts(&self, pid: u32) -> Option<Facts> {
        Some(self.slowly(pid)?.facts)
    }

    fn variables(&self, pid: u32) -> Option<Variables> {
        self.slowly(pid).map(|_| Variables::default())
    }

    fn code_mappings(&self, pid: u32) -> Option<Vec<CodeMapping>> {
        Some(self.slowly(pid)?.mappings)
    }

    fn memory(&self, pid: u32, _: u64, _: usize) -> Option<Vec<u8>> {
        self.slowly(pid).and(None)
    }

    fn region(&self, pid: u32, _: u64, _: u64) -> Result<Region, OpenError> {
        self.slowly(pid);
        Err(OpenError::NotSealed)
    }

    fn file(&self, request: FileRequest<'_>) -> Result<Arc<MappedFile>, &'static str> {
        self.slowly(request.pids[0]);
        Err("file_gone")
    }

    fn sweep(&self) {}
}
