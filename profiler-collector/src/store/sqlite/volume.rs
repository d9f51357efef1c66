//! Appends batches and their symbols to the file.
//!
//! The file has no index of symbols by id: ids are hashes, so every new one would rewrite a page of
//! it. The writer remembers the numbers that it gave, and begins a new *volume* when it cannot.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::{Connection, params};
use rustc_hash::FxHashMap;

use super::packed::{self, Layout, Number};
use super::room::Pages;
use crate::parts::labels::{ABSENT, BOOKS};
use crate::parts::rows::Row;
use crate::parts::symbols::{Id, Kind, body_of, id_of};
use crate::parts::{Parts, Span};
use crate::retention::Period;
use crate::store::MAX_KNOWN_SYMBOLS;

/// Gives a symbol's body.
pub type Source<'a> = dyn Fn(Id) -> Result<Cow<'a, [u8]>> + 'a;

/// A symbol's key in the file.
pub fn place(volume: u64, number: Number) -> u64 {
    volume << Number::BITS | u64::from(number)
}

/// It must be dropped if a transaction that it wrote in is not committed.
pub struct Volume {
    key: u64,
    period: Period,
    /// By id and layout, since a name may have the bytes of a stack.
    numbers: FxHashMap<u64, Number>,
}

impl Volume {
    /// `last` if it can take more for this period, and otherwise a new one.
    pub fn resume(last: Option<Self>, to: &Connection, period: Period) -> Result<Self> {
        let mut live =
            to.prepare_cached("SELECT 1 FROM volumes WHERE key = ? AND NOT is_expired")?;
        if let Some(last) = last
            && last.period == period
            && last.numbers.len() < MAX_KNOWN_SYMBOLS
            && live.exists([last.key])?
        {
            return Ok(last);
        }
        to.execute("INSERT INTO volumes VALUES (NULL, ?, 0, false)", [period.0])?;
        Ok(Self { key: to.last_insert_rowid() as u64, period, numbers: FxHashMap::default() })
    }

    /// Counts the bytes that `add` adds.
    pub fn fill(
        &mut self,
        to: &Connection,
        add: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let before = Pages::of(to)?.used_bytes();
        add(self)?;
        let added = Pages::of(to)?.used_bytes().saturating_sub(before);
        let mut count = to.prepare_cached("UPDATE volumes SET bytes = bytes + ? WHERE key = ?")?;
        count.execute([added, self.key])?;
        Ok(())
    }

    /// Passes over a batch that the store has.
    pub fn add(&mut self, to: &Connection, batch: &Parts, source: &Source) -> Result<()> {
        let Parts { id, span: Span { start_ns, end_ns }, reach_ns, detail, .. } = batch;
        if to.prepare_cached("SELECT 1 FROM batches WHERE id = ?")?.exists([id])? {
            return Ok(());
        }
        let stacks = detail.stacks.iter().map(|&id| self.number(to, Kind::Stack, id, source));
        let stacks = packed::pack_stacks(&stacks.collect::<Result<Vec<_>>>()?);
        let mut families = BTreeMap::new();
        for row in &batch.rows {
            self.put_row(to, row, source, families.entry(row.family as i64).or_default())?;
        }
        let (volume, tags, detail) = (self.key, body_of(&batch.tags()), &detail.bytes);
        let key = to
            .prepare_cached("INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)")?
            .insert(params![id, volume, start_ns, end_ns, reach_ns, tags, stacks, detail])?;
        let mut insert = to.prepare_cached("INSERT INTO sums VALUES (?, ?, ?, ?, ?, ?, ?)")?;
        for (family, rows) in families {
            insert.execute(params![key, volume, family, start_ns, end_ns, reach_ns, rows])?;
        }
        Ok(())
    }

    fn put_row(
        &mut self,
        to: &Connection,
        row: &Row,
        source: &Source,
        blob: &mut Vec<u8>,
    ) -> Result<()> {
        let body = body_of(&[&row.labels[..], &row.tags].concat());
        let id = id_of(&body);
        let series = match self.known(Layout::Series, id) {
            Some(number) => number,
            None => self.append(to, Layout::Series, id, &body, source)?,
        };
        let kind = if row.family == BOOKS { Kind::Text } else { Kind::Stack };
        let entry = |(&id, &amount)| Ok((self.number(to, kind, id, source)?, amount));
        let mut entries = row.entries.iter().map(entry).collect::<Result<Vec<_>>>()?;
        packed::put_row(series, &mut entries, blob);
        Ok(())
    }

    fn known(&self, layout: Layout, id: Id) -> Option<Number> {
        self.numbers.get(&(id ^ u64::from(layout.code()))).copied()
    }

    fn number(&mut self, to: &Connection, kind: Kind, id: Id, source: &Source) -> Result<Number> {
        match self.known(Layout::Of(kind), id) {
            Some(number) => Ok(number),
            None if id == ABSENT => Ok(0),
            None => self.append(to, Layout::Of(kind), id, &source(id)?, source),
        }
    }

    fn append(
        &mut self,
        to: &Connection,
        layout: Layout,
        id: Id,
        body: &[u8],
        source: &Source,
    ) -> Result<Number> {
        let body = packed::pack_symbol(layout, body, |kind, id| self.number(to, kind, id, source))?;
        let number = self.numbers.len() as Number + 1;
        let mut insert = to.prepare_cached("INSERT INTO symbols VALUES (?, ?, ?)")?;
        insert.execute(params![place(self.key, number), id as i64, body])?;
        self.numbers.insert(id ^ u64::from(layout.code()), number);
        Ok(number)
    }
}
