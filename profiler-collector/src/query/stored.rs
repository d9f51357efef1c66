//! Gives stored batches back whole.

use anyhow::{Context as _, Result, ensure};
use profiler_proto::Batch;

use super::Answer;
use crate::parts::detail::Detail;
use crate::parts::symbols::Symbols;
use crate::store::{Listed, Listing, MAX_ANSWER_ROWS, Scope, Store, TooManyRows};

const BATCHES_AT_ONCE: usize = 128;
const MAX_CACHED_SYMBOLS: usize = 500_000;

pub struct Stored<'a> {
    store: &'a dyn Store,
    listed: Vec<Listed>,
}

impl<'a> Stored<'a> {
    pub fn find(store: &'a dyn Store, scope: &Scope, listing: Listing) -> Result<Self> {
        let listed = store.list(scope, listing)?;
        ensure!(listed.len() <= MAX_ANSWER_ROWS, TooManyRows);
        Ok(Self { store, listed })
    }
}

impl Answer for Stored<'_> {
    fn batch_count(&self) -> usize {
        self.listed.len()
    }

    fn for_each(&self, each: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()> {
        let mut symbols = Symbols::default();
        for listed in self.listed.chunks(BATCHES_AT_ONCE) {
            if symbols.count() > MAX_CACHED_SYMBOLS {
                symbols = Symbols::default();
            }
            let details = self.store.details(listed)?;
            let detail = |batch: &Listed| {
                let detail = details.get(&batch.key);
                Detail::from_bytes(detail.context("a batch expired while it was being read")?)
            };
            // Decoding twice costs less memory than holding all of them decoded.
            let mut stacks = Vec::new();
            for batch in listed {
                stacks.extend(detail(batch)?.stacks);
            }
            let span = listed.iter().fold(listed[0].span, |span, batch| span.union(batch.span));
            symbols.load(stacks, |ids| self.store.symbols(ids, span))?;
            for batch in listed {
                each(detail(batch)?.restore(&symbols)?)?;
            }
        }
        Ok(())
    }
}
