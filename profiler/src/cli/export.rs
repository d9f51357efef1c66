//! `phaseprof export`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use profiler_report::export::{folded, jsonl::Jsonl};
use profiler_report::{Key, Summary};

use super::input::Selection;
use super::{Usage, output, page};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum)]
    format: Format,
    /// Where to write [default: the standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Folded: begin each line with these labels, which are those of `report --by`
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    by: Vec<Key>,
    /// Folded: write the stacks that waited, in microseconds, instead of those that ran
    #[arg(long)]
    off_cpu: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One JSON object for each sample or marker
    Jsonl,
    /// One line for each stack, for flame graph tools
    Folded,
    /// One page that works offline: a timeline, a flame graph and a table
    Html,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if args.format != Format::Folded && (args.off_cpu || !args.by.is_empty()) {
        bail!(Usage(
            "--by and --off-cpu are for --format folded: the others keep all labels".into()
        ));
    }
    output::write(args.output.as_deref(), |out| export(args, out))?;
    Ok(ExitCode::SUCCESS)
}

fn export(args: &Args, out: &mut dyn Write) -> Result<()> {
    let selection = &args.selection;
    match args.format {
        Format::Jsonl => drop(selection.visit(&mut Jsonl(out))?),
        Format::Html => page::write(selection, out)?,
        Format::Folded => {
            let mut summary = Summary::new(&args.by);
            selection.visit(&mut summary)?;
            folded::write(&summary, args.off_cpu, out)?;
        }
    }
    Ok(())
}
