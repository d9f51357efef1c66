//! Moves the batches of version 1 into volumes. Each leaves the old tables in the transaction in
//! which it enters the new ones, so the file needs little extra room.
//!
//! In version 1 a symbol's body is stored as it is, under its id, and `sums.rows` is this:
//!
//! ```text
//! blob     (series, length in bytes, (stack, count, weight)…)…
//! series   a symbol: the row's labels, and then its tags
//! ```
//!
//! Ids take 8 bytes, little-endian. The other numbers are protobuf's varints.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use prost::encoding::decode_varint;
use rusqlite::Connection;
use rusqlite::TransactionBehavior::Immediate;

use super::number;
use crate::parts::detail::PackedDetail;
use crate::parts::labels::BOOKS;
use crate::parts::rows::{Amount, Row};
use crate::parts::symbols::{Bodies, Id, words};
use crate::parts::{Parts, Span};
use crate::retention::Period;
use crate::store::sqlite::packed::DAMAGED;
use crate::store::sqlite::volume::Volume;

const BATCHES_AT_ONCE: usize = 200;
const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub fn move_data(store: &mut Connection) -> Result<()> {
    let (mut volume, mut logged) = (None, None::<Instant>);
    loop {
        let step = store.transaction_with_behavior(Immediate)?;
        if number(&step, "SELECT count(*) FROM sqlite_schema WHERE name = 'batches_1'")? == 0 {
            return Ok(());
        }
        let oldest = step.query_row("SELECT min(period) FROM batches_1", [], |row| row.get(0))?;
        let Some(period) = oldest else {
            step.execute_batch("DROP TABLE sums_1; DROP TABLE batches_1; DROP TABLE symbols_1")?;
            return Ok(step.commit()?);
        };
        if logged.is_none_or(|at| at.elapsed() > LOG_INTERVAL) {
            let left = number(&step, "SELECT count(*) FROM batches_1")?;
            log::info!("upgrading the store: {left} batches are left");
            logged = Some(Instant::now());
        }
        let mut open = Volume::resume(volume, &step, Period(period))?;
        open.fill(&step, |volume| move_some(&step, volume, period))?;
        step.commit()?;
        volume = Some(open);
    }
}

fn move_some(store: &Connection, volume: &mut Volume, period: u64) -> Result<()> {
    let mut keys = store.prepare_cached("SELECT key FROM batches_1 WHERE period = ?")?;
    let keys = keys.query_map([period], |row| row.get(0))?.take(BATCHES_AT_ONCE);
    for key in keys.collect::<Result<Vec<i64>, _>>()? {
        volume.add(store, &batch(store, key)?, &|id| Ok(symbol(store, id)?.into()))?;
        store.prepare_cached("DELETE FROM batches_1 WHERE key = ?")?.execute([key])?;
    }
    Ok(())
}

fn symbol(store: &Connection, id: Id) -> Result<Vec<u8>> {
    let mut select = store.prepare_cached("SELECT body FROM symbols_1 WHERE id = ?")?;
    let body = select.query_row([id as i64], |row| row.get(0));
    body.with_context(|| format!("cannot read symbol {id:016x}"))
}

/// Without its symbols.
fn batch(store: &Connection, key: i64) -> Result<Parts> {
    let mut rows = Vec::new();
    let mut select = store.prepare_cached("SELECT family, rows FROM sums_1 WHERE batch = ?")?;
    let mut found = select.query([key])?;
    while let Some(found) = found.next()? {
        let (family, mut blob) = (found.get::<_, i64>(0)? as u64, found.get_ref(1)?.as_blob()?);
        while !blob.is_empty() {
            rows.push(take_row(store, family, &mut blob).context(DAMAGED)?);
        }
    }
    rows.sort_by_key(|row| row.family != BOOKS);
    anyhow::ensure!(!rows.is_empty(), DAMAGED);
    let mut select = store.prepare_cached(
        "SELECT id, start_ns, end_ns, reach_ns, detail FROM batches_1 WHERE key = ?",
    )?;
    let (id, start_ns, end_ns, reach_ns, detail) = select.query_row([key], |row| row.try_into())?;
    let detail = PackedDetail::from_whole(detail).unpack()?.pack();
    let span = Span { start_ns, end_ns };
    Ok(Parts { id, span, reach_ns, rows, index: vec![], detail, symbols: Bodies::default() })
}

fn take_row(store: &Connection, family: u64, blob: &mut &[u8]) -> Result<Row> {
    let series = words(&symbol(store, take_id(blob)?)?);
    let (&labels, tags) = series.split_first_chunk().context(DAMAGED)?;
    let mut row = Row { family, labels, tags: tags.into(), entries: Default::default() };
    let length = decode_varint(blob)? as usize;
    let entries = &mut blob.split_off(..length).context(DAMAGED)?;
    while !entries.is_empty() {
        let stack = take_id(entries)?;
        let amount = Amount::new(decode_varint(entries)?, decode_varint(entries)?);
        row.entries.insert(stack, amount);
    }
    Ok(row)
}

fn take_id(bytes: &mut &[u8]) -> Result<Id> {
    let id = bytes.split_off(..size_of::<Id>()).context(DAMAGED)?;
    Ok(Id::from_le_bytes(id.try_into()?))
}
