//! What `report` and `diff` need beside sums of stacks: the books, counters, markers, and what is
//! known of single processes and windows. It comes from digests, and from the batches between them.

mod ledger;
mod recorder;

use anyhow::{Result, ensure};
use profiler_report::Filter;
use profiler_report::summary::Totals;
use prost::Message as _;

pub use self::ledger::Ledger;
use self::recorder::Recorder;
use super::{Source, Stored, scope};
use crate::digest::{Catalog, Content};
use crate::parts::labels::Dimension;
use crate::parts::rows::{HANG, SNAPSHOT};
use crate::store::{Budget, Listing, Scope, Store, TooLarge};

/// A ledger takes at most about this many times its JSON in memory.
const MEMORY_PER_BYTE: usize = 8;

pub struct Question<'a> {
    pub filter: &'a Filter,
    /// Of the batches.
    pub scope: &'a Scope,
    pub with_windows: bool,
    /// The ledger is to be filtered later, so it keeps samples' labels apart.
    pub is_for_digest: bool,
}

pub fn of(source: Source, filter: &Filter, with_exposure: bool) -> Result<Totals> {
    let (Source { store, memory_bytes, .. }, scope) = (source, &scope::of_batches(filter));
    let question = Question { filter, scope, with_windows: with_exposure, is_for_digest: false };
    let asks_for_repeats = filter.triggers.iter().any(|it| it == HANG || it == SNAPSHOT);
    if !asks_for_repeats && !scope::needs_batches(filter) && !scope.tests(Dimension::Host) {
        let catalog = Catalog::read(&mut *store.reader(Budget::new(memory_bytes)), scope)?;
        let ledger = gather(store, memory_bytes, &catalog, &question)?;
        if !ledger.lacks_processes() {
            return Ok(ledger.into_totals(filter, with_exposure));
        }
    }
    Ok(gather(store, memory_bytes, &Catalog::empty(), &question)?
        .into_totals(filter, with_exposure))
}

/// The filter, with times in place of its percentiles.
pub fn with_fixed_lengths(source: Source, mut filter: Filter) -> Result<Filter> {
    if let Some(requests) = filter.requests.population() {
        let totals = of(source, &Filter { requests, ..filter.clone() }, false)?;
        filter.requests.fix_lengths(totals.markers.values());
    }
    Ok(filter)
}

pub fn gather(
    store: &dyn Store,
    memory_bytes: usize,
    catalog: &Catalog,
    question: &Question,
) -> Result<Ledger> {
    let content = if question.with_windows { Content::Windows } else { Content::Ledger };
    let cover = catalog.cover(question.scope, |head| head.has(content));
    let (mut ledger, mut unmeasured) = (Ledger::default(), 0);
    // Measuring is a walk over all of it, so it waits until enough has gone in.
    let mut check_size = |ledger: &Ledger, added_bytes: usize| {
        unmeasured += added_bytes;
        if unmeasured > memory_bytes / MEMORY_PER_BYTE / 2 {
            unmeasured = 0;
            let fits = ledger.json_bytes() <= memory_bytes / MEMORY_PER_BYTE;
            ensure!(fits, TooLarge::Memory { limit_mib: memory_bytes >> 20 });
        }
        Ok(())
    };
    for body in cover.fetch(&mut *store.reader(Budget::new(memory_bytes)), content, &[])? {
        let json = zstd::decode_all(&body[..])?;
        ledger.absorb(Ledger::decode(&json)?, question);
        check_size(&ledger, json.len())?;
    }
    let mut recorder = Recorder::new(&mut ledger, question);
    Stored::find(store, &cover.gaps, Listing::All)?.outline_each(|batch| {
        let spelled_bytes = recorder.add(batch)?;
        check_size(recorder.ledger(), batch.encoded_len() + spelled_bytes)
    })?;
    recorder.finish();
    Ok(ledger)
}
