//! A process's code as a worker sees it. Whatever is here may wait for the target.

use std::fs::File;
use std::os::unix::fs::FileExt as _;
use std::sync::{Arc, OnceLock};

use profiler_common::runtime::hotspot::LeafRegisters;
use profiler_common::runtime::{Generated, jit};
use profiler_common::unwind::{Cursor, Step};

use super::generated::Reading;
use super::unwind::{Code, CodeMap, Copied};
use crate::host::Host;
use crate::host::files::{FILE_GONE, FileRequest, MappedFile};
use crate::model::monotonic_ns;
use crate::names::JitProcess;
use crate::processes::{AddressSpace, Backing, Content, Image};

/// How much of a supposed copy of a file is compared with it.
const COMPARED_BYTES: usize = 64;

/// Opens the files that one process has mapped.
pub struct Opener {
    host: Arc<dyn Host>,
    /// The process and its ancestors.
    pids: Vec<u32>,
    start_ns: u64,
    forked_from: Vec<(u32, u64)>,
}

impl Opener {
    pub fn new(host: &Arc<dyn Host>, image: &Image) -> Self {
        let (pids, forked_from) = (image.lineage.clone(), image.forked_from.clone());
        Self { host: host.clone(), pids, start_ns: image.start_ns, forked_from }
    }

    /// The error is the reason that frames should give.
    pub fn open<'a>(&self, backing: &'a Backing) -> Result<&'a Content, &'static str> {
        if let Some(outcome) = backing.opened().map(Ok).or_else(|| backing.outcome(monotonic_ns()))
        {
            return outcome;
        }
        let mapping = &backing.mapping;
        let is_in_memory =
            [&b"/memfd:"[..], b"/dev/shm/"].iter().any(|it| mapping.path.starts_with(it));
        let content = match self.file_of(backing) {
            Ok(file) if file.has_code_for(mapping) => Ok(Content::File(file)),
            Ok(_) => Ok(Content::Generated),
            // Its process has ended, but a perf map may tell what it held.
            Err(FILE_GONE) if is_in_memory => Ok(Content::Generated),
            Err(reason) => Err(reason),
        };
        backing.set_outcome(content, monotonic_ns())
    }

    fn file_of(&self, backing: &Backing) -> Result<Arc<MappedFile>, &'static str> {
        let (mapping, time_ns) = (&backing.mapping, backing.mapped_ns);
        self.host.file(FileRequest { pids: &self.pids, mapping, time_ns })
    }

    /// A supposed copy of a file is taken for one if the code around an address that has run is equal.
    fn content_at<'a>(
        &self,
        backing: &'a Backing,
        address: u64,
    ) -> Result<&'a Content, &'static str> {
        let Some(original) = backing.copy_of.as_ref().filter(|_| backing.opened().is_none()) else {
            return self.open(backing);
        };
        let (start, mut bytes) = (address & !(COMPARED_BYTES as u64 - 1), [0; COMPARED_BYTES]);
        let content = match self.open(original) {
            Ok(Content::File(file))
                if file
                    .pinned
                    .read(|it: &File| it.read_exact_at(&mut bytes, backing.offset_of(start)))
                    .is_ok()
                    && self
                        .host
                        .memory(self.pids[0], start, bytes.len())
                        .is_some_and(|it| it == bytes) =>
            {
                Content::File(file.clone())
            }
            _ => Content::Generated,
        };
        backing.set_outcome(Ok(content), monotonic_ns())
    }

    /// Makes sure that a frame can be made for each of these addresses without waiting. Says whether
    /// some are in generated code.
    pub(super) fn prepare(
        &self,
        space: &AddressSpace,
        addresses: &[u64],
        jit: &OnceLock<Arc<JitProcess>>,
    ) -> bool {
        let mut has_generated = false;
        for (range, &address) in addresses.iter().filter_map(|it| Some((space.find(*it)?, it))) {
            let content = range.backing.as_ref().map(|backing| self.content_at(backing, address));
            has_generated |= matches!(content, None | Some(Ok(Content::Generated)));
        }
        if !has_generated {
            return false;
        }
        let jit =
            jit.get_or_init(|| JitProcess::new(self.pids[0], self.start_ns, &self.forked_from));
        for dump in space.jitdumps.iter().rev() {
            jit.add_dump(dump.path(), dump.mapping.inode, || self.file_of(dump).ok());
        }
        true
    }
}

/// A process's code at the time of one sample.
pub(super) struct CodeAtTime<'a, 'b> {
    pub opener: &'a Opener,
    pub space: &'a AddressSpace,
    pub time_ns: u64,
    pub generated: &'a mut Reading<'b>,
    /// From the sample.
    pub beside_loop: Generated,
}

impl CodeMap for CodeAtTime<'_, '_> {
    fn code_at(&mut self, address: u64) -> Code {
        let Some(range) = self.space.find_at(address, self.time_ns) else { return Code::Unmapped };
        let Some(backing) = &range.backing else { return Code::Generated };
        match self.opener.content_at(backing, address) {
            Ok(Content::File(file)) => Code::File(file.clone(), backing.offset_of(address)),
            Ok(Content::Generated) => Code::Generated,
            Err(_) => Code::Unavailable,
        }
    }

    fn instructions_at(&mut self, address: u64) -> Option<u64> {
        let bytes = self.opener.host.memory(self.opener.pids[0], address, size_of::<u64>())?;
        Some(u64::from_ne_bytes(*bytes.first_chunk()?))
    }

    fn generated(&self) -> Generated {
        self.beside_loop
    }

    fn step_in_runtime(
        &mut self,
        cursor: &mut Cursor,
        stack: &mut Copied,
    ) -> Option<(Step, jit::Frame)> {
        let leaf = LeafRegisters::new(|index| stack.copy.registers.0[index]);
        self.generated.look(true);
        self.generated.step(cursor, leaf, stack)
    }
}
