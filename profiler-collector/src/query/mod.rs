//! Answers questions from a store.

mod choices;
pub mod page;
pub mod scope;
mod selected_sums;
mod sheets;
mod stored;
mod sum;
pub mod totals;

use anyhow::Result;
use profiler_proto::Batch;

pub use self::choices::Choices;
pub use self::stored::Stored;
pub use self::sum::Sum;
use crate::naming::DebugFiles;
use crate::store::Store;

/// What a query draws on.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub store: &'a dyn Store,
    /// The most that one sum may take.
    pub memory_bytes: usize,
    pub debug_files: &'a DebugFiles,
}

impl Source<'_> {
    /// Hands over the answer's batches, with the names that debug files add.
    pub fn read(
        self,
        answer: &dyn Answer,
        mut each: impl FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let mut namer = self.debug_files.namer();
        answer.for_each(&mut |mut batch| namer.add_names(&mut batch).and_then(|()| each(batch)))
    }
}

/// Batches that are made one at a time, so that a long answer takes little memory.
pub trait Answer {
    fn batch_count(&self) -> usize;

    fn for_each(&self, each: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()>;
}
