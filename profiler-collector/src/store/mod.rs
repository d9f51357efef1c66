//! Where batches are kept. Every call blocks.

mod budget;
mod clickhouse;
mod digests;
mod scope;
mod sqlite;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashMap;

pub use self::budget::{Budget, MAX_ANSWER_ROWS, TooLarge};
pub use self::digests::{DigestPart, DigestQuery, HEAD, Tally};
pub use self::scope::{Condition, Group, Grouping, Scope, Sums};
use crate::parts::detail::PackedDetail;
use crate::parts::symbols::{Bodies, Id};
use crate::parts::{Parts, Span};
use crate::retention::{Expired, Period};

/// Past this many, a writer forgets which symbols it has written, and writes them again.
const MAX_KNOWN_SYMBOLS: usize = 3_000_000;

/// A stored batch.
#[derive(Clone, Copy, Debug)]
pub struct Listed {
    pub key: u64,
    pub span: Span,
    pub reach_ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    All,
    /// The batches that [`Reader::sum`] leaves out.
    Edges,
}

/// A part of a debug file.
pub struct Piece {
    pub build: u64,
    pub upload: u64,
    pub number: u64,
    pub body: Vec<u8>,
}

pub struct PieceQuery<'a> {
    /// At least one.
    pub builds: &'a [u64],
    pub upload: Option<u64>,
    pub numbers: Range<u64>,
}

impl PieceQuery<'_> {
    /// In SQL. `literal` writes a hash as the store holds it.
    fn condition(&self, literal: impl Fn(&u64) -> String) -> String {
        let builds = Vec::from_iter(self.builds.iter().map(&literal)).join(", ");
        let upload = self.upload.map(|it| format!(" AND upload = {}", literal(&it)));
        let (Range { start, end }, upload) = (&self.numbers, upload.unwrap_or_default());
        format!("build IN ({builds}) AND number >= {start} AND number < {end}{upload}")
    }
}

pub trait Store: Send + Sync {
    /// Once this succeeds, each batch is stored, and counts once however often it was written.
    fn write(&self, period: Period, batches: &[Parts]) -> Result<()>;

    /// The least time from one write to the next. What arrives in between is written together.
    fn write_interval(&self) -> Duration;

    /// Writes something that no query sees, to learn whether a store that failed works again.
    fn probe(&self, period: Period) -> Result<()>;

    /// Fails where it is known, without a write, that the disk is full.
    fn check_room(&self) -> Result<()> {
        Ok(())
    }

    /// For one query. All that it gives is charged to `budget`.
    fn reader(&self, budget: Budget) -> Box<dyn Reader + '_>;

    /// The bytes of each period that has batches or symbols.
    fn periods(&self) -> Result<BTreeMap<Period, u64>>;

    fn expire(&self, expired: Expired) -> Result<()>;

    /// They are all of one digest, and expire with the batches of that period.
    fn put_digest(&self, period: Period, parts: &[DigestPart]) -> Result<()>;

    /// They are all of one upload, and no query of batches sees them.
    fn put_pieces(&self, period: Period, pieces: &[Piece]) -> Result<()>;

    fn pieces(&self, query: &PieceQuery) -> Result<Vec<Piece>>;

    fn expire_pieces(&self, latest: Period) -> Result<()>;

    /// Called before the collector exits. Nothing is lost without it.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    /// What the data takes on disk. It fails unless every shard answers.
    fn size_bytes(&self) -> Result<u64>;
}

pub trait Reader {
    /// Leaves out the *edges*: batches that may have timed samples outside the scope's span.
    fn sum(&mut self, scope: &Scope, grouping: &Grouping, to: &mut Sums) -> Result<()>;

    /// In order of time, and one past [`MAX_ANSWER_ROWS`] at least, where there are so many.
    /// Conditions test batches' tags.
    fn list(&mut self, scope: &Scope, listing: Listing) -> Result<Vec<Listed>>;

    /// By key. Their stacks may be left out unless they are wanted.
    fn details(
        &mut self,
        batches: &[Listed],
        with_stacks: bool,
    ) -> Result<FxHashMap<u64, PackedDetail>>;

    /// They count the batches of the scope's time, and may count others of the same minutes.
    fn tallies(&mut self, scope: &Scope) -> Result<Vec<Tally>>;

    fn digest_parts(&mut self, query: &DigestQuery) -> Result<Vec<DigestPart>>;

    /// For a store that cannot find a symbol by its id: where it has one from an earlier answer.
    fn place_of(&self, _: Id) -> u64 {
        0
    }

    /// Takes what another reader's [`Reader::place_of`] gave for an answer of its own.
    fn learn_place(&mut self, _: Id, _place: u64) -> Result<()> {
        Ok(())
    }

    /// The ids must come from this reader's earlier answers. `near` spans the batches that need
    /// them, and only says where to look first.
    fn symbols(&mut self, ids: &[Id], near: Span) -> Result<Bodies>;
}

/// The value of `--store`.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    ClickHouse(clickhouse::Address),
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once("://") {
            Some(("clickhouse", rest)) => rest.parse().map(Self::ClickHouse),
            Some(_) => Err("a store is a file's path, or a clickhouse:// URL".into()),
            None if text.is_empty() => Err("the store's path is empty".into()),
            None => Ok(Self::Sqlite(text.into())),
        }
    }
}

pub fn open(location: &Location) -> Result<Arc<dyn Store>> {
    Ok(match location {
        Location::Sqlite(path) => Arc::new(sqlite::Sqlite::open(path)?),
        Location::ClickHouse(address) => Arc::new(clickhouse::ClickHouse::open(address)?),
    })
}

fn check_version(found: u64, latest: u64) -> Result<()> {
    anyhow::ensure!(
        found <= latest,
        "its schema is of version {found}, and this phaseprof knows those up to {latest}: \
         upgrade phaseprof, or give it another store"
    );
    Ok(())
}
