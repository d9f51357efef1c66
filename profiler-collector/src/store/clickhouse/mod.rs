//! The store for fleets. ClickHouse shards, filters and sums; collectors hold no state.
//!
//! ClickHouse has no transactions and removes no repeats. So every *attempt* to write a batch has a
//! random number, which its rows carry, and the attempt's row in `batches` is written last: it is
//! the commit. Queries count, for each batch id, the rows of the least committed attempt. All rows of
//! one batch id go to one shard, which can therefore decide that alone.

mod address;
mod client;
mod read;
mod replicas;
mod row_binary;
mod schema;
mod select;
mod shards;
mod stack_order;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, Result};
use rustc_hash::FxHashSet;

pub use self::address::Address;
use self::client::Client;
use self::read::ShardReader;
use self::row_binary::{Blob, put_row, take};
use self::schema::Table;
use self::shards::{Shards, in_each_lane};
use super::{Budget, DigestPart, MAX_KNOWN_SYMBOLS, Piece, PieceQuery, Reader, Store};
use crate::parts::labels::BOOKS;
use crate::parts::symbols::{Id, id_of};
use crate::parts::{Parts, Span};
use crate::retention::{Expired, Period};

const HOUR_NS: u64 = 3_600_000_000_000;
/// Batch ids fall into this many lots, which are dealt out among the shards.
const LOTS: u64 = 1 << 16;

pub struct ClickHouse {
    client: Arc<Client>,
    shards: Arc<dyn Shards>,
    known: Mutex<Known>,
}

/// The symbols that were written in a period.
#[derive(Default)]
struct Known {
    period: Period,
    ids: FxHashSet<Id>,
}

/// The columns with which the rows of one attempt begin.
type Head = [u64; 7];

impl ClickHouse {
    pub fn open(address: &Address) -> Result<Self> {
        let open = || {
            let (client, answering) = Client::connect(address)?;
            let client = Arc::new(client);
            let shards = shards::open(&client, address, answering)?;
            anyhow::Ok(Self { client, shards, known: Mutex::default() })
        };
        open().context("cannot open the store")
    }

    fn insert(&self, lane: usize, table: Table, rows: Vec<u8>) -> Result<()> {
        if rows.is_empty() { Ok(()) } else { self.shards.insert(lane, table, rows) }
    }

    fn sizes(&self, tables: &[Table]) -> Result<BTreeMap<Period, u64>> {
        let sql = format!(
            "SELECT toUInt64(partition), sum(bytes_on_disk) FROM system.parts \
             WHERE active AND database = '{}' AND table IN ('{}') GROUP BY partition",
            self.shards.tables().database,
            Vec::from_iter(tables.iter().map(|table| table.name())).join("', '")
        );
        let mut periods = BTreeMap::new();
        for server in self.shards.holders()? {
            for (period, bytes) in self.client.query(server, &sql)?.all::<(u64, u64)>()? {
                *periods.entry(Period(period)).or_default() += bytes;
            }
        }
        Ok(periods)
    }

    fn drop_periods(&self, table: Table, Period(latest): Period) -> Result<()> {
        let (tables, local) = (self.shards.tables(), table.local(self.shards.tables()));
        for server in self.shards.holders()? {
            let periods = schema::partitions(&self.client, tables, server, table.name())?;
            for period in periods.into_iter().filter(|&period| period <= latest) {
                self.client
                    .query(server, &format!("ALTER TABLE {local} DROP PARTITION {period}"))?;
            }
        }
        Ok(())
    }

    fn write_symbols(&self, batches: &[Parts], known: &mut Known) -> Result<()> {
        let mut lanes = vec![Vec::new(); self.shards.lanes()];
        for (id, body) in batches.iter().flat_map(|batch| &batch.symbols) {
            if known.ids.insert(*id) {
                put_row(&mut lanes[self.shards.lane_of(*id)], &[&known.period.0, id, &Blob(body)]);
            }
        }
        in_each_lane(lanes, |lane, rows| self.insert(lane, Table::Symbols, rows)).map(drop)
    }

    fn write_batches(&self, lane: usize, batches: &[(Head, &Parts)]) -> Result<()> {
        if batches.is_empty() {
            return Ok(());
        }
        let (mut sums, mut details, mut commits) = (Vec::new(), Vec::new(), Vec::new());
        for (head, batch) in batches {
            let (table, mut in_rows) = (stack_order::Table::of(&batch.detail), Vec::new());
            for row in &batch.rows {
                let (stacks, counts, weights) = table.columns(row);
                put_row(&mut sums, &[head, &row.family, &row.labels, &row.tags]);
                put_row(&mut sums, &[&stacks, &counts, &weights]);
                in_rows.extend((row.family != BOOKS).then_some(stacks));
            }
            details.push(table.encode(in_rows));
        }
        self.insert(lane, Table::Sums, sums)?;
        // A second commit could change which attempt counts, under a query that is running.
        let spans = Vec::from_iter(batches.iter().map(|(_, batch)| batch.span));
        let committed = select::committed(self.shards.tables(), &spans);
        let committed = self.shards.safely_stored(lane, &committed)?;
        for ((head, batch), detail) in batches.iter().zip(details) {
            if committed.iter().all(|id| *id != batch.id) {
                let tags = batch.tags();
                put_row(&mut commits, &[head, &Blob(batch.id), &tags, &Blob(detail)]);
            }
        }
        self.insert(lane, Table::Batches, commits)
    }
}

impl Store for ClickHouse {
    fn write(&self, period: Period, batches: &[Parts]) -> Result<()> {
        let mut kept = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        // It is kept only on success: a store that failed may come back with less than it had.
        let mut known = std::mem::take(&mut *kept);
        if known.period != period || known.ids.len() > MAX_KNOWN_SYMBOLS {
            known = Known { period, ids: FxHashSet::default() };
        }
        self.write_symbols(batches, &mut known)?;
        let mut lanes = vec![Vec::new(); self.shards.lanes()];
        for batch in batches {
            let (lot, attempt) = (id_of(&batch.id) % LOTS, fastrand::u64(..));
            let Span { start_ns, end_ns } = batch.span;
            let head = [period.0, lot, attempt, end_ns / HOUR_NS, start_ns, end_ns, batch.reach_ns];
            lanes[self.shards.lane_of(lot)].push((head, batch));
        }
        in_each_lane(lanes, |lane, batches| self.write_batches(lane, &batches))?;
        *kept = known;
        Ok(())
    }

    /// Each insert makes a part, which the server then has to merge.
    fn write_interval(&self) -> Duration {
        Duration::from_millis(250)
    }

    /// ClickHouse sets a megabyte aside for even the smallest insert.
    fn probe(&self, period: Period) -> Result<()> {
        let mut rows = Vec::new();
        // So many that a `Distributed` table gives some to every shard.
        for name in (0..256).map(|number| format!("probe {number}")) {
            put_row(&mut rows, &[&period.0, &id_of(name.as_bytes()), &Blob(name)]);
        }
        let lanes = vec![rows; self.shards.lanes()];
        in_each_lane(lanes, |lane, rows| self.insert(lane, Table::Symbols, rows)).map(drop)
    }

    fn reader(&self, budget: Budget) -> Box<dyn Reader + '_> {
        Box::new(ShardReader { shards: &*self.shards, budget })
    }

    fn periods(&self) -> Result<BTreeMap<Period, u64>> {
        self.sizes(&[Table::Symbols, Table::Sums, Table::Batches, Table::Digests])
    }

    fn expire(&self, Expired { batches, symbols }: Expired) -> Result<()> {
        // Commits go first, so that no batch is ever seen in part.
        self.drop_periods(Table::Batches, batches)?;
        self.drop_periods(Table::Sums, batches)?;
        self.drop_periods(Table::Digests, batches)?;
        self.drop_periods(Table::Symbols, symbols)
    }

    fn put_digest(&self, period: Period, parts: &[DigestPart]) -> Result<()> {
        let (mut rows, mut lane) = (Vec::new(), 0);
        for &DigestPart { first_minute, digest, section, family, ref body } in parts {
            put_row(&mut rows, &[&[period.0, first_minute, digest, section, family], &Blob(body)]);
            lane = self.shards.lane_of(digest);
        }
        self.insert(lane, Table::Digests, rows)
    }

    fn put_pieces(&self, period: Period, pieces: &[Piece]) -> Result<()> {
        let (mut rows, mut lane) = (Vec::new(), 0);
        for &Piece { build, upload, number, ref body } in pieces {
            put_row(&mut rows, &[&[period.0, build, upload, number], &Blob(body)]);
            lane = self.shards.lane_of(build);
        }
        self.insert(lane, Table::DebugPieces, rows)
    }

    fn pieces(&self, query: &PieceQuery) -> Result<Vec<Piece>> {
        let sql = format!(
            "SELECT build, upload, number, body FROM {} PREWHERE {}",
            Table::DebugPieces.whole(self.shards.tables()),
            query.condition(u64::to_string)
        );
        let mut pieces = Vec::new();
        for rows in in_each_lane(0..self.shards.lanes(), |lane, _| self.shards.ask(lane, &sql))? {
            rows.for_each(|row| {
                let ((build, upload), (number, Blob(body))) = take(row)?;
                pieces.push(Piece { build, upload, number, body });
                Ok(())
            })?;
        }
        Ok(pieces)
    }

    fn expire_pieces(&self, latest: Period) -> Result<()> {
        self.drop_periods(Table::DebugPieces, latest)
    }

    fn size_bytes(&self) -> Result<u64> {
        self.shards.check()?;
        Ok(self.sizes(&Table::ALL)?.values().sum())
    }
}
