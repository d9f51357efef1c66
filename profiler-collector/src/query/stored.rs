//! Gives stored batches back whole, a few at a time.

use anyhow::{Context as _, Result, ensure};
use profiler_proto::Batch;
use prost::Message as _;
use rustc_hash::FxHashSet;

use super::Answer;
use crate::parts::Span;
use crate::parts::detail::{Detail, Outliner, PackedDetail};
use crate::parts::symbols::{Id, Kind, Symbols};
use crate::store::{Budget, Listed, Listing, MAX_ANSWER_ROWS, Reader, Scope, Store, TooLarge};

const BATCHES_AT_ONCE: usize = 128;
const OUTLINES_AT_ONCE: usize = 4096;
/// For those batches and their symbols. One batch alone takes what it needs, which uploads bound.
const CACHE_BYTES: usize = 64 << 20;

pub struct Stored<'a> {
    store: &'a dyn Store,
    listed: Vec<Listed>,
}

/// A batch that may lack its frames, with the ids of its stacks and the symbols that they refer to.
pub struct ToSum<'a> {
    pub batch: Batch,
    pub stacks: Vec<Id>,
    pub symbols: &'a Symbols,
}

/// The symbols of the latest batches, most of which the next ones need too.
struct Cache<'a> {
    reader: Box<dyn Reader + 'a>,
    symbols: Symbols,
}

impl<'a> Stored<'a> {
    pub fn find(store: &'a dyn Store, scopes: &[Scope], listing: Listing) -> Result<Self> {
        let mut listed = Vec::new();
        for scope in scopes {
            listed.extend(store.reader(Budget::new(CACHE_BYTES)).list(scope, listing)?);
            ensure!(listed.len() <= MAX_ANSWER_ROWS, TooLarge::Rows);
        }
        Ok(Self { store, listed })
    }

    /// For what looks at no frame, which saves reading the symbols. `each` also gets the bytes of a batch's encoding.
    pub fn outline_each(&self, mut each: impl FnMut(&Batch, usize) -> Result<()>) -> Result<()> {
        let mut outliner = Outliner::default();
        for listed in self.listed.chunks(OUTLINES_AT_ONCE) {
            let mut details =
                match self.store.reader(Budget::new(CACHE_BYTES)).details(listed, false) {
                    Err(error) if error.is::<TooLarge>() => Default::default(),
                    details => details?,
                };
            let mut left = listed;
            while let Some(detail) = left.first().and_then(|batch| details.remove(&batch.key))
                && let Some((outline, bytes)) = outliner.outline(&detail, left[0].span)?
            {
                each(&outline, bytes)?;
                outliner.spare.keep(outline);
                left = &left[1..];
            }
            let rest = Stored { store: self.store, listed: left.into() };
            rest.for_each(&mut |batch| each(&batch, batch.encoded_len()))?;
        }
        Ok(())
    }

    pub fn each_to_sum(&self, mut each: impl FnMut(ToSum) -> Result<()>) -> Result<()> {
        self.each_with_symbols(|mut detail, span, symbols| {
            let stacks = detail.stacks.clone();
            let outline = if detail.outlines_waits {
                std::mem::take(&mut detail).outline(span)?
            } else {
                None
            };
            let batch = outline.map_or_else(|| detail.restore(span, symbols), Ok)?;
            each(ToSum { batch, stacks, symbols })
        })
    }

    fn each_with_symbols(
        &self,
        mut each: impl FnMut(Detail, Span, &Symbols) -> Result<()>,
    ) -> Result<()> {
        let (mut left, mut at_once, mut kept) = (&self.listed[..], BATCHES_AT_ONCE, None);
        while !left.is_empty() {
            let (listed, is_new) = (&left[..at_once.min(left.len())], kept.is_none());
            let is_alone = is_new && listed.len() == 1;
            let limit = if is_alone { usize::MAX } else { CACHE_BYTES };
            let mut cache = kept.take().unwrap_or_else(|| Cache {
                reader: self.store.reader(Budget::new(limit)),
                symbols: Symbols::default(),
            });
            let details = match cache.load(listed) {
                Err(error) if error.is::<TooLarge>() && !is_alone => {
                    at_once = if is_new { listed.len().div_ceil(8) } else { at_once };
                    continue;
                }
                details => details?,
            };
            for (detail, Listed { span, .. }) in details.into_iter().zip(listed) {
                each(detail.unpack()?, *span, &cache.symbols)?;
            }
            (left, at_once) = (&left[listed.len()..], (2 * at_once).min(BATCHES_AT_ONCE));
            kept = (!is_alone).then_some(cache);
        }
        Ok(())
    }
}

impl Cache<'_> {
    fn load(&mut self, listed: &[Listed]) -> Result<Vec<PackedDetail>> {
        let mut found = self.reader.details(listed, true)?;
        let details: Option<Vec<_>> = listed.iter().map(|batch| found.remove(&batch.key)).collect();
        let details = details.context("a batch expired while it was being read")?;
        let mut stacks = FxHashSet::default();
        for detail in &details {
            stacks.extend(detail.all_stacks()?);
        }
        let span = listed.iter().fold(listed[0].span, |span, batch| span.union(batch.span));
        self.symbols.load(Kind::Stack, stacks, &mut |ids| self.reader.symbols(ids, span))?;
        Ok(details)
    }
}

impl Answer for Stored<'_> {
    fn batch_count(&self) -> usize {
        self.listed.len()
    }

    fn for_each(&self, each: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()> {
        self.each_with_symbols(|detail, span, symbols| each(detail.restore(span, symbols)?))
    }
}
