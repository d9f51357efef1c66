//! The page: a timeline, a flame graph and a table, in one HTML file or served by the collector.
//!
//! A [`Page`] is shown samples, and gives a [`Document`]. `page.html` is built from `web/`.

mod calls;
mod contents;
mod document;
mod levels;
mod requests;
mod rows;
mod sources;
mod tasks;
#[cfg(test)]
mod tests;
mod time;

use std::io;

use profiler_proto::Batch;

use self::contents::Contents;
pub use self::document::{Document, collector_html};
use crate::frames::{Frames, Level};
use crate::{Filter, Marker, Sample, Thread, Visitor};

/// What the samples that a page is shown are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Selection,
    /// What the selection is compared with.
    Baseline,
    /// The timeline alone, where the selection is a sum over all time.
    Timeline,
}

pub struct Page {
    title: String,
    baseline: Option<String>,
    level: Level,
    contents: Contents,
    /// Hangs count only when asked for, but the page keeps them apart and so can always show them.
    hangs: Option<Filter>,
}

impl Page {
    /// `filter` is the one that will select the samples.
    pub fn new(title: &str, filter: &Filter) -> Self {
        let hangs = Filter { triggers: vec!["hang".into()], ..filter.clone() };
        let hangs = filter.triggers.is_empty().then_some(hangs);
        Self {
            title: title.into(),
            baseline: None,
            level: Level::Code,
            contents: Contents::new(false, filter.memory_kind()),
            hangs,
        }
    }

    /// A differential flame graph. It matches functions as `diff` does.
    pub fn comparison(baseline: &str, title: &str, filter: &Filter) -> Self {
        let (title, baseline) = (title.into(), Some(baseline.into()));
        Self {
            title,
            baseline,
            level: Level::Code,
            contents: Contents::new(true, filter.memory_kind()),
            hangs: None,
        }
    }

    /// The page opens on these frames. It must still be shown them all, since its reader can switch.
    pub fn opening_on(mut self, frames: &Frames) -> Self {
        self.level = frames.level_or(Level::Code);
        self.contents.calls.mine = frames.mine.clone();
        self
    }

    /// The top lanes are the values of this attribute, and not types.
    pub fn by(mut self, attribute: Option<&str>) -> Self {
        self.contents.tasks.by = attribute.map(Into::into);
        self
    }

    /// The samples that follow are for this part. At first they are the selection.
    pub fn part(&mut self, part: Part) -> &mut Self {
        self.contents.part = part;
        self
    }

    pub fn finish(self) -> Document {
        self.contents.finish(self.title, self.baseline, self.level)
    }

    fn has_read(&self, thread: Thread<'_>) -> bool {
        self.hangs.is_some() && thread.trigger() == "hang"
    }
}

impl Visitor for Page {
    fn follows_levels(&self) -> bool {
        self.baseline.is_none()
    }

    fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        self.contents.begin_batch(batch);
        if let Some(hangs) = &self.hangs {
            hangs.visit(batch, &mut self.contents)?;
        }
        Ok(())
    }

    fn thread(&mut self, thread: Thread<'_>) -> io::Result<()> {
        self.contents.thread(thread)
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        if self.has_read(sample.thread) { Ok(()) } else { self.contents.sample(sample) }
    }

    fn marker(&mut self, marker: &Marker<'_>) -> io::Result<()> {
        if self.has_read(marker.thread) { Ok(()) } else { self.contents.marker(marker) }
    }
}
