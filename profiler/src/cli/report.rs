//! `phaseprof report`

use std::process::ExitCode;

use anyhow::{Result, bail};
use profiler_report::frames::Level;
use profiler_report::source::{LineTimes, Listing};
use profiler_report::{Key, text};

use super::input::{Selection, SourceFolders};
use super::{Usage, output, page};

#[derive(clap::Args)]
pub struct Args {
    /// Group by these: type, thread, thread-type, phase, parent-phase, activity, value[:NAME],
    /// attribute[:KEY], host, cgroup, unit, container, container-name, pod, namespace, workload, pid,
    /// process, tid, exe, trigger, module, line, stack-end, waker, wait-class, lock, trace, label[:KEY]
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    by: Vec<Key>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// How many rows each table has [default: 10, or 100 in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Give every call of the tree its own line, down to 0.1% of the time
    #[arg(long)]
    tree: bool,
    /// Also list the waits of threads that had nothing to do
    #[arg(long, conflicts_with = "open")]
    idle: bool,
    /// Show a timeline and a flame graph in the browser instead
    #[arg(long, conflicts_with_all = ["format", "top", "tree"])]
    open: bool,
    /// Show this function's source text instead, with each line's share
    #[arg(long, value_name = "FUNCTION", conflicts_with_all = ["by", "tree", "open"])]
    source: Option<String>,
    #[command(flatten)]
    sources: SourceFolders,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Format {
    fn usual_level(self) -> Level {
        match self {
            Self::Text => Level::Code,
            Self::Json => Level::All,
        }
    }
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    args.selection.fix_lengths()?;
    let args = &args;
    if args.open {
        let by = page::lanes_by(&args.by)?;
        return page::open(&args.selection, &args.sources, by).map(|()| ExitCode::SUCCESS);
    }
    let is_of_memory = args.selection.filter.memory_kind().is_some();
    if let Some(function) = &args.source {
        if is_of_memory {
            bail!(Usage(
                "--source shows time: for the lines that took memory, use --by line".into()
            ));
        }
        return show_source(args, function).map(|()| ExitCode::SUCCESS);
    }
    if args.sources.is_given() {
        bail!(Usage("--source-dir is for --source FUNCTION, or for --open".into()));
    }
    let is_by_type = args.by.is_empty() && matches!(args.format, Format::Text);
    let shown = |key: &Key| match (key, args.format) {
        (Key::Thread, Format::Text) => Key::ShownThread,
        _ => key.clone(),
    };
    let keys = match is_by_type {
        true if is_of_memory => vec![Key::Type, Key::Phase],
        true => vec![Key::Type],
        false => args.by.iter().map(shown).collect(),
    };
    let (summary, reading) = args.selection.summarize(args.format.usual_level(), &keys)?;
    output::write(None, |out| match args.format {
        Format::Text => {
            let options = text::Options { always_groups: !is_by_type, ..text_options(args) };
            Ok(text::write(&summary, &options, out)?)
        }
        Format::Json => {
            let mut report = summary.to_json(args.top.unwrap_or(100));
            report["skipped"] = reading.skipped.into();
            Ok(writeln!(out, "{report:#}")?)
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

fn text_options(args: &Args) -> text::Options {
    let (usual, mine) = (text::Options::for_stdout(), args.selection.frames.mine.clone());
    text::Options {
        top: args.top.unwrap_or(usual.top),
        full_tree: args.tree,
        idle: args.idle,
        mine,
        ..usual
    }
}

fn show_source(args: &Args, wanted: &str) -> Result<()> {
    let folders = args.sources.open()?.unwrap_or_default();
    let mut times = LineTimes::new(wanted, &args.selection.frames.mine);
    args.selection.visit_frames(args.format.usual_level(), &mut times)?;
    let list = |function| Listing::of(function, &folders, times.books.start_unix_ns);
    let listings = Vec::from_iter(times.functions().into_iter().map(list));
    if listings.is_empty() {
        let advice = match Vec::from_iter(times.similar().map(text::printable)).join(", ") {
            names if names.is_empty() => "`phaseprof report --top 100` lists the functions".into(),
            names => format!("did you mean {names}?"),
        };
        bail!("the selected stacks have no function {wanted:?}: {advice}");
    }
    output::write(None, |out| match args.format {
        Format::Text => Ok(text::write_source(&times, &listings, &text_options(args), out)?),
        Format::Json => Ok(writeln!(out, "{:#}", times.to_json(&listings))?),
    })
}
