//! Benchmarks. Each prints its figures beside their goals; docs/performance.md has the methods.

mod calls;
mod collector;
mod cost;
mod fleet;
mod host;
mod jits;
mod library;
mod memory;
mod off_cpu;
mod page;
mod peers;
mod programs;
mod python;
mod reading;
mod replay;
mod sample;
mod scale;
mod scripting;
mod services;
mod soak;
mod steal;
mod switches;
mod tasks;
mod throughput;
mod usage;

use std::process::Command;

use anyhow::{Result, bail};

use crate::shell::{self, cargo};

type Benchmark = (&'static str, fn() -> Result<()>);

#[rustfmt::skip]
const BENCHMARKS: &[Benchmark] = &[
    ("cost", cost::run),
    ("warm", cost::run_warm),
    ("sample", sample::run),
    ("host", host::run),
    ("programs", programs::run),
    ("python", python::run),
    ("jits", jits::run),
    ("jits-cost", jits::cost::run),
    ("scripting", scripting::run),
    ("services", services::run),
    ("throughput", throughput::run),
    ("off-cpu", off_cpu::run),
    ("memory", memory::run),
    ("heap", memory::run_heap),
    ("tasks", tasks::run),
    ("fleet", fleet::run),
    ("large-host", fleet::run_large),
    ("replay", replay::run),
    ("scale", scale::run),
    ("library", library::run),
    ("page", page::run),
    ("reading", reading::run),
    ("switches", switches::run),
    ("sqlite", collector::on_sqlite),
    ("clickhouse", collector::on_clickhouse),
    ("store-bytes", collector::bytes::run),
];

/// These take up to an hour each, and run only when they are named.
const LONG: &[Benchmark] = &[("peers", cost::run_beside_peers), ("soak", soak::run)];

#[derive(clap::Args)]
pub struct Args {
    /// Which benchmarks to run [default: all but `peers` and `soak`]
    names: Vec<String>,
    /// Measure the programs that lie beside this one, as they are
    #[arg(long)]
    no_build: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let known: Vec<&str> = BENCHMARKS.iter().chain(LONG).map(|(name, _)| *name).collect();
    if let Some(name) = args.names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no benchmark `{name}`: choose from {}", known.join(", "));
    }
    shell::require_root("bench")?;
    if !args.no_build {
        // The benchmarks measure what lies beside them, so they run from the release build.
        shell::run(&mut cargo(&[
            "build",
            "--release",
            "--workspace",
            "--bins",
            "--lib",
            "--example=replay",
        ]))?;
        let xtask = profiler_tests::build_folder().with_file_name("release").join("xtask");
        // What profiles the whole host then sees only the benchmark's own processes.
        let mut alone = Command::new("unshare");
        alone.args(["--pid", "--kill-child", "--mount-proc", "sh", "-c", r#""$@"; exit"#, "sh"]);
        return shell::run(alone.arg(xtask).args(["bench", "--no-build"]).args(&args.names));
    }
    let long = if args.names.is_empty() { &[] } else { LONG };
    for (name, benchmark) in BENCHMARKS.iter().chain(long) {
        if args.names.is_empty() || args.names.iter().any(|wanted| wanted == name) {
            println!("\n== {name}");
            benchmark()?;
        }
    }
    Ok(())
}
