//! A read-only mapping of a file that someone else writes, made safe to read.
//!
//! The seals keep the file's length and forbid punching holes, so a page that exists stays. Reading
//! a hole would allocate it at the reader's expense, or raise `SIGBUS` where memory is short. So a
//! page is read only once it is known to exist, and a hole reads as zeros.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use profiler_common::region::layout::{PAGE, SIZE, WORD};
use profiler_common::region::word::Source;
use rustix::fs::{SealFlags, fcntl_get_seals, fstatfs};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};

use super::OpenError;

/// A page that is swapped out looks like a hole, so this many are fetched all the same.
pub(super) const MAX_FETCHED_PAGES: u32 = 64;

#[derive(Debug)]
pub(super) struct Mapping {
    address: usize,
    /// The file's length, as far as it is mapped.
    len: usize,
    page_bits: u32,
    /// A bit for each page that is known to exist.
    present: Box<[AtomicU64]>,
    fetches_left: AtomicU32,
}

impl Mapping {
    pub fn new(file: &File) -> Result<Self, OpenError> {
        let needed = SealFlags::SHRINK | SealFlags::FUTURE_WRITE;
        let is_sealed = fcntl_get_seals(file).is_ok_and(|seals| seals.contains(needed));
        // A memfd of huge pages can have seals too.
        if !is_sealed || fstatfs(file).map_err(io::Error::from)?.f_type != libc::TMPFS_MAGIC {
            return Err(OpenError::NotSealed);
        }
        let len = (file.metadata()?.len() as usize).min(SIZE) / PAGE * PAGE;
        if len == 0 {
            return Err(OpenError::NotSealed);
        }
        // SAFETY: the kernel chooses the address, so no memory of ours is replaced.
        let start =
            unsafe { mmap(std::ptr::null_mut(), len, ProtFlags::READ, MapFlags::SHARED, file, 0) };
        let start = start.map_err(io::Error::from)?;
        for advice in [Advice::LinuxDontFork, Advice::LinuxDontDump, Advice::LinuxNoHugepage] {
            // SAFETY: the range is our mapping, and none of these changes its contents.
            let _ = unsafe { madvise(start, len, advice) };
        }
        // NUMA balancing unmaps pages for a while, in which the kernel programs cannot read them. It
        // leaves a file alone that has a policy, and this one is the default in all else.
        // SAFETY: the range is our mapping, and this policy takes no list of nodes.
        unsafe {
            libc::syscall(libc::SYS_mbind, start, len, libc::MPOL_LOCAL, 0usize, 0usize, 0u32)
        };
        Ok(Self {
            address: start.expose_provenance(),
            len,
            page_bits: rustix::param::page_size().ilog2(),
            present: (0..(len / PAGE).div_ceil(64)).map(|_| AtomicU64::new(0)).collect(),
            fetches_left: AtomicU32::new(MAX_FETCHED_PAGES),
        })
    }

    pub fn is_complete(&self) -> bool {
        self.len == SIZE
    }

    /// The words from a byte offset on.
    pub fn from(&self, offset: usize) -> Words<'_> {
        Words { mapping: self, first: offset / WORD, last_hole: std::cell::Cell::new(usize::MAX) }
    }

    fn pointer(&self, offset: usize) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.address + offset)
    }

    #[inline]
    fn is_known_present(&self, page: usize) -> bool {
        self.present[page / 64].load(Relaxed) & 1 << (page % 64) != 0
    }

    #[cold]
    fn probe(&self, page: usize) -> bool {
        let start = self.pointer(page << self.page_bits);
        let mut resident = 0;
        // SAFETY: the page is in our mapping, and the answer for one page is one byte.
        let mut exists =
            unsafe { libc::mincore(start, PAGE, &mut resident) } == 0 && resident & 1 != 0;
        if !exists && self.fetches_left.try_update(Relaxed, Relaxed, |n| n.checked_sub(1)).is_ok() {
            // SAFETY: as above. This fails where a load would raise a signal.
            exists = unsafe { madvise(start, PAGE, Advice::LinuxPopulateRead) }.is_ok();
        }
        self.present[page / 64].fetch_or(u64::from(exists) << (page % 64), Relaxed);
        exists
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is our mapping, and nothing borrows from it any more.
        let _ = unsafe { munmap(self.pointer(0), self.len) };
    }
}

/// A view for one short operation.
pub(super) struct Words<'a> {
    mapping: &'a Mapping,
    first: usize,
    /// A run of reads from a hole makes one system call.
    last_hole: std::cell::Cell<usize>,
}

impl Source for Words<'_> {
    #[inline]
    fn read(&self, index: usize) -> u64 {
        let offset = (self.first + index) * WORD;
        let (mapping, page) = (self.mapping, offset >> self.mapping.page_bits);
        if offset >= mapping.len {
            return 0;
        }
        if !mapping.is_known_present(page) && (self.last_hole.get() == page || !mapping.probe(page))
        {
            self.last_hole.set(page);
            return 0;
        }
        // SAFETY: the word is aligned, and in a page that exists. A relaxed load is the one atomic
        // operation that is allowed on read-only memory.
        let word = unsafe { &*mapping.pointer(offset).cast::<AtomicU64>() }.load(Relaxed);
        fence(Acquire);
        word
    }
}
