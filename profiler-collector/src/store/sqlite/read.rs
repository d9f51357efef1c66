//! The embedded store's queries.

use std::collections::hash_map::Entry;

use anyhow::{Context as _, Result};
use rusqlite::{Connection, OptionalExtension as _, Row};
use rustc_hash::FxHashMap;

use super::Sqlite;
use super::packed::{self, DAMAGED, Number};
use super::volume::place;
use crate::parts::detail::PackedDetail;
use crate::parts::labels::{ABSENT, BOOKS, Labels};
use crate::parts::symbols::{Bodies, Id, words};
use crate::parts::{MINUTE_NS, Span};
use crate::retention::Period;
use crate::store::{
    Budget, DigestPart, DigestQuery, Grouping, Listed, Listing, MAX_ANSWER_ROWS, Reader, Scope,
    Sums, Tally,
};

/// Both take [`times_of`] a scope.
const OVERLAPS: &str = "start_ns BETWEEN ?3 AND ?4
    AND end_ns BETWEEN max(?1, ?3) AND ?4 + (SELECT max(end_ns - start_ns) FROM batches)";
const IS_EDGE: &str = "(reach_ns > 0 AND (start_ns - reach_ns < ?1 OR end_ns + reach_ns > ?2))";

/// A cache that has grown past its size is emptied.
const MAX_CACHED_IDS: usize = 900_000;
const MAX_CACHED_SERIES: usize = 100_000;
/// An entry of [`Places::by_id`], with the slack of its table.
const PLACE_BYTES: usize = 32;

pub struct FileReader<'a> {
    store: &'a Sqlite,
    places: Places,
}

/// Where the symbols are that the query has met. Several volumes may each have a copy of one.
struct Places {
    by_id: FxHashMap<Id, u64>,
    ids: FxHashMap<u64, Id>,
    budget: Budget,
}

impl Places {
    fn id(&mut self, from: &Connection, volume: u64, number: Number) -> Result<Id> {
        match self.ids.get(&place(volume, number)) {
            Some(&id) => Ok(id),
            None if number == 0 => Ok(ABSENT),
            None => self.look_up(from, place(volume, number)),
        }
    }

    #[cold]
    fn look_up(&mut self, from: &Connection, place: u64) -> Result<Id> {
        let mut select = from.prepare_cached("SELECT id FROM symbols WHERE place = ?")?;
        let id: Option<i64> = select.query_row([place], |row| row.get(0)).optional()?;
        let id = id.context("a symbol expired while it was being read")? as Id;
        if self.ids.len() > MAX_CACHED_IDS {
            self.ids.clear();
        }
        self.ids.insert(place, id);
        self.learn(id, place)?;
        Ok(id)
    }

    fn learn(&mut self, id: Id, place: u64) -> Result<()> {
        self.budget.spend(if self.by_id.insert(id, place).is_none() { PLACE_BYTES } else { 0 })
    }

    fn body(&mut self, from: &Connection, place: u64) -> Result<Vec<u8>> {
        let mut select = from.prepare_cached("SELECT body FROM symbols WHERE place = ?")?;
        let mut found = select.query([place])?;
        let found = found.next()?.context("a symbol expired while it was being read")?;
        let volume = place >> Number::BITS;
        packed::unpack_symbol(found.get_ref(0)?.as_blob()?, |number| self.id(from, volume, number))
    }

    /// The series' labels, if the scope admits its rows.
    fn admitted(
        &mut self,
        from: &Connection,
        series: u64,
        scope: &Scope,
    ) -> Result<Option<Labels>> {
        let words = words(&self.body(from, series)?);
        let (&labels, tags) = words.split_first_chunk().context(DAMAGED)?;
        Ok(scope.admits(tags).then_some(labels))
    }
}

impl<'a> FileReader<'a> {
    pub fn new(store: &'a Sqlite, budget: Budget) -> Self {
        let (by_id, ids) = Default::default();
        Self { store, places: Places { by_id, ids, budget } }
    }
}

impl Reader for FileReader<'_> {
    fn sum(&mut self, scope: &Scope, grouping: &Grouping, to: &mut Sums) -> Result<()> {
        self.store.read(|from| sum(from, &mut self.places, scope, grouping, to))
    }

    fn list(&mut self, scope: &Scope, listing: Listing) -> Result<Vec<Listed>> {
        self.store.read(|from| list(from, scope, listing))
    }

    fn details(
        &mut self,
        batches: &[Listed],
        with_stacks: bool,
    ) -> Result<FxHashMap<u64, PackedDetail>> {
        self.store.read(|from| details(from, &mut self.places, batches, with_stacks))
    }

    fn tallies(&mut self, scope: &Scope) -> Result<Vec<Tally>> {
        let sql = format!(
            "SELECT minute, period, batches FROM tallies JOIN volumes ON key = volume WHERE minute
             BETWEEN max(?3, ?1 - (SELECT max(end_ns - start_ns) FROM batches)) / {MINUTE_NS}
             AND ?4 / {MINUTE_NS}"
        );
        let tally = |(minute, period, batches)| Tally { minute, period: Period(period), batches };
        self.store.read(|from| {
            let mut select = from.prepare_cached(&sql)?;
            let tallies = select.query_map(times_of(scope), |row| row.try_into().map(tally))?;
            Ok(tallies.collect::<Result<_, _>>()?)
        })
    }

    fn digest_parts(&mut self, query: &DigestQuery) -> Result<Vec<DigestPart>> {
        let sql = format!(
            "SELECT first_minute, digest, section, family, body FROM digests WHERE {}",
            query.condition(|&hash| (hash as i64).to_string())
        );
        self.store.read(|from| {
            let (mut select, mut parts) = (from.prepare(&sql)?, Vec::new());
            let mut found = select.query([])?;
            while let Some(found) = found.next()? {
                let (first_minute, digest, section, family, body): (_, _, _, i64, Vec<u8>) =
                    found.try_into()?;
                self.places.budget.spend(body.len())?;
                parts.push(DigestPart {
                    first_minute,
                    digest,
                    section,
                    family: family as u64,
                    body,
                });
            }
            Ok(parts)
        })
    }

    fn place_of(&self, id: Id) -> u64 {
        self.places.by_id.get(&id).copied().unwrap_or(0)
    }

    fn learn_place(&mut self, id: Id, place: u64) -> Result<()> {
        self.places.learn(id, place)
    }

    fn symbols(&mut self, ids: &[Id], _: Span) -> Result<Bodies> {
        let places = &mut self.places;
        let found = ids.iter().filter_map(|id| Some((*places.by_id.get(id)?, *id)));
        let mut found = Vec::from_iter(found);
        found.sort_unstable();
        self.store.read(|from| {
            let symbol = |(place, id)| {
                let body = places.body(from, place)?;
                places.budget.spend_on_symbol(&body)?;
                Ok((id, body))
            };
            found.into_iter().map(symbol).collect()
        })
    }
}

fn times_of(Scope { span, starts, .. }: &Scope) -> [u64; 4] {
    [span.start_ns, span.end_ns, starts.start_ns, starts.end_ns.min(span.end_ns)]
}

fn span_of(row: &Row) -> Result<Span> {
    Ok(Span { start_ns: row.get(0)?, end_ns: row.get(1)? })
}

fn sum(
    from: &Connection,
    places: &mut Places,
    scope: &Scope,
    grouping: &Grouping,
    sums: &mut Sums,
) -> Result<()> {
    let families: Vec<_> = scope.families.iter().map(|&it| (it as i64).to_string()).collect();
    let source = match families.join(", ") {
        list if list.is_empty() => format!("sums_by_time WHERE family != {BOOKS}"),
        list => format!("sums_by_family WHERE family IN ({list})"),
    };
    let mut select = from.prepare(&format!(
        "SELECT start_ns, end_ns, volume, rows FROM sums INDEXED BY {source}
         AND {OVERLAPS} AND NOT {IS_EDGE}"
    ))?;
    let mut admitted: FxHashMap<u64, Option<Labels>> = FxHashMap::default();
    let (mut found, mut entries) = (select.query(times_of(scope))?, Vec::new());
    while let Some(found) = found.next()? {
        let (span, volume, mut blob) =
            (span_of(found)?, found.get(2)?, found.get_ref(3)?.as_blob()?);
        if admitted.len() > MAX_CACHED_SERIES {
            admitted.clear();
        }
        while !blob.is_empty() {
            let (series, row) = packed::take_row(&mut blob)?;
            let series = place(volume, series);
            let labels = match admitted.entry(series) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(places.admitted(from, series, scope)?),
            };
            let Some(labels) = labels else { continue };
            if !grouping.labels_only {
                packed::read_entries(row, |stack, amount| {
                    let id = if grouping.stacks { places.id(from, volume, stack)? } else { ABSENT };
                    entries.push((id, amount));
                    Ok(())
                })?;
            }
            sums.add(grouping, labels, span, entries.drain(..))?;
        }
    }
    Ok(())
}

fn list(from: &Connection, scope: &Scope, listing: Listing) -> Result<Vec<Listed>> {
    let wanted = if listing == Listing::Edges { IS_EDGE } else { "true" };
    let mut select = from.prepare(&format!(
        "SELECT start_ns, end_ns, key, tags, reach_ns FROM batches WHERE {OVERLAPS} AND {wanted}"
    ))?;
    let mut found = select.query(times_of(scope))?;
    let mut listed = Vec::new();
    while listed.len() <= MAX_ANSWER_ROWS
        && let Some(found) = found.next()?
    {
        if scope.admits(&words(found.get_ref(3)?.as_blob()?)) {
            listed.push(Listed {
                key: found.get(2)?,
                span: span_of(found)?,
                reach_ns: found.get(4)?,
            });
        }
    }
    listed.sort_unstable_by_key(|batch| (batch.span.start_ns, batch.key));
    Ok(listed)
}

fn details(
    from: &Connection,
    places: &mut Places,
    batches: &[Listed],
    with_stacks: bool,
) -> Result<FxHashMap<u64, PackedDetail>> {
    let mut select =
        from.prepare_cached("SELECT volume, stacks, detail FROM batches WHERE key = ?")?;
    let mut details = FxHashMap::default();
    for batch in batches {
        let mut found = select.query([batch.key])?;
        let Some(found) = found.next()? else { continue };
        let (volume, bytes): (u64, Vec<u8>) = (found.get(0)?, found.get(2)?);
        let stacks =
            packed::unpack_stacks(if with_stacks { found.get_ref(1)?.as_blob()? } else { &[] })?;
        places.budget.spend(bytes.len() + stacks.len() * size_of::<Id>())?;
        let stacks = stacks.into_iter().map(|number| places.id(from, volume, number));
        details.insert(batch.key, PackedDetail { stacks: stacks.collect::<Result<_>>()?, bytes });
    }
    Ok(details)
}
