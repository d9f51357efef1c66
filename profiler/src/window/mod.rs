//! Gathers samples and markers, cuts them into windows, and builds batches.
//!
//! ```text
//! samples, markers, losses ─► open window ─cut─► Sealed ─► batches
//!                                  │               │
//!                                  └─► snapshot ◄─ history
//! ```
//!
//! A window holds the times in `(start, end]`. Its content is kept in immutable blocks, which the
//! sealed window, the history and any number of snapshots share without a lock.

mod backward;
mod batch;
mod entries;
mod history;
mod intervals;
mod losses;
mod open;
mod profile;
mod recorder;
mod sealed;
#[cfg(test)]
mod tests;
mod timeline;
mod wait_reasons;
mod wakers;

pub use history::Reach;
pub use recorder::{Recorder, Settings};
pub use sealed::Sealed;
