//! A process's executable mappings. The kernel reports no unmapping, so a range stays until another
//! takes its place.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Backing, Content};
use crate::kernel::DroppedMappings;
use crate::model::CodeMapping;
use crate::names::{MOST_JITDUMPS, jitdump_pid};

/// JITs map their code in many pieces with guards between. Pieces this near count as one.
const MAX_GAP: u64 = 1 << 20;
/// Anonymous memory that the kernel shows as a file.
const SHARED_ANONYMOUS: [&[u8]; 3] = [b"/dev/zero", b"/anon_hugepage", b"/SYSV"];

/// A clone costs nothing until one of the two maps something. Forked children have one, and so do
/// the samples that wait for a worker.
#[derive(Clone, Default)]
pub struct AddressSpace {
    ranges: Arc<BTreeMap<u64, Range>>,
    /// When code last took the place of other code.
    pub replaced_ns: u64,
    /// When it was last known to hold every mapping, or `None` if some are missing.
    pub complete_ns: Option<u64>,
    /// When it was first filled from a list, with nothing known before, or 0.
    pub first_list_ns: u64,
    /// When its process last mapped code faster than the agent follows.
    pub flooded_ns: u64,
    /// The mappings by which runtimes announced their jitdumps. They hold no code.
    pub jitdumps: Vec<Arc<Backing>>,
}

#[derive(Clone)]
pub struct Range {
    pub start: u64,
    pub end: u64,
    /// `None` for anonymous memory.
    pub backing: Option<Arc<Backing>>,
    /// When it took the place of other code, or 0.
    pub replaced_ns: u64,
    /// What it replaced was a file, so it may soon be replaced in turn.
    pub replaced_a_file: bool,
}

impl Range {
    /// As far as its file has been opened.
    pub fn is_generated(&self) -> bool {
        self.backing.as_ref().is_none_or(|it| matches!(it.opened(), Some(Content::Generated)))
    }
}

impl AddressSpace {
    pub fn complete_at(time_ns: u64) -> Self {
        Self { complete_ns: Some(time_ns), ..Self::default() }
    }

    pub fn find(&self, address: u64) -> Option<&Range> {
        let (_, range) = self.ranges.range(..=address).next_back()?;
        (address < range.end).then_some(range)
    }

    /// A sample that was held may be older than the code that is there now.
    pub fn find_at(&self, address: u64, time_ns: u64) -> Option<&Range> {
        self.find(address).filter(|range| range.replaced_ns <= time_ns)
    }

    /// Where a file that is open would begin, going by the mapping of its code.
    pub fn code_start(&self, file_id: u64) -> Option<u64> {
        let is_meant =
            |it: &&Backing| matches!(it.opened(), Some(Content::File(file)) if file.id == file_id);
        Some(self.backings().find(is_meant)?.offset_of(0).wrapping_neg())
    }

    pub fn backings(&self) -> impl Iterator<Item = &Backing> {
        let backings = self.ranges.values().filter_map(|range| range.backing.as_deref());
        backings.filter(|backing| backing.copy_of.is_none())
    }

    pub fn range_count(&self) -> usize {
        self.ranges.len()
    }

    /// Says whether the mapping took the place of other code.
    pub fn map(&mut self, mapping: CodeMapping, time_ns: u64) -> bool {
        let (start, end) = (mapping.start, mapping.end);
        let is_file = match mapping.inode {
            0 => mapping.path == b"[vdso]",
            _ => !SHARED_ANONYMOUS.iter().any(|name| mapping.path.starts_with(name)),
        };
        let is_known = |range: &Range| range.backing.is_none() && end <= range.end;
        if start >= end || (!is_file && self.find(start).is_some_and(is_known)) {
            return false;
        }
        // It may be a copy of the code that was here, which only the whole list can tell.
        let is_other_file = |range: &Range| {
            range.backing.as_ref().is_some_and(|it| it.mapping.inode != mapping.inode)
        };
        if is_file && mapping.is_scratch() && self.find(start).is_some_and(is_other_file) {
            self.complete_ns = None;
        }
        let copy_of = if is_file { None } else { self.original_for(start) };
        let mapping = copy_of.as_ref().map_or(mapping, |original| original.mapping.clone());
        let is_file = is_file || copy_of.is_some();
        let backing = is_file.then(|| Arc::new(Backing::new(mapping, time_ns, copy_of)));
        if let Some(dump) = backing.as_ref().filter(|it| jitdump_pid(it.path()).is_some()) {
            self.jitdumps.retain(|known| known.mapping.inode != dump.mapping.inode);
            self.jitdumps.insert(0, dump.clone());
            self.jitdumps.truncate(MOST_JITDUMPS);
            return false;
        }
        let mut new = Range { start, end, backing, replaced_ns: 0, replaced_a_file: false };
        let mut replaces = false;
        for old in self.cut_out(start, end) {
            let is_same = match (&old.backing, &new.backing) {
                (Some(old), Some(new)) => old.is_same_code(new),
                (old, new) => old.is_none() && new.is_none(),
            };
            replaces |= !is_same;
            new.replaced_a_file |=
                if is_same { old.replaced_a_file } else { old.backing.is_some() };
            new.replaced_ns = new.replaced_ns.max(if is_same { old.replaced_ns } else { time_ns });
            // A file that is open stays open, though its path may have gone.
            let is_open = |it: &Arc<Backing>| it.opened().is_some() && it.copy_of.is_none();
            if is_same && old.backing.as_ref().is_some_and(is_open) {
                new.backing = old.backing;
            }
        }
        self.replaced_ns = self.replaced_ns.max(new.replaced_ns);
        if !is_file {
            self.absorb_neighbours(&mut new);
        }
        Arc::make_mut(&mut self.ranges).insert(new.start, new);
        replaces
    }

    /// Adds what `/proc` listed at `read_ns`, except where later events have told otherwise. Says
    /// whether any of it took the place of other code.
    pub fn merge(&mut self, mappings: Vec<CodeMapping>, read_ns: u64) -> bool {
        let is_newer = |range: &Range| {
            range.replaced_ns.max(range.backing.as_ref().map_or(0, |it| it.mapped_ns)) > read_ns
        };
        if self.ranges.is_empty() {
            self.first_list_ns = read_ns;
        }
        let mut replaces = false;
        for mut mapping in mappings {
            // On overlayfs, `/proc` and perf's records disagree about the device. And `/proc` gives
            // the path that the file has now, with any line end escaped.
            if let Some(known) = self.find(mapping.start).and_then(|range| range.backing.as_ref())
                && known.mapping.inode == mapping.inode
                && (known.mapping.device == mapping.device || known.path() == mapping.plain_path())
            {
                (mapping.device, mapping.path) = (known.mapping.device, known.mapping.path.clone());
            }
            if self.overlapping(mapping.start, mapping.end).any(is_newer) {
                continue;
            }
            // A copy has been there since its memory was mapped, however late the list was read.
            let holder =
                self.find(mapping.start).filter(|it| mapping.is_moved && mapping.end <= it.end);
            let since_ns = holder.map(|it| it.replaced_ns).filter(|it| *it != 0);
            replaces |= self.map(mapping, since_ns.unwrap_or(read_ns));
        }
        self.complete_ns = Some(read_ns).filter(|_| self.flooded_ns < read_ns);
        replaces
    }

    /// Forgets the code that mappings which were not followed may have replaced, since a wrong name
    /// is worse than none. Says whether there was any.
    pub fn forget(&mut self, dropped: &DroppedMappings, time_ns: u64) -> bool {
        (self.complete_ns, self.flooded_ns) = (None, time_ns);
        let (start, end) = (dropped.start, dropped.end);
        let doubtful =
            self.overlapping(start, end).filter(|it| dropped.has_files || it.backing.is_some());
        let doubtful: Vec<_> = doubtful.map(|it| (it.start.max(start), it.end.min(end))).collect();
        for &(start, end) in &doubtful {
            self.cut_out(start, end);
            self.replaced_ns = time_ns;
        }
        !doubtful.is_empty()
    }

    fn overlapping(&self, start: u64, end: u64) -> impl Iterator<Item = &Range> {
        let before_end = self.ranges.range(..end).rev().map(|(_, range)| range);
        before_end.take_while(move |range| range.end > start)
    }

    /// The file whose code was at `start`, or breaks off just there.
    fn original_for(&self, start: u64) -> Option<Arc<Backing>> {
        let range = self.find(start).or_else(|| self.find(start.checked_sub(1)?))?;
        let is_file = |it: &&Arc<Backing>| !matches!(it.opened(), Some(Content::Generated));
        let backing = range.backing.as_ref().filter(is_file)?;
        let original = backing.copy_of.as_ref().unwrap_or(backing);
        (original.mapping.inode != 0).then(|| original.clone())
    }

    /// Frees the addresses, and gives the ranges that held some of them.
    fn cut_out(&mut self, start: u64, end: u64) -> Vec<Range> {
        let overlapping: Vec<Range> = self.overlapping(start, end).cloned().collect();
        let ranges = Arc::make_mut(&mut self.ranges);
        for old in &overlapping {
            ranges.remove(&old.start);
            if old.start < start {
                ranges.insert(old.start, Range { end: start, ..old.clone() });
            }
            if end < old.end {
                ranges.insert(end, Range { start: end, ..old.clone() });
            }
        }
        overlapping
    }

    fn absorb_neighbours(&mut self, new: &mut Range) {
        let ranges = Arc::make_mut(&mut self.ranges);
        let below =
            ranges.range(..new.start).next_back().filter(|(_, it)| new.start - it.end <= MAX_GAP);
        let above = ranges.range(new.end..).next().filter(|(_, it)| it.start - new.end <= MAX_GAP);
        // Merging would pass a neighbour's time of replacement on to code that was never replaced.
        let is_alike =
            |range: &Range| range.backing.is_none() && range.replaced_ns == new.replaced_ns;
        let starts = [below, above]
            .map(|side| side.filter(|(_, range)| is_alike(range)).map(|(start, _)| *start));
        for old in starts.into_iter().flatten().filter_map(|start| ranges.remove(&start)) {
            (new.start, new.end) = (new.start.min(old.start), new.end.max(old.end));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapping(start: u64, end: u64, inode: u64) -> CodeMapping {
        CodeMapping {
            start,
            end,
            inode,
            path: format!("/{inode}").into(),
            ..CodeMapping::default()
        }
    }

    fn place(space: &AddressSpace, address: u64) -> Option<(&[u8], u64, u64)> {
        let range = space.find(address)?;
        let backing = range.backing.as_ref()?;
        Some((backing.path(), backing.offset_of(address), range.replaced_ns))
    }

    #[test]
    fn a_mapping_in_the_middle_of_another_leaves_both_ends() {
        let mut space = AddressSpace::default();
        assert!(!space.map(mapping(0x1000, 0x9000, 1), 10));
        let parents = space.clone();
        assert!(space.map(mapping(0x3000, 0x4000, 2), 20));
        assert_eq!(place(&space, 0x2fff), Some((&b"/1"[..], 0x1fff, 0)));
        assert_eq!(place(&space, 0x3000), Some((&b"/2"[..], 0, 20)));
        assert_eq!(place(&space, 0x4000), Some((&b"/1"[..], 0x3000, 0)));
        assert_eq!(place(&space, 0x9000), None);
        assert_eq!(place(&parents, 0x3000), Some((&b"/1"[..], 0x2000, 0)));
    }

    #[test]
    fn the_same_code_mapped_again_replaces_nothing() {
        let mut space = AddressSpace::default();
        space.map(mapping(0x1000, 0x9000, 1), 10);
        assert!(!space.map(CodeMapping { offset: 0x1000, ..mapping(0x2000, 0x3000, 1) }, 20));
        assert!(space.map(mapping(0x2000, 0x3000, 1), 30), "the same file at another offset");
    }

    #[test]
    fn a_late_listing_does_not_undo_a_later_mapping() {
        let mut space = AddressSpace::default();
        space.map(mapping(0x1000, 0x2000, 2), 20);
        assert!(!space.merge(vec![mapping(0x1000, 0x2000, 1), mapping(0x5000, 0x6000, 3)], 10));
        assert_eq!(place(&space, 0x1000), Some((&b"/2"[..], 0, 0)));
        assert_eq!(place(&space, 0x5000), Some((&b"/3"[..], 0, 0)));
    }

    #[test]
    fn moved_code_is_known_from_its_move_and_not_from_the_listing() {
        let mut space = AddressSpace::default();
        space.map(mapping(0x1000, 0x2000, 1), 10);
        let copy =
            CodeMapping { path: b"/memfd:huge (deleted)".into(), ..mapping(0x1000, 0x2000, 2) };
        space.map(copy, 20);
        space.merge(vec![CodeMapping { is_moved: true, ..mapping(0x1000, 0x2000, 1) }], 50);
        assert_eq!(place(&space, 0x1000), Some((&b"/1"[..], 0, 20)));
    }

    #[test]
    fn a_listing_that_spells_a_files_path_otherwise_replaces_nothing() {
        let mut space = AddressSpace::default();
        space.map(mapping(0x1000, 0x2000, 1), 10);
        let renamed = CodeMapping { path: b"/new\\012name".into(), ..mapping(0x1000, 0x2000, 1) };
        assert!(!space.merge(vec![renamed], 20));
    }

    #[test]
    fn dropped_mappings_take_away_only_the_code_that_they_may_have_replaced() {
        let mut space = AddressSpace::complete_at(1);
        space.map(mapping(0x1000, 0x9000, 1), 10);
        let dropped = DroppedMappings { start: 0x3000, end: 0x5000, count: 2, has_files: true };
        assert!(space.forget(&dropped, 20));
        let known = [0x2fff, 0x3000, 0x4fff, 0x5000].map(|at| space.find(at).is_some());
        assert_eq!((known, space.complete_ns), ([true, false, false, true], None));
    }

    #[test]
    fn near_pieces_of_generated_code_are_one_range() {
        let mut space = AddressSpace::default();
        for piece in [0, 2, 1, 1000] {
            space.map(mapping(piece << 18, (piece << 18) + 0x1000, 0), 10);
        }
        assert_eq!(space.range_count(), 2);
        assert_eq!(space.find(0).unwrap().end, (2 << 18) + 0x1000);
    }
}
