//! Names the frames of stripped programs, from debug files that the store holds.
//!
//! ```text
//! upload, debuginfod ─► parser (checks) ─► shelf ─► loaded ─► parser (names) ─► a query's batches
//! ```
//!
//! Stored frames never change. They are named as they are read, so a file serves for the data that
//! came before it too.

mod debuginfod;
mod loaded;
pub mod parser;
mod shelf;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use profiler_proto::{Batch, Line, MAX_ENCODED_BYTES, Module, frame};
use prost::Message as _;
use reqwest::Url;
use rustc_hash::FxHashMap;

use self::debuginfod::Debuginfod;
use self::loaded::Loaded;
pub use self::parser::LocalFile;
use self::parser::{Detail, Parser};
use self::shelf::Shelved;
use crate::parts::symbols::push;
use crate::retention::Retention;
use crate::store::Store;

/// How long one query waits for downloads, in all. They go on without it.
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(10);

pub struct NamingOptions {
    /// A program and its arguments. Given one more, a [`LocalFile`]'s folder, it must
    /// [serve](parser::serve) that file.
    pub parser: Vec<String>,
    pub max_file_bytes: u64,
    pub retention: Duration,
    pub debuginfod_urls: Vec<Url>,
}

/// In lower-case hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BuildId(String);

impl FromStr for BuildId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_hex =
            (2..=128).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit());
        is_hex.then(|| Self(text.to_ascii_lowercase())).ok_or("a build id is 2 to 128 hex digits")
    }
}

/// The file itself is at fault, so sending it again will not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadFile(String);

/// What uploads and downloads share.
pub struct Intake {
    store: Arc<dyn Store>,
    options: NamingOptions,
}

impl Intake {
    pub fn max_file_bytes(&self) -> u64 {
        self.options.max_file_bytes
    }

    /// Checks the file, and stores it.
    pub fn admit(&self, build: &BuildId, file: &LocalFile) -> Result<()> {
        let facts = Parser::start(&self.options.parser, file)?.1;
        ensure!(
            facts.build_id == build.0,
            BadFile(format!("the file's build id is `{}`, and not {}", facts.build_id, build.0))
        );
        if facts.detail == Detail::Nothing {
            bail!(BadFile(
                "the file is stripped: give the unstripped one, or its debug file".into()
            ));
        }
        let period = Retention(self.options.retention).long_period_at(SystemTime::now());
        shelf::put(&*self.store, period, build, file, facts.detail)
    }
}

pub struct DebugFiles {
    pub intake: Arc<Intake>,
    debuginfod: Option<Debuginfod>,
    loaded: Mutex<Loaded>,
}

impl DebugFiles {
    pub fn start(store: Arc<dyn Store>, options: NamingOptions) -> Result<Self> {
        let intake = Arc::new(Intake { store, options });
        let has_servers = !intake.options.debuginfod_urls.is_empty();
        let debuginfod = has_servers.then(|| Debuginfod::start(Arc::clone(&intake))).transpose()?;
        Ok(Self { intake, debuginfod, loaded: Mutex::default() })
    }

    /// For the batches of one query.
    pub fn namer(&self) -> Namer<'_> {
        Namer { files: self, found: FxHashMap::default(), patience: DOWNLOAD_PATIENCE }
    }
}

pub struct Namer<'a> {
    files: &'a DebugFiles,
    /// The builds that have been looked for.
    found: FxHashMap<BuildId, Option<Shelved>>,
    patience: Duration,
}

/// Indexes of frames, each with its address in its file.
type Lacking = BTreeMap<BuildId, Vec<(usize, u64)>>;

impl Namer<'_> {
    /// Frames gain only what they lack: a name, or else lines and inlined calls.
    pub fn add_names(&mut self, batch: &mut Batch) -> Result<()> {
        let lacking = lacking(batch);
        self.find(lacking.keys())?;
        self.download(batch, &lacking)?;
        let (old_strings, mut old_frames) = (batch.strings.len(), Vec::new());
        let (mut strings, mut added_bytes) = (FxHashMap::default(), 0);
        for (build, frames) in &lacking {
            let Some(file) = &self.found[build] else { continue };
            if strings.is_empty() {
                strings.extend(batch.strings.iter().map(|it| Arc::<str>::from(&**it)).zip(0..));
            }
            let addresses = Vec::from_iter(frames.iter().map(|&(_, address)| address));
            let mut loaded = self.files.loaded.lock().unwrap_or_else(PoisonError::into_inner);
            let names = loaded.names(&self.files.intake, build, file, &addresses)?;
            for (&(index, _), calls) in frames.iter().zip(names) {
                let frame = &mut batch.frames[index];
                let has_lines = calls.iter().any(|call| !call.file.is_empty());
                let is_better = has_lines || (frame.lines.is_empty() && !calls.is_empty());
                if !is_better || added_bytes > MAX_ENCODED_BYTES {
                    continue;
                }
                let mut string = |text: &Arc<str>| {
                    added_bytes += size_of::<Line>();
                    *strings.entry(Arc::clone(text)).or_insert_with(|| {
                        added_bytes += text.len();
                        push(&mut batch.strings, text.to_string())
                    })
                };
                let lines = calls.iter().map(|call| Line {
                    function: string(&call.function),
                    file: string(&call.file),
                    line: call.line,
                    column: 0,
                });
                old_frames.push((index, frame.clone()));
                (frame.lines, frame.unnamed_reason) = (lines.collect(), 0);
            }
        }
        let fits =
            |batch: &Batch| batch.validate().is_ok() && batch.encoded_len() <= MAX_ENCODED_BYTES;
        if !old_frames.is_empty() && !fits(batch) {
            log::warn!("a batch was left without names: with them, readers would refuse its size");
            batch.strings.truncate(old_strings);
            old_frames.into_iter().for_each(|(index, frame)| batch.frames[index] = frame);
        }
        Ok(())
    }

    fn find<'b>(&mut self, builds: impl Iterator<Item = &'b BuildId>) -> Result<()> {
        let new = Vec::from_iter(builds.filter(|build| !self.found.contains_key(build)));
        let files = shelf::find(&*self.files.intake.store, &new)?;
        self.found.extend(new.into_iter().cloned().zip(files));
        Ok(())
    }

    /// Only for builds with frames that have no name: every library would gain lines.
    fn download(&mut self, batch: &Batch, lacking: &Lacking) -> Result<()> {
        let Some(debuginfod) = &self.files.debuginfod else { return Ok(()) };
        let wanted = lacking.iter().filter(|&(build, frames)| {
            self.found[build].is_none()
                && frames.iter().any(|it| batch.frames[it.0].lines.is_empty())
        });
        let started = Instant::now();
        let arrived = debuginfod.fetch(wanted.map(|(build, _)| build).collect(), self.patience);
        self.patience = self.patience.saturating_sub(started.elapsed());
        self.found.retain(|build, _| !arrived.contains(&build));
        self.find(arrived.into_iter())
    }
}

fn lacking(batch: &Batch) -> Lacking {
    let mut by_module = BTreeMap::<u32, Vec<_>>::new();
    for (index, frame) in batch.frames.iter().enumerate() {
        if frame.kind() == frame::Kind::User
            && frame.lines.iter().all(|line| line.file == 0)
            && let Some(address) = address_in(&batch.modules[frame.module as usize], frame.offset)
        {
            by_module.entry(frame.module).or_default().push((index, address));
        }
    }
    let mut lacking = Lacking::new();
    for (module, frames) in by_module {
        if let Ok(build) = batch.string(batch.modules[module as usize].build_id).parse() {
            lacking.entry(build).or_default().extend(frames);
        }
    }
    lacking
}

fn address_in(module: &Module, offset: u64) -> Option<u64> {
    // A real file has a few executable segments.
    module.segments.iter().take(64).find_map(|segment| {
        let within = offset.checked_sub(segment.offset).filter(|&within| within < segment.size)?;
        segment.address.checked_add(within)
    })
}
