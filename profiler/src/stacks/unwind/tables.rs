//! The kernel's unwind tables: for each file, shared by all processes, and made a span at a time.

use std::sync::{Arc, Weak};

use profiler_common::unwind::table::{Page, SPAN_BITS, SPAN_BYTES};
use rustc_hash::{FxHashMap, FxHashSet};

use super::RuleCache;
use super::pack::Packed;
use super::pool::Pool;
use crate::host::files::MappedFile;
use crate::kernel::{MapWriter, Unwind};
use crate::names::Options;

/// Code further into a file is unwound from copies.
const MAX_FILE_OFFSET: u64 = 4 << 30;
/// A table costs as much as several copies do. So code that a warm process strays into gets one only when
/// it has been wanted in this many rounds.
const ROUNDS_TO_PROVE: u32 = 3;
const MOST_ASKED_FOR: usize = 8192;

pub struct Tables {
    mode: Unwind,
    rules: Arc<RuleCache>,
    pool: Pool,
    /// Where each file's stretch of positions starts.
    first_spans: FxHashMap<u64, (u32, Weak<MappedFile>)>,
    next_span: u32,
    /// The spans that workers are making, or could not make since the last sweep.
    ordered: FxHashSet<u32>,
    /// For spans that may seldom run: in how many rounds they were wanted, and the last one's time.
    asked_for: FxHashMap<u32, (u32, u64)>,
}

pub struct MadeTable {
    span: u32,
    /// `None` if the file cannot be read, or has changed.
    table: Option<Packed>,
}

impl Tables {
    pub fn new(mode: Unwind, pages: u32, debug_files: Options) -> Self {
        let rules =
            RuleCache::new(mode, debug_files).for_tables_of(pages as usize * size_of::<Page>());
        let (rules, (first_spans, ordered, asked_for)) = (Arc::new(rules), Default::default());
        Self { mode, rules, pool: Pool::new(pages), first_spans, next_span: 1, ordered, asked_for }
    }

    pub fn rules(&self) -> Arc<RuleCache> {
        self.rules.clone()
    }

    /// Where the kernel looks for the rules of the `len` bytes at `offset`.
    pub fn position(&mut self, file: &Arc<MappedFile>, offset: u64, len: u64) -> Option<u64> {
        let spans = file.pinned.size().min(MAX_FILE_OFFSET).div_ceil(SPAN_BYTES);
        if offset.checked_add(len)? > spans * SPAN_BYTES || self.mode == Unwind::Copy {
            return None;
        }
        if !self.first_spans.contains_key(&file.id) {
            let first = self.next_span;
            self.next_span = first.checked_add(spans as u32)?;
            self.first_spans.insert(file.id, (first, Arc::downgrade(file)));
        }
        Some((u64::from(self.first_spans[&file.id].0) << SPAN_BITS) + offset)
    }

    /// Counts that a round has wanted the span which holds `offset`. Says whether enough have.
    pub fn proves_its_worth(&mut self, file: &Arc<MappedFile>, offset: u64, round_ns: u64) -> bool {
        let Some(position) = self.position(file, offset, 1) else { return false };
        let (rounds, last_ns) = self.asked_for.entry((position >> SPAN_BITS) as u32).or_default();
        *rounds += u32::from(
            std::mem::replace(last_ns, round_ns) != round_ns && *rounds < ROUNDS_TO_PROVE,
        );
        *rounds == ROUNDS_TO_PROVE
    }

    /// The job that makes the span which holds `offset`, if the kernel lacks that span.
    pub fn order(
        &mut self,
        file: &Arc<MappedFile>,
        offset: u64,
    ) -> Option<impl FnOnce() -> MadeTable + use<>> {
        let span = (self.position(file, offset, 1)? >> SPAN_BITS) as u32;
        if self.pool.holds(span) || !self.ordered.insert(span) {
            return None;
        }
        let (rules, file, start) =
            (self.rules.clone(), file.clone(), offset / SPAN_BYTES * SPAN_BYTES);
        Some(move || {
            let rows = rules.rows(&file, start..start + SPAN_BYTES);
            MadeTable { span, table: rows.map(|rows| Packed::new(start, &rows)) }
        })
    }

    pub fn load(&mut self, MadeTable { span, table }: MadeTable, kernel: &mut dyn MapWriter) {
        if table.is_some_and(|table| self.pool.holds(span) || self.pool.load(span, table, kernel)) {
            self.ordered.remove(&span);
        }
    }

    pub fn sweep(&mut self) {
        self.ordered.clear();
        if self.asked_for.len() > MOST_ASKED_FOR {
            self.asked_for = FxHashMap::default();
        }
        self.first_spans.retain(|_, (_, file)| file.strong_count() > 0);
    }
}
