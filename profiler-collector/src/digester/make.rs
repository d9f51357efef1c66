//! Makes one digest, from shorter ones and the batches between them.

use std::ops::Range;

use anyhow::Result;
use profiler_report::Filter;

use super::attributes::Thinner;
use super::now_unix_s;
use crate::digest::sums::{Gatherer, parts_of};
use crate::digest::{Catalog, Content, Head, Needs};
use crate::parts::Span;
use crate::parts::labels::{ABSENT, BOOKS, Dimension};
use crate::parts::symbols::{Kind, Symbols};
use crate::query::scope;
use crate::query::totals::{self, Question};
use crate::store::{
    Budget, DigestPart, Grouping, HEAD, Listing, MAX_ANSWER_ROWS, Scope, Store, TooLarge,
};

struct Maker<'a> {
    store: &'a dyn Store,
    memory_bytes: usize,
    catalog: &'a Catalog,
    scope: &'a Scope,
    head: Head,
    parts: Vec<DigestPart>,
}

/// Whether one digest has all the batches of these minutes.
pub fn is_done(catalog: &Catalog, minutes: &Range<u64>) -> bool {
    let census = catalog.census(minutes);
    catalog.heads_in(minutes).iter().any(|head| head.census == census && catalog.holds(head))
}

/// It stores none if another collector was sooner, or if the batches changed meanwhile.
pub fn digest(store: &dyn Store, memory_bytes: usize, minutes: Range<u64>) -> Result<bool> {
    let scope = &Scope::starting(Span::of_minutes(&minutes));
    let reader = || store.reader(Budget::new(memory_bytes));
    let catalog = &Catalog::counted(&mut *reader(), scope)?;
    let period = catalog.oldest_period(&minutes).filter(|_| !is_done(catalog, &minutes));
    let Some(period) = period else { return Ok(false) };
    let head = Head::new(minutes.clone(), catalog.census(&minutes), now_unix_s());
    let mut maker = Maker { store, memory_bytes, catalog, scope, head, parts: vec![] };
    maker.fill()?;

    let (Maker { head, parts, .. }, now) = (maker, Catalog::counted(&mut *reader(), scope)?);
    if !now.holds(&head) || is_done(&now, &minutes) {
        return Ok(false);
    }
    store.put_digest(period, &parts)?;
    store.put_digest(period, &[head.part(HEAD, BOOKS, serde_json::to_vec(&head)?)])?;
    Ok(true)
}

/// Whether it was done. What is too large is left out of the digest.
fn fits(outcome: Result<()>) -> Result<bool> {
    match outcome {
        Err(error) if error.is::<TooLarge>() => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

impl Maker<'_> {
    fn fill(&mut self) -> Result<()> {
        let cover = self.catalog.cover(self.scope, |_| true);
        let mut needs = cover.digests.iter().map(|it| it.needs).fold(Needs::NOTHING, Needs::and);
        for gap in &cover.gaps {
            let listed = self.store.reader(Budget::new(self.memory_bytes)).list(gap, Listing::All);
            let listed = match listed {
                Ok(listed) if listed.len() <= MAX_ANSWER_ROWS => listed,
                Err(error) if !error.is::<TooLarge>() => return Err(error),
                _ => return Ok(()),
            };
            let each = listed.iter().map(|batch| Needs::of_batch(batch.span, batch.reach_ns));
            needs = each.fold(needs, Needs::and);
        }
        self.head.needs = needs;
        // What a shorter digest had no room for, this one has none for.
        let is_wanted = |content| cover.digests.iter().all(|head| head.has(content));
        for content in [Content::Books, Content::Labels] {
            if is_wanted(content) {
                fits(self.add_sums(content))?;
            }
        }
        let is_done = is_wanted(Content::Attributes) && fits(self.add_sums(Content::Attributes))?;
        if !is_done && is_wanted(Content::Stacks) {
            fits(self.add_sums(Content::Stacks))?;
        }
        if is_wanted(Content::Ledger) {
            fits(self.add_ledger(is_wanted(Content::Windows)))?;
        }
        Ok(())
    }

    fn add_sums(&mut self, mut content: Content) -> Result<()> {
        let books = Scope { starts: self.scope.starts, ..scope::of_books(&Filter::default()) };
        let scope = if content == Content::Books { &books } else { self.scope };
        let budget = &Budget::new(self.memory_bytes);
        let (mut reader, symbols) = (self.store.reader(budget.clone()), &mut Symbols::default());
        let mut gatherer =
            Gatherer { reader: &mut *reader, budget, catalog: self.catalog, symbols };
        let grouping = &grouping_for(content);
        let (mut sums, _) = gatherer.sum(scope, grouping)?;
        let labels = sums.groups.keys().flat_map(|&(_, labels)| labels).filter(|&id| id != ABSENT);
        symbols.load(Kind::Text, labels, &mut |ids| reader.symbols(ids, scope.starts))?;
        if content == Content::Attributes {
            let shorter = self.catalog.heads.iter().filter(|head| self.catalog.holds(head));
            let mut left_out = shorter.flat_map(|head| head.keys_left_out.clone()).collect();
            let memory_bytes = self.memory_bytes;
            let (thinned, has_attributes) =
                Thinner { sums: &sums, grouping, symbols, memory_bytes }.thin(&mut left_out)?;
            (sums, self.head.keys_left_out) = (thinned, left_out);
            content = if has_attributes { content } else { Content::Stacks };
        }
        for (family, body) in parts_of(&sums, symbols, &*reader)? {
            self.parts.push(self.head.part(content.section(), family, body));
        }
        self.head.contents.push(content);
        self.head.contents.extend((content == Content::Attributes).then_some(Content::Stacks));
        Ok(())
    }

    fn add_ledger(&mut self, with_windows: bool) -> Result<()> {
        let (filter, scope) = (&Filter::default(), self.scope);
        let question = Question { filter, scope, with_windows, is_for_digest: true };
        let mut ledger = totals::gather(self.store, self.memory_bytes, self.catalog, &question)?;
        let has_windows = ledger.shrink() && with_windows;
        self.parts.push(self.head.part(Content::Ledger.section(), BOOKS, ledger.encode()?));
        self.head.needs = self.head.needs.and(ledger.needs);
        self.head.contents.push(Content::Ledger);
        self.head.contents.extend(has_windows.then_some(Content::Windows));
        Ok(())
    }
}

fn grouping_for(content: Content) -> Grouping {
    let is_kept = |&dimension: &Dimension| match content {
        Content::Books => dimension == Dimension::Host,
        Content::Attributes => dimension != Dimension::Host,
        Content::Stacks => dimension != Dimension::Host && dimension != Dimension::Attribute,
        _ => true,
    };
    Grouping {
        dimensions: Dimension::ALL.into_iter().filter(is_kept).collect(),
        attribute_keys: Some(vec![]),
        stacks: content != Content::Labels,
        spread: matches!(content, Content::Stacks | Content::Attributes),
        ..Grouping::default()
    }
}
