//! A *digest* holds the sums of all batches that start in one stretch of time, from a minute to a day.
//!
//! Digests stand beside the batches, and a query needs none. It takes those that lie inside its time,
//! and sums the batches in the gaps between them. A digest says how many batches it covers, and from
//! which periods. Once the store has others for that stretch, because one came late or some expired,
//! the digest is passed over. So collectors make digests with no lock, and a query is exact without
//! anyone having to tell it of a change.

mod catalog;
mod head;
pub mod sums;

pub use self::catalog::{Catalog, Census};
pub use self::head::{Content, Head, Needs};

/// The lengths of stretches, in minutes. Each begins at a multiple of its length.
pub const LENGTHS: [u64; 6] = [1, 5, 15, 60, 240, DAY];
pub const DAY: u64 = 1440;

pub const DAMAGED: &str = "a digest in the store is damaged";
