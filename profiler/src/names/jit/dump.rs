//! An index of a jitdump, as Linux's `jitdump-specification.txt` describes it.
//!
//! Each function's record holds all of its code, so a dump is large. Only the records' heads are
//! read until a sample needs a name. (`linux-perf-data` reads every record whole, whatever its size.)

use std::fs::File;
use std::io::{self, BufReader, Read as _, Seek as _, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::dump_lines::{self, V8_SHIFT};
use super::growing::modified_ns;
use super::process::CLOCK_SLACK_NS;
use super::{LARGEST_FUNCTION, field};
use crate::host::files::elf::{corrupt, read_bytes, string_at};
use crate::model::Line;
use crate::names::{demangle, reason};

const MAGIC: u32 = 0x4a69_5444;
const HEADER_BYTES: usize = 40;
/// A flag of the header: times are in cycles of the processor.
const ARCH_TIMESTAMP: u64 = 1;
const RECORD_HEAD_BYTES: usize = 16;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
const LOAD_NAME_AT: u64 = 56;

/// Later records override earlier ones, and a dump can be read only from its start. So one that
/// has more names nothing.
const MOST_RECORDS: u32 = 8 << 20;
const MOST_FUNCTIONS: usize = 200_000;
/// A line table comes before its function, but threads that compile at once mix their records.
const MOST_EARLY_TABLES: usize = 4096;

#[derive(Default)]
pub struct JitDump {
    /// In order of address.
    functions: Vec<Placement>,
    largest: u64,
    /// If this changes, the dump was written anew.
    header: Vec<u8>,
    read_to: u64,
    records: u32,
    /// By the address of code that has no record yet.
    early_tables: FxHashMap<u64, u64>,
    latest_ns: u64,
    /// Its times are not those of our monotonic clock.
    is_untimed: bool,
    /// A line table has begun where none of V8's can.
    is_unshifted: bool,
}

/// A function at an address.
#[derive(Clone, Copy)]
struct Placement {
    start: u64,
    time_ns: u64,
    /// Where the dump has the function's own record; for a move, 0 until that has been found.
    load_at: u64,
    /// Where it has the function's line table, or 0.
    table_at: u64,
    size: u32,
    pid: u32,
    code_index: u32,
    /// Its record's number.
    order: u32,
}

/// Whose code is asked for. A forked child has its parent's dump, and what that held at the fork.
#[derive(Clone, Copy)]
pub struct DumpOwner {
    pub pid: u32,
    pub start_ns: u64,
}

impl JitDump {
    pub fn bytes(&self) -> usize {
        self.functions.capacity() * size_of::<Placement>()
    }

    /// Reads the records that are new.
    pub fn update(&mut self, file: &File, owner: DumpOwner) -> io::Result<()> {
        let length = file.metadata()?.len();
        let header = read_bytes(file, 0, HEADER_BYTES).unwrap_or_default();
        if header != self.header || length < self.read_to {
            *self = Self::default();
            if header.is_empty() {
                return Ok(());
            }
            self.read_to = u32::from_le_bytes(field(&header, 8)).into();
            if field(&header, 0) != MAGIC.to_le_bytes() || self.read_to < HEADER_BYTES as u64 {
                return Err(corrupt("no jitdump"));
            }
            self.is_untimed = u64::from_le_bytes(field(&header, 32)) & ARCH_TIMESTAMP != 0;
            self.header = header;
        }
        let known = self.records;
        let result = self.read_records(file, length, owner);
        if self.records > known {
            // A time namespace shifts a runtime's clock, and some use another clock without saying so.
            self.is_untimed |= self.latest_ns > modified_ns(&file.metadata()?) + CLOCK_SLACK_NS;
            self.follow_moves();
            // This sort is quick on what is nearly in order.
            self.functions.sort_by_key(|function| function.start);
        }
        result
    }

    fn read_records(&mut self, file: &File, length: u64, owner: DumpOwner) -> io::Result<()> {
        let mut records = BufReader::with_capacity(32 << 10, file);
        records.seek(SeekFrom::Start(self.read_to))?;
        while self.read_to + RECORD_HEAD_BYTES as u64 <= length {
            if self.records >= MOST_RECORDS {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let mut record = [0; 64];
            records.read_exact(&mut record[..RECORD_HEAD_BYTES])?;
            let size = u32::from_le_bytes(field(&record, 4)) as usize;
            // The rest of this record is not written yet.
            if size == 0 || self.read_to + size as u64 > length {
                break;
            }
            let wanted = size.min(record.len());
            let rest = record.get_mut(RECORD_HEAD_BYTES..wanted);
            records.read_exact(rest.ok_or_else(|| corrupt("a record is too short"))?)?;
            records.seek_relative((size - wanted) as i64)?;
            self.add(&record[..wanted], owner);
            self.read_to += size as u64;
            self.records += 1;
        }
        Ok(())
    }

    fn add(&mut self, record: &[u8], owner: DumpOwner) {
        let word = |at| u64::from_le_bytes(field(record, at));
        let (start, size, code_index, load_at, table_at) = match word(0) as u32 {
            CODE_LOAD if record.len() as u64 > LOAD_NAME_AT => {
                let table_at = self.early_tables.remove(&word(32)).unwrap_or(0);
                (word(32), word(40), word(48), self.read_to, table_at)
            }
            CODE_MOVE => (word(40), word(48), word(56), 0, 0),
            DEBUG_INFO if word(24) > 0 => {
                if self.early_tables.len() >= MOST_EARLY_TABLES {
                    self.early_tables.clear();
                }
                self.early_tables.insert(word(16), self.read_to);
                self.is_unshifted |= word(32).wrapping_sub(word(16)) < V8_SHIFT;
                return;
            }
            _ => return,
        };
        let (time_ns, pid) = (word(8), word(16) as u32);
        self.latest_ns = self.latest_ns.max(time_ns);
        self.is_untimed |= pid == owner.pid && time_ns < owner.start_ns;
        if size > LARGEST_FUNCTION {
            return;
        }
        if self.functions.len() >= MOST_FUNCTIONS {
            self.functions.sort_by_key(|function| function.order);
            self.functions.drain(..MOST_FUNCTIONS / 4);
        }
        self.largest = self.largest.max(size);
        let (size, code_index, order) = (size as u32, code_index as u32, self.records);
        let placed = Placement { start, time_ns, load_at, table_at, size, pid, code_index, order };
        self.functions.push(placed);
    }

    fn follow_moves(&mut self) {
        let moves = self.functions.iter().filter(|function| function.load_at == 0);
        let mut loads: FxHashMap<_, _> = moves.map(|it| (it.code_index, (0, 0))).collect();
        for function in &self.functions {
            if let Some(load) = loads.get_mut(&function.code_index) {
                *load = (function.load_at, function.table_at).max(*load);
            }
        }
        for moved in self.functions.iter_mut().filter(|function| function.load_at == 0) {
            (moved.load_at, moved.table_at) = loads[&moved.code_index];
        }
    }

    /// Whether all that happened before this time has been written. Runtimes buffer their records.
    pub fn reaches(&self, time_ns: u64) -> bool {
        !self.is_untimed && self.latest_ns >= time_ns
    }

    /// The function that was at `address` throughout `during`.
    pub fn find(
        &self,
        file: &File,
        owner: DumpOwner,
        address: u64,
        during: Range<u64>,
    ) -> Result<Line, &'static str> {
        let before = &self.functions[..self.functions.partition_point(|it| it.start <= address)];
        let near = before.iter().rev().take_while(|it| address - it.start < self.largest);
        let holders = near.filter(|it| address - it.start < it.size.into());
        let holders = holders
            .filter(|it| it.pid == owner.pid || self.is_untimed || it.time_ns <= owner.start_ns);

        let past = holders.clone().filter(|it| self.is_untimed || it.time_ns <= during.start);
        // Code may run before its record is made.
        let first = || holders.clone().min_by_key(|it| it.order);
        let found = past.max_by_key(|it| it.order).or_else(first).ok_or(reason::NOT_IN_PERF_MAP)?;
        let function = found.name(file)?;
        let is_rival = |it: &&Placement| {
            let came_meanwhile = it.order > found.order && it.time_ns < during.end;
            it.load_at != found.load_at && (self.is_untimed || came_meanwhile)
        };
        for rival in holders.clone().filter(is_rival).take(16) {
            if rival.name(file)? != function {
                return Err(reason::CODE_REPLACED);
            }
        }
        let shift = if self.is_unshifted { 0 } else { V8_SHIFT };
        let place = (found.table_at > 0).then(|| {
            dump_lines::find(file, found.table_at, found.size.into(), shift, address - found.start)
        });
        let (file, line) = place.flatten().unzip();
        Ok(Line { function, file, line: line.unwrap_or(0), column: 0 })
    }
}

impl Placement {
    fn name(&self, file: &File) -> Result<Arc<str>, &'static str> {
        let at = Some(self.load_at).filter(|&at| at > 0).ok_or(reason::NOT_IN_PERF_MAP)?;
        let name = string_at(file, at + LOAD_NAME_AT).map_err(|error| reason::of(&error))?;
        // LLVM's JITs give the linker's names.
        (!name.is_empty()).then(|| demangle(&name)).ok_or(reason::NOT_IN_PERF_MAP)
    }
}
