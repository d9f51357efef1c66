//! `replay PID`: records the events of a busy process, and times the agent's work on them, from the
//! event to the encoded batch. `cargo xtask bench replay` runs it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use profiler::context::Context;
use profiler::host::{Linux, fetcher};
use profiler::kernel::{self, Event, EventKind, Maps, Programs, Source, Unwind};
use profiler::labels::selection::{Defaults, Fallback, Selector};
use profiler::model::monotonic_ns;
use profiler::pipeline::Pipeline;
use profiler::stacks::unwind::Tables;
use profiler::window::Settings;
use profiler::workers::Workers;

const FREQUENCY: u32 = 4999;
const PERIOD_NS: u64 = 1_000_000_000 / FREQUENCY as u64;
const TABLE_PAGES: u32 = 3072;
/// As many samples as 256 CPUs give in a second at 999 Hz.
const WINDOW_SAMPLES: usize = 256_000;
/// What fills a quarter of the default ring, which wakes the agent.
const ROUND_SAMPLES: usize = 2_000;

fn main() -> Result<()> {
    fetcher::serve_if_asked();
    fetcher::start()?;
    let pid: u32 = std::env::args().nth(1).context("give a process id")?.parse()?;
    let options = kernel::Options {
        follow_all: false,
        runtimes: true,
        tasks: false,
        memory: false,
        monitors: false,
        heap_budget: 1.0,
        unwind: Unwind::Auto,
        ring_bytes: 64 << 20,
        table_pages: TABLE_PAGES,
    };
    let mut programs = Programs::load(&options)?;
    let mut source = Source::start(&mut programs, PERIOD_NS)?;
    let selector = Selector::new(None, Fallback::ExecutableName, Defaults::new(FREQUENCY, true));
    let (maps, tables) = (
        Box::new(Maps::take(&mut programs)?),
        Tables::new(Unwind::Auto, TABLE_PAGES, Default::default()),
    );
    let mut pipeline = Pipeline::new(
        Context::new(maps, Arc::new(Linux::default()), Workers::new(|| {}), monotonic_ns()),
        selector,
        tables,
        Default::default(),
        Settings::new("host", monotonic_ns(), PERIOD_NS),
    )?;
    // With them a sample has more frames, so only a rate without them can be held against an older one.
    pipeline
        .stacks
        .interpreters
        .recognizer
        .take_if(|_| std::env::args().any(|it| it == "--runtimes=off"));
    pipeline.follow_running(|other| other == pid, || {});

    let (start, mut recorded) = (Instant::now(), Vec::new());
    while start.elapsed() < Duration::from_secs(5) {
        source.wait(Duration::from_millis(20));
        pipeline.collect();
        let (complete_ns, events) = source.drain();
        for event in events {
            // The first second has the copies of a start.
            if matches!(event.kind, EventKind::Sample(_))
                && start.elapsed() > Duration::from_secs(1)
            {
                recorded.push(event.clone());
            }
            pipeline.handle(event);
        }
        pipeline.advance(complete_ns);
    }
    source.stop();

    let mut time_ns = pipeline.cx.now_ns;
    pipeline.cut(time_ns, time_ns).for_each_batch(drop);
    for windows in [1, 10] {
        let (start_ns, mut delivered) = (cpu_ns(), 0);
        for _ in 0..windows {
            for (number, event) in recorded.iter().cycle().take(WINDOW_SAMPLES).enumerate() {
                if number % ROUND_SAMPLES == 0 {
                    pipeline.advance(time_ns);
                    pipeline.settle(Instant::now() + Duration::from_secs(1));
                }
                time_ns += 1_000_000_000 / WINDOW_SAMPLES as u64;
                pipeline.handle(Event { time_ns, ..event.clone() });
            }
            pipeline.cut(time_ns, time_ns).for_each_batch(|batch| {
                delivered += batch.samples_delivered();
                std::hint::black_box(profiler_proto::encode_body(&batch));
            });
        }
        let rate = delivered as f64 * 1e9 / (cpu_ns() - start_ns) as f64;
        println!(
            "{delivered} samples, from {} recorded: {rate:.0} a second of CPU time (goal 500,000)",
            recorded.len()
        );
    }
    Ok(())
}

fn cpu_ns() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
