//! Inlined calls, files and lines.
//!
//! A linker that drops code keeps its DWARF, and puts a *tombstone* in the place of its addresses:
//! 0, 1, -1 or -2, or with gold the code's offset in its dropped section. In a position-independent
//! file, live code has such small addresses too. So a range counts only if it starts in a section
//! of code, and where dead code could reach, only if a live sequence of the line table agrees.

mod allowance;
mod functions;
mod line_table;
pub mod sections;
mod split;
#[cfg(test)]
mod tests;
mod units;

use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustc_hash::FxHashMap;

use self::allowance::ParseAllowance;
use self::functions::UnitFunctions;
use self::line_table::LineTable;
use self::sections::CodeRanges;
pub use self::split::SplitSearch;
use self::split::SplitUnits;
use self::units::{UnitCache, UnitPlace};
use super::debug_file::{Finder, Missing};
use crate::host::files::MappedFile;
use crate::host::files::elf::{Elf, corrupt};
use crate::model::{Line, text_of};
use crate::names::hex;

pub struct Dwarf {
    units: UnitCache,
    split: SplitUnits,
    code: CodeRanges,
    /// In order of address.
    spans: Vec<UnitSpan>,
    /// The units that addresses have been looked up in. `None` if one is damaged.
    indexes: FxHashMap<UnitPlace, Option<UnitContents>>,
    allowance: ParseAllowance,
    size: u64,
}

struct UnitSpan {
    addresses: Range<u64>,
    /// The last end among the spans up to this one.
    reach: u64,
    unit: UnitPlace,
}

struct UnitContents {
    lines: LineTable,
    functions: UnitFunctions,
}

impl Dwarf {
    pub fn load(holder: &MappedFile, finder: &Finder, budget: u64) -> io::Result<Self> {
        let mut left = budget;
        let (mut dwarf, code, link) = holder.pinned.read(|open| {
            let elf = Elf::parse(open)?;
            let link = elf.section(".gnu_debugaltlink").map(|link| elf.read(&link, 4096));
            Ok((sections::load(&elf, &mut left)?, CodeRanges::of(&elf), link.transpose()?))
        })?;
        // `dwz` moves what several files share, such as the names of inlined functions, into one.
        if let Some(link) = link {
            let end = link.iter().position(|&byte| byte == 0).ok_or_else(|| corrupt("bad link"))?;
            let shared = finder.find_shared(holder, &link[..end], &hex(&link[end + 1..]));
            let shared = shared.map_err(|missing| match missing {
                Missing::Downloading => io::ErrorKind::WouldBlock,
                _ => io::ErrorKind::NotFound,
            })?;
            let load = |open: &_| sections::load(&Elf::parse(open)?, &mut left);
            dwarf.set_sup(shared.file.pinned.read(load)?);
        }
        let mut loaded = Self {
            units: UnitCache::new(dwarf),
            split: SplitUnits::default(),
            code,
            spans: Vec::new(),
            indexes: FxHashMap::default(),
            allowance: ParseAllowance::new(budget - left),
            size: budget - left,
        };
        let found = catch_unwind(AssertUnwindSafe(|| loaded.find_spans())).ok().flatten();
        found.map(|()| loaded).ok_or_else(|| corrupt("damaged DWARF"))
    }

    /// Of the sections that are in memory.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// It has cost far more than sound DWARF does, and gives nothing more.
    pub fn is_exhausted(&self) -> bool {
        self.allowance.is_spent()
    }

    fn find_spans(&mut self) -> Option<()> {
        for place in self.units.compiled() {
            self.allowance.check()?;
            let Some(unit) = self.units.parse(place) else { continue };
            let root = unit.root().filter(|root| root.tag() != gimli::DW_TAG_partial_unit);
            let Some(root) = root else { continue };
            let ranges =
                match root.has_attr(gimli::DW_AT_high_pc) || root.has_attr(gimli::DW_AT_ranges) {
                    true => unit.live_ranges(&root, &self.code, &mut self.allowance),
                    false => LineTable::read(&unit, &self.code, &mut self.allowance)
                        .map(|it| it.ranges()),
                };
            let span = |addresses| UnitSpan { addresses, reach: 0, unit: place };
            self.spans.extend(ranges.into_iter().flatten().map(span));
        }
        self.spans.sort_by_key(|span| span.addresses.start);
        let mut reach = 0;
        for span in &mut self.spans {
            reach = span.addresses.end.max(reach);
            span.reach = reach;
        }
        self.allowance.check()
    }

    /// For each address its calls, the inlined first. A function's name may be empty.
    pub fn lines(
        &mut self,
        addresses: &[Option<u64>],
        search: &SplitSearch,
    ) -> Vec<Option<Vec<Line>>> {
        self.allowance.resume(addresses.len());
        // Neighbours are mostly in one unit, which is then parsed once.
        let mut order: Vec<_> = (0..addresses.len()).collect();
        order.sort_unstable_by_key(|&index| addresses[index]);
        let mut all = vec![None; addresses.len()];
        for index in order {
            let find = || self.lines_at(addresses[index]?, search);
            all[index] = catch_unwind(AssertUnwindSafe(find)).ok().flatten();
        }
        self.allowance.pause();
        all
    }

    fn lines_at(&mut self, address: u64, search: &SplitSearch) -> Option<Vec<Line>> {
        let before = &self.spans[..self.spans.partition_point(|it| it.addresses.start <= address)];
        let near = before.iter().rev().take_while(|span| address < span.reach);
        let holders = near.filter(|span| address < span.addresses.end);
        let units: Vec<_> = holders.map(|span| span.unit).collect();
        units.into_iter().find_map(|unit| self.lines_in(unit, address, search))
    }

    fn lines_in(
        &mut self,
        place: UnitPlace,
        address: u64,
        search: &SplitSearch,
    ) -> Option<Vec<Line>> {
        self.allowance.check()?;
        if !self.indexes.contains_key(&place) {
            let contents = self.read_unit(place, search);
            self.indexes.insert(place, contents);
        }
        let Self { units, indexes, code, allowance, .. } = self;
        let UnitContents { lines, functions } = indexes.get_mut(&place)?.as_mut()?;
        let row = lines.find(address);
        let within = match lines.is_near_dead_code(address) {
            true => Some(row.as_ref()?.sequence.clone()),
            false => None,
        };
        let calls = functions.calls_at(address, within, units, code, allowance).unwrap_or_default();
        if calls.is_empty() && row.is_none() {
            return None;
        }
        let unit = units.get(place)?;
        let mut line_of = |function, place: Option<(u64, u32)>| Line {
            function,
            file: place.and_then(|(file, _)| lines.path(&unit, file)),
            line: place.map_or(0, |(_, line)| line),
            column: 0,
        };
        // Each function is at the line from which the one before it was called.
        let (mut found, mut place) = (Vec::new(), row.map(|row| (row.file, row.line)));
        for call in calls {
            found.push(line_of(call.function, place));
            place = call.called_from;
        }
        if found.is_empty() {
            found.push(line_of("".into(), place));
        }
        Some(found)
    }

    fn read_unit(&mut self, place: UnitPlace, search: &SplitSearch) -> Option<UnitContents> {
        let unit = self.units.get(place)?;
        let lines = LineTable::read(&unit, &self.code, &mut self.allowance)?;
        let room = search.budget.saturating_sub(self.size);
        let mut left = room;
        let split = self.split.find(&unit, search, &mut left);
        self.size += room - left;
        self.allowance.grant(room - left);
        let entries = split.map_or(place, |split| self.units.add_split(place, split));
        let functions =
            UnitFunctions::read(entries, &mut self.units, &self.code, &mut self.allowance);
        Some(UnitContents { lines, functions })
    }

    /// The name of a `.dwo` file that the first of the split units needs, if it cannot be found.
    pub fn missing_split_file(&mut self, search: &SplitSearch) -> Option<String> {
        let mut units = self.spans.iter().filter_map(|span| self.units.parse(span.unit));
        let unit = units.find(|unit| unit.unit.dwo_id.is_some())?;
        let mut left = search.budget;
        let is_missing = self.split.find(&unit, search, &mut left).is_none();
        is_missing.then_some(text_of(&unit.split_name()?))
    }
}
