//! Code that a program has copied to other memory at the same address, as it does to get huge pages.
//!
//! The list of mappings then has a gap where the file's code was. The file's other segments are
//! still beside that gap, and its program headers say what belongs in it.

use std::cmp::Reverse;
use std::ops::Range;
use std::os::unix::fs::FileExt as _;
use std::sync::Arc;

use object::LittleEndian as Le;
use object::elf::{PF_X, PT_LOAD};
use rustc_hash::FxHashMap;

use super::files::elf::Elf;
use super::files::{FileRequest, Files, MappedFile};
use super::proc_fs::{self, MapsFile};
use crate::model::{CodeMapping, monotonic_ns};

/// How many files are looked into for one process. Generated code has neighbours too.
const MOST_NEIGHBOURS: usize = 64;
/// So much is compared in each of three places. One may differ, for a breakpoint or a patch.
const COMPARED_BYTES: u64 = 64;

/// A mapped file, and where its code would be in the process.
struct Neighbour {
    file: Arc<MappedFile>,
    code: Vec<CodeMapping>,
}

/// The executable mappings, with moved code listed as its file's.
pub fn code_mappings(pid: u32, files: &Files) -> Option<Vec<CodeMapping>> {
    let maps = MapsFile::of(proc_fs::living_task(pid)?)?;
    let lines = maps.lines().filter(|line| line.inode != 0 || line.access.contains('x'));
    let all: Vec<_> = lines.map(|line| (line.access.contains('x'), line.to_mapping())).collect();
    // A deleted file that a loader mapped has several segments, one after another.
    let is_loaded = |&at: &usize| {
        let mapping = &all[at].1;
        let mut beside = [at.wrapping_sub(1), at + 1].into_iter().filter_map(|at| all.get(at));
        let mut is_alone =
            || !beside.any(|(_, it)| (it.device, it.inode) == (mapping.device, mapping.inode));
        mapping.inode != 0 && !(mapping.is_scratch() && is_alone())
    };
    let loaded: Vec<usize> = (0..all.len()).filter(is_loaded).collect();

    let (mut neighbours, mut code) = (FxHashMap::default(), Vec::new());
    for (at, (_, mapping)) in all.iter().enumerate().filter(|(_, (is_code, _))| *is_code) {
        let mut moved = Vec::new();
        if let Err(next) = loaded.binary_search(&at)
            && !mapping.path.starts_with(b"[v")
        {
            for &side in [next.wrapping_sub(1), next].iter().filter_map(|&side| loaded.get(side)) {
                if neighbours.len() < MOST_NEIGHBOURS {
                    neighbours
                        .entry(side)
                        .or_insert_with(|| Neighbour::of(pid, &all[side].1, files));
                }
                if moved.is_empty()
                    && let Some(Some(neighbour)) = neighbours.get(&side)
                {
                    moved = neighbour.copies_in(pid, mapping);
                }
            }
        }
        let mut from = mapping.start;
        for piece in moved {
            code.extend(part_of(mapping, from..piece.start));
            from = piece.end;
            code.push(piece);
        }
        code.extend(part_of(mapping, from..mapping.end));
    }
    (!code.is_empty()).then_some(code)
}

fn part_of(mapping: &CodeMapping, within: Range<u64>) -> Option<CodeMapping> {
    let (start, end) = (mapping.start.max(within.start), mapping.end.min(within.end));
    let offset = mapping.offset.wrapping_add(start - mapping.start);
    (start < end).then(|| CodeMapping { start, end, offset, ..mapping.clone() })
}

impl Neighbour {
    fn of(pid: u32, mapping: &CodeMapping, files: &Files) -> Option<Self> {
        let file =
            files.open(FileRequest { pids: &[pid], mapping, time_ns: monotonic_ns() }).ok()?;
        let page = rustix::param::page_size() as u64;
        let read = |open: &_| {
            let elf = Elf::parse(open)?;
            // Each segment as the loader maps it, if the file were at address 0.
            let segments = elf.programs(PT_LOAD).take(16).map(|load| {
                let (address, size) = (load.p_vaddr.get(Le), load.p_filesz.get(Le));
                let (start, offset) = (address & !(page - 1), load.p_offset.get(Le) & !(page - 1));
                let end = address.wrapping_add(size).wrapping_add(page - 1) & !(page - 1);
                (
                    load.p_flags.get(Le) & PF_X != 0,
                    CodeMapping { start, end, offset, ..mapping.clone() },
                )
            });
            Ok(segments.collect::<Vec<_>>())
        };
        let segments = file.pinned.read(read).ok()?;
        // Segments can share a page of the file, so more than one may be what is mapped here.
        let shifts = segments.iter().filter_map(|(_, it)| {
            let within = mapping
                .offset
                .checked_sub(it.offset)
                .filter(|&at| at < it.end.wrapping_sub(it.start))?;
            Some(mapping.start.wrapping_sub(it.start).wrapping_sub(within))
        });
        let shifted = |shift: u64| {
            segments.iter().filter(|(is_code, _)| *is_code).map(move |(_, it)| CodeMapping {
                start: it.start.wrapping_add(shift),
                end: it.end.wrapping_add(shift),
                is_moved: true,
                ..it.clone()
            })
        };
        Some(Self { code: shifts.flat_map(shifted).collect(), file })
    }

    /// The parts of `mapping` that hold the file's code, in order.
    fn copies_in(&self, pid: u32, mapping: &CodeMapping) -> Vec<CodeMapping> {
        let parts = self.code.iter().filter_map(|code| part_of(code, mapping.start..mapping.end));
        let mut parts: Vec<_> = parts.map(|part| (self.equal_places(pid, &part), part)).collect();
        parts.sort_by_key(|(equal, _)| Reverse(*equal));
        let mut copies = Vec::<CodeMapping>::new();
        for (_, part) in parts.into_iter().filter(|(equal, _)| *equal >= 2) {
            if copies.iter().all(|copy| copy.end <= part.start || part.end <= copy.start) {
                copies.push(part);
            }
        }
        copies.sort_by_key(|copy| copy.start);
        copies
    }

    fn equal_places(&self, pid: u32, part: &CodeMapping) -> usize {
        let size = (part.end - part.start).min(self.file.pinned.size().saturating_sub(part.offset));
        let is_equal = |at: &u64| {
            let mut bytes = vec![0; COMPARED_BYTES as usize];
            self.file.pinned.read(|file| file.read_exact_at(&mut bytes, part.offset + at)).is_ok()
                && proc_fs::memory(pid, part.start + at, bytes.len()) == Some(bytes)
        };
        let Some(last) = size.checked_sub(COMPARED_BYTES) else { return 0 };
        [0, last / 2, last].iter().filter(|at| is_equal(at)).count()
    }
}
