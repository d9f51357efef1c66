//! A worker's look through one process's files for heaps, which it probes.

use std::fs::File;
use std::os::unix::fs::MetadataExt as _;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::allocators::Allocator;
use super::go_profile::{GoPlaces, GoProfile};
use super::samplers;
use crate::host::Host;
use crate::host::files::elf::Elf;
use crate::host::files::{FILE_TIMEOUT, FileRequest, MappedFile};
use crate::host::proc_fs::TaskStatus;
use crate::kernel::{self, AllocatorProbes, Probes};
use crate::model::CodeMapping;

const MOST_KNOWN: usize = 4096;

/// A device and an inode.
pub type FileKey = (u64, u64);

#[derive(Clone, Default)]
struct Finding {
    allocator: Option<Arc<Allocator>>,
    go: Option<Arc<GoPlaces>>,
}

#[derive(Default)]
pub struct Found {
    pub probes: Vec<(FileKey, Probes)>,
    pub go: Option<GoProfile>,
    pub has_heap: bool,
    /// An allocator has been left for later, since it may have yet to start its own sampler.
    pub is_early: bool,
}

pub struct Searcher {
    probes: Mutex<AllocatorProbes>,
    /// By [`MappedFile::id`].
    known: Mutex<FxHashMap<u64, Finding>>,
}

impl Searcher {
    pub fn new(probes: AllocatorProbes) -> Self {
        Self { probes: probes.into(), known: Mutex::default() }
    }

    /// Each file comes with when it was mapped. Those in `probed` have their probes already.
    pub fn search(
        &self,
        host: &dyn Host,
        pids: &[u32],
        files: Vec<(CodeMapping, u64)>,
        probed: &[FileKey],
        is_young: bool,
    ) -> Found {
        let mut found = Found::default();
        for (mapping, time_ns) in files {
            let file = match host.file(FileRequest { pids, mapping: &mapping, time_ns }) {
                Ok(file) => file,
                Err(FILE_TIMEOUT) => break,
                Err(_) => continue,
            };
            let Finding { allocator, go } = self.examine(&file);
            found.has_heap |= go.is_some() || (allocator.is_some() && file.on_server.is_none());
            let code_start = mapping.start.wrapping_sub(mapping.offset);
            let is_early = is_young && allocator.as_ref().is_some_and(|it| it.sampler().is_some());
            found.is_early |= is_early;
            // A probe on a file server can keep the agent from ending.
            if let Some(allocator) = allocator.filter(|_| file.on_server.is_none() && !is_early) {
                let read = |at: u64| {
                    let bytes = host.memory(pids[0], code_start.wrapping_add(at), 8)?;
                    Some(u64::from_ne_bytes(*bytes.first_chunk()?))
                };
                let period = allocator.sampler().and_then(|it| it.period(read));
                let open = file.pinned.open_as_it_is().map_err(Into::into);
                match open.and_then(|open| self.probe(pids[0], &open, &allocator, period, probed)) {
                    Ok(probes) => found.probes.extend(probes),
                    Err(_) if host.executable(pids[0]).is_none() => break,
                    Err(error) => {
                        log::warn!("process {}'s allocator is not probed: {error:#}", pids[0])
                    }
                }
            }
            found.go = found.go.or(go.map(|places| GoProfile::new(places, file, code_start)));
        }
        found
    }

    /// For a file that the process is about to map.
    pub fn foresee(&self, pid: u32, file: &File, probed: &[FileKey]) -> Option<(FileKey, Probes)> {
        let allocator = Allocator::find(&Elf::parse(file).ok()?)?;
        let will_sample = allocator.sampler().is_some() && samplers::is_asked_for();
        (!will_sample).then(|| self.probe(pid, file, &allocator, None, probed).ok()?)?
    }

    fn examine(&self, file: &MappedFile) -> Finding {
        if let Some(known) = self.known.lock().unwrap().get(&file.id) {
            return known.clone();
        }
        let finding = file.pinned.read(|open| {
            let elf = Elf::parse(open)?;
            Ok(Finding {
                allocator: Allocator::find(&elf).map(Arc::new),
                go: GoPlaces::find(&elf).map(Arc::new),
            })
        });
        let mut known = self.known.lock().unwrap();
        if known.len() == MOST_KNOWN {
            known.clear();
        }
        known.entry(file.id).or_insert(finding.unwrap_or_default()).clone()
    }

    fn probe(
        &self,
        pid: u32,
        file: &File,
        allocator: &Allocator,
        period: Option<u64>,
        probed: &[FileKey],
    ) -> Result<Option<(FileKey, Probes)>> {
        let key = file.metadata().map(|it| (it.dev(), it.ino()))?;
        if probed.contains(&key) {
            return Ok(None);
        }
        let period = period.and_then(|it| self.probes.lock().unwrap().number_of(it));
        let places = allocator.places(period, may_divert_returns(pid));
        Ok(Some((key, self.probes.lock().unwrap().attach(pid.try_into()?, file, &places)?)))
    }
}

/// From Linux 6.11 a return probe makes a system call. Until 6.14 seccomp filtered it, which ends the process.
fn may_divert_returns(pid: u32) -> bool {
    let is_filtered = || TaskStatus::of(pid, pid).is_none_or(|it| it.filters_system_calls());
    !(matches!(kernel::running_version(), Some([6, 11..14, _])) && is_filtered())
}
