//! Where batches are kept. Every call blocks.

mod clickhouse;
mod scope;
mod sqlite;

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

pub use self::scope::{Condition, Group, Grouping, MAX_ANSWER_ROWS, Scope, Sums, TooManyRows};
use crate::parts::symbols::{Bodies, Id};
use crate::parts::{Parts, Span};
use crate::retention::{Expired, Period};

/// Of the tables and of all that is in them. Both stores refuse any other.
const SCHEMA_VERSION: u64 = 1;

/// A stored batch.
#[derive(Clone, Copy, Debug)]
pub struct Listed {
    pub key: u64,
    pub span: Span,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    All,
    /// The batches that [`Store::sum`] leaves out.
    Edges,
}

pub trait Store: Send + Sync {
    /// Once this succeeds, each batch is stored, and counts once however often it was written.
    /// `symbols` has those that the batches need and that were not yet written in `period`.
    fn write(&self, period: Period, batches: &[Parts], symbols: &Bodies) -> Result<()>;

    /// The least time from one write to the next. What arrives in between is written together.
    fn write_interval(&self) -> Duration;

    /// Leaves out the *edges*: batches that may have timed samples outside the scope's span.
    fn sum(&self, scope: &Scope, grouping: &Grouping) -> Result<Sums>;

    /// In order of time, and one past [`MAX_ANSWER_ROWS`] at most. Conditions test batches' tags.
    fn list(&self, scope: &Scope, listing: Listing) -> Result<Vec<Listed>>;

    /// By key.
    fn details(&self, batches: &[Listed]) -> Result<Bodies>;

    /// `near` spans the batches that need them, and only says where to look first.
    fn symbols(&self, ids: &[Id], near: Span) -> Result<Bodies>;

    fn expire(&self, expired: Expired) -> Result<()>;

    /// Called before the collector exits. Nothing is lost without it.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    /// What the data takes on disk. It fails unless every shard answers.
    fn size_bytes(&self) -> Result<u64>;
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

fn check_version(found: u64) -> Result<()> {
    anyhow::ensure!(
        found == SCHEMA_VERSION,
        "its schema is of version {found}, and this phaseprof knows version {SCHEMA_VERSION}: \
         upgrade phaseprof, or give it another store"
    );
    Ok(())
}
