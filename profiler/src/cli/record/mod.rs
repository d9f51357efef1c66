//! `phaseprof record`

mod allocators;
mod keeper;
mod output;
mod summary;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use self::allocators::likely_allocators;
use self::output::Output;
use self::summary::Progress;
use super::Usage;
use super::naming::Naming;
use super::targets::TargetArgs;
use super::watch::{self, Watch};
use crate::config::{BATCH_INTERVALS, DEFAULT_FREQUENCY, parse_size, percent};
use crate::delivery::Uploader;
use crate::kernel::{Unwind, requirements};
use crate::labels::selection::Defaults;
use crate::model::{MAX_ATTRIBUTES, check_attribute};
use crate::session::{Options, Session};

#[derive(clap::Args)]
pub struct Args {
    /// Samples a second, on each CPU [default: 99, or the configuration's]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = frequency)]
    frequency: Option<u32>,
    /// Stop after this long, such as 10s. A command that still runs then gets SIGTERM
    #[arg(short, long, value_name = "TIME", value_parser = super::duration)]
    duration: Option<Duration>,
    /// Where the recording goes
    #[arg(short, long, value_name = "FILE", default_value = "phaseprof.pb")]
    output: PathBuf,
    /// Keep every sample's time
    #[arg(long)]
    ordered: bool,
    /// Sample the stacks at which threads wait too, weighted by the time waited
    #[arg(long)]
    off_cpu: bool,
    /// Give asyncio's tasks their awaiting callers, and goroutines their creators and their waits
    #[arg(long)]
    tasks: bool,
    /// Find out which code brought in the anonymous memory that is still resident
    #[arg(long)]
    memory: bool,
    /// Sample allocations too, and follow them until they are freed
    #[arg(long)]
    heap: bool,
    /// How much of one CPU --heap may cost a process. 100% is no limit [default: 10%, or the configuration's]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    heap_budget: Option<f64>,
    /// Give every process this attribute, such as build=1234
    #[arg(long = "attribute", value_name = "KEY=VALUE", value_parser = attribute)]
    attributes: Vec<(String, String)>,
    /// Send each batch to a collector too
    #[arg(long, value_name = "URL")]
    upload: Option<String>,
    /// How user stacks are walked
    #[arg(long, value_enum, default_value_t)]
    unwind: Unwind,
    /// Whether the functions of runtimes, such as Python's or Java's, stand in the stacks [default: on, or the configuration's]
    #[arg(long, value_enum)]
    runtimes: Option<Switch>,
    /// How often a batch is sealed and written [default: 10s, or the configuration's]
    #[arg(long, value_name = "TIME", value_parser = batch_interval)]
    batch_interval: Option<Duration>,
    /// The size of the kernel's buffer for samples, such as 64MiB [default: by the rate and the CPUs]
    #[arg(long, value_name = "SIZE", value_parser = ring_bytes)]
    ring_size: Option<u32>,
    #[command(flatten)]
    targets: TargetArgs,
    #[command(flatten)]
    naming: Naming,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Switch {
    On,
    Off,
}

fn frequency(text: &str) -> Result<u32, &'static str> {
    text.parse()
        .ok()
        .filter(|hertz| *hertz > 0)
        .ok_or("give a whole number of 1 or more, such as 99")
}

fn attribute(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("give KEY=VALUE, such as build=1234")?;
    check_attribute(key, value).map(|()| (key.into(), value.into()))
}

fn batch_interval(text: &str) -> Result<Duration, String> {
    let interval = Some(super::duration(text)?).filter(|it| BATCH_INTERVALS.contains(it));
    interval.ok_or("give 100ms to 10m".into())
}

fn ring_bytes(text: &str) -> Result<u32, &'static str> {
    let is_allowed = |bytes: &u64| bytes.is_power_of_two() && (4 << 10..=1 << 30).contains(bytes);
    let bytes = parse_size(text).ok().filter(is_allowed);
    bytes.map(|bytes| bytes as u32).ok_or("give a power of two from 4KiB to 1GiB")
}

fn options(args: &Args) -> Result<Options> {
    if args.attributes.len() > MAX_ATTRIBUTES {
        bail!(Usage(format!("give --attribute at most {MAX_ATTRIBUTES} times")));
    }
    let config = args.targets.load_config()?;
    let frequency =
        args.frequency.or(config.as_ref().map(|it| it.frequency)).unwrap_or(DEFAULT_FREQUENCY);
    let Args { ordered, off_cpu, memory, heap, .. } = *args;
    let defaults = Defaults { frequency, manual: true, ordered, off_cpu, memory, heap };
    // Of two with one key, the later counts.
    let attributes: Vec<_> = args.attributes.iter().rev().cloned().collect();
    let mut options = args.targets.options(config.as_ref(), defaults, &attributes)?;
    if let Some(config) = config {
        (options.batch_interval, options.host) = (config.batch_interval, config.host);
        (options.runtimes, options.heap_budget) = (config.runtimes, config.heap_budget);
    }
    options.heap_budget = args.heap_budget.unwrap_or(options.heap_budget);
    options.runtimes = args.runtimes.map_or(options.runtimes, |it| it == Switch::On);
    options.batch_interval = args.batch_interval.unwrap_or(options.batch_interval);
    (options.unwind, options.ring_bytes) = (args.unwind, args.ring_size);
    options.takes_monitors = false;
    options.command.clone_from(&args.targets.command);
    (options.off_cpu, options.tasks) = (args.off_cpu, args.tasks);
    options.names = args.naming.clone().add_to(crate::names::Options::for_recording());
    Ok(options)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let signals = watch::block_signals();
    let options = options(&args)?;
    let uploader = args.upload.as_deref().map(Uploader::new).transpose()?;
    requirements::check_all()?;
    let output = Output::open(&args.output)?;

    let (sink, batches) = mpsc::sync_channel(1);
    let session = Session::start(options, move |batch| drop(sink.send(batch)))?;
    let (started, handle) = (Instant::now(), session.handle());
    let probe_heap =
        |pid| {
            let files = likely_allocators(&args.targets.command[0]);
            drop(handle.with(move |it| {
                it.pipeline.memory.heaps.as_mut().map(|it| it.foresee(pid, &files))
            }));
        };
    let mut watch =
        Watch::start(&args.targets, signals, args.duration, args.heap.then_some(&probe_heap))?;
    let writer = output.begin()?;
    let keeper = std::thread::spawn(move || keeper::keep(batches, writer, uploader));
    if args.targets.command.is_empty() {
        let limit = args.duration.map(|it| format!("for {}, or ", humantime::format_duration(it)));
        log::info!("recording {}until Ctrl-C", limit.unwrap_or_default());
    }

    let progress = Progress::new();
    while watch.goes_on(&session, progress.interval()) && !keeper.is_finished() {
        progress.show(&session, started.elapsed());
    }
    drop(progress);
    watch.warn_of_descendants(&session, &args.targets);
    let elapsed = started.elapsed();
    let books = session.stop()?;
    let kept = keeper.join().map_err(|_| anyhow!("the recording could not be finished"))?;
    if let Some(error) = &kept.write_error {
        let error = output::cannot_write(&args.output, error);
        log::warn!(
            "{error}\nsampling has stopped, and the file holds its first {} batches",
            kept.batches
        );
        watch.exit_code();
        return Ok(ExitCode::FAILURE);
    }
    summary::print(&args, &books, &kept, elapsed);
    let code = watch.exit_code();
    if args.upload.is_some() && kept.uploaded < kept.batches {
        let error = kept.upload_error.unwrap_or_else(|| anyhow!("the receiver was too slow"));
        let missing = kept.batches - kept.uploaded;
        bail!(
            "{error:#}: {missing} of {} batches are in {} alone",
            kept.batches,
            args.output.display()
        );
    }
    Ok(code)
}
