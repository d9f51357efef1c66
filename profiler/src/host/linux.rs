//! The real host.

use std::sync::{Arc, Mutex};

use super::cgroups::Cgroups;
use super::files::{FileRequest, Files, MappedFile};
use super::proc_fs::{self, TaskStatus};
use super::region::{self, OpenError, Region};
use super::{Host, Survey, Task};
use crate::model::{CodeMapping, Facts, Variables, text_of};

#[derive(Default)]
pub struct Linux {
    cgroups: Mutex<Cgroups>,
    files: Files,
}

impl Host for Linux {
    fn pids(&self) -> Vec<u32> {
        proc_fs::pids()
    }

    fn tids(&self, pid: u32) -> Vec<u32> {
        proc_fs::tids(pid)
    }

    fn task(&self, pid: u32, tid: u32) -> Option<Task> {
        let status = TaskStatus::of(pid, tid)?;
        Some(Task {
            parent: status.parent()?,
            inner_tid: status.inner_tid().unwrap_or(tid),
            name: proc_fs::thread_name(pid, tid)?,
        })
    }

    fn executable(&self, pid: u32) -> Option<String> {
        proc_fs::executable(proc_fs::living_task(pid)?)
    }

    fn cgroup(&self, pid: u32, id: u64) -> Option<String> {
        let path = self.cgroups.lock().unwrap().path(id).map(str::to_owned);
        path.or_else(|| proc_fs::cgroup(pid))
    }

    fn anonymous_bytes(&self, pid: u32) -> Option<u64> {
        let of = |task| TaskStatus::of(pid, task)?.anonymous_bytes();
        of(pid).or_else(|| of(proc_fs::living_task(pid)?))
    }

    fn survey(&self, pid: u32) -> Option<Survey> {
        let stat = proc_fs::stat(pid)?;
        if stat.is_kernel_thread {
            let facts = Facts { comm: text_of(&stat.name), ..Facts::default() };
            return Some(Survey { stat, facts, environment: None, region: None });
        }
        let open =
            |at: region::Location| Some((at.address, self.region(pid, at.address, at.len).ok()?));
        Some(Survey {
            stat,
            environment: proc_fs::environment_type(pid),
            facts: proc_fs::facts(pid)?,
            region: region::find(pid).and_then(open),
        })
    }

    fn facts(&self, pid: u32) -> Option<Facts> {
        proc_fs::facts(pid)
    }

    fn variables(&self, pid: u32) -> Option<Variables> {
        Some(Variables::of(&proc_fs::environment(pid)?))
    }

    fn code_mappings(&self, pid: u32) -> Option<Vec<CodeMapping>> {
        super::moved_code::code_mappings(pid, &self.files)
    }

    fn memory(&self, pid: u32, address: u64, len: usize) -> Option<Vec<u8>> {
        proc_fs::memory(pid, address, len)
    }

    fn region(&self, pid: u32, address: u64, len: u64) -> Result<Region, OpenError> {
        Region::open(pid, address, len)
    }

    fn file(&self, request: FileRequest<'_>) -> Result<Arc<MappedFile>, &'static str> {
        self.files.open(request)
    }

    fn sweep(&self) {
        self.files.sweep();
    }
}
