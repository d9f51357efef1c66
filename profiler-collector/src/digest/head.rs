//! What a digest covers, and what it holds.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Census;
use crate::parts::{MINUTE_NS, Span};
use crate::store::DigestPart;

/// Raise it with any change to what a digest holds, or how. Others are then made again.
const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    format: u32,
    pub digest: u64,
    pub minutes: Range<u64>,
    pub census: Census,
    pub needs: Needs,
    /// What was too large is left out.
    pub contents: Vec<Content>,
    /// The attributes that its stacks are not by.
    pub keys_left_out: BTreeSet<String>,
    pub made_unix_s: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    /// By host, and without snapshots.
    Books,
    /// By every label, and not by stack.
    Labels,
    /// By stack, and by every label but host and attributes.
    Stacks,
    /// The stacks are by attributes too.
    Attributes,
    /// What `/v1/totals` is made from.
    Ledger,
    /// The ledger has the windows too.
    Windows,
}

impl Content {
    pub fn section(self) -> u64 {
        match self {
            Self::Books => 1,
            Self::Labels => 2,
            Self::Stacks | Self::Attributes => 3,
            Self::Ledger | Self::Windows => 4,
        }
    }
}

/// What a query's span must be, if it is to select all of some batches.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Needs {
    latest_start_ns: i128,
    earliest_end_ns: i128,
}

impl Needs {
    pub const NOTHING: Self = Self { latest_start_ns: i128::MAX, earliest_end_ns: 0 };

    /// A batch whose samples have no times is selected by any span that overlaps it.
    pub fn of_batch(Span { start_ns, end_ns }: Span, reach_ns: u64) -> Self {
        let [start, end, reach] = [start_ns, end_ns, reach_ns].map(i128::from);
        match reach {
            0 => Self { latest_start_ns: end, earliest_end_ns: start },
            _ => Self { latest_start_ns: start - reach, earliest_end_ns: end + reach },
        }
    }

    pub fn of_instant(unix_ns: u64) -> Self {
        Self { latest_start_ns: unix_ns.into(), earliest_end_ns: unix_ns.into() }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            latest_start_ns: self.latest_start_ns.min(other.latest_start_ns),
            earliest_end_ns: self.earliest_end_ns.max(other.earliest_end_ns),
        }
    }

    pub fn are_met_by(self, span: Span) -> bool {
        i128::from(span.start_ns) <= self.latest_start_ns
            && i128::from(span.end_ns) >= self.earliest_end_ns
    }
}

impl Default for Needs {
    fn default() -> Self {
        Self::NOTHING
    }
}

impl Head {
    pub fn new(minutes: Range<u64>, census: Census, made_unix_s: u64) -> Self {
        let (digest, needs) = (fastrand::u64(..1 << 63), Needs::NOTHING);
        let (contents, keys_left_out) = Default::default();
        Self {
            format: FORMAT,
            digest,
            minutes,
            census,
            needs,
            contents,
            keys_left_out,
            made_unix_s,
        }
    }

    /// `None` for one of another format.
    pub fn decode(body: &[u8]) -> Option<Self> {
        serde_json::from_slice(body).ok().filter(|head: &Self| head.format == FORMAT)
    }

    pub fn part(&self, section: u64, family: u64, body: Vec<u8>) -> DigestPart {
        DigestPart { first_minute: self.minutes.start, digest: self.digest, section, family, body }
    }

    pub fn has(&self, content: Content) -> bool {
        self.contents.contains(&content)
    }

    /// `None` stands for all.
    pub fn has_keys(&self, keys: Option<&[String]>) -> bool {
        self.keys_left_out.iter().all(|key| keys.is_some_and(|keys| !keys.contains(key)))
    }

    /// When its batches start.
    pub fn starts(&self) -> Span {
        Span::of_minutes(&self.minutes)
    }

    pub fn lies_in_one_step(&self, step_ns: u64) -> bool {
        self.minutes.start * MINUTE_NS / step_ns == self.starts().end_ns / step_ns
    }
}
