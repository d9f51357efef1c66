//! Exact counters from the scheduler: activations, their CPU time, and waits.
//!
//! ```text
//! kernel, by thread ─► gains ─► books ─► ledger, by group ─► snapshots
//!                                 ▲  └─► batches
//!            roster: who has which type
//! ```

mod books;
mod counters;
mod gains;
mod ledger;
mod monitors;
pub mod print;
mod probes;
mod roster;
mod scheduler;
mod snapshot;

pub use counters::{Counters, Waited};
pub use monitors::{MonitorId, Monitors};
pub use probes::{ProbeError, Probes};
pub use roster::Member;
pub use snapshot::{Group, GroupBy, Groups, Snapshot};
