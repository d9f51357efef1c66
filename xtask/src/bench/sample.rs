//! The kernel's time for one sample, beside that of a program that only copies 16 KiB of the stack.
//!
//! They take turns at 99 Hz on the programs of `cost`, five times over, for 10 s each. phaseprof has
//! run for 10 s by then. The programs have a large environment, so that 16 KiB lie above any stack
//! pointer. The copier's time is divided by the copies that it made.

use std::fs::{self, File};
use std::os::unix::fs::FileExt as _;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use aya::maps::RingBuf;
use aya::programs::PerfEvent;
use aya::programs::perf_event::{PerfEventConfig, PerfEventScope, SamplePolicy, SoftwareEvent};
use profiler_tests::process::{Running, stdout_of};
use profiler_tests::{phaseprof, tools, workload};

use super::cost::busy_programs;
use super::usage::{self, Usage, spread};

const TURN: Duration = Duration::from_secs(10);
/// The ring holds more than this much time's copies.
const DRAINS: u32 = 40;

pub fn run() -> Result<()> {
    tools::apt(&["clang"]);
    let folder = tempfile::tempdir()?;
    let object = folder.path().join("copy_stack.o");
    let mut clang = Command::new("clang");
    clang.args(["--target=bpf", "-O2", "-g", "-Wall", "-Werror", "-c"]);
    stdout_of(clang.arg(workload::source("copy_stack.bpf.c")).arg("-o").arg(&object));

    let _timing = usage::time_bpf_programs()?;
    let busy = busy_programs().map(|mut it| Running::start(it.env("ROOM", " ".repeat(16 << 10))));
    let turn = |_| Ok((sample_us(&busy, folder.path())?, copy_us(&busy, &object)?));
    let turns = (0..5).map(turn).collect::<Result<Vec<_>>>()?;
    println!("a sample: {} µs", spread(turns.iter().map(|it| it.0), 1));
    println!("a copy of 16 KiB: {} µs", spread(turns.iter().map(|it| it.1), 1));
    println!("their ratio: {} (goal 0.75)", spread(turns.iter().map(|it| it.0 / it.1), 2));
    Ok(())
}

fn sample_us([first, second]: &[Running; 2], folder: &Path) -> Result<f64> {
    let mut record = phaseprof();
    record.args(["record", "-p", &format!("{},{}", first.pid(), second.pid()), "-o"]);
    let record = Running::start(record.arg(folder.join("out")).stderr(Stdio::null()));
    let [warm, last] = [(); 2].map(|()| {
        sleep(TURN);
        Usage::of(record.pid())
    });
    Ok(last?.sample_us_since(&warm?))
}

/// A large frame has pages that were never touched, and a kernel program cannot bring them in.
fn bring_stack_in(pid: u32) -> Result<()> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps"))?;
    let line = maps.lines().find(|it| it.ends_with("[stack]")).context("no stack")?;
    let ends = line.split(['-', ' ']).take(2).map(|it| u64::from_str_radix(it, 16));
    let ends = ends.collect::<Result<Vec<_>, _>>()?;
    let mut stack = vec![0; (ends[1] - ends[0]) as usize];
    Ok(File::open(format!("/proc/{pid}/mem"))?.read_exact_at(&mut stack, ends[0])?)
}

fn copy_us(busy: &[Running], object: &Path) -> Result<f64> {
    let mut ebpf = aya::Ebpf::load_file(object)?;
    let mut ring = RingBuf::try_from(ebpf.take_map("COPIES").context("no ring")?)?;
    let program: &mut PerfEvent =
        ebpf.program_mut("copy_stack").context("no program")?.try_into()?;
    program.load()?;
    for pid in busy.iter().map(Running::pid) {
        bring_stack_in(pid)?;
        let clock = PerfEventConfig::Software(SoftwareEvent::CpuClock);
        let scope = PerfEventScope::OneProcess { pid, cpu: None };
        program.attach(clock, scope, SamplePolicy::Frequency(99), false)?;
    }
    let (mut copies, mut failures) = (0u32, 0);
    for _ in 0..DRAINS {
        sleep(TURN / DRAINS);
        while let Some(record) = ring.next() {
            *if record[0] == 1 { &mut copies } else { &mut failures } += 1;
        }
    }
    // A page that is not in memory cannot be copied.
    ensure!(failures <= copies / 100, "{failures} stacks could not be read, and {copies} could");
    Ok(Usage::of(std::process::id())?.sampler_ns as f64 / 1e3 / f64::from(copies))
}
