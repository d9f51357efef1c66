//! The pipeline's thread: it drains the kernel's events in rounds, and cuts the windows.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context as _, Result, anyhow, ensure};

use super::cadence::{BACKLOGS, Cadence};
use super::{Call, Options, SEALED_QUEUE, Targets, heap, memory};
use crate::books::{Books, Effort};
use crate::context::Context;
use crate::host::{Linux, fetcher};
use crate::kernel::{self, Interrupter, Maps, Programs, Source, requirements};
use crate::kubernetes::Cluster;
use crate::labels::selection::Selector;
use crate::model::{monotonic_ns, text_of};
use crate::pipeline::{GRACE, Pipeline, Round};
use crate::stacks::unwind::Tables;
use crate::stalls::Monitors;
use crate::usage::Usage;
use crate::window::{Sealed, Settings};
use crate::workers::{self, Workers};

/// Waits and memory come in bursts, which the timer's rate says nothing about.
const OFF_CPU_RING_BYTES: u32 = 16 << 20;
/// A marker is written just after its time is read, so a cut waits this long for the last ones.
pub const CUT_DELAY_NS: u64 = 50_000_000;
/// A new period loses the tick that was under way, so each is kept for at least this many.
const LEAST_TICKS: u64 = 100;
/// How often new CPUs are looked for, and the kernel's counters read.
const CHORES_NS: u64 = 2_000_000_000;
/// How soon the rate halves again while copies pile up.
const EASING_STEP_NS: u64 = 100_000_000;
/// Bursts of copies leave holes in the heap, between samples that are kept.
const TRIM_NS: u64 = 60_000_000_000;

const NO_FETCHER: &str =
    "cannot run this program again as /proc/self/exe, which reads the targets' files";

/// How many sealed windows the sink has yet to get.
#[derive(Clone, Default)]
pub(super) struct Backlog(Arc<AtomicUsize>);

impl Backlog {
    pub fn remove_one(&self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

pub struct Sampler {
    pub pipeline: Pipeline,
    pub programs: Programs,
    pub monitors: Monitors,
    source: Source,
    cadence: Cadence,
    ring_bytes: u32,
    batch_interval: Duration,
    stop_grace: Duration,
    seal: SyncSender<Sealed>,
    backlog: Backlog,
    window_start_ns: u64,
    chores_ns: u64,
    trim_ns: u64,
    lengthens_period: bool,
    period_set_ns: u64,
    is_stopping: bool,
    follows_all: bool,
}

impl Sampler {
    pub(super) fn start(
        options: Options,
        seal: SyncSender<Sealed>,
        backlog: Backlog,
    ) -> Result<Self> {
        let Options { targets, selector, unwind, batch_interval, history, mut names, .. } = options;
        requirements::check_all()?;
        fetcher::start().context(NO_FETCHER)?;
        let cadence = Cadence::new(checked_frequency(&selector)?, options.eases_rate);
        let has_memory = memory::wishes(&selector) != (false, false);
        let least_bytes =
            if options.off_cpu || options.tasks || has_memory { OFF_CPU_RING_BYTES } else { 0 };
        let ring_bytes =
            options.ring_bytes.unwrap_or_else(|| cadence.ring_bytes().max(least_bytes));
        let follow_all = targets == Targets::All;
        let mut programs = Programs::load(&kernel::Options {
            follow_all,
            runtimes: options.runtimes,
            tasks: options.tasks,
            memory: has_memory,
            monitors: options.takes_monitors
                || options.off_cpu
                || options.tasks
                || Monitors::are_wanted_by(&selector),
            heap_budget: options.heap_budget,
            unwind,
            ring_bytes,
            table_pages: cadence.table_pages(),
        })?;

        let mut monitors = Monitors::new(&mut programs, options.off_cpu)?;
        monitors.set_policies(&selector, &mut programs)?;

        fetcher::wait_until_ready().context(NO_FETCHER)?;
        let host =
            options.host.unwrap_or_else(|| text_of(rustix::system::uname().nodename().to_bytes()));
        let start_ns = monotonic_ns();
        let settings = Settings { history, ..Settings::new(&host, start_ns, cadence.period_ns()) };
        let lengthens_period = fastrand::bool();
        let mut source = Source::start(&mut programs, cadence.varied_period_ns(lengthens_period))?;
        names.kernel_lookup = kernel::SymbolLookup::load(&mut programs)?.map(Arc::new);
        let (maps, tables) = (
            Box::new(Maps::take(&mut programs)?),
            Tables::new(unwind, cadence.table_pages(), names.clone()),
        );
        let interrupter = source.interrupter();
        let workers = Workers::new(move || interrupter.interrupt());
        let cx = Context::new(maps, Arc::new(Linux::default()), workers, start_ns);
        let mut pipeline = Pipeline::new(cx, selector, tables, names, settings)
            .context("cannot start a thread")?;
        memory::start(&mut pipeline, &mut programs, options.heap_budget)?;
        let Pipeline { cx, stacks, labels, .. } = &mut pipeline;
        stacks.interpreters.recognizer.take_if(|_| !options.runtimes);
        if options.tasks {
            let probes =
                kernel::GoroutineProbes::load(&mut programs).context("--tasks needs uprobes")?;
            stacks.request_sources.goroutines = Some(Arc::new(probes.into()));
        }
        labels.probed.configure(cx, &labels.types.selector, &mut programs, &options.command);
        let interrupter = source.interrupter();
        let cluster =
            options.kubernetes.map(|it| Cluster::watch(it, move || interrupter.interrupt()));
        labels.pods.cluster = cluster.transpose().context("cannot start a thread")?;
        let mut early = Vec::new();
        let put_aside = || early.extend(source.drain().1);
        match targets {
            Targets::All => pipeline.follow_running(|_| true, put_aside),
            Targets::Processes(pids) => {
                pipeline.follow_running(|pid| pids.contains(&pid), put_aside)
            }
            Targets::Children => pipeline.follow_children(),
        }
        // The probes' jobs have to reach their thread before it is asked whether it has finished.
        pipeline.settle(Instant::now() + 5 * GRACE);
        early.into_iter().for_each(|event| pipeline.handle(event));
        pipeline.labels.probed.settle();
        heap::trim();
        Ok(Self {
            pipeline,
            programs,
            monitors,
            source,
            cadence,
            ring_bytes,
            batch_interval,
            stop_grace: options.stop_grace,
            seal,
            backlog,
            window_start_ns: start_ns,
            chores_ns: start_ns + CHORES_NS,
            trim_ns: start_ns + TRIM_NS,
            lengthens_period,
            period_set_ns: start_ns,
            is_stopping: false,
            follows_all: follow_all,
        })
    }

    pub(super) fn interrupter(&self) -> Interrupter {
        self.source.interrupter()
    }

    pub(super) fn stop(&mut self) {
        self.is_stopping = true;
    }

    /// Decides every type anew, with no gap in sampling. A refused selector changes nothing.
    pub fn set_selector(&mut self, selector: Selector) -> Result<()> {
        let frequency = checked_frequency(&selector)?;
        let (pages, heap) = memory::wishes(&selector);
        ensure!(
            (!pages || self.pipeline.memory.blocks.is_some())
                && (!heap || self.pipeline.memory.heaps.is_some()),
            Usage(
                "the first type with `memory` or with `heap` takes a restart of the agent".into()
            )
        );
        let had_pages = self.pipeline.memory.follows_pages;
        memory::set_pages(&mut self.pipeline, &mut self.programs, pages || had_pages)?;
        let outcome = self.monitors.set_policies(&selector, &mut self.programs);
        let pages = if outcome.is_ok() { pages } else { had_pages };
        memory::set_pages(&mut self.pipeline, &mut self.programs, pages)?;
        outcome?;
        self.cadence.frequency = frequency;
        self.pipeline.labels.reread(&self.pipeline.cx, |_| true);
        self.pipeline.settle(Instant::now() + GRACE);
        let Pipeline { cx, labels, .. } = &mut self.pipeline;
        labels.set_selector(cx, selector);
        labels.probed.configure(cx, &labels.types.selector, &mut self.programs, &[]);
        self.pipeline.dispatch();
        self.set_period();
        Ok(())
    }

    /// Multiplies every type's rate by `scale`, which is at most 1. Samples weigh that much more.
    pub fn set_scale(&mut self, scale: f64) {
        self.cadence.scale = scale.clamp(0.001, 1.0);
        self.set_period();
    }

    pub fn set_batch_interval(&mut self, interval: Duration) {
        self.batch_interval = interval;
    }

    /// Repeats the `last` of time up to `cut_ns`, which should lie some 50 ms in the past.
    pub fn snapshot(&mut self, last: Duration, cut_ns: u64) -> Sealed {
        self.pipeline.follow_logs(monotonic_ns());
        self.pipeline.snapshot(last, cut_ns, unix_ns(cut_ns))
    }

    fn set_period(&mut self) {
        self.period_set_ns = self.pipeline.cx.now_ns;
        self.lengthens_period = !self.lengthens_period;
        self.source.set_period(self.cadence.varied_period_ns(self.lengthens_period));
        self.pipeline.recorder.set_period(self.cadence.period_ns());
    }

    pub(super) fn run(
        mut self,
        calls: &Receiver<Call>,
        effort: &Mutex<Effort>,
    ) -> Result<(Books, Programs)> {
        let mut pending: Vec<Call> = Vec::new();
        loop {
            pending.extend(calls.try_iter());
            if !pending.is_empty() {
                Source::let_settle();
            }
            let round = self.round();
            *effort.lock().unwrap() += std::mem::take(&mut self.pipeline.cx.books.effort);
            pending.drain(..).for_each(|call| call(&mut self));
            if self.is_stopping {
                return self.finish();
            }
            let for_logs = self.pipeline.follow_logs(monotonic_ns()).unwrap_or(Duration::MAX);
            let now_ns = self.pipeline.cx.now_ns;
            if now_ns >= self.chores_ns {
                self.do_chores()?;
            }
            self.ease_at_once();
            let until_cut = self.cut_if_due()?;
            let for_workers =
                if self.pipeline.cx.workers.tend() { workers::SLOW } else { Duration::MAX };

            let heaps_ns = self.pipeline.memory.heaps.as_ref().and_then(|it| it.next_due_ns());
            let for_heaps = heaps_ns
                .map(|it| Duration::from_nanos(it.saturating_sub(now_ns)).max(workers::SLOW));

            let pause = self.cadence.pause(round, self.ring_bytes).min(for_logs);
            match if pause.is_zero() {
                calls.try_recv().ok()
            } else {
                calls.recv_timeout(pause).ok()
            } {
                Some(call) => pending.push(call),
                None => self.source.wait(
                    self.cadence
                        .sleep(round, now_ns)
                        .min(for_logs)
                        .min(until_cut)
                        .min(for_workers)
                        .min(self.monitors.patience())
                        .min(for_heaps.unwrap_or(Duration::MAX))
                        .saturating_sub(pause),
                ),
            }
        }
    }

    pub(super) fn round(&mut self) -> Round {
        self.pipeline.collect();
        let (complete_ns, events) = self.source.drain();
        events.for_each(|event| self.pipeline.handle(event));
        let round = self.pipeline.advance(complete_ns);
        self.brief_monitors();
        round
    }

    fn do_chores(&mut self) -> Result<()> {
        self.chores_ns = self.pipeline.cx.now_ns + CHORES_NS;
        if self.pipeline.cx.now_ns >= self.trim_ns {
            self.trim_ns = self.pipeline.cx.now_ns + TRIM_NS;
            heap::trim();
        }
        let backlog_bytes = self.pipeline.stacks.take_backlog_bytes();
        if backlog_bytes > BACKLOGS.0 {
            self.trim_ns = self.chores_ns;
        }
        if self.cadence.ease(backlog_bytes) {
            self.set_period();
        }
        self.programs.flush_log();
        match self.source.cover_new_cpus() {
            Ok(0) => {}
            Ok(_) => self.pipeline.cx.processes.distrusted_ns = self.pipeline.cx.now_ns,
            Err(error) => log::warn!("{error:#}"),
        }
        ensure!(fetcher::pid().is_some(), "the process that reads the targets' files was killed");
        self.account()
    }

    /// At a high rate, copies pile up far faster than the chores come round.
    fn ease_at_once(&mut self) {
        let backlog_bytes = self.pipeline.stacks.backlog_bytes();
        if backlog_bytes > BACKLOGS.1
            && self.pipeline.cx.now_ns >= self.period_set_ns + EASING_STEP_NS
            && self.cadence.ease(backlog_bytes)
        {
            self.set_period();
        }
    }

    fn account(&mut self) -> Result<()> {
        let missed_runs = self.programs.take_missed_runs();
        self.pipeline.account(self.source.counters()?, missed_runs, self.follows_all);
        Ok(())
    }

    /// Gives how long it is until the next cut.
    fn cut_if_due(&mut self) -> Result<Duration> {
        let interval_ns = self.batch_interval.as_nanos() as u64;
        let settled_ns = self.pipeline.cx.now_ns - CUT_DELAY_NS;
        let due_ns = self.window_start_ns + interval_ns;
        if settled_ns < due_ns
            && !(self.pipeline.recorder.is_crowded() && settled_ns > self.window_start_ns)
        {
            return Ok(Duration::from_nanos(due_ns - settled_ns));
        }
        if self.backlog.0.load(Ordering::Relaxed) < SEALED_QUEUE {
            self.pipeline.account(self.source.counters()?, 0, self.follows_all);
            self.count_memory();
            // After a long stall, one window holds it all.
            self.cut(if (due_ns..due_ns + interval_ns).contains(&settled_ns) {
                due_ns
            } else {
                settled_ns
            })?;
            let kept_ns = self.pipeline.cx.now_ns - self.period_set_ns;
            if kept_ns >= LEAST_TICKS * self.cadence.period_ns() {
                self.set_period();
            }
        }
        Ok(self.batch_interval)
    }

    fn cut(&mut self, end_ns: u64) -> Result<()> {
        self.pipeline.follow_logs(monotonic_ns());
        self.brief_monitors();
        let counters = self.monitors.take_policy_counters(self.is_stopping, &mut self.pipeline);
        let mut sealed = self.pipeline.cut(end_ns, unix_ns(end_ns));
        sealed.counters = counters;
        self.window_start_ns = end_ns;
        self.backlog.0.fetch_add(1, Ordering::Relaxed);
        self.seal.send(sealed).map_err(|_| anyhow!("batches can no longer be written"))
    }

    fn finish(mut self) -> Result<(Books, Programs)> {
        self.source.stop();
        self.monitors.stop_sampling_waits(&mut self.programs)?;
        Source::let_settle();
        self.round();
        self.count_memory();
        self.account()?;
        self.pipeline.close(self.source.counters()?, self.stop_grace);
        self.cut(self.pipeline.cx.now_ns)?;
        self.pipeline.labels.probed.settle();
        Ok((self.pipeline.cx.books, self.programs))
    }
}

fn checked_frequency(selector: &Selector) -> Result<u32> {
    let (wanted, highest) = (selector.highest_frequency(), requirements::highest_frequency()?);
    if wanted > highest {
        let remedy = "lower it, or raise `sysctl kernel.perf_event_max_sample_rate`";
        return Err(Usage(format!(
            "{wanted} Hz is above this kernel's limit of {highest} Hz: {remedy}"
        ))
        .into());
    }
    Ok(wanted)
}

fn unix_ns(time_ns: u64) -> u64 {
    let unix_now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    (unix_now.as_nanos() as u64).saturating_sub(monotonic_ns().saturating_sub(time_ns))
}
