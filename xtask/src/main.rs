//! `cargo xtask`: each task installs what it lacks.

mod bench;
mod bpf;
mod cross;
mod demo;
mod fuzz;
mod package;
mod runtimes;
mod shell;
mod test;
mod vm;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask", about)]
enum Task {
    /// Record a small service and print its report, or serve its live profile
    Demo(demo::Args),
    /// Run rustfmt, clippy and every test
    Test,
    /// Rebuild the committed BPF objects
    Bpf,
    /// Rewrite the committed offsets of runtimes' structures
    Layouts,
    /// Check other kernels and hosts' settings, in QEMU
    Vm(vm::Args),
    /// Check every kernel that can be installed, each of their features forced off, every Python, a kubelet, and arm64
    Matrix(vm::MatrixArgs),
    /// Fuzz the parsers, guided by coverage
    Fuzz(fuzz::Args),
    /// Make a .deb, an .rpm, a .tar.gz and a container image
    Package(package::Args),
    /// Measure speed and memory on a release build
    Bench(bench::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Demo(args) => demo::run(&args),
        Task::Test => test::run(),
        Task::Bpf => bpf::update(),
        Task::Layouts => runtimes::write_layouts(),
        Task::Vm(args) => vm::run(&args),
        Task::Matrix(args) => vm::run_matrix(&args),
        Task::Fuzz(args) => fuzz::run(&args),
        Task::Package(args) => package::run(&args),
        Task::Bench(args) => bench::run(&args),
    }
}
