//! Perf's side-band records: the executable mappings of every process.

use std::ffi::c_void;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings as perf;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::param::page_size;

use super::decode::until_nul;
use super::event::{DroppedMappings, Event, EventKind};
use super::mapping_shares::MappingShares;
use crate::model::CodeMapping;

/// With less room than this, a mapping with the longest path would have been dropped.
pub const LONGEST_RECORD: usize = libc::PATH_MAX as usize + 128;

/// One CPU's ring of records.
pub struct Ring {
    mapping: *mut c_void,
    pub bytes: usize,
    record: Vec<u8>,
    told_lost: u64,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Ring {}

impl Ring {
    pub fn map(event: BorrowedFd, bytes: usize) -> io::Result<Self> {
        let (anywhere, access) = (std::ptr::null_mut(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel picks the address. Mapped writable, the ring keeps unread records.
        let mapping = unsafe {
            rustix::mm::mmap(anywhere, page_size() + bytes, access, MapFlags::SHARED, event, 0)
        }?;
        Ok(Self { mapping, bytes, record: Vec::new(), told_lost: 0 })
    }

    /// How many records perf has said, in this ring, that it dropped.
    pub fn told_lost(&self) -> u64 {
        self.told_lost
    }

    /// Gives the most bytes that the ring can have held since the last call.
    pub fn drain(&mut self, shares: &mut MappingShares, events: &mut Vec<Event>) -> usize {
        let control = self.mapping.cast::<perf::perf_event_mmap_page>();
        // SAFETY: the first page is the control page, whose two positions both sides use atomically.
        let (head, tail) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*control).data_head),
                AtomicU64::from_ptr(&raw mut (*control).data_tail),
            )
        };
        let (start, end) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let mut at = start;
        while at < end {
            self.copy(at, size_of::<perf::perf_event_header>());
            let size = u16::from_ne_bytes([self.record[6], self.record[7]]).max(8);
            self.copy(at, size.into());
            events.extend(decode(&self.record, shares));
            self.told_lost += lost_in(&self.record).unwrap_or(0);
            at += u64::from(size);
        }
        tail.store(at, Ordering::Release);
        (head.load(Ordering::Acquire) - start) as usize
    }

    /// A record may wrap around the ring's end.
    fn copy(&mut self, position: u64, len: usize) {
        let start = position as usize % self.bytes;
        let before_end = len.min(self.bytes - start);
        self.record.clear();
        for (offset, len) in [(start, before_end), (0, len - before_end)] {
            // SAFETY: the bytes are in the ring, and the kernel leaves them until the tail passes.
            let bytes = unsafe {
                std::slice::from_raw_parts(self.mapping.cast::<u8>().add(page_size() + offset), len)
            };
            self.record.extend_from_slice(bytes);
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is what `map` mapped, and nothing refers to it.
        let _ = unsafe { rustix::mm::munmap(self.mapping, page_size() + self.bytes) };
    }
}

fn lost_in(record: &[u8]) -> Option<u64> {
    let count = record.get(16..)?.first_chunk().copied().map(u64::from_ne_bytes);
    count.filter(|_| record.starts_with(&perf::PERF_RECORD_LOST.to_ne_bytes()))
}

/// The layouts are those of `perf_event_open(2)`. Each record ends with its time.
fn decode(record: &[u8], shares: &mut MappingShares) -> Option<Event> {
    let (record, time) = record.split_last_chunk()?;
    let time_ns = u64::from_ne_bytes(*time);
    let u32_at = |at: usize| Some(u32::from_ne_bytes(*record.get(at..)?.first_chunk()?));
    let u64_at = |at: usize| Some(u64::from_ne_bytes(*record.get(at..)?.first_chunk()?));
    let (pid, kind) = match u32_at(0)? {
        perf::PERF_RECORD_MMAP2 => {
            // A process outside our PID namespace has the id 0.
            let (pid, start, inode) =
                (u32_at(8).filter(|pid| *pid != 0)?, u64_at(16)?, u64_at(48)?);
            let end = start.checked_add(u64_at(24)?)?;
            if !shares.admits(
                pid,
                time_ns,
                DroppedMappings { start, end, count: 1, has_files: inode != 0 },
            ) {
                return None;
            }
            let (offset, device) = (u64_at(32)?, rustix::fs::makedev(u32_at(40)?, u32_at(44)?));
            let path = until_nul(record.get(72..)?).to_vec();
            (
                pid,
                EventKind::Mapped(Box::new(CodeMapping {
                    start,
                    end,
                    offset,
                    device,
                    inode,
                    path,
                    is_moved: false,
                })),
            )
        }
        perf::PERF_RECORD_THROTTLE => (0, EventKind::Throttled),
        _ => return None,
    };
    Some(Event { time_ns, pid, image: 0, kind })
}
