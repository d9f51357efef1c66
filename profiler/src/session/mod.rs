//! A running profiler: the kernel programs, the pipeline on a thread of its own, and a thread that
//! turns sealed windows into batches.

mod cadence;
mod heap;
mod memory;
mod monitor;
mod sampler;

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use profiler_proto::Batch;

pub use self::monitor::Monitor;
pub use self::sampler::{CUT_DELAY_NS, Sampler};
use crate::books::{Books, Effort};
use crate::config::{DEFAULT_HEAP_BUDGET, Kubernetes};
use crate::kernel::{Interrupter, Unwind};
use crate::labels::selection::Selector;
use crate::window::{Reach, Sealed};

/// Windows that may wait for the sink. With more, the open window grows instead of being cut.
const SEALED_QUEUE: usize = 4;

/// Descendants are followed too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Targets {
    All,
    Processes(Vec<u32>),
    /// What this process starts from now on.
    Children,
}

pub struct Options {
    pub targets: Targets,
    pub selector: Selector,
    /// What is about to be run, so that its programs get their probes first.
    pub command: Vec<std::ffi::OsString>,
    pub unwind: Unwind,
    /// Read interpreters' own frames.
    pub runtimes: bool,
    /// Whether a monitor may be opened, or a policy changed, after the start.
    pub takes_monitors: bool,
    /// On a large host, sample less often while the code is new.
    pub eases_rate: bool,
    /// Sample waits too.
    pub off_cpu: bool,
    /// Follow asyncio's tasks and goroutines.
    pub tasks: bool,
    /// The share of one CPU that a process may lose to probes on its allocator.
    pub heap_budget: f64,
    /// A power of two. By default it follows the rate and the number of CPUs.
    pub ring_bytes: Option<u32>,
    pub batch_interval: Duration,
    /// How long the stop waits for stacks that are still being walked.
    pub stop_grace: Duration,
    /// The name that batches carry, where it is not the host's own.
    pub host: Option<String>,
    pub kubernetes: Option<Kubernetes>,
    pub history: Reach,
    pub names: crate::names::Options,
}

impl Options {
    pub fn new(targets: Targets, selector: Selector) -> Self {
        Self {
            targets,
            selector,
            command: Vec::new(),
            unwind: Unwind::Auto,
            runtimes: true,
            takes_monitors: true,
            eases_rate: false,
            off_cpu: false,
            tasks: false,
            heap_budget: DEFAULT_HEAP_BUDGET,
            ring_bytes: None,
            batch_interval: Duration::from_secs(10),
            stop_grace: Duration::from_secs(600),
            host: None,
            kubernetes: None,
            history: Reach::default(),
            names: crate::names::Options::default(),
        }
    }
}

type Call = Box<dyn FnOnce(&mut Sampler) + Send>;

/// Reaches the sampler from any thread.
#[derive(Clone)]
pub struct Handle {
    calls: Sender<Call>,
    interrupter: Interrupter,
    effort: Arc<Mutex<Effort>>,
}

impl Handle {
    /// Since the last call. It does not wake the pipeline's thread.
    pub fn take_effort(&self) -> Effort {
        std::mem::take(&mut self.effort.lock().unwrap())
    }

    /// Runs `call` on the pipeline's thread, once that has handled what happened until now. Nothing is
    /// drained meanwhile, so it must be quick. It fails if the session has ended.
    pub fn with<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Sampler) -> T + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = mpsc::channel();
        let _ = self.calls.send(Box::new(move |sampler| drop(answer.send(call(sampler)))));
        self.interrupter.interrupt();
        answered.recv().map_err(|_| anyhow!("sampling has stopped"))
    }
}

pub struct Session {
    handle: Handle,
    sampler: JoinHandle<Result<(Books, crate::kernel::Programs)>>,
    sealer: JoinHandle<()>,
}

impl Session {
    /// Returns once the targets are being sampled. `sink` gets every batch, in order.
    pub fn start(options: Options, mut sink: impl FnMut(Batch) + Send + 'static) -> Result<Self> {
        heap::limit_slack();
        let (seal, sealed) = mpsc::sync_channel::<Sealed>(SEALED_QUEUE);
        let (calls, called) = mpsc::channel();
        let (start, started) = mpsc::channel();
        let backlog = sampler::Backlog::default();
        let waiting = backlog.clone();
        let sealer = spawn("sealer", move || {
            for window in sealed {
                window.for_each_batch(&mut sink);
                waiting.remove_one();
            }
        })?;
        let effort = Arc::<Mutex<Effort>>::default();
        let made = effort.clone();
        let sampler = spawn("pipeline", move || {
            let sampler = Sampler::start(options, seal, backlog)?;
            let _ = start.send(sampler.interrupter());
            sampler.run(&called, &made)
        })?;
        match started.recv() {
            Ok(interrupter) => {
                Ok(Self { handle: Handle { calls, interrupter, effort }, sampler, sealer })
            }
            Err(_) => {
                Err(join(sampler)?.err().unwrap_or_else(|| anyhow!("sampling did not start")))
            }
        }
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// If not, [`Self::stop`] says why.
    pub fn is_running(&self) -> bool {
        !self.sampler.is_finished() && !self.sealer.is_finished()
    }

    /// Stops sampling, and returns once the sink has had the last batch.
    pub fn stop(self) -> Result<Books> {
        let _ = self.handle.with(Sampler::stop);
        let outcome = join(self.sampler)?;
        // The programs stay until then, since frames in them can be named only while they are loaded.
        join(self.sealer)?;
        outcome.map(|(books, _programs)| books)
    }
}

fn spawn<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    thread::Builder::new().name(name.into()).spawn(run).context("cannot start a thread")
}

fn join<T>(thread: JoinHandle<T>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("phaseprof has a bug: please report the message above"))
}
