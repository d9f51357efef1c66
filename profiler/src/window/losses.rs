//! Losses, with a rough time so that a snapshot can tell which of them concern it.

use profiler_proto::loss::Unit;

/// Samples that passed the window's memory.
pub const BUDGET: &str = "budget";
/// Wakers' stacks and waits for a CPU that passed it.
pub const ASIDE_BUDGET: &str = "wait_detail_budget";
/// Markers and backward annotations that passed the window's memory.
pub const MARKER_BUDGET: &str = "marker_budget";
/// Backward annotations that reach into a sealed window.
pub const BACKWARD_SEALED: &str = "backward_sealed";
/// Backward annotations and intervals left off a sample that already has many.
pub const BACKWARD_LIMIT: &str = "backward_limit";
/// Values left off a sample because their name had too many different ones.
pub const VALUES_FOLDED: &str = "values_folded";

/// Losses of one reason within about a quarter of a second share an entry.
const TICK_SHIFT: u32 = 28;

#[derive(Clone, Copy)]
pub struct Lost {
    pub reason: &'static str,
    pub unit: Unit,
    pub count: u64,
    /// It happened no later than this.
    pub time_ns: u64,
}

pub fn count(losses: &mut Vec<Lost>, lost: Lost) {
    if lost.count == 0 {
        return;
    }
    let tick = lost.time_ns >> TICK_SHIFT;
    let mut recent = losses.iter_mut().rev().take_while(|old| old.time_ns >> TICK_SHIFT == tick);
    match recent.find(|old| old.reason == lost.reason) {
        Some(old) => *old = Lost { count: old.count.saturating_add(lost.count), ..lost },
        None => losses.push(lost),
    }
}
