//! Reads the profile of allocations that Go's runtime keeps itself: a list of *buckets*, one for each
//! stack and size, with counts of the sampled objects.

use std::sync::Arc;

use profiler_common::stack_end::StackEnd;
use rustc_hash::FxHashMap;

use crate::arch;
use crate::host::Host;
use crate::host::files::MappedFile;
use crate::host::files::elf::{Elf, read_bytes};
use crate::host::files::go::GoTable;
use crate::runtimes::code_bias;

pub const MOST_BUCKETS: usize = 16_384;
/// `runtime.MemProfileRate`, as the file has it.
const USUAL_RATE: u64 = 512 << 10;
/// A bucket's words: two links, its type, a hash, the size, and the length of the stack that follows.
const HEAD_WORDS: usize = 6;
const OF_MEMORY: u64 = 1;
/// After the stack: what is published, and three cycles of collection that are not yet.
const CYCLES: usize = 4;
const MOST_FRAMES: u64 = 1100;
/// Where the runtime cuts a stack off, before Go 1.23 and since.
const CUT_AT: [usize; 2] = [32, 128];
const PAGE: u64 = 4096;

/// A stripped program names no variable, but its runtime's functions use these.
pub struct GoPlaces {
    table: GoTable,
    /// From where the file would begin by its code's mapping, to its own addresses.
    bias: u64,
    /// One of them leads to the buckets.
    lists: Vec<u64>,
    rate: u64,
}

impl GoPlaces {
    pub fn find(elf: &Elf<'_>) -> Option<Self> {
        let table = GoTable::find(elf)?;
        let variables = |name| {
            let function = table.runtime_function(elf.file, name)?;
            let len = function.end.checked_sub(function.start)?.min(8 << 10) as usize;
            let code = read_bytes(elf.file, elf.offset_of(function.start)?, len).ok()?;
            Some(arch::globals_used(&code, function.start))
        };
        let is_rate = |address: &u64| {
            let bytes = elf.offset_of(*address).and_then(|at| read_bytes(elf.file, at, 8).ok());
            bytes.is_some_and(|bytes| bytes == USUAL_RATE.to_le_bytes())
        };
        let samplers = ["runtime.profilealloc", "runtime.nextSample"].into_iter();
        let rate = samplers.filter_map(variables).flatten().find(is_rate)?;
        let lists = variables("runtime.stkbucket")?.into_iter().take(64).collect();
        Some(Self { bias: code_bias(elf)?, lists, rate, table })
    }
}

/// Of sampled objects.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub allocated: u64,
    /// As of the last collection.
    pub live: u64,
    /// What each stands for.
    pub bytes: f64,
}

#[derive(Default)]
pub struct Reading {
    /// For each bucket, in the order in which they were found. `None` for one that was being changed.
    pub counts: Vec<Option<Counts>>,
    /// Those of the last of them, which are new.
    pub stacks: Vec<(Vec<u64>, StackEnd)>,
    /// The linker turns the profile off where nothing in the program could read it.
    pub is_off: bool,
    pub is_full: bool,
}

struct Bucket {
    counts_at: u64,
    size: u64,
}

pub struct GoProfile {
    places: Arc<GoPlaces>,
    file: Arc<MappedFile>,
    /// What is added to the file's addresses.
    slide: u64,
    list: Option<u64>,
    newest: u64,
    buckets: Vec<Bucket>,
}

struct Words<'a> {
    host: &'a dyn Host,
    pid: u32,
    pages: FxHashMap<u64, Vec<u8>>,
}

impl Words<'_> {
    fn get(&mut self, address: u64, nth: usize) -> Option<u64> {
        let address = address.checked_add(8 * nth as u64)?;
        let start = address / PAGE * PAGE;
        if !self.pages.contains_key(&start) {
            self.pages.retain(|other, _| other.abs_diff(start) == PAGE);
            self.pages.insert(start, self.host.memory(self.pid, start, PAGE as usize)?);
        }
        let bytes = self.pages[&start].get((address - start) as usize..)?.first_chunk()?;
        Some(u64::from_ne_bytes(*bytes))
    }

    fn all<const N: usize>(&mut self, address: u64) -> Option<[u64; N]> {
        (0..N).map(|nth| self.get(address, nth)).collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    /// The next bucket, the size, and the number of frames.
    fn head(&mut self, bucket: u64) -> Option<[u64; 3]> {
        let [_, next, kind, _, size, frames] = self.all::<HEAD_WORDS>(bucket)?;
        (kind == OF_MEMORY && size > 0 && frames <= MOST_FRAMES).then_some([next, size, frames])
    }
}

impl GoProfile {
    /// `code_start` is where the file would begin by its code's mapping.
    pub fn new(places: Arc<GoPlaces>, file: Arc<MappedFile>, code_start: u64) -> Self {
        let slide = code_start.wrapping_add(places.bias);
        Self { places, file, slide, list: None, newest: 0, buckets: Vec::new() }
    }

    /// For a worker. `None` if the process cannot be read.
    pub fn read(&mut self, host: &dyn Host, pid: u32) -> Option<Reading> {
        let words = &mut Words { host, pid, pages: FxHashMap::default() };
        let rate = words.get(self.places.rate.wrapping_add(self.slide), 0)? as i64;
        if rate <= 0 {
            return Some(Reading { is_off: true, ..Reading::default() });
        }
        let mut reading = Reading::default();
        self.find_new(words, &mut reading);
        // Each cycle counts allocations and frees, and then the bytes of both.
        let cycles_of = |Bucket { counts_at, size }: &Bucket| {
            let all = words.all::<{ 4 * CYCLES }>(*counts_at)?;
            let cycles: [[u64; 4]; CYCLES] = bytemuck::cast(all);
            let is_sound = |it: &[u64; 4]| it[0].checked_mul(*size) == Some(it[2]);
            cycles.iter().all(is_sound).then_some(cycles)
        };
        let all = Vec::from_iter(self.buckets.iter().map(cycles_of));
        let has_collected = all.iter().flatten().any(|cycles| cycles[0][0] > 0);
        let counts = |(cycles, bucket): (Option<[[u64; 4]; CYCLES]>, &Bucket)| {
            let (cycles, size) = (cycles?, bucket.size as f64);
            let allocated = cycles.iter().map(|it| it[0]).fold(0, u64::saturating_add);
            let live =
                if has_collected { cycles[0][0].saturating_sub(cycles[0][1]) } else { allocated };
            let chance = if rate == 1 { 1.0 } else { -(-size / rate as f64).exp_m1() };
            Some(Counts { allocated, live, bytes: size / chance })
        };
        reading.counts = all.into_iter().zip(&self.buckets).map(counts).collect();
        Some(reading)
    }

    /// The list has the newest first.
    fn find_new(&mut self, words: &mut Words<'_>, reading: &mut Reading) -> Option<()> {
        let mut lists = self.places.lists.iter().map(|it| it.wrapping_add(self.slide));
        let leads_to_one = |list: &u64| words.get(*list, 0).and_then(|it| words.head(it)).is_some();
        self.list = self.list.or_else(|| lists.find(leads_to_one));
        let mut bucket = words.get(self.list?, 0)?;
        let known = std::mem::replace(&mut self.newest, bucket);
        while bucket != known {
            reading.is_full = self.buckets.len() == MOST_BUCKETS;
            let [next, size, len] = words.head(bucket).filter(|_| !reading.is_full)?;
            let frames = (0..len as usize)
                .map(|nth| Some(words.get(bucket, HEAD_WORDS + nth)?.wrapping_sub(1)));
            let frames: Vec<u64> = frames.collect::<Option<_>>()?;
            let end =
                if CUT_AT.contains(&frames.len()) { StackEnd::DepthLimit } else { StackEnd::Root };
            reading.stacks.push((self.tidied(frames), end));
            self.buckets.push(Bucket { counts_at: bucket + 8 * (HEAD_WORDS as u64 + len), size });
            bucket = next;
        }
        Some(())
    }

    /// Without the allocator's own frames, and without the entries for the callers of inlined calls,
    /// which naming adds itself.
    fn tidied(&self, frames: Vec<u64>) -> Vec<u64> {
        let Ok(file) = self.file.pinned.open_as_it_is() else { return frames };
        let (mut kept, mut marks, mut first_own) = (Vec::new(), Vec::new(), None);
        for address in frames {
            let in_file = address.wrapping_sub(self.slide);
            if let Some(at) = marks.iter().position(|mark| *mark == in_file) {
                marks.drain(..=at);
                continue;
            }
            let calls = self.places.table.calls(&file, in_file).unwrap_or_default();
            let is_runtimes = |name: &[u8]| {
                name.starts_with(b"runtime.") || name.starts_with(b"internal/runtime/")
            };
            if calls.last().is_some_and(|call| !is_runtimes(&call.function)) {
                first_own.get_or_insert(kept.len());
            }
            marks = calls.iter().skip(1).map(|call| call.address).collect();
            kept.push(address);
        }
        kept.split_off(first_own.unwrap_or(0))
    }
}
