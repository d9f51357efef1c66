//! What a store knows of [digests](crate::digest): it keeps their parts, and counts batches by minute.

use std::ops::RangeInclusive;

use crate::parts::labels::{BOOKS, Family};
use crate::retention::Period;

/// The section that says that a digest is whole. It is written last, and removed first.
pub const HEAD: u64 = 0;

/// How many batches started in one minute, and arrived in one period.
pub struct Tally {
    pub minute: u64,
    pub period: Period,
    pub batches: u64,
}

pub struct DigestPart {
    pub first_minute: u64,
    /// Random, and below 2^63. It tells apart the digests of one stretch of time.
    pub digest: u64,
    pub section: u64,
    /// [`BOOKS`] for a part that is of no one family.
    pub family: Family,
    pub body: Vec<u8>,
}

/// Asks for one section, and for the heads.
pub struct DigestQuery<'a> {
    pub first_minutes: RangeInclusive<u64>,
    pub section: u64,
    /// These two are empty for all.
    pub digests: &'a [u64],
    pub families: &'a [Family],
}

impl DigestQuery<'_> {
    /// In SQL. `literal` writes a hash as the store holds it.
    pub(super) fn condition(&self, literal: impl Fn(&u64) -> String) -> String {
        let list = |numbers: &[u64]| Vec::from_iter(numbers.iter().map(&literal)).join(", ");
        let (first, last) = (self.first_minutes.start(), self.first_minutes.end());
        let mut condition = format!(
            "section IN ({HEAD}, {}) AND first_minute >= {first} AND first_minute <= {last}",
            self.section
        );
        if !self.digests.is_empty() {
            condition += &format!(" AND digest IN ({})", list(self.digests));
        }
        if !self.families.is_empty() {
            condition += &format!(" AND family IN ({BOOKS}, {})", list(self.families));
        }
        condition
    }
}
