//! Asks every lane, and puts the answers together as they arrive.

use std::io::BufRead;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::row_binary::{Blob, take};
use super::shards::{Shards, in_each_lane};
use super::{select, stack_order};
use crate::parts::Span;
use crate::parts::detail::PackedDetail;
use crate::parts::labels::{ABSENT, Labels};
use crate::parts::rows::Amount;
use crate::parts::symbols::{Bodies, Id};
use crate::retention::Period;
use crate::store::scope::ENTRY_BYTES;
use crate::store::{
    Budget, DigestPart, DigestQuery, Grouping, Listed, Listing, MAX_ANSWER_ROWS, Reader, Scope,
    Sums, Tally, TooLarge,
};

const IDS_PER_QUERY: usize = 100_000;

pub struct ShardReader<'a> {
    pub shards: &'a dyn Shards,
    pub budget: Budget,
}

impl ShardReader<'_> {
    fn for_each_row(
        &self,
        sql: &str,
        mut each: impl FnMut(&mut dyn BufRead) -> Result<()>,
    ) -> Result<()> {
        let shards = self.shards;
        let answers = in_each_lane(0..shards.lanes(), |lane, _| shards.ask(lane, sql))?;
        answers.into_iter().try_for_each(|rows| rows.for_each(&mut each))
    }

    /// By the number of their group.
    fn stacks(
        &self,
        scope: &Scope,
        grouping: &Grouping,
    ) -> Result<FxHashMap<u64, FxHashMap<Id, Amount>>> {
        let (mut groups, mut rows) = (FxHashMap::<u64, FxHashMap<Id, Amount>>::default(), 0);
        self.for_each_row(&select::stacks(self.shards.tables(), scope, grouping), |row| {
            let (mixed, stack): (u64, Id) = take(row)?;
            let group = groups.entry(mixed ^ stack).or_default();
            if !group.contains_key(&stack) {
                rows += 1;
                ensure!(rows <= MAX_ANSWER_ROWS, TooLarge::Rows);
                self.budget.spend(ENTRY_BYTES)?;
            }
            group.entry(stack).or_default().add(Amount {
                count: take(row)?,
                weight_ns: take(row)?,
                squares: take(row)?,
            });
            Ok(())
        })?;
        Ok(groups)
    }

    fn add_blobs(&self, sql: &str, blobs: &mut Bodies) -> Result<()> {
        self.for_each_row(sql, |row| {
            let (key, Blob(blob)): (u64, Blob<Vec<u8>>) = take(row)?;
            self.budget.spend_on_symbol(&blob)?;
            blobs.insert(key, blob);
            Ok(())
        })
    }
}

fn take_span(row: &mut dyn BufRead) -> Result<Span> {
    Ok(Span { start_ns: take(row)?, end_ns: take(row)? })
}

fn take_amount(row: &mut dyn BufRead) -> Result<Amount> {
    Ok(Amount::new(take(row)?, take(row)?))
}

impl Reader for ShardReader<'_> {
    fn sum(&mut self, scope: &Scope, grouping: &Grouping, sums: &mut Sums) -> Result<()> {
        // Stacks come first, so that each finds its group although batches keep arriving.
        let mut stacks =
            if grouping.stacks { self.stacks(scope, grouping)? } else { <_>::default() };
        let mut rows = 0;
        self.for_each_row(&select::groups(self.shards.tables(), scope, grouping), |row| {
            rows += 1;
            ensure!(rows <= MAX_ANSWER_ROWS, TooLarge::Rows);
            let (group, span, total) = (take(row)?, take_span(row)?, take_amount(row)?);
            let mut labels: Labels = [ABSENT; _];
            for &dimension in &grouping.dimensions {
                labels[dimension as usize] = take(row)?;
            }
            match stacks.get_mut(&group).map(std::mem::take) {
                Some(entries) => sums.add(grouping, &labels, span, entries.into_iter()),
                None if grouping.stacks => Ok(()),
                None => sums.add(grouping, &labels, span, [(ABSENT, total)].into_iter()),
            }
        })?;
        let is_whole = stacks.values().all(FxHashMap::is_empty);
        ensure!(is_whole, "batches expired while they were being read");
        Ok(())
    }

    fn list(&mut self, scope: &Scope, listing: Listing) -> Result<Vec<Listed>> {
        let mut listed = Vec::new();
        self.for_each_row(&select::batches(self.shards.tables(), scope, listing), |row| {
            listed.push(Listed { span: take_span(row)?, key: take(row)?, reach_ns: take(row)? });
            ensure!(listed.len() <= MAX_ANSWER_ROWS, TooLarge::Rows);
            Ok(())
        })?;
        listed.sort_by_key(|batch| batch.span.start_ns);
        Ok(listed)
    }

    fn details(
        &mut self,
        batches: &[Listed],
        with_stacks: bool,
    ) -> Result<FxHashMap<u64, PackedDetail>> {
        let (mut details, mut in_rows) = (Bodies::default(), FxHashMap::<u64, Vec<_>>::default());
        self.add_blobs(&select::details(self.shards.tables(), batches), &mut details)?;
        if with_stacks {
            self.for_each_row(&select::stacks_in_rows(self.shards.tables(), batches), |row| {
                let (key, stacks): (u64, Vec<Id>) = take(row)?;
                self.budget.spend(size_of_val(&stacks[..]))?;
                in_rows.entry(key).or_default().push(stacks);
                Ok(())
            })?;
        }
        let decode = |(key, stored)| {
            let in_rows = with_stacks.then(|| in_rows.remove(&key).unwrap_or_default());
            Ok((key, stack_order::decode(stored, in_rows)?))
        };
        details.into_iter().map(decode).collect()
    }

    fn tallies(&mut self, scope: &Scope) -> Result<Vec<Tally>> {
        let mut tallies = Vec::new();
        self.for_each_row(&select::tallies(self.shards.tables(), scope), |row| {
            self.budget.spend(size_of::<Tally>())?;
            tallies.push(Tally {
                minute: take(row)?,
                period: Period(take(row)?),
                batches: take(row)?,
            });
            Ok(())
        })?;
        Ok(tallies)
    }

    fn digest_parts(&mut self, query: &DigestQuery) -> Result<Vec<DigestPart>> {
        let mut parts = Vec::new();
        self.for_each_row(&select::digest_parts(self.shards.tables(), query), |row| {
            let ((first_minute, digest), (section, family)) = take(row)?;
            let Blob(body): Blob<Vec<u8>> = take(row)?;
            self.budget.spend(body.len())?;
            parts.push(DigestPart { first_minute, digest, section, family, body });
            Ok(())
        })?;
        Ok(parts)
    }

    fn symbols(&mut self, ids: &[Id], near: Span) -> Result<Bodies> {
        let mut symbols = Bodies::default();
        // Each period has its own copy, so a search of all would slow down as they pile up.
        for periods in [Period::of_prompt_arrival(near), Period(0)..=Period(u64::MAX)] {
            let missing =
                Vec::from_iter(ids.iter().copied().filter(|id| !symbols.contains_key(id)));
            for ids in missing.chunks(IDS_PER_QUERY) {
                let sql = select::symbols(self.shards.tables(), ids, &periods);
                self.add_blobs(&sql, &mut symbols)?;
            }
        }
        Ok(symbols)
    }
}
