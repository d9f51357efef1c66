//! `phaseprof diff`

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail};
use profiler_collector::{Purpose, Question};
use profiler_proto::Batch;
use profiler_report::diff::{Diff, FunctionChange, Gate, Limit, Scale, Side, Sides, write_text};
use profiler_report::frames::{Frames, Level};
use profiler_report::page::{Page, Part};
use profiler_report::{Filter, Kind, Marker, Sample, Thread, Visitor};

use super::input::{Selection, SourceFolders};
use super::{Usage, input, output, page};

/// Sides whose times are further apart than this were probably not the same work.
const UNLIKE_RATIO: f64 = 1.5;

#[derive(clap::Args)]
pub struct Args {
    /// Before: a file of batches, a folder of them, or a collector's URL
    #[arg(value_name = "A")]
    input_a: PathBuf,
    /// After [default: A again, with --a and --b to tell the sides apart. With --slower-than alone, B has the
    /// slow intervals and A the others]
    #[arg(value_name = "B", required_unless_present_any = ["a", "b", "slower_than"])]
    input_b: Option<PathBuf>,
    /// A filter for A alone, such as phase=startup or attribute=version=1.3
    #[arg(long, value_name = "FILTER=VALUE")]
    a: Vec<String>,
    /// A filter for B alone
    #[arg(long, value_name = "FILTER=VALUE")]
    b: Vec<String>,
    /// What to compare [default: time; for slow intervals and the others, the time for each]
    #[arg(long, value_enum)]
    scale: Option<ScaleName>,
    /// Compare the time for each marker of this name, such as one for each request
    #[arg(long, value_name = "MARKER", conflicts_with = "scale")]
    per: Option<String>,
    /// Compare the time spent waiting, instead of that on the CPU
    #[arg(long, conflicts_with = "kind")]
    off_cpu: bool,
    /// Exit with 1 if the whole or any function grew by more than this much of A, such as 5%
    #[arg(long, value_name = "PERCENT")]
    fail_above: Option<Limit>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// How many functions the text lists
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// Where to write [default: the standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    sources: SourceFolders,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    frames: Frames,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ScaleName {
    /// The time itself, where both sides did the same work
    Time,
    /// Each function's share of its own side
    Share,
    /// The time for each second recorded
    Rate,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// A differential flame graph, in one page that works offline
    Html,
}

#[derive(serde::Serialize)]
struct Outcome<'a> {
    #[serde(flatten)]
    diff: &'a Diff,
    slower: &'a [FunctionChange],
    #[serde(skip_serializing_if = "Option::is_none")]
    gate: Option<&'a Gate>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let inputs = [&args.input_a, args.input_b.as_ref().unwrap_or(&args.input_a)];
    if inputs.iter().all(|input| *input == Path::new("-")) {
        bail!(Usage("the standard input can be only one side: save it to a file".into()));
    }
    output::refuse_inputs(args.output.as_deref(), inputs)?;
    let (filters, titles) = args.sides(inputs)?;
    if args.sources.is_given() && !matches!(args.format, Format::Html) {
        bail!(Usage("--source-dir is for --format html: no other format holds source text".into()));
    }
    let folders = args.sources.open()?;
    let (mut sides, all) = (Sides::new(&args.frames.mine), &Frames::default());
    let kind = args.filter.kind.unwrap_or(if args.off_cpu { Kind::OffCpu } else { Kind::Cpu });
    sides.in_bytes = kind.is_memory();
    let mut page = matches!(args.format, Format::Html).then(|| {
        let [a, b] = [0, 1].map(|at| page::title(std::slice::from_ref(inputs[at]), &filters[at]));
        Page::comparison(&a, &b, &args.filter).opening_on(&args.frames)
    });
    for ((side, input), filter) in [Side::A, Side::B].into_iter().zip(inputs).zip(&filters) {
        let input = std::slice::from_ref(input);
        // Waits differ in length, and a store does not keep by how much.
        if page.is_none() && kind == Kind::Cpu && add_summed(&mut sides, side, input, filter)? {
            continue;
        }
        let mut collector = sides.collector(side, kind == Kind::OffCpu);
        let part = if side == Side::A { Part::Baseline } else { Part::Selection };
        match &mut page {
            Some(page) => {
                input::visit(input, filter, all, &mut Both(&mut collector, page.part(part)))?
            }
            None => input::visit(input, filter, all, &mut collector)?,
        };
    }
    let diff_at = |level| Diff::of(&sides, args.scale(), level);
    let usual = if matches!(args.format, Format::Json) { Level::All } else { Level::Code };
    let (diff, slower) = (diff_at(args.frames.level_or(usual))?, diff_at(Level::Mine)?.slower());
    // `--mine` alone says whom to blame, and does not narrow what the gate guards.
    let judge =
        |limit| diff_at(args.frames.level.unwrap_or(Level::All)).map(|it| Gate::of(&it, limit));
    let gate = args.fail_above.map(judge).transpose()?;
    output::write(args.output.as_deref(), |out| match args.format {
        Format::Text => Ok(write_text(out, &diff, &slower, gate.as_ref(), &titles, args.top)?),
        Format::Html => {
            let document = page::finish(page.expect("made for this format"), folders.as_ref());
            Ok(document.judged_by(&diff, gate.as_ref(), kind).write_html(out)?)
        }
        Format::Json => {
            let outcome = Outcome { diff: &diff, slower: &slower, gate: gate.as_ref() };
            let mut json = serde_json::to_string_pretty(&outcome)?;
            if diff.in_bytes {
                // A string's own quotes are escaped, so this finds only the keys.
                json = json.replace("\"weight_ns\": ", "\"bytes\": ");
            }
            Ok(writeln!(out, "{json}")?)
        }
    })?;
    advise(&diff, gate.as_ref());
    Ok(if gate.is_none_or(|gate| gate.passed) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Says whether a collector's store has done the summing.
fn add_summed(sides: &mut Sides, side: Side, input: &[PathBuf], filter: &Filter) -> Result<bool> {
    let (question, all) = (Question { keys: &[], purpose: Purpose::Diff }, &Frames::default());
    let summed =
        input::visit_summed(input, filter, all, question, &mut sides.collector(side, false))?;
    let Some((_, totals)) = summed else { return Ok(false) };
    sides.adopt(side, totals.exposure.context("the collector's totals are not whole")?);
    Ok(true)
}

impl Args {
    fn is_of_slow_and_others(&self) -> bool {
        self.input_b.is_none() && self.a.is_empty() && self.b.is_empty()
    }

    /// Their filters and titles.
    fn sides(&self, inputs: [&PathBuf; 2]) -> Result<([Filter; 2], [String; 2])> {
        let fixed = |input: &PathBuf, own: &[String]| {
            let mut selection = Selection {
                inputs: vec![input.clone()],
                filter: self.filter_with(own)?,
                frames: Frames::default(),
            };
            selection.fix_lengths().map(|()| selection.filter)
        };
        let mut a = fixed(inputs[0], &self.a)?;
        if !self.is_of_slow_and_others() {
            return Ok((
                [a, fixed(inputs[1], &self.b)?],
                [title(inputs[0], &self.a), title(inputs[1], &self.b)],
            ));
        }
        let slow = a.clone();
        a.requests.faster_than = a.requests.slower_than.take();
        Ok(([a, slow], ["the others", "the slow ones"].map(|it| title(inputs[0], &[it.into()]))))
    }

    fn filter_with(&self, own: &[String]) -> Result<Filter, Usage> {
        let mut pairs = Vec::new();
        for text in own {
            let malformed = || Usage(format!("{text:?} is not FILTER=VALUE, such as phase=serve"));
            pairs.push(text.split_once('=').ok_or_else(malformed)?);
        }
        self.filter.refined(&pairs).map_err(|error| Usage(error.to_string()))
    }

    fn scale(&self) -> Scale {
        match (&self.per, self.scale) {
            (Some(marker), _) => Scale::Marker(marker.clone()),
            (None, None) => match &self.filter.requests.during[..] {
                [marker] if self.is_of_slow_and_others() => Scale::Marker(marker.clone()),
                _ => Scale::Time,
            },
            (None, Some(ScaleName::Time)) => Scale::Time,
            (None, Some(ScaleName::Share)) => Scale::Share,
            (None, Some(ScaleName::Rate)) => Scale::Rate,
        }
    }
}

fn title(input: &Path, own_filters: &[String]) -> String {
    own_filters.iter().fold(input.display().to_string(), |title, it| format!("{title} {it}"))
}

fn advise(diff: &Diff, gate: Option<&Gate>) {
    let (a, b) = (diff.overall.a, diff.overall.b);
    if diff.scale == Scale::Time && !diff.in_bytes && a.max(b) > a.min(b) * UNLIKE_RATIO {
        log::info!("if A and B did not do the same work, try --scale share or --scale rate");
    }
    if let Some(gate) = gate.filter(|gate| gate.passed && gate.resolution > gate.limit.0) {
        let percent = gate.resolution * 100.0;
        log::warn!(
            "with so few samples, a regression of {percent:.1}% could pass as noise: \
             record for longer, or with a higher -F"
        );
    }
}

/// Fills a page beside another visitor, since a pipe cannot be read twice.
struct Both<'a>(&'a mut dyn Visitor, &'a mut Page);

impl Visitor for Both<'_> {
    fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        self.0.batch(batch).and_then(|()| self.1.batch(batch))
    }

    fn thread(&mut self, thread: Thread<'_>) -> io::Result<()> {
        self.0.thread(thread).and_then(|()| self.1.thread(thread))
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        self.0.sample(sample).and_then(|()| self.1.sample(sample))
    }

    fn marker(&mut self, marker: &Marker<'_>) -> io::Result<()> {
        self.0.marker(marker).and_then(|()| self.1.marker(marker))
    }
}
