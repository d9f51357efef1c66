//! Finds the digests that a query can use, and the gaps between them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Content, DAY, Head};
use crate::parts::symbols::id_of;
use crate::parts::{MINUTE_NS, Span};
use crate::retention::Period;
use crate::store::{DigestQuery, HEAD, Reader, Scope, Tally};

/// Of some batches. Those that expire are of older periods than those that arrive, so it changes with
/// every change of the batches.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Census {
    pub batches: u64,
    period_hashes: u64,
}

pub struct Catalog {
    /// Those that no longer hold are here too.
    pub heads: Vec<Head>,
    /// By minute, with the oldest period.
    minutes: BTreeMap<u64, (Census, Period)>,
}

/// Together these have every batch of a scope, once.
pub struct Cover<'a> {
    pub digests: Vec<&'a Head>,
    /// The scope, narrowed to each gap.
    pub gaps: Vec<Scope>,
}

impl Census {
    fn and(self, other: Self) -> Self {
        let period_hashes = self.period_hashes.wrapping_add(other.period_hashes);
        Self { batches: self.batches + other.batches, period_hashes }
    }
}

impl Catalog {
    /// Of the scope's time. Batches are counted only if there is a digest to check.
    pub fn read(reader: &mut dyn Reader, scope: &Scope) -> Result<Self> {
        let mut catalog = Self::uncounted(reader, scope)?;
        if !catalog.heads.is_empty() {
            catalog.count(reader, scope)?;
        }
        Ok(catalog)
    }

    pub fn counted(reader: &mut dyn Reader, scope: &Scope) -> Result<Self> {
        let mut catalog = Self::uncounted(reader, scope)?;
        catalog.count(reader, scope)?;
        Ok(catalog)
    }

    /// With it, a query sums the batches themselves.
    pub fn empty() -> Self {
        Self { heads: vec![], minutes: BTreeMap::new() }
    }

    fn uncounted(reader: &mut dyn Reader, Scope { span, starts, .. }: &Scope) -> Result<Self> {
        let first = (span.start_ns / MINUTE_NS / DAY * DAY).max(starts.start_ns / MINUTE_NS);
        let first_minutes = first..=span.end_ns.min(starts.end_ns) / MINUTE_NS;
        let query = DigestQuery { first_minutes, section: HEAD, digests: &[], families: &[] };
        let parts = reader.digest_parts(&query)?;
        let mut heads = Vec::from_iter(parts.iter().filter_map(|part| Head::decode(&part.body)));
        heads.sort_by_key(|it| (it.minutes.start, Reverse(it.minutes.end)));
        Ok(Self { heads, minutes: BTreeMap::new() })
    }

    fn count(&mut self, reader: &mut dyn Reader, scope: &Scope) -> Result<()> {
        for Tally { minute, period, batches } in reader.tallies(scope)? {
            let period_hashes = id_of(&period.0.to_le_bytes()).wrapping_mul(batches);
            let (census, oldest) = self.minutes.entry(minute).or_insert((<_>::default(), period));
            (*census, *oldest) =
                (census.and(Census { batches, period_hashes }), period.min(*oldest));
        }
        Ok(())
    }

    /// Those in which batches start.
    pub fn minutes(&self) -> impl Iterator<Item = u64> {
        self.minutes.keys().copied()
    }

    pub fn census(&self, minutes: &Range<u64>) -> Census {
        self.minutes.range(minutes.clone()).map(|(_, it)| it.0).fold(Census::default(), Census::and)
    }

    pub fn oldest_period(&self, minutes: &Range<u64>) -> Option<Period> {
        self.minutes.range(minutes.clone()).map(|(_, it)| it.1).min()
    }

    pub fn holds(&self, head: &Head) -> bool {
        self.census(&head.minutes) == head.census
    }

    /// Those that start in these minutes.
    pub fn heads_in(&self, minutes: &Range<u64>) -> &[Head] {
        let place = |minute| self.heads.partition_point(|head| head.minutes.start < minute);
        &self.heads[place(minutes.start)..place(minutes.end)]
    }

    /// With the longest digests that `suits` allows.
    pub fn cover(&self, scope: &Scope, suits: impl Fn(&Head) -> bool) -> Cover<'_> {
        let (mut digests, mut gaps, mut next) = (Vec::new(), Vec::new(), 0);
        for head in &self.heads {
            if head.minutes.start >= next
                && scope.starts.union(head.starts()) == scope.starts
                && head.needs.are_met_by(scope.span)
                && suits(head)
                && self.holds(head)
            {
                gaps.push(std::mem::replace(&mut next, head.minutes.end)..head.minutes.start);
                digests.push(head);
            }
        }
        if digests.is_empty() {
            return Cover { digests, gaps: vec![scope.clone()] };
        }
        let narrowed = |gap: Range<u64>| {
            let mut used = self.minutes.range(gap).map(|(&minute, _)| minute);
            let first = used.next()?;
            let starts = Span::of_minutes(&(first..used.next_back().unwrap_or(first) + 1));
            Some(Scope { starts, ..scope.clone() })
        };
        let gaps = gaps.into_iter().chain(std::iter::once(next..u64::MAX));
        Cover { digests, gaps: gaps.filter_map(narrowed).collect() }
    }
}

impl Cover<'_> {
    /// The compressed parts of the digests. `families` is empty for all.
    pub fn fetch(
        &self,
        reader: &mut dyn Reader,
        content: Content,
        families: &[u64],
    ) -> Result<Vec<Vec<u8>>> {
        let Some((first, last)) = self.digests.first().zip(self.digests.last()) else {
            return Ok(vec![]);
        };
        let digests = &Vec::from_iter(self.digests.iter().map(|head| head.digest));
        let (first_minutes, section) =
            (first.minutes.start..=last.minutes.start, content.section());
        let parts =
            reader.digest_parts(&DigestQuery { first_minutes, section, digests, families })?;
        let (heads, parts): (Vec<_>, Vec<_>) = parts.into_iter().partition(|it| it.section == HEAD);
        ensure!(heads.len() == digests.len(), "batches expired while they were being read");
        Ok(parts.into_iter().map(|part| part.body).collect())
    }
}
