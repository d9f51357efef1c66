//! INPUT and FILTERS, for every command that reads batches.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use profiler_collector::{Download, Purpose, Question, fetch_intervals};
use profiler_proto::file::ReadError;
use profiler_report::frames::{Frames, Level};
use profiler_report::input::{Observer, Reading};
use profiler_report::source::Folders;
use profiler_report::summary::Totals;
use profiler_report::{Filter, Input, Key, Summary, Visitor};

use super::Usage;

/// A quick reading shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(300);
/// A file can be damaged in a million places.
const MAX_WARNINGS: u64 = 20;

#[derive(clap::Args)]
pub struct Selection {
    /// Files of batches, folders of them, `-` for the standard input, or a collector's URL
    #[arg(value_name = "INPUT", default_value = "phaseprof.pb")]
    pub inputs: Vec<PathBuf>,
    #[command(flatten)]
    pub filter: Filter,
    #[command(flatten)]
    pub frames: Frames,
}

impl Selection {
    /// Call it first. A percentile takes a reading of its own, which makes a time of it.
    pub fn fix_lengths(&mut self) -> Result<()> {
        let Some(requests) = self.filter.requests.population() else { return Ok(()) };
        let can_be_read_twice = |input: &PathBuf| {
            input != Path::new("-")
                && !input.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
        };
        ensure!(
            self.inputs.iter().all(can_be_read_twice),
            Usage("a percentile takes two readings, which a pipe does not allow: save it to a file, or give a time such as 100ms".into())
        );
        self.filter.check().map_err(|error| Usage(error.to_string()))?;
        let filter = Filter { requests, kind: None, ..self.filter.clone() };
        let url = if let [input] = &self.inputs[..] { as_url(input) } else { None };
        match url.map(|url| fetch_intervals(url, &filter)).transpose()?.flatten() {
            Some(intervals) => self.filter.requests.fix_lengths(&intervals),
            None => {
                let population =
                    Self { inputs: self.inputs.clone(), filter, frames: Frames::default() };
                self.filter.requests.fix_lengths(&population.summarize(Level::All, &[])?.0.markers);
            }
        }
        let lengths =
            self.filter.to_pairs().into_iter().filter(|(name, _)| name.ends_with("-than"));
        lengths.for_each(|(name, length)| log::info!("that is --{name} {length}"));
        Ok(())
    }

    pub fn summarize(&self, usual: Level, keys: &[Key]) -> Result<(Summary, Reading)> {
        let Self { inputs, filter, frames } = self;
        let question = Question { keys, purpose: Purpose::Report };
        let mut summary = Summary::new(keys).within(filter);
        if let Some((reading, totals)) =
            visit_summed(inputs, filter, &frames.or(usual), question, &mut summary)?
        {
            summary.adopt(totals);
            return Ok((summary, reading));
        }
        let mut summary = Summary::new(keys).within(filter);
        let reading = self.visit_frames(usual, &mut summary)?;
        Ok((summary, reading))
    }

    /// With every frame, unless the flags say otherwise.
    pub fn visit(&self, visitor: &mut dyn Visitor) -> Result<Reading> {
        self.visit_frames(Level::All, visitor)
    }

    pub fn visit_frames(&self, usual: Level, visitor: &mut dyn Visitor) -> Result<Reading> {
        visit(&self.inputs, &self.filter, &self.frames.or(usual), visitor)
    }

    /// For a visitor that only adds up stacks by `keys`, which a collector's store does far sooner.
    pub fn visit_sums(&self, keys: &[Key], visitor: &mut dyn Visitor) -> Result<Reading> {
        let question = Question { keys, purpose: Purpose::Stacks };
        match visit_summed(&self.inputs, &self.filter, &self.frames, question, visitor)? {
            Some((reading, _)) => Ok(reading),
            None => self.visit(visitor),
        }
    }
}

/// Has a collector's store do the summing. `None` says that whole batches must be read instead, and
/// the visitor has then seen no sample.
pub fn visit_summed(
    inputs: &[PathBuf],
    filter: &Filter,
    frames: &Frames,
    question: Question,
    visitor: &mut dyn Visitor,
) -> Result<Option<(Reading, Totals)>> {
    let ([path], None) = (inputs, filter.memory_kind()) else { return Ok(None) };
    let Some(url) = as_url(path).filter(|_| filter.check().is_ok()) else { return Ok(None) };
    let Some((sum, totals)) = Download::start_sum(url, filter, question)? else { return Ok(None) };
    let mut input = Input::default().showing(frames).with_source_maps();
    input.add_answer(&sum.name.clone(), sum);
    let reading = input.visit(&filter.without_requests(), &mut Progress::default(), visitor)?;
    // Only whole batches tell why nothing matched, or that snapshots are all there is.
    Ok(reading.nothing_selected.is_none().then_some((reading, totals)))
}

#[derive(clap::Args)]
pub struct SourceFolders {
    /// Where the source files are. Only files under it are read, and a page then holds their text
    #[arg(long = "source-dir", value_name = "DIR")]
    folders: Vec<PathBuf>,
}

impl SourceFolders {
    pub fn is_given(&self) -> bool {
        !self.folders.is_empty()
    }

    pub fn open(&self) -> Result<Option<Folders>> {
        self.is_given().then(|| Folders::new(&self.folders)).transpose().map_err(anyhow::Error::msg)
    }
}

/// Reads with a progress bar, and warns of what was skipped and of a filter that matched nothing.
pub fn visit(
    inputs: &[PathBuf],
    filter: &Filter,
    frames: &Frames,
    visitor: &mut dyn Visitor,
) -> Result<Reading> {
    filter.check().map_err(|error| Usage(error.to_string()))?;
    let reading = open(inputs, filter)?.showing(frames).with_source_maps().visit(
        filter,
        &mut Progress::default(),
        visitor,
    )?;
    if let Some(explanation) = &reading.nothing_selected {
        log::warn!("{explanation}");
    }
    Ok(reading)
}

/// Recordings and the spool are for their owner alone, who is often root.
fn with_remedy(error: anyhow::Error) -> anyhow::Error {
    let cause = match error.downcast_ref() {
        Some(ReadError::Io(cause)) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    match cause.map(io::Error::kind) {
        Some(io::ErrorKind::PermissionDenied) => anyhow!("{error:#}: run it again with sudo"),
        _ => error,
    }
}

pub fn open(inputs: &[PathBuf], filter: &Filter) -> Result<Input> {
    let mut input = Input::default();
    for path in inputs {
        match as_url(path) {
            Some(url) => {
                let download = Download::start(url, filter)?;
                input.add_answer(&download.name.clone(), download);
            }
            None => input.add_path(path).map_err(with_remedy)?,
        }
    }
    Ok(input)
}

fn as_url(input: &Path) -> Option<&str> {
    input.to_str().filter(|it| it.starts_with("http://") || it.starts_with("https://"))
}

/// Shows warnings, and a bar where the standard error is a terminal.
#[derive(Default)]
pub struct Progress {
    started: Option<Instant>,
    bar: Option<ProgressBar>,
    warnings: u64,
}

impl Observer for Progress {
    fn warning(&mut self, message: &str) {
        self.warnings += 1;
        let warn = || log::warn!("{message}");
        match &self.bar {
            _ if self.warnings > MAX_WARNINGS => {}
            Some(bar) => bar.suspend(warn),
            None => warn(),
        }
    }

    fn progress(&mut self, bytes: u64, total_bytes: Option<u64>) {
        if self.started.get_or_insert_with(Instant::now).elapsed() >= BAR_DELAY {
            self.bar.get_or_insert_with(|| new_bar(total_bytes)).set_position(bytes);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
        if self.warnings > MAX_WARNINGS {
            log::warn!("skipped {} more parts of the input", self.warnings - MAX_WARNINGS);
        }
    }
}

fn new_bar(total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => (ProgressBar::new(total), "reading {wide_bar} {bytes} of {total_bytes}"),
        None => (ProgressBar::no_length(), "reading {bytes}"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("a valid template"))
}
