//! `phaseprof export`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use profiler_report::export::chromium::Chromium;
use profiler_report::export::firefox::Firefox;
use profiler_report::export::folded;
use profiler_report::export::jsonl::Jsonl;
use profiler_report::export::otlp::Otlp;
use profiler_report::export::pprof::Pprof;
use profiler_report::{Key, Kind, Summary};

use super::input::{Selection, SourceFolders};
use super::{Usage, output, page};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum)]
    format: Format,
    /// Where to write [default: the standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Folded and pprof: write these labels alone, which are those of `report --by`. Html: group
    /// the lanes by this attribute, such as pod
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    by: Vec<Key>,
    /// Folded and firefox: write the stacks that waited, instead of those that ran
    #[arg(long, conflicts_with = "kind")]
    off_cpu: bool,
    #[command(flatten)]
    sources: SourceFolders,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One JSON object for each sample or marker
    Jsonl,
    /// One line for each stack, for flame graph tools
    Folded,
    /// For `pprof`, with types, phases, activities and values as labels
    Pprof,
    /// For the Firefox Profiler and Perfetto; best from `record --ordered`
    Firefox,
    /// OpenTelemetry's profiles, version 1.10 (alpha)
    Otlp,
    /// Chromium's metrics log
    Chromium,
    /// One page that works offline: a timeline, a flame graph and a table
    Html,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    check(&args).map_err(|mistake| Usage(mistake.into()))?;
    output::refuse_inputs(args.output.as_deref(), &args.selection.inputs)?;
    if matches!(args.format, Format::Pprof | Format::Otlp | Format::Chromium) {
        output::refuse_terminal(args.output.as_deref())?;
    }
    args.selection.fix_lengths()?;
    output::write(args.output.as_deref(), |out| export(&args, out))?;
    Ok(ExitCode::SUCCESS)
}

fn check(args: &Args) -> Result<(), &'static str> {
    if !args.by.is_empty() && !matches!(args.format, Format::Folded | Format::Pprof | Format::Html)
    {
        Err("--by is for --format folded, pprof and html: the others keep their labels anyway")
    } else if args.off_cpu && !matches!(args.format, Format::Folded | Format::Firefox) {
        Err("--off-cpu is for --format folded and firefox, which show one kind of time at once")
    } else if args.selection.filter.memory_kind().is_some()
        && matches!(args.format, Format::Firefox | Format::Chromium)
    {
        Err("that format holds only time: for memory, use jsonl, folded, pprof, otlp or html")
    } else if args.sources.is_given() && args.format != Format::Html {
        Err("--source-dir is for --format html: no other format holds source text")
    } else {
        Ok(())
    }
}

fn export(args: &Args, out: &mut dyn Write) -> Result<()> {
    let selection = &args.selection;
    let off_cpu = args.off_cpu || selection.filter.kind == Some(Kind::OffCpu);
    match args.format {
        Format::Jsonl => drop(selection.visit(&mut Jsonl(out))?),
        Format::Html => page::write(selection, &args.sources, page::lanes_by(&args.by)?, out)?,
        Format::Pprof => {
            let mut pprof = Pprof::by(&args.by);
            match &args.by[..] {
                [] => selection.visit(&mut pprof)?,
                keys => selection.visit_sums(keys, &mut pprof)?,
            };
            pprof.finish(out)?;
        }
        Format::Otlp => {
            let mut otlp = Otlp::default();
            selection.visit(&mut otlp)?;
            otlp.finish(out)?;
        }
        Format::Chromium => {
            let mut chromium = Chromium::new(out);
            selection.visit(&mut chromium)?;
            chromium.finish()?;
        }
        Format::Firefox => {
            let mut firefox = Firefox::new(off_cpu);
            selection.visit(&mut firefox)?;
            if firefox.has_invented_times() {
                log::warn!("samples are in their phase, not at their time: use `record --ordered`");
            }
            firefox.finish(out)?;
        }
        Format::Folded => {
            let mut summary = Summary::new(&args.by).within(&selection.filter);
            selection.visit_sums(&args.by, &mut summary)?;
            folded::write(&summary, off_cpu, out)?;
        }
    }
    Ok(())
}
