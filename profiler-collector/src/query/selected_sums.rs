//! Sums what a filter selects: from digests and in the store where it can, and otherwise from the samples
//! of the batches that the store finds.

use anyhow::Result;
use profiler_proto::{AnnotatedSample, Profile};
use profiler_report::{Filter, Thread};

use super::stored::ToSum;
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
        let by_batches = scope::needs_batches(filter);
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
        let catalog = &Catalog::read(&mut *reader, scope)?;
        let (samples, books, symbols) = (Sums::new(&budget), Sums::new(&budget), <_>::default());
        let (mut selected, mut gaps) = (Self { samples, books, symbols }, Vec::new());
        let symbols = &mut selected.symbols;
        let mut gatherer = Gatherer { reader: &mut *reader, budget: &budget, catalog, symbols };
        if !grouping.without_books {
            (selected.books, gaps) = gatherer.sum(&books_scope, &books_grouping)?;
        }
        if !by_batches {
            (selected.samples, gaps) = gatherer.sum(scope, grouping)?;
        }
        selected.load_symbols(&mut *reader)?;
        drop(reader);

        let books = (!grouping.without_books).then_some((&books_scope, &books_grouping));
        let samples = Some((scope, grouping));
        let gaps = gaps.iter().map(|gap| Scope { starts: gap.starts, ..scope::of_batches(filter) });
        let edges = Stored::find(source.store, &Vec::from_iter(gaps), Listing::Edges)?;
        selected.add_batches(&edges, filter, [books, samples.filter(|_| !by_batches)], &budget)?;
        if by_batches {
            let candidates =
                Stored::find(source.store, &[scope::of_candidates(filter)], Listing::All)?;
            selected.add_batches(&candidates, filter, [None, samples], &budget)?;
        }
        Ok(selected)
    }

    /// Adds their books, their samples, or both.
    fn add_batches(
        &mut self,
        stored: &Stored,
        filter: &Filter,
        [books, samples]: [Option<(&Scope, &Grouping)>; 2],
        budget: &Budget,
    ) -> Result<()> {
        let times = filter.since_unix_ns.unwrap_or(0)..filter.until_unix_ns.unwrap_or(u64::MAX);
        let by_ids = scope::asks_for_ids(filter);
        stored.each_to_sum(|ToSum { batch, stacks, symbols }| {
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
                let (sums, wanted, kind) = match family {
                    BOOKS => (&mut self.books, books, Kind::Text),
                    _ => (&mut self.samples, samples, Kind::Stack),
                };
                if let Some((_, grouping)) = wanted.filter(|(scope, _)| scope.admits(&tags)) {
                    self.symbols.load(Kind::Text, present(grouping.mask(&labels)), fetch)?;
                    if grouping.stacks {
                        self.symbols.load(kind, entries.keys().copied(), fetch)?;
                    }
                    sums.add(grouping, &labels, span, entries.into_iter())?;
                }
            }
            Ok(())
        })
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
