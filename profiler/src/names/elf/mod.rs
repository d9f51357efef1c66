//! Names from files: symbol tables, DWARF, Go's own table, and separate debug files.

mod contents;
mod debug_file;
mod debuginfod;
mod dwarf;
mod frame_file;
mod identity;
mod later;
mod plt;
mod sources;
mod symbols;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use self::debug_file::Finder;
pub use self::frame_file::FrameFileFinder;
pub use self::later::LaterNames;
pub use self::sources::Explanation;
use self::sources::Sources;
use super::{Lines, Options, module_at, reason};
use crate::host::files::MappedFile;
use crate::model::{Naming, monotonic_ns, text_of};

/// For the symbol indexes of all files. One that is dropped is read again when it is needed.
const SYMBOLS_BUDGET: u64 = 12 << 20;
/// New addresses become rare once a program is warm, so DWARF is not kept for long.
const DWARF_IDLE_NS: u64 = 120_000_000_000;
/// After DWARF has been loaded a second time, none is for this many times as long as that took, and at most
/// for the second number. Otherwise a few busy programs could keep a thread loading theirs in turn.
const RELOAD_PAUSE: (u64, u64) = (500, 60_000_000_000);

pub struct FileNames {
    finder: Finder,
    dwarf_budget: u64,
    shared_dwarf_budget: Option<u64>,
    next_reload_ns: u64,
    files: FxHashMap<u64, Known>,
}

struct Known {
    file: Weak<MappedFile>,
    sources: Sources,
    used_ns: u64,
}

impl FileNames {
    pub fn new(options: Options) -> Self {
        let Options { dwarf_budget, shared_dwarf_budget, .. } = options;
        let (finder, files) = (Finder::new(options), FxHashMap::default());
        Self { finder, dwarf_budget, shared_dwarf_budget, next_reload_ns: 0, files }
    }

    pub fn name(&mut self, file: &Arc<MappedFile>, offsets: &[u64]) -> Vec<Naming> {
        let known = self.files.remove(&file.id).map(|known| known.sources);
        let mut sources = match known.map_or_else(|| Sources::read(file), Ok) {
            Ok(sources) => sources,
            Err(error) => {
                let (module, reason) = (module_at(text_of(&file.path)), reason::of(&error));
                let unnamed =
                    |&offset| Naming { module: module.clone(), offset, lines: Err(reason) };
                return offsets.iter().map(unnamed).collect();
            }
        };
        sources.look_for_debug_file(file, &self.finder);
        let lines = self.lines(&mut sources, file, offsets);
        let naming = |(&offset, lines)| Naming { module: sources.module.clone(), offset, lines };
        let namings = offsets.iter().zip(lines).map(naming).collect();
        self.keep_symbols_within(SYMBOLS_BUDGET.saturating_sub(sources.symbol_bytes()));
        let known = Known { file: Arc::downgrade(file), sources, used_ns: monotonic_ns() };
        self.files.insert(file.id, known);
        namings
    }

    fn lines(&mut self, sources: &mut Sources, file: &MappedFile, offsets: &[u64]) -> Vec<Lines> {
        let is_paced = sources.is_dwarf_evicted() && self.shared_dwarf_budget.is_some();
        let start_ns = monotonic_ns();
        if is_paced && start_ns < self.next_reload_ns {
            return sources.name(file, offsets, &self.finder, 0);
        }
        let room = self.shared_dwarf_budget.unwrap_or(0).max(self.dwarf_budget);
        if sources.dwarf_size() <= self.dwarf_budget {
            self.keep_dwarf_within(room - sources.dwarf_size());
        }
        let lines = sources.name(file, offsets, &self.finder, self.dwarf_budget);
        // Split DWARF grows as it is used.
        self.keep_dwarf_within(room.saturating_sub(sources.loaded_dwarf_size()));
        if is_paced {
            let pause_ns = (monotonic_ns() - start_ns) * RELOAD_PAUSE.0;
            self.next_reload_ns = start_ns + pause_ns.min(RELOAD_PAUSE.1);
        }
        lines
    }

    /// What a file's frames are named with, and how to get what is missing.
    pub fn explain(&self, file: &MappedFile) -> Explanation {
        match Sources::read(file) {
            Ok(mut sources) => {
                sources.look_for_debug_file(file, &self.finder);
                sources.explain(file, &self.finder, self.dwarf_budget)
            }
            Err(error) => Explanation {
                named_with: format!("nothing ({}: {error})", reason::of(&error)),
                advice: None,
            },
        }
    }

    /// The files that are past a budget when the latest used come first.
    fn over(&self, budget: u64, bytes: impl Fn(&Sources) -> u64) -> Vec<u64> {
        let sizes = self.files.iter().map(|(&id, it)| (it.used_ns, id, bytes(&it.sources)));
        if sizes.clone().map(|(.., size)| size).sum::<u64>() <= budget {
            return Vec::new();
        }
        let mut sizes: Vec<_> = sizes.filter(|(.., size)| *size > 0).collect();
        sizes.sort_unstable_by_key(|&(used_ns, ..)| Reverse(used_ns));
        let mut left = budget;
        sizes.retain(|&(.., size)| left.checked_sub(size).map(|rest| left = rest).is_none());
        sizes.into_iter().map(|(_, id, _)| id).collect()
    }

    fn keep_dwarf_within(&mut self, budget: u64) {
        for id in self.over(budget, Sources::loaded_dwarf_size) {
            self.files.entry(id).and_modify(|known| known.sources.evict_dwarf());
        }
    }

    fn keep_symbols_within(&mut self, budget: u64) {
        for id in self.over(budget, Sources::symbol_bytes) {
            self.files.remove(&id);
        }
    }

    pub fn sweep(&mut self) {
        self.files.retain(|_, known| known.file.strong_count() > 0);
        let now = monotonic_ns();
        for known in self.files.values_mut().filter(|known| now > known.used_ns + DWARF_IDLE_NS) {
            known.sources.unload_dwarf();
        }
    }
}
