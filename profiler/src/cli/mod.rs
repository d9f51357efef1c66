//! The command line. Each command is one file, with its `Args` and its `run`.

mod agent;
mod caller;
mod collect;
mod diff;
mod doctor;
mod explain;
mod explain_code;
mod export;
mod input;
mod manual;
mod monitored;
mod naming;
mod output;
mod page;
mod record;
mod report;
mod snapshot;
mod stats;
mod stats_output;
mod status;
mod symbolize;
mod symbols;
mod tag;
mod targets;
mod top;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::usage::Usage;

#[derive(Parser)]
#[command(name = "phaseprof", version, about)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one")]
enum Command {
    /// Profile a command, some processes or the whole host, once
    Record(record::Args),
    /// Say where the time went
    Report(report::Args),
    /// Write a recording in another tool's format
    Export(export::Args),
    /// Say what changed between two recordings, or two selections of one
    Diff(diff::Args),
    /// Name a recording's frames, where the debug files are
    Symbolize(symbolize::Args),
    /// Count CPU time, long activations and blocked time exactly, by group
    Stats(stats::Args),
    /// Show those counters live, with the hottest functions of a group
    Top(top::Args),
    /// Profile the listed process types all the time, and upload the batches
    Agent(agent::Args),
    /// Show how the agent is doing
    Status(status::Args),
    /// Say which type a process gets, and why
    Explain(explain::Args),
    /// Give a running process a type, through the agent
    Tag(tag::TagArgs),
    /// Take a tag away
    Untag(tag::Target),
    /// Save the agent's recent samples and markers
    Snapshot(snapshot::Args),
    /// Check whether this host can be profiled
    Doctor,
    /// Receive, store and serve batches
    Collect(collect::Args),
    /// Manage the debug files with which a collector names frames
    Symbols(symbols::Args),
    /// Print a shell's completion script
    Completions(manual::CompletionsArgs),
    /// Write the man pages to a folder
    #[command(hide = true)]
    ManPages(manual::ManPagesArgs),
}

pub fn main() -> ExitCode {
    crate::host::fetcher::serve_if_asked();
    start_logging();
    run(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("phaseprof: {error:#}");
        ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Record(args) => record::run(args),
        Command::Doctor => doctor::run(),
        Command::Report(args) => report::run(args),
        Command::Export(args) => export::run(args),
        Command::Diff(args) => diff::run(&args),
        Command::Symbolize(args) => symbolize::run(args),
        Command::Stats(args) => stats::run(&args),
        Command::Top(args) => top::run(&args),
        Command::Agent(args) => agent::run(args),
        Command::Status(args) => status::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Tag(args) => tag::tag(&args),
        Command::Untag(args) => tag::untag(&args),
        Command::Collect(args) => collect::run(args),
        Command::Symbols(args) => symbols::run(&args),
        Command::Snapshot(args) => snapshot::run(&args),
        Command::Completions(args) => manual::completions(&args),
        Command::ManPages(args) => manual::man_pages(&args),
    }
}

/// Parses a flag's length of time.
fn duration(text: &str) -> Result<std::time::Duration, String> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero());
    duration.ok_or("give a time above zero with its unit, such as 500ms, 10s or 2m".into())
}

/// `PHASEPROF_LOG=debug` says more.
fn start_logging() {
    use std::io::Write as _;
    let filter = env_logger::Env::new().filter_or("PHASEPROF_LOG", "off,profiler=info");
    env_logger::Builder::from_env(filter)
        .format(|out, record| match record.level() {
            log::Level::Warn => writeln!(out, "phaseprof: warning: {}", record.args()),
            _ => writeln!(out, "phaseprof: {}", record.args()),
        })
        .init();
}
