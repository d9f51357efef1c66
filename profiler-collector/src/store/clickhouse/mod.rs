//! The store for fleets. ClickHouse shards, filters and sums; collectors hold no state.
//!
//! ClickHouse has no transactions and removes no repeats. So every *attempt* to write a batch has a
//! random number, which its rows carry, and the attempt's row in `batches` is written last: it is
//! the commit. Queries count, for each batch id, the rows of the least committed attempt. All rows of
//! one batch id go to one shard, which can therefore decide that alone.

mod address;
mod client;
mod row_binary;
mod schema;
mod select;

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use rustc_hash::FxHashMap;

pub use self::address::Address;
use self::client::Client;
use self::row_binary::{Blob, put_row, take};
use self::schema::Table;
use super::{Grouping, Listed, Listing, MAX_ANSWER_ROWS, Scope, Store, Sums, TooManyRows};
use crate::parts::labels::{ABSENT, Labels};
use crate::parts::rows::Amount;
use crate::parts::symbols::{Bodies, Id, id_of};
use crate::parts::{Parts, Span};
use crate::retention::{Expired, Period};

const HOUR_NS: u64 = 3_600_000_000_000;
/// Batch ids fall into this many lots, which ClickHouse deals out among the shards.
const LOTS: u64 = 1 << 16;
const IDS_PER_QUERY: usize = 100_000;

pub struct ClickHouse {
    address: Address,
    client: Client,
}

impl ClickHouse {
    pub fn open(address: &Address) -> Result<Self> {
        let client = Client::new(address).context("cannot open the store")?;
        for server in &client.servers {
            schema::create(&client, address, server).context("cannot open the store")?;
        }
        let store = Self { address: address.clone(), client };
        store
            .check_shards()
            .context("cannot open the store: its servers cannot query each other")?;
        Ok(store)
    }

    /// Servers reach each other by their own configuration, and not as the collector reaches them.
    fn check_shards(&self) -> Result<()> {
        let sql =
            format!("SELECT count() FROM {} WHERE hour = 0", Table::Batches.whole(&self.address));
        self.client
            .servers
            .iter()
            .try_for_each(|server| self.client.query_on(server, &sql).map(drop))
    }

    /// Those of the batches' ids that have a commit.
    fn committed(&self, batches: &[Parts]) -> Result<Vec<Vec<u8>>> {
        let mut answer = &self.client.query(&select::committed(&self.address, batches))?[..];
        std::iter::from_fn(|| (!answer.is_empty()).then(|| take(&mut answer).map(|Blob(id)| id)))
            .collect()
    }

    fn insert(&self, table: Table, rows: Vec<u8>) -> Result<()> {
        self.client.insert(&table.whole(&self.address), rows)
    }

    /// By the number of their group.
    fn stacks(
        &self,
        scope: &Scope,
        grouping: &Grouping,
    ) -> Result<FxHashMap<u64, Vec<(Id, Amount)>>> {
        let mut answer = &self.client.query(&select::stacks(&self.address, scope, grouping))?[..];
        ensure!(answer.len() / size_of::<[u64; 4]>() <= MAX_ANSWER_ROWS, TooManyRows);
        let mut groups: FxHashMap<u64, Vec<_>> = FxHashMap::default();
        while !answer.is_empty() {
            let (mixed, stack): (u64, Id) = take(&mut answer)?;
            groups.entry(mixed ^ stack).or_default().push((stack, take_amount(&mut answer)?));
        }
        Ok(groups)
    }

    fn add_blobs(&self, sql: &str, blobs: &mut Bodies) -> Result<()> {
        let mut answer = &self.client.query(sql)?[..];
        while !answer.is_empty() {
            let (key, Blob(blob)) = take(&mut answer)?;
            blobs.insert(key, blob);
        }
        Ok(())
    }
}

fn take_span(answer: &mut &[u8]) -> Result<Span> {
    Ok(Span { start_ns: take(answer)?, end_ns: take(answer)? })
}

fn take_amount(answer: &mut &[u8]) -> Result<Amount> {
    Ok(Amount { count: take(answer)?, weight_ns: take(answer)? })
}

impl Store for ClickHouse {
    fn write(&self, period: Period, batches: &[Parts], symbols: &Bodies) -> Result<()> {
        let (mut bodies, mut sums, mut commits) = (Vec::new(), Vec::new(), Vec::new());
        for (id, body) in symbols {
            put_row(&mut bodies, &[&period.0, id, &Blob(body)]);
        }
        for batch in batches {
            let (lot, attempt) = (id_of(&batch.id) % LOTS, fastrand::u64(..));
            let Span { start_ns, end_ns } = batch.span;
            let head = [period.0, lot, attempt, end_ns / HOUR_NS, start_ns, end_ns, batch.reach_ns];
            for row in &batch.rows {
                let stacks: Vec<_> = row.entries.keys().copied().collect();
                let (counts, weights): (Vec<_>, Vec<_>) =
                    row.entries.values().map(|it| (it.count, it.weight_ns)).unzip();
                put_row(&mut sums, &[&head, &row.family, &row.labels, &row.tags]);
                put_row(&mut sums, &[&stacks, &counts, &weights]);
            }
            let tags = batch.tags().to_vec();
            commits.push((head, batch, tags));
        }
        self.insert(Table::Symbols, bodies)?;
        self.insert(Table::Sums, sums)?;
        // A second commit could change which attempt counts, under a query that is running.
        let (committed, mut rows) = (self.committed(batches)?, Vec::new());
        for (head, batch, tags) in commits {
            if committed.iter().all(|id| *id != batch.id) {
                put_row(&mut rows, &[&head, &Blob(batch.id), &tags, &Blob(&batch.detail)]);
            }
        }
        self.insert(Table::Batches, rows)
    }

    /// Each insert makes a part, which the server then has to merge.
    fn write_interval(&self) -> Duration {
        Duration::from_millis(250)
    }

    fn sum(&self, scope: &Scope, grouping: &Grouping) -> Result<Sums> {
        // Stacks come first, so that each finds its group although batches keep arriving.
        let mut stacks =
            if grouping.stacks { self.stacks(scope, grouping)? } else { <_>::default() };
        let mut answer = &self.client.query(&select::groups(&self.address, scope, grouping))?[..];
        let mut sums = Sums::default();
        for row in 0.. {
            if answer.is_empty() {
                break;
            }
            ensure!(row < MAX_ANSWER_ROWS, TooManyRows);
            let (group, span) = (take(&mut answer)?, take_span(&mut answer)?);
            let total = take_amount(&mut answer)?;
            let mut labels: Labels = [ABSENT; _];
            for &dimension in &grouping.dimensions {
                labels[dimension as usize] = take(&mut answer)?;
            }
            let entries =
                if grouping.stacks { stacks.remove(&group) } else { Some(vec![(ABSENT, total)]) };
            if let Some(entries) = entries {
                sums.add(grouping, &labels, span, entries.into_iter())?;
            }
        }
        ensure!(stacks.is_empty(), "batches expired while they were being read");
        Ok(sums)
    }

    fn list(&self, scope: &Scope, listing: Listing) -> Result<Vec<Listed>> {
        let mut answer = &self.client.query(&select::batches(&self.address, scope, listing))?[..];
        let mut listed = Vec::new();
        while !answer.is_empty() {
            listed.push(Listed { span: take_span(&mut answer)?, key: take(&mut answer)? });
        }
        Ok(listed)
    }

    fn details(&self, batches: &[Listed]) -> Result<Bodies> {
        let mut details = Bodies::default();
        self.add_blobs(&select::details(&self.address, batches), &mut details)?;
        Ok(details)
    }

    fn symbols(&self, ids: &[Id], near: Span) -> Result<Bodies> {
        let mut symbols = Bodies::default();
        // Each period has its own copy, so a search of all would slow down as they pile up.
        for periods in [Period::of_prompt_arrival(near), Period(0)..=Period(u64::MAX)] {
            let missing =
                Vec::from_iter(ids.iter().copied().filter(|id| !symbols.contains_key(id)));
            for ids in missing.chunks(IDS_PER_QUERY) {
                self.add_blobs(&select::symbols(&self.address, ids, &periods), &mut symbols)?;
            }
        }
        Ok(symbols)
    }

    fn expire(&self, expired: Expired) -> Result<()> {
        let Expired { batches, symbols } = expired;
        // Commits go first, so that no batch is ever seen in part.
        for (table, Period(latest)) in
            [(Table::Batches, batches), (Table::Sums, batches), (Table::Symbols, symbols)]
        {
            let partitions = format!(
                "SELECT DISTINCT partition FROM system.parts \
                 WHERE active AND database = '{}' AND table = '{}'",
                self.address.database,
                table.name()
            );
            for server in &self.client.servers {
                for period in self.client.strings_on(server, &partitions)? {
                    let period: u64 = period.parse()?;
                    if period <= latest {
                        let table = table.local(&self.address);
                        let drop = format!("ALTER TABLE {table} DROP PARTITION {period}");
                        self.client.query_on(server, &drop)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn size_bytes(&self) -> Result<u64> {
        self.check_shards()?;
        let size = format!(
            "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = '{}'",
            self.address.database
        );
        let size_on = |server| take::<u64>(&mut &self.client.query_on(server, &size)?[..]);
        self.client.servers.iter().map(size_on).sum()
    }
}
