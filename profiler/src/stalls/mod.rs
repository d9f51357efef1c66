//! How threads ran and waited: exact counters from the scheduler, sampled waits, and hangs.
//!
//! The counters pass through these files, as [`Monitors`] directs:
//!
//! ```text
//! scheduler ─► thread_reader ─┬─► group_totals ────► snapshot, for `stats` and `top`
//! (the kernel's    ▲          └─► policy_counters ─► batches and metrics
//!  maps)           └─ last_reading, thread_groups, typed_processes
//! ```
//!
//! [`waits`] and [`hangs`] work on samples, behind the pipeline's stage [`Stalls`].

mod counters;
mod detector;
mod group_totals;
mod hangs;
mod hottest;
mod last_reading;
mod monitors;
mod policy_counters;
mod probes;
pub mod scheduler;
mod snapshot;
mod thread_groups;
mod thread_reader;
mod typed_processes;
mod unsampled_hangs;
mod waits;

pub use counters::{Counters, Waited};
pub use detector::Stalls;
pub use hottest::{Hot, hottest};
pub use monitors::{MonitorId, Monitors};
pub use policy_counters::PolicyCounters;
pub use probes::Probes;
pub use snapshot::{Group, GroupBy, Groups, Snapshot};
pub use thread_groups::DeclaredNames;
pub use typed_processes::{TypedProcess, nameless_waker};
