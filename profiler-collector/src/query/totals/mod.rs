//! What `report` and `diff` need beside sums of stacks: the books, counters, markers, and what is
//! known of single processes and windows. It comes from digests, and from the batches between them.

mod ledger;
mod recorder;

use anyhow::{Result, ensure};
use profiler_report::Filter;
use profiler_report::summary::Totals;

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
    Ok(ledger(source, filter, with_exposure)?.into_totals(filter, with_exposure))
}

fn ledger(source: Source, filter: &Filter, with_windows: bool) -> Result<Ledger> {
    let (Source { store, memory_bytes, .. }, scope) = (source, &scope::of_batches(filter));
    let question = Question { filter, scope, with_windows, is_for_digest: false };
    let asks_for_repeats = filter.triggers.iter().any(|it| it == HANG || it == SNAPSHOT);
    if !asks_for_repeats && !scope::asks_for_ids(filter) && !scope.tests(Dimension::Host) {
        let catalog = Catalog::read(&mut *store.reader(Budget::new(memory_bytes)), scope)?;
        let ledger = match filter.requests.is_empty() {
            true => gather(store, memory_bytes, &catalog, &question)?,
            false => gather_requests(store, memory_bytes, &catalog, &question)?,
        };
        if !ledger.lacks_processes() {
            return Ok(ledger);
        }
    }
    gather(store, memory_bytes, &Catalog::empty(), &question)
}

/// The filter, with times in place of its percentiles.
pub fn with_fixed_lengths(source: Source, mut filter: Filter) -> Result<Filter> {
    if filter.requests.population().is_some() {
        filter.requests.fix_lengths(&of(source, &filter.without_requests(), false)?.intervals);
    }
    Ok(filter)
}

/// A filter of requests does not change the books, the counters, or which processes there are.
fn gather_requests(
    store: &dyn Store,
    memory_bytes: usize,
    catalog: &Catalog,
    question: &Question,
) -> Result<Ledger> {
    let of_all =
        Question { filter: &question.filter.without_requests(), with_windows: false, ..*question };
    let mut ledger = gather(store, memory_bytes, catalog, &of_all)?;
    ledger.forget_samples_and_markers();
    let counted = (std::mem::take(&mut ledger.books), std::mem::take(&mut ledger.counters));
    let candidates = Stored::find(store, &[scope::of_candidates(question.filter)], Listing::All)?;
    record(&candidates, &mut ledger, question, size_check(memory_bytes))?;
    (ledger.books, ledger.counters) = counted;
    Ok(ledger)
}

/// It is to be told of all bytes that go into a ledger.
fn size_check(memory_bytes: usize) -> impl FnMut(&Ledger, usize) -> Result<()> {
    let mut unmeasured = 0;
    // Measuring is a walk over all of it, so it waits until enough has gone in.
    move |ledger, added_bytes| {
        unmeasured += added_bytes;
        if unmeasured > memory_bytes / MEMORY_PER_BYTE / 2 {
            unmeasured = 0;
            let fits = ledger.json_bytes() <= memory_bytes / MEMORY_PER_BYTE;
            ensure!(fits, TooLarge::Memory { limit_mib: memory_bytes >> 20 });
        }
        Ok(())
    }
}

fn record(
    batches: &Stored,
    ledger: &mut Ledger,
    question: &Question,
    mut check_size: impl FnMut(&Ledger, usize) -> Result<()>,
) -> Result<()> {
    let mut recorder = Recorder::new(ledger, question);
    batches.outline_each(|batch, bytes| {
        let spelled_bytes = recorder.add(batch)?;
        check_size(recorder.ledger(), bytes + spelled_bytes)
    })?;
    recorder.finish();
    Ok(())
}

pub fn gather(
    store: &dyn Store,
    memory_bytes: usize,
    catalog: &Catalog,
    question: &Question,
) -> Result<Ledger> {
    let content = if question.with_windows { Content::Windows } else { Content::Ledger };
    let cover = catalog.cover(question.scope, |head| head.has(content));
    let (mut ledger, mut check_size) = (Ledger::default(), size_check(memory_bytes));
    for body in cover.fetch(&mut *store.reader(Budget::new(memory_bytes)), content, &[])? {
        let json = zstd::decode_all(&body[..])?;
        ledger.absorb(Ledger::decode(&json)?, question);
        check_size(&ledger, json.len())?;
    }
    record(&Stored::find(store, &cover.gaps, Listing::All)?, &mut ledger, question, check_size)?;
    Ok(ledger)
}
