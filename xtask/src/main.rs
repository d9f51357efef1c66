//! `cargo xtask`: each task installs what it lacks.

mod bench;
mod bpf;
mod shell;
mod test;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask", about)]
enum Task {
    /// Run rustfmt, clippy and every test
    Test,
    /// Rebuild the committed BPF object
    Bpf,
    /// Measure speed and memory on a release build
    Bench(bench::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Test => test::run(),
        Task::Bpf => bpf::update(),
        Task::Bench(args) => bench::run(&args),
    }
}
