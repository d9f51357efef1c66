//! Streams batches from files, folders and pipes. Only a few are in memory at a time.

mod decode;
mod held;
mod source;

use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};
use profiler_proto::Batch;

use self::decode::Item;
pub(crate) use self::held::Held;
use self::source::{Source, Tolerance};
use crate::frames::{Frames, Level};
use crate::select::is_repeat;
use crate::source::SourceMaps;
use crate::vocabulary::Vocabulary;
use crate::{Filter, Visitor, with_last_levels};

const NOTHING_IS_MINE: &str = "no frame is yours: give --mine a pattern for your source files or \
    your program, which `report --by line` and `report --by module` list";

/// Is told how the reading goes.
pub trait Observer {
    /// A part of the input was skipped, or none of it is what was asked for. The text is safe to print.
    fn warning(&mut self, message: &str);

    /// `total_bytes` is known where every source is a file.
    fn progress(&mut self, bytes: u64, total_bytes: Option<u64>);
}

/// What a reading came to.
#[derive(Debug, Default)]
pub struct Reading {
    pub batches: u64,
    /// How many parts were damaged, cut short or refused.
    pub skipped: u64,
    /// If no sample or marker was selected: why, and which values exist. Safe to print.
    pub nothing_selected: Option<String>,
}

#[derive(Default)]
pub struct Input {
    sources: Vec<Source>,
    frames: Frames,
    source_maps: Option<SourceMaps>,
}

impl Input {
    /// A file, or every file under a folder in order of name. `-` is the standard input.
    pub fn add_path(&mut self, path: &Path) -> Result<()> {
        if path == Path::new("-") {
            self.add_stream("the standard input", std::io::stdin());
            return Ok(());
        }
        source::find(path, &mut self.sources)
    }

    /// Anything that gives the bytes of a batch file. `name` is for messages.
    pub fn add_stream(&mut self, name: &str, stream: impl Read + Send + 'static) {
        self.sources.push(Source::stream(name, Box::new(stream), Tolerance::BadBatches));
    }

    /// The same, for a stream that is right only as a whole: a bad batch in it ends the reading.
    pub fn add_answer(&mut self, name: &str, stream: impl Read + Send + 'static) {
        self.sources.push(Source::stream(name, Box::new(stream), Tolerance::Nothing));
    }

    /// For [`Input::visit`], which otherwise shows every frame.
    pub fn showing(self, frames: &Frames) -> Self {
        Self { frames: frames.clone(), ..self }
    }

    /// For [`Input::visit`], which then reads files at the paths that the batches name.
    pub fn with_source_maps(self) -> Self {
        Self { source_maps: Some(SourceMaps::default()), ..self }
    }

    /// Hands over every good batch, in order and unfiltered.
    pub fn batches(
        self,
        observer: &mut dyn Observer,
        mut each: impl FnMut(&mut Batch) -> Result<()>,
    ) -> Result<Reading> {
        let total_bytes = self.sources.iter().map(|source| source.bytes).sum();
        let mut reading = Reading::default();
        decode::in_order(self.sources, |item| {
            match item {
                Item::Batch { batch, bytes_read } => {
                    reading.batches += 1;
                    each(batch)?;
                    observer.progress(*bytes_read, total_bytes);
                }
                Item::Warning(message) => {
                    reading.skipped += 1;
                    observer.warning(message);
                }
                Item::Failure(message) => bail!("{message}"),
            }
            Ok(())
        })?;
        if reading.batches == 0 && reading.skipped > 0 {
            bail!("the input holds no batch that can be read");
        }
        Ok(reading)
    }

    /// Shows `visitor` all that `filter` selects. Unless the filter names triggers, snapshots count
    /// if the selected hosts and time hold no ordinary profile, and hangs if they hold nothing else.
    pub fn visit(
        self,
        filter: &Filter,
        observer: &mut dyn Observer,
        visitor: &mut dyn Visitor,
    ) -> Result<Reading> {
        with_last_levels(filter, visitor, |visitor| self.visit_all(filter, observer, visitor))
    }

    fn visit_all(
        mut self,
        filter: &Filter,
        observer: &mut dyn Observer,
        visitor: &mut dyn Visitor,
    ) -> Result<Reading> {
        let (mut selected, mut vocabulary) = (0, Vocabulary::default());
        let mut unknown = 0;
        let mut show = |filter: &Filter, batch: &Batch| {
            selected += filter.visit(batch, visitor)?;
            if selected == 0 {
                vocabulary.add(batch);
            }
            anyhow::Ok(())
        };
        let mut is_decided = !filter.triggers.is_empty() || filter.memory_kind().is_some();
        let mut held = Held::new()?;
        let (frames, mut has_mine) = (self.frames.clone(), false);
        let mut source_maps = self.source_maps.take();
        let mut reading = self.batches(observer, |batch| {
            source_maps.iter_mut().for_each(|maps| maps.apply(batch));
            unknown += batch.profiles_of_unknown_kinds();
            has_mine |= frames.thin(batch);
            if !is_decided && !batch.profiles.is_empty() && filter.selects_host_and_window(batch) {
                if batch.profiles.iter().all(|profile| is_repeat(batch.string(profile.trigger))) {
                    return held.push(batch);
                }
                is_decided = true;
                held.release(|batch| show(filter, batch))?;
            }
            show(filter, batch)
        })?;
        let repeats = Filter { triggers: vec![held.trigger().into()], ..filter.clone() };
        held.release(|batch| show(&repeats, batch))?;
        source_maps.iter().flat_map(|maps| &maps.warnings).for_each(|it| observer.warning(it));
        if unknown > 0 {
            observer.warning(&format!(
                "skipped {unknown} profiles of an unknown kind: upgrade phaseprof to read them"
            ));
        }
        if frames.level_or(Level::All) == Level::Mine && selected > 0 && !has_mine {
            observer.warning(NOTHING_IS_MINE);
        }
        reading.nothing_selected = (selected == 0).then(|| vocabulary.explain(filter));
        Ok(reading)
    }
}
