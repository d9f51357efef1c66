//! Batches in; selections, summaries and other tools' formats out.
//!
//! An [`Input`] streams batches, a [`Filter`] selects from them, and a [`Visitor`] is shown what was
//! selected. [`Summary`] is the visitor behind `report`, and each format in [`export`] is another.
//!
//! ```
//! use profiler_report::{Filter, Summary};
//!
//! let filter = Filter::from_pairs([("type", "worker"), ("phase", "serve")])?;
//! let mut summary = Summary::new(&[]);
//! filter.visit(&profiler_proto::example::service(0), &mut summary)?;
//!
//! let hottest = summary.all.cpu.functions(&summary.stacks)[0];
//! assert_eq!(summary.stacks.function(hottest.function).name, "render");
//! # anyhow::Ok(())
//! ```
#![forbid(unsafe_code)]

pub mod as_list;
pub mod diff;
pub mod export;
mod filter;
pub mod frames;
pub mod input;
mod key;
mod levels;
pub mod page;
mod requests;
mod select;
pub mod source;
pub mod stacks;
pub mod summary;
pub mod text;
mod vocabulary;

pub use filter::{Filter, FilterError, lies_under, parse_kind};
pub use input::Input;
pub use key::Key;
pub use levels::with_last_levels;
pub use profiler_proto::profile::Kind;
pub use requests::{Length, Requests};
pub use select::{Marker, Sample, Thread, Visitor};
pub use summary::Summary;
