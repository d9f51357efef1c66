//! The page, for `--format html` and `report --open`.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use profiler_report::frames::Frames;
use profiler_report::page::{Document, Page};
use profiler_report::source::Folders;
use profiler_report::{Filter, Key};

use super::Usage;
use super::input::{self, Selection, SourceFolders};

/// A program that still runs after this long is the browser itself, and is left running.
const OPENER_PATIENCE: Duration = Duration::from_secs(2);

/// The attribute that `--by` asks the page's lanes to be of.
pub fn lanes_by(keys: &[Key]) -> Result<Option<&str>, Usage> {
    match keys {
        [] | [Key::Type] => Ok(None),
        [key] if key.attribute().is_some() => Ok(key.attribute()),
        _ => Err(Usage(
            "a page takes one attribute in --by, such as pod, unit or attribute:version".into(),
        )),
    }
}

pub fn write(
    selection: &Selection,
    sources: &SourceFolders,
    by: Option<&str>,
    out: &mut dyn Write,
) -> Result<()> {
    let (Selection { inputs, filter, frames }, folders) = (selection, sources.open()?);
    let mut page = Page::new(&title(inputs, filter), filter).opening_on(frames).by(by);
    input::visit(inputs, filter, &Frames::default(), &mut page)?;
    Ok(finish(page, folders.as_ref()).write_html(out)?)
}

pub fn finish(page: Page, folders: Option<&Folders>) -> Document {
    match folders {
        Some(folders) => page.finish().with_sources(folders),
        None => page.finish(),
    }
}

/// Pages get passed on, so it has no folders, and no token from a URL.
pub fn title(inputs: &[PathBuf], filter: &Filter) -> String {
    let name = |input: &PathBuf| {
        let name = input.file_name().unwrap_or(input.as_os_str()).to_string_lossy();
        let is_url = input.to_string_lossy().contains("://");
        if is_url { "collector".into() } else { name.into_owned() }
    };
    let mut words: Vec<String> = inputs.iter().take(2).map(name).collect();
    if inputs.len() > 2 {
        words.push(format!("and {} more", inputs.len() - 2));
    }
    words.extend(filter.to_pairs().iter().map(|(name, value)| format!("{name}={value}")));
    words.join(" ")
}

/// The file is for its owner alone, and stays, since the browser reads it later.
pub fn open(selection: &Selection, sources: &SourceFolders, by: Option<&str>) -> Result<()> {
    let file = tempfile::Builder::new().prefix("phaseprof-").suffix(".html").tempfile();
    let mut file = file.context("cannot write a temporary file (set TMPDIR)")?;
    write(selection, sources, by, &mut file)?;
    let (_, path) = file.keep()?;
    log::info!("the page is {}", path.display());

    let browser = std::env::var_os("BROWSER").filter(|name| !name.is_empty());
    let mut browser = Command::new(browser.unwrap_or_else(|| "xdg-open".into()));
    browser.arg(&path).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    start(&mut browser).with_context(|| {
        let program = browser.get_program().display();
        format!("open {} yourself, or set BROWSER: {program} did not show it", path.display())
    })
}

fn start(browser: &mut Command) -> Result<()> {
    let (mut child, started) = (browser.spawn()?, Instant::now());
    while started.elapsed() < OPENER_PATIENCE {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{status}");
            break;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
