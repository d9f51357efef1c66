//! Everything that is read from `/proc`, `/sys` and a target's files. It uses no stage.

pub mod cgroups;
#[cfg(test)]
pub mod fake;
pub mod fetcher;
pub mod files;
pub mod kernel_symbols;
mod linux;
pub mod moved_code;
pub mod own_usage;
pub mod proc_fs;
pub mod region;

use std::sync::Arc;

use self::files::{FileRequest, MappedFile};
pub use self::linux::Linux;
use self::proc_fs::Stat;
use self::region::{OpenError, Region};
use crate::model::{CodeMapping, Facts, Variables};

/// What the stages ask about processes. Their tests give a fake.
///
/// The quick methods take no lock that a target can hold. The slow ones wait for a target until a
/// deadline, and are called only by [`crate::workers`].
pub trait Host: Send + Sync {
    /// Quick.
    fn pids(&self) -> Vec<u32>;
    /// Quick.
    fn tids(&self, pid: u32) -> Vec<u32>;
    /// Quick. `None` once the thread has gone.
    fn task(&self, pid: u32, tid: u32) -> Option<Task>;
    /// Quick. `None` once the process has let go of its memory.
    fn executable(&self, pid: u32) -> Option<String>;
    /// Quick. `id` is what the kernel programs saw.
    fn cgroup(&self, pid: u32, id: u64) -> Option<String>;
    /// Quick. `None` once the process has let go of its memory.
    fn anonymous_bytes(&self, pid: u32) -> Option<u64>;

    fn survey(&self, pid: u32) -> Option<Survey>;
    fn facts(&self, pid: u32) -> Option<Facts>;
    fn variables(&self, pid: u32) -> Option<Variables>;
    fn code_mappings(&self, pid: u32) -> Option<Vec<CodeMapping>>;
    fn memory(&self, pid: u32, address: u64, len: usize) -> Option<Vec<u8>>;
    fn region(&self, pid: u32, address: u64, len: u64) -> Result<Region, OpenError>;
    /// The error is the reason that frames in the mapping should give.
    fn file(&self, request: FileRequest<'_>) -> Result<Arc<MappedFile>, &'static str>;
    /// Lets go of the files that have not been used for a while.
    fn sweep(&self);
}

#[derive(Clone, Debug, Default)]
pub struct Task {
    /// Of its process.
    pub parent: u32,
    /// Its id in its own PID namespace.
    pub inner_tid: u32,
    pub name: Vec<u8>,
}

/// What there is to know of a process whose start was not seen.
pub struct Survey {
    pub stat: Stat,
    pub facts: Facts,
    /// `PHASEPROF_TYPE`.
    pub environment: Option<Arc<str>>,
    /// With its address in the process.
    pub region: Option<(u64, Region)>,
}
