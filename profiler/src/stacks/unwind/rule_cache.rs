//! What has been read of files' unwind rules, shared by the workers and bounded in memory.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use profiler_common::unwind::Rule;
use rustc_hash::FxHashMap;

use super::file_rules::{FileRules, Place};
use crate::host::files::MappedFile;
use crate::kernel::Unwind;
use crate::names::{FrameFileFinder, Options};

const LEAST_BYTES: usize = 8 << 20;
/// A warm program still strays into new code now and then, and opening its rules costs far more than that walk.
const IDLE_SWEEPS: usize = 6;

/// Each file has a lock of its own, so one that takes long holds up only the processes that run it.
pub struct RuleCache {
    mode: Unwind,
    finder: FrameFileFinder,
    most_bytes: usize,
    files: Mutex<CachedFiles>,
}

#[derive(Default)]
struct CachedFiles {
    by_id: FxHashMap<u64, Cached>,
    bytes: usize,
    /// Counts uses.
    clock: u64,
    /// The clock at the latest sweeps, the oldest first.
    swept_at: [u64; IDLE_SWEEPS],
}

#[derive(Default)]
struct Cached {
    rules: Arc<Mutex<Option<FileRules>>>,
    bytes: usize,
    used_at: u64,
}

impl RuleCache {
    pub fn new(mode: Unwind, debug_files: Options) -> Self {
        let finder = FrameFileFinder::new(debug_files);
        Self { mode, finder, most_bytes: LEAST_BYTES, files: Mutex::default() }
    }

    /// More tables in the kernel are made from more files at once.
    pub(super) fn for_tables_of(self, bytes: usize) -> Self {
        Self { most_bytes: LEAST_BYTES.max(bytes / 4 * 3), ..self }
    }

    pub(super) fn uses_tables(&self) -> bool {
        self.mode != Unwind::Fp
    }

    /// `None` if the file cannot be read, or has changed.
    pub(super) fn place(&self, file: &MappedFile, offset: u64) -> Option<Place> {
        let place = self.with(file, |rules| rules.place(&file.pinned, offset).ok())?;
        Some(Place { rule: self.as_mode_has_it(place.rule), ..place })
    }

    pub(super) fn rows(&self, file: &MappedFile, offsets: Range<u64>) -> Option<Vec<(u64, Rule)>> {
        let mut rows = self.with(file, |rules| rules.rows(&file.pinned, offsets).ok())?.0;
        rows.iter_mut().for_each(|(_, rule)| *rule = self.as_mode_has_it(*rule));
        rows.dedup_by_key(|(_, rule)| *rule);
        Some(rows)
    }

    fn as_mode_has_it(&self, rule: Rule) -> Rule {
        if self.uses_tables() || rule == Rule::ROOT { rule } else { Rule::UNCOVERED }
    }

    pub(super) fn with<T>(
        &self,
        file: &MappedFile,
        read: impl FnOnce(&mut FileRules) -> Option<T>,
    ) -> Option<T> {
        let shared = self.files.lock().unwrap().by_id.entry(file.id).or_default().rules.clone();
        let mut rules = shared.lock().unwrap();
        if rules.is_none() {
            *rules = FileRules::open_with_debug_file(file, &self.finder).ok();
        }
        let answer = rules.as_mut().and_then(read);
        let bytes = rules.as_ref().map_or(0, FileRules::memory);
        drop(rules);
        self.files.lock().unwrap().note_use(file.id, bytes, self.most_bytes);
        answer
    }

    /// Drops what no copy has needed for a while.
    pub fn sweep(&self) {
        let files = &mut *self.files.lock().unwrap();
        let swept_at = std::mem::replace(&mut files.swept_at[0], files.clock);
        files.swept_at.rotate_left(1);
        files
            .by_id
            .retain(|_, cached| cached.used_at > swept_at || Arc::strong_count(&cached.rules) > 1);
        for cached in files.by_id.values_mut() {
            if let Ok(Some(rules)) = cached.rules.try_lock().as_deref_mut() {
                rules.slim();
                cached.bytes = rules.memory();
            }
        }
        files.bytes = files.by_id.values().map(|cached| cached.bytes).sum();
    }
}

impl CachedFiles {
    /// When rules have grown, drops those that were used longest ago, but none that are in use.
    fn note_use(&mut self, id: u64, bytes: usize, most_bytes: usize) {
        self.clock += 1;
        let Some(cached) = self.by_id.get_mut(&id) else { return };
        let before = std::mem::replace(&mut cached.bytes, bytes);
        (cached.used_at, self.bytes) = (self.clock, self.bytes - before + bytes);
        while bytes > before && self.bytes > most_bytes {
            let idle = self.by_id.iter().filter(|(_, it)| Arc::strong_count(&it.rules) == 1);
            let oldest = idle.min_by_key(|(_, cached)| cached.used_at).map(|(id, _)| *id);
            let Some(dropped) = oldest.and_then(|id| self.by_id.remove(&id)) else { return };
            self.bytes -= dropped.bytes;
        }
    }
}
