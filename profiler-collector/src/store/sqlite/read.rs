//! The embedded store's queries.

use std::collections::hash_map::Entry;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension as _, Row};
use rustc_hash::FxHashMap;

use super::packed_rows;
use crate::parts::Span;
use crate::parts::labels::{BOOKS, Labels};
use crate::parts::symbols::{Bodies, Id, words};
use crate::store::{Grouping, Listed, Listing, MAX_ANSWER_ROWS, Scope, Sums};

pub const SYMBOL: &str = "SELECT body FROM symbols WHERE id = ?";

/// Both take the scope's span as `?1` and `?2`.
const OVERLAPS: &str = "start_ns <= ?2
    AND end_ns BETWEEN ?1 AND ?2 + (SELECT max(end_ns - start_ns) FROM batches)";
const IS_EDGE: &str = "(reach_ns > 0 AND (start_ns - reach_ns < ?1 OR end_ns + reach_ns > ?2))";

fn span_of(row: &Row) -> Result<Span> {
    Ok(Span { start_ns: row.get(0)?, end_ns: row.get(1)? })
}

pub fn sum(from: &Connection, scope: &Scope, grouping: &Grouping) -> Result<Sums> {
    let families: Vec<_> = scope.families.iter().map(|&it| (it as i64).to_string()).collect();
    let source = match families.join(", ") {
        list if list.is_empty() => format!("sums_by_time WHERE family != {BOOKS}"),
        list => format!("sums_by_family WHERE family IN ({list})"),
    };
    let mut select = from.prepare(&format!(
        "SELECT start_ns, end_ns, rows FROM sums INDEXED BY {source}
         AND {OVERLAPS} AND NOT {IS_EDGE}"
    ))?;
    let mut select_symbol = from.prepare_cached(SYMBOL)?;
    let mut admitted: FxHashMap<Id, Option<Labels>> = FxHashMap::default();
    let (mut sums, mut entries) = (Sums::default(), Vec::new());
    let mut found = select.query([scope.span.start_ns, scope.span.end_ns])?;
    while let Some(found) = found.next()? {
        let (span, mut blob) = (span_of(found)?, found.get_ref(2)?.as_blob()?);
        if admitted.len() > MAX_ANSWER_ROWS / 4 {
            admitted.clear();
        }
        while !blob.is_empty() {
            let (series, packed) = packed_rows::take(&mut blob)?;
            let labels = match admitted.entry(series) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let body: Vec<u8> = select_symbol.query_row([series as i64], |it| it.get(0))?;
                    let (labels, tags) = packed_rows::read_series(&body)?;
                    new.insert(scope.admits(&tags).then_some(labels))
                }
            };
            if let Some(labels) = labels {
                if !grouping.labels_only {
                    packed_rows::read_entries(packed, &mut entries)?;
                }
                sums.add(grouping, labels, span, entries.drain(..))?;
            }
        }
    }
    Ok(sums)
}

pub fn list(from: &Connection, scope: &Scope, listing: Listing) -> Result<Vec<Listed>> {
    let wanted = if listing == Listing::Edges { IS_EDGE } else { "true" };
    let mut select = from.prepare(&format!(
        "SELECT start_ns, end_ns, key, tags FROM batches WHERE {OVERLAPS} AND {wanted}"
    ))?;
    let mut found = select.query([scope.span.start_ns, scope.span.end_ns])?;
    let mut listed = Vec::new();
    while listed.len() <= MAX_ANSWER_ROWS
        && let Some(found) = found.next()?
    {
        if scope.admits(&words(found.get_ref(3)?.as_blob()?)) {
            listed.push(Listed { key: found.get(2)?, span: span_of(found)? });
        }
    }
    listed.sort_unstable_by_key(|batch| (batch.span.start_ns, batch.key));
    Ok(listed)
}

/// What `select` finds for each key.
pub fn blobs(from: &Connection, select: &str, keys: impl Iterator<Item = u64>) -> Result<Bodies> {
    let mut select = from.prepare_cached(select)?;
    let mut blobs = Bodies::default();
    for key in keys {
        let blob = select.query_row([key as i64], |row| row.get(0)).optional()?;
        blobs.extend(blob.map(|blob| (key, blob)));
    }
    Ok(blobs)
}
