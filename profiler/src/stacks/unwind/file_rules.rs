//! The unwind rules of one file, by file offset.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt as _;

use gimli::UnwindContext;
use profiler_common::unwind::table::SPAN_BYTES;
use profiler_common::unwind::{Memory, Rule};
use profiler_proto::Segment;
use rustc_hash::FxHashMap;

use super::debug_frame::DebugFrame;
use super::evaluate::{Caller, Lacking};
use super::go::GoRules;
use super::implied::implied_rules;
use super::questions::{CallerOf, Question, WholeFunction};
use super::rows::{Rows, fill_gap};
use crate::arch::{self, Exit, Registers};
use crate::host::files::eh_frame::EhFrame;
use crate::host::files::elf::{Elf, read_bytes};
use crate::host::files::{MappedFile, PinnedFile};
use crate::names::FrameFileFinder;

const MAX_REMEMBERED: usize = 8192;
const MAX_SPANS: usize = 16;
const LONG_ENTRY_BYTES: usize = 64 << 10;
/// In a program with more code than this, what has no tables mostly keeps frame pointers (Chromium,
/// Node's builtins). There, only the places that have no frame are looked for.
const MAX_DEDUCED_BYTES: u64 = 16 << 20;
/// Less than this between two entries is padding.
const LEAST_GAP: u64 = 16;
/// How far outside a span the ends of its functions are looked for.
const MARGIN: u64 = 32 << 10;
/// Of a function whose instructions are traced to check its table.
const MAX_TRACED_BYTES: u64 = 64 << 10;

/// Less code than this is not searched for its way out.
const LEAST_KERNEL_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub struct Place {
    pub rule: Rule,
    /// The instructions from here on, where no table covers them.
    pub code: Option<[u8; 21]>,
}

#[derive(Default)]
pub struct FileRules {
    segments: Vec<Segment>,
    eh_frame: Option<EhFrame>,
    go: Option<GoRules>,
    debug_frame: Option<DebugFrame>,
    /// For code that linkers and C libraries leave without entries. In order of address.
    implied: Vec<(Range<u64>, Rule)>,
    context: UnwindContext<usize>,
    places: FxHashMap<u64, Place>,
    traced: FxHashMap<u64, Option<Rule>>,
    exits: FxHashMap<u64, Option<Exit>>,
    call_ends: FxHashMap<u64, bool>,
    /// The latest spans that were made for one place, by their start.
    spans: Vec<(u64, Rows)>,
    /// An entry is read from its start, so these are not read again for each place.
    has_long_entries: bool,
}

impl FileRules {
    /// A file that is corrupt, or no ELF file at all, has no rules.
    pub fn open(file: &PinnedFile) -> io::Result<Self> {
        file.read(|file| {
            let Ok(elf) = Elf::parse(file) else { return Ok(Self::default()) };
            let go = GoRules::open(&elf);
            Ok(Self {
                debug_frame: go.is_none().then(|| DebugFrame::open(&elf)).flatten(),
                go,
                segments: elf.executable_segments(),
                eh_frame: EhFrame::open(&elf).ok().flatten(),
                implied: implied_rules(&elf),
                ..Self::default()
            })
        })
    }

    /// As [`Self::open`], with the `.debug_frame` that stripping has moved to a debug file.
    pub fn open_with_debug_file(file: &MappedFile, finder: &FrameFileFinder) -> io::Result<Self> {
        let mut rules = Self::open(&file.pinned)?;
        if rules.go.is_none() && rules.debug_frame.is_none() && !rules.segments.is_empty() {
            let read = |file: &File| Ok(DebugFrame::open(&Elf::parse(file)?));
            rules.debug_frame = finder.find(file).and_then(|it| it.pinned.read(read).ok()?);
        }
        Ok(rules)
    }

    pub fn memory(&self) -> usize {
        let checked =
            (self.traced.capacity() + self.call_ends.capacity() + 3 * self.exits.capacity())
                * size_of::<[u64; 2]>();
        let places = self.places.capacity() * size_of::<(u64, Place)>() + checked;
        let debug_frame = self.debug_frame.as_ref().map_or(0, DebugFrame::memory);
        let spans: usize = self.spans.iter().map(|(_, rows)| size_of_val(&rows.0[..])).sum();
        let eh_frame = self.eh_frame.as_ref().map_or(0, EhFrame::memory);
        size_of::<Self>() + places + spans + debug_frame + eh_frame
    }

    /// Gives up what is quick to read again.
    pub fn slim(&mut self) {
        if let Some(eh_frame) = self.eh_frame.as_mut().filter(|_| !self.has_long_entries) {
            eh_frame.forget_above(0);
        }
    }

    fn deduces(&self) -> bool {
        let code_bytes = self.segments.iter().fold(0, |sum, it| it.size.saturating_add(sum));
        self.go.is_none() && code_bytes <= MAX_DEDUCED_BYTES
    }

    /// The first row starts at `offsets.start`. Gaps in the tables have deduced rules.
    pub fn rows(&mut self, file: &PinnedFile, offsets: Range<u64>) -> io::Result<Rows> {
        let is_wanted = |start: u64| offsets == (start..start + SPAN_BYTES);
        if let Some((_, rows)) = self.spans.iter().find(|(start, _)| is_wanted(*start)) {
            return Ok(rows.clone());
        }
        let tabled = self.tabled_rows(file, offsets.clone())?;
        if let Some(eh_frame) = self.eh_frame.as_mut().filter(|_| !self.has_long_entries) {
            eh_frame.forget_if_large();
        }
        if self.go.is_some() {
            return Ok(tabled);
        }
        file.read(|file| {
            let mut rows = Rows::default();
            let ends = tabled.0.iter().skip(1).map(|(from, _)| *from).chain([offsets.end]);
            for (&(from, rule), until) in tabled.0.iter().zip(ends) {
                rows.set(from, rule);
                let before = if from == offsets.start { MARGIN } else { 0 };
                let after = if until == offsets.end { MARGIN } else { 0 };
                if rule == Rule::UNCOVERED && until - from + before + after >= LEAST_GAP {
                    let seen = from.saturating_sub(before)..until.saturating_add(after);
                    self.deduce(file, from..until, seen, &mut rows);
                }
            }
            Ok(rows)
        })
    }

    /// Adds rows for the code in `gap`, from the instructions in `seen`.
    fn deduce(&self, file: &File, gap: Range<u64>, seen: Range<u64>, rows: &mut Rows) {
        for segment in &self.segments {
            let within = |range: &Range<u64>| {
                range.start.max(segment.offset)
                    ..range.end.min(segment.offset.saturating_add(segment.size))
            };
            let (part, seen) = (within(&gap), within(&seen));
            if !part.is_empty()
                && let Ok(code) = read_bytes(file, seen.start, (seen.end - seen.start) as usize)
            {
                let in_gap =
                    &code[(part.start - seen.start) as usize..(part.end - seen.start) as usize];
                let rules = match self.deduces() || !arch::may_keep_frames(in_gap) {
                    true => with_exits(arch::deduce_rules(&code), &code).into_iter(),
                    false => arch::frameless_rules(&code, seen.start).into_iter(),
                };
                for (at, rule) in rules.take_while(|(at, _)| seen.start + at < part.end) {
                    rows.set(part.start.max(seen.start + at), rule);
                }
                if part.end < gap.end {
                    rows.set(part.end, Rule::UNCOVERED);
                }
            }
        }
    }

    fn rule_by_span(&mut self, file: &PinnedFile, offset: u64) -> io::Result<Rule> {
        let start = offset / SPAN_BYTES * SPAN_BYTES;
        if let Some((_, rows)) = self.spans.iter().find(|(known, _)| *known == start) {
            return Ok(rows.rule_at(offset));
        }
        let rows = self.rows(file, start..start.saturating_add(SPAN_BYTES))?;
        let rule = rows.rule_at(offset);
        self.spans.truncate(MAX_SPANS - 1);
        self.spans.insert(0, (start, rows));
        Ok(rule)
    }

    pub(super) fn tabled_rows(
        &mut self,
        file: &PinnedFile,
        offsets: Range<u64>,
    ) -> io::Result<Rows> {
        let mut rows = Rows(vec![(offsets.start, Rule::UNCOVERED)]);
        for Segment { offset, address, size } in self.segments.clone() {
            let part = offsets.start.max(offset)..offsets.end.min(offset.saturating_add(size));
            if part.is_empty() || address.checked_add(size).is_none() {
                continue;
            }
            let addresses = address + (part.start - offset)..address + (part.end - offset);
            for (start, rule) in self.rows_by_address(file, addresses)?.0 {
                rows.set(offset + (start - address), rule);
            }
            if part.end < offsets.end {
                rows.set(part.end, Rule::UNCOVERED);
            }
        }
        Ok(rows)
    }

    /// For what `.eh_frame` leaves out. In order of address.
    fn other_rules(
        &self,
        file: &PinnedFile,
        wanted: &Range<u64>,
    ) -> io::Result<Vec<(Range<u64>, Rule)>> {
        let mut rules = self.implied.clone();
        if let Some(go) = &self.go {
            rules.extend(file.read(|file| Ok(go.rules(file, wanted.clone())))?);
        }
        rules.extend(self.debug_frame.iter().flat_map(|frames| frames.rules(wanted.clone())));
        rules.sort_by_key(|(range, _)| range.start);
        Ok(rules)
    }

    fn rows_by_address(&mut self, file: &PinnedFile, wanted: Range<u64>) -> io::Result<Rows> {
        let others = self.other_rules(file, &wanted)?;
        let mut rows = Rows::default();
        let mut set = |from: u64, rule| {
            if from < wanted.end {
                rows.set(from.max(wanted.start), rule);
            }
        };
        let mut covered_until = wanted.start;
        if let Some(eh_frame) = &mut self.eh_frame {
            eh_frame.visit(file, wanted.clone(), |section, bases, entry| {
                fill_gap(&others, covered_until..entry.initial_address(), &mut set);
                self.has_long_entries |=
                    entry.entry_len() + entry.cie().entry_len() > LONG_ENTRY_BYTES;
                let mut reached = entry.initial_address();
                if let Ok(mut table) = entry.rows(section, bases, &mut self.context) {
                    while let Ok(Some(row)) = table.next_row() {
                        if row.end_address() > wanted.start {
                            set(row.start_address(), arch::compact(section, entry, row));
                        }
                        reached = row.end_address();
                        if reached >= wanted.end {
                            break;
                        }
                    }
                }
                if reached < entry.end_address() {
                    // The rest is damaged or beyond gimli, which the agent's walk will report.
                    set(reached, Rule::ODD);
                }
                covered_until = covered_until.max(entry.end_address());
            })?;
        }
        fill_gap(&others, covered_until..wanted.end, &mut set);
        Ok(rows)
    }

    pub fn place(&mut self, file: &PinnedFile, offset: u64) -> io::Result<Place> {
        if let Some(place) = self.places.get(&offset) {
            return Ok(*place);
        }
        let mut rule = Rule::UNCOVERED;
        if !self.has_long_entries {
            rule = self.tabled_rows(file, offset..offset.saturating_add(1))?.rule_at(offset);
        }
        // Rules are deduced a span at a time, so that the kernel's walk and the agent's agree.
        let is_deduced = rule == Rule::UNCOVERED
            // In a large program, whatever makes a call has a frame.
            && (self.deduces() || (self.go.is_none() && !self.ends_call(file, offset)));
        if (is_deduced || self.has_long_entries) && offset < file.size() {
            rule = self.rule_by_span(file, offset)?;
        }
        let mut code = [0; 21];
        let has_code =
            rule == Rule::UNCOVERED && file.read(|file| file.read_at(&mut code, offset)).is_ok();
        Ok(remember(&mut self.places, offset, Place { rule, code: has_code.then_some(code) }))
    }

    fn address_of(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let within = offset.checked_sub(segment.offset).filter(|at| *at < segment.size)?;
            segment.address.checked_add(within).filter(|address| *address < u64::MAX)
        })
    }

    /// Asks the entry that covers `offset`, if a table of DWARF's has one.
    fn ask<Q: Question>(
        &mut self,
        file: &PinnedFile,
        offset: u64,
        mut question: Q,
    ) -> Option<Q::Answer> {
        let address = self.address_of(offset)?;
        let (place, context, mut answer) = (address..address + 1, &mut self.context, None);
        if let Some(frames) = &mut self.eh_frame {
            let visit = frames.visit(file, place.clone(), |section, bases, entry| {
                if entry.contains(address) {
                    answer = Some(question.answer(section, bases, entry, context, address));
                }
            });
            visit.ok()?;
        }
        if let Some(frames) = self.debug_frame.as_ref().filter(|_| answer.is_none()) {
            frames.visit(place, |section, bases, entry| {
                if entry.contains(address) {
                    answer = Some(question.answer(section, bases, entry, context, address));
                }
            });
        }
        answer
    }

    /// Steps by the entry itself and not by a row, with every register. `None` if there is no entry.
    pub fn evaluate(
        &mut self,
        file: &PinnedFile,
        offset: u64,
        registers: &Registers,
        memory: &mut impl Memory,
    ) -> Option<Result<Caller, Lacking>> {
        self.ask(file, offset, CallerOf { registers, memory })
    }

    /// What a function's instructions say at `offset`, whatever its entry says there.
    pub fn traced(&mut self, file: &PinnedFile, offset: u64) -> Option<Rule> {
        if let Some(rule) = self.traced.get(&offset) {
            return *rule;
        }
        let function = self.ask(file, offset, WholeFunction).flatten();
        let rule =
            function.filter(|(_, len)| *len <= MAX_TRACED_BYTES).and_then(|(within, len)| {
                let start = offset.checked_sub(within)?;
                arch::trace_rule(
                    &file.read(|file| read_bytes(file, start, len as usize)).ok()?,
                    within,
                )
            });
        remember(&mut self.traced, offset, rule)
    }

    pub fn exit(&mut self, file: &PinnedFile, offset: u64) -> Option<Exit> {
        if let Some(exit) = self.exits.get(&offset) {
            return *exit;
        }
        let len = file.size().saturating_sub(offset).min(MAX_TRACED_BYTES);
        let code = file.read(|file| read_bytes(file, offset, len as usize));
        remember(&mut self.exits, offset, code.ok().and_then(|code| Exit::find(&code)))
    }

    /// Whether the byte at `offset` can be the last of a call.
    pub fn ends_call(&mut self, file: &PinnedFile, offset: u64) -> bool {
        if let Some(ends) = self.call_ends.get(&offset) {
            return *ends;
        }
        let start = offset.saturating_sub(arch::LONGEST_CALL as u64 - 1);
        let code = file.read(|file| read_bytes(file, start, arch::LONGEST_CALL));
        remember(&mut self.call_ends, offset, code.is_ok_and(|code| arch::ends_with_call(&code)))
    }
}

/// Only the agent has the register that leads to an [`Exit`], so such places are left to it.
fn with_exits(mut rules: Vec<(u64, Rule)>, code: &[u8]) -> Vec<(u64, Rule)> {
    let mut until = code.len();
    for (at, rule) in rules.iter_mut().rev() {
        let at = (*at as usize).min(until);
        let is_long = std::mem::replace(&mut until, at) - at >= LEAST_KERNEL_BYTES;
        if *rule == Rule::UNCOVERED && is_long && Exit::find(&code[at..]).is_some() {
            *rule = Rule::ODD;
        }
    }
    rules
}

fn remember<T: Copy>(known: &mut FxHashMap<u64, T>, offset: u64, value: T) -> T {
    if known.len() == MAX_REMEMBERED {
        known.clear();
    }
    known.insert(offset, value);
    value
}

/// What a file is unwound with, before frame pointers.
pub fn tables_in(file: &MappedFile, finder: &FrameFileFinder) -> Vec<&'static str> {
    let rules = FileRules::open_with_debug_file(file, finder).unwrap_or_default();
    let deduced = (rules.deduces() && !rules.segments.is_empty()).then_some("its instructions");
    let tables = [
        rules.go.map(|_| "Go's .gopclntab"),
        rules.eh_frame.map(|_| ".eh_frame"),
        rules.debug_frame.map(|_| ".debug_frame"),
        deduced,
    ];
    tables.into_iter().flatten().collect()
}
