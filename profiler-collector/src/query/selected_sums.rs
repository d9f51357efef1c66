//! Sums what a filter selects: from digests and in the store where it can, and otherwise from whole batches.

use anyhow::Result;
use profiler_proto::{AnnotatedSample, Profile};
use profiler_report::{Filter, Thread};

use super::stored::Restored;
use super::{Source, Stored, scope};
use crate::digest::Catalog;
use crate::digest::sums::Gatherer;
use crate::parts::Span;
use crate::parts::labels::{self, ABSENT, BOOKS, Dimension};
use crate::parts::rows::{Row, Summer};
use crate::parts::symbols::{Bodies, Id, Kind, Symbols, body_in};
use crate::store::{Budget, Grouping, Listing, Reader, Scope, Sums};

pub struct SelectedSums {
    pub samples: Sums,
    /// Kept apart by time and host, where the samples are.
    pub books: Sums,
    /// All that the two refer to.
    pub symbols: Symbols,
}

impl SelectedSums {
    pub fn of(source: Source, filter: &Filter, grouping: &Grouping) -> Result<Self> {
        Self::within(source, filter, &scope::of_samples(filter), grouping)
    }

    /// `scope` stands in for the filter's own.
    pub fn within(
        source: Source,
        filter: &Filter,
        scope: &Scope,
        grouping: &Grouping,
    ) -> Result<Self> {
        let (by_ids, by_batches) = (scope::asks_for_ids(filter), scope::needs_batches(filter));
        let books_scope = scope::of_books(filter);
        let host = grouping.dimensions.iter().copied().filter(|&it| it == Dimension::Host);
        let books_grouping = Grouping {
            dimensions: host.collect(),
            stacks: true,
            step_ns: grouping.step_ns,
            ..Grouping::default()
        };
        let budget = Budget::new(source.memory_bytes);
        let mut reader = source.store.reader(budget.clone());
        let catalog =
            &if by_batches { Catalog::empty() } else { Catalog::read(&mut *reader, scope)? };
        let (samples, books, symbols) = (Sums::new(&budget), Sums::new(&budget), <_>::default());
        let (mut selected, mut gaps) = (Self { samples, books, symbols }, vec![scope.clone()]);
        let symbols = &mut selected.symbols;
        let mut gatherer = Gatherer { reader: &mut *reader, budget: &budget, catalog, symbols };
        if !by_batches {
            (selected.samples, gaps) = gatherer.sum(scope, grouping)?;
        }
        if !by_batches && !grouping.without_books {
            (selected.books, _) = gatherer.sum(&books_scope, &books_grouping)?;
        }
        selected.load_symbols(&mut *reader)?;
        drop(reader);

        let times = filter.since_unix_ns.unwrap_or(0)..filter.until_unix_ns.unwrap_or(u64::MAX);
        let listing = if by_batches { Listing::All } else { Listing::Edges };
        let gaps = gaps.iter().map(|gap| Scope { starts: gap.starts, ..scope::of_batches(filter) });
        let stored = Stored::find(source.store, &Vec::from_iter(gaps), listing)?;
        stored.restore_each(|Restored { batch, stacks, symbols }| {
            let wanted = |profile: &Profile, sample: &AnnotatedSample| {
                let process = &batch.processes[profile.process as usize];
                sample.time_ns.is_none_or(|time| times.contains(&batch.unix_ns(time)))
                    && filter.requests.selects(&batch, &sample.annotations)
                    && (!by_ids
                        || filter.selects_thread(Thread { batch: &batch, process, profile }))
            };
            let mut labels = Bodies::default();
            let mut summer = Summer::new(&batch, &stacks, &mut labels);
            summer.by_ids = by_ids;
            let rows = summer.sum(wanted)?;
            let copy = |&id: &Id| {
                let body = body_in(&labels, id).or_else(|_| symbols.body(id))?;
                budget.spend_on_symbol(body)?;
                Ok((id, body.to_vec()))
            };
            let fetch = &mut |ids: &[Id]| ids.iter().map(copy).collect();
            let span = Span { start_ns: batch.start_unix_ns, end_ns: batch.end_unix_ns };
            for Row { family, labels, tags, entries } in rows {
                let (sums, scope, grouping, kind) = match family {
                    BOOKS if grouping.without_books => continue,
                    BOOKS => (&mut selected.books, &books_scope, &books_grouping, Kind::Text),
                    _ => (&mut selected.samples, scope, grouping, Kind::Stack),
                };
                if scope.admits(&tags) {
                    selected.symbols.load(Kind::Text, present(grouping.mask(&labels)), fetch)?;
                    if grouping.stacks {
                        selected.symbols.load(kind, entries.keys().copied(), fetch)?;
                    }
                    sums.add(grouping, &labels, span, entries.into_iter())?;
                }
            }
            Ok(())
        })?;
        Ok(selected)
    }

    fn load_symbols(&mut self, reader: &mut dyn Reader) -> Result<()> {
        let groups = self.samples.groups.iter().chain(&self.books.groups);
        let span = groups.clone().map(|(_, group)| group.span).reduce(Span::union);
        let Some(span) = span else { return Ok(()) };
        let fetch = &mut |ids: &[Id]| reader.symbols(ids, span);
        let labels = groups.flat_map(|(&(_, labels), _)| labels).chain(self.books.entries());
        self.symbols.load(Kind::Text, present(labels), fetch)?;
        self.symbols.load(Kind::Stack, present(self.samples.entries()), fetch)
    }

    /// A label that was not kept has no names.
    pub fn names(&self, label: Id) -> Result<Vec<&str>> {
        if label == ABSENT { Ok(vec![]) } else { labels::decode(self.symbols.body(label)?) }
    }
}

fn present(ids: impl IntoIterator<Item = Id>) -> impl Iterator<Item = Id> {
    ids.into_iter().filter(|&id| id != ABSENT)
}
