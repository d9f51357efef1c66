//! `phaseprof report`

use std::process::ExitCode;

use anyhow::Result;
use profiler_report::{Key, Summary, text};

use super::input::Selection;
use super::{output, page};

#[derive(clap::Args)]
pub struct Args {
    /// Group by these: type, thread, thread-type, phase, parent-phase, activity, value[:NAME],
    /// attribute[:KEY], host, pid, process, tid, exe, trigger, module, stack-end, waker, wait-class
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
    /// Show a timeline and a flame graph in the browser instead
    #[arg(long, conflicts_with_all = ["by", "format", "top", "tree"])]
    open: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if args.open {
        return page::open(&args.selection).map(|()| ExitCode::SUCCESS);
    }
    let is_by_type = args.by.is_empty() && matches!(args.format, Format::Text);
    let keys = if is_by_type { &[Key::Type] } else { &args.by[..] };
    let mut summary = Summary::new(keys).within(&args.selection.filter);
    let reading = args.selection.visit(&mut summary)?;
    output::write(None, |out| match args.format {
        Format::Text => {
            let usual = text::Options::for_stdout();
            let (top, always_groups) = (args.top.unwrap_or(usual.top), !is_by_type);
            let options = text::Options { top, full_tree: args.tree, always_groups, ..usual };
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
