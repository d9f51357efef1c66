//! Attaches the programs that follow anonymous pages, and keeps the kernel's table of blocks short.

use anyhow::{Result, ensure};
use aya::maps::{Array, HashMap, MapData};
use aya::programs::BtfTracePoint;
use profiler_common::memory::{BlockKey, Released, sieve_slot};

use super::btf::with_kernel_types;
use super::programs::{Programs, Shared};
use super::syscall::read_all;

/// Ends come first, so that none is missed.
const TRACEPOINTS: [(&str, &str); 2] =
    [("on_page_freed", "mm_page_free"), ("on_page_taken", "mm_page_alloc")];
/// From Linux 5.18.
const MOVES: (&str, &str) = ("on_page_moved", "remove_migration_pte");

pub fn follow_pages(programs: &mut Programs) -> Result<()> {
    let (btf, for_moves) = with_kernel_types(|kernel| {
        ensure!(kernel.offset_of("page", "mapping").is_some(), "this kernel's pages are not known");
        let btf = kernel.for_attaching(&TRACEPOINTS.map(|(_, tracepoint)| tracepoint))?;
        Ok((btf, kernel.for_attaching(&[MOVES.1]).ok()))
    })?;
    if let Some(btf) = for_moves {
        programs.attach_to_tracepoint(MOVES.0, MOVES.1, &btf)?;
    }
    TRACEPOINTS
        .iter()
        .try_for_each(|(name, tracepoint)| programs.attach_to_tracepoint(name, tracepoint, &btf))
}

/// It may follow a failure of [`follow_pages`] too.
pub fn stop_following_pages(programs: &mut Programs) -> Result<()> {
    for (name, _) in TRACEPOINTS.into_iter().rev().chain([MOVES]) {
        let program = programs.program::<BtfTracePoint>(name)?;
        if program.fd().is_ok() {
            program.unload()?;
        }
    }
    Ok(())
}

pub struct Blocks {
    held: HashMap<MapData, Shared<BlockKey>, Shared<Released>>,
    /// How many pages of each slot have been removed from here.
    dropped: Array<MapData, u64>,
}

impl Blocks {
    pub fn take(programs: &mut Programs) -> Result<Self> {
        Ok(Self {
            held: programs.take_map("BLOCKS")?,
            dropped: programs.take_map("PAGES_DROPPED")?,
        })
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&Released) -> bool) {
        for (key, _) in read_all(&self.held).into_iter().filter(|(_, block)| !is_wanted(block)) {
            if self.held.remove(&Shared(key)).is_ok()
                && let [0, page] = key
                && let slot = sieve_slot(page as u32)
                && let Ok(count) = self.dropped.get(&slot, 0)
            {
                let _ = self.dropped.set(slot, count + 1, 0);
            }
        }
    }
}
