//! Batches wait here until the rest of the input shows whether they count. A pipe cannot be read twice.

use std::io::Seek as _;

use anyhow::{Context as _, Result};
use profiler_proto::Batch;
use profiler_proto::file::{Reader, Writer};
use tempfile::SpooledTempFile;

/// Beyond this, they wait in a temporary file.
const MEMORY_BYTES: usize = 16 << 20;

pub struct Held {
    writer: Writer<SpooledTempFile>,
    has_snapshot: bool,
}

impl Held {
    pub fn new() -> Result<Self> {
        Ok(Self { writer: Writer::new(SpooledTempFile::new(MEMORY_BYTES))?, has_snapshot: false })
    }

    pub fn push(&mut self, batch: &Batch) -> Result<()> {
        self.has_snapshot |= batch.profiles.iter().any(|it| batch.string(it.trigger) == "snapshot");
        self.writer.write(batch).context("cannot write a temporary file (set TMPDIR)")
    }

    /// The one that counts. A hang repeats samples that a snapshot of its time holds too.
    pub fn trigger(&self) -> &'static str {
        if self.has_snapshot { "snapshot" } else { "hang" }
    }

    pub fn release(&mut self, mut each: impl FnMut(&Batch) -> Result<()>) -> Result<()> {
        let mut file = std::mem::replace(self, Self::new()?).writer.into_inner();
        file.rewind()?;
        Reader::new(file)?.try_for_each(|batch| each(&batch?))
    }
}
