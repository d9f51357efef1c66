//! `phaseprof symbolize`

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context as _;
use profiler_proto::file::{Reader, Writer};

use super::naming::Naming;
use crate::names::{Options, Symbolizer};

const MOST_LISTED: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// A recording
    input: PathBuf,
    /// Where to write the named recording. It may be the input
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    naming: Naming,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut symbolizer = Symbolizer::new(args.naming.add_to(Options::default()));
    replace(&args.output, |output| {
        let mut writer = Writer::new(output)?;
        for batch in Reader::open(&args.input)? {
            let mut batch = batch?;
            symbolizer.add_names(&mut batch);
            writer.write(&batch)?;
        }
        Ok(())
    })?;
    summarize(&symbolizer);
    Ok(ExitCode::SUCCESS)
}

/// Leaves a file that is at `path` alone until its successor is whole.
fn replace(path: &Path, write: impl FnOnce(File) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let cannot_write = || format!("cannot write {}", path.display());
    let old = path.metadata().ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return write(File::create(path).with_context(cannot_write)?);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
    let file = File::create_new(&partial).with_context(cannot_write)?;
    let written = (|| {
        old.map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
        write(file)?;
        std::fs::rename(&partial, &path).with_context(cannot_write)
    })();
    let _ = std::fs::remove_file(&partial);
    written
}

fn summarize(Symbolizer { named, detailed, unnamed, .. }: &Symbolizer) {
    log::info!("named {named} frames, and added lines to {detailed} more");
    let mut unnamed: Vec<_> =
        unnamed.iter().filter(|((path, _), _)| !path.starts_with('[')).collect();
    unnamed.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    for ((path, build_id), count) in unnamed.iter().take(MOST_LISTED) {
        let needed = match build_id.as_str() {
            "" => "that very file, and the debug file that it links to,".into(),
            id => format!("its debug file (build id {})", id.escape_debug()),
        };
        let path = path.escape_debug();
        log::info!("{count} frames of {path} have no name: put {needed} in a --debug-dir");
    }
    if unnamed.len() > MOST_LISTED {
        log::info!("{} more files have frames with no name", unnamed.len() - MOST_LISTED);
    }
}
