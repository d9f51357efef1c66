//! The always-on service: a [`Session`] on the whole host, whose batches go to [`Delivery`].
//!
//! The main thread takes signals and keeps the budgets. The control socket and the metrics have
//! threads of their own, and reach the rest through an [`Agent`].

mod cost;
mod counter_metrics;
mod governor;
mod ledger;
mod metrics;
mod reload;
mod requests;
mod snapshots;
mod status;
mod watchdog;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use profiler_proto::Batch;
use sd_notify::NotifyState;

use self::cost::{Cost, Meter};
use self::governor::{Governor, RateChange};
use self::ledger::Ledger;
pub use self::reload::Checked;
pub use self::status::Status;
use self::watchdog::Watchdog;
use crate::config::{Config, DEFAULT_METRICS_ADDRESS};
use crate::control::Server;
use crate::delivery::{Delivery, DeliveryStatus};
use crate::kernel::requirements;
use crate::labels::selection::Selector;
use crate::session::{Handle, Options, Session, Targets};
use crate::signals::Signals;
use crate::window::Reach;

const TICK: Duration = Duration::from_secs(2);
/// Longer than a target can hold one question up. With [`LAST_CHANCE`], the agent ends within 10 s.
const STOP_GRACE: Duration = Duration::from_secs(3);
/// How long receivers get for the last batches.
const LAST_CHANCE: Duration = Duration::from_secs(5);

struct Agent {
    config_path: PathBuf,
    started: Instant,
    metrics_listen: Option<SocketAddr>,
    sampler: Handle,
    delivery: Delivery,
    watchdog: Watchdog,
    ledger: Arc<Mutex<Ledger>>,
    snapshots: snapshots::Snapshots,
    state: Mutex<State>,
}

/// What the main thread changes.
struct State {
    config: Arc<Config>,
    reloads: u64,
    config_error: Option<String>,
    cost: Cost,
    governor: Governor,
}

/// Returns when it has been told to stop, and has.
pub fn run(config_path: &Path, names: crate::names::Options) -> Result<()> {
    let signals = Signals::block([libc::SIGHUP, libc::SIGINT, libc::SIGTERM]);
    let Checked { config, receivers } = Checked::load(config_path)?;
    requirements::check_all()?;
    let delivery = Delivery::open(&config.spool_dir, config.spool_limit)?;
    let control = Server::bind(&config.control_socket)?;
    let scrapes = listen_for_scrapes(config.metrics_listen)?;
    delivery.configure(receivers, config.spool_limit)?;

    let ledger = Arc::<Mutex<Ledger>>::default();
    let watchdog = Watchdog::new(config.batch_interval);
    let options = Options {
        batch_interval: config.batch_interval,
        stop_grace: STOP_GRACE,
        eases_rate: true,
        runtimes: config.runtimes,
        host: config.host.clone(),
        heap_budget: config.heap_budget,
        kubernetes: config.kubernetes.clone(),
        history: Reach { bytes: config.snapshot_memory as usize, age: config.snapshot_age },
        names,
        ..Options::new(Targets::All, Selector::for_agent(&config))
    };
    let session =
        Session::start(options, sink(delivery.clone(), ledger.clone(), watchdog.clone()))?;
    log::info!("{}", reload::summary(&config));
    let (config, (cost, governor)) = (Arc::new(config), Default::default());
    let agent = Arc::new(Agent {
        config_path: config_path.to_owned(),
        started: Instant::now(),
        metrics_listen: scrapes.as_ref().and_then(|listener| listener.local_addr().ok()),
        sampler: session.handle().clone(),
        delivery,
        watchdog,
        ledger,
        snapshots: Default::default(),
        state: Mutex::new(State { config, reloads: 0, config_error: None, cost, governor }),
    });
    let (for_control, for_metrics) = (agent.clone(), agent.clone());
    control.serve(move |request, reply| for_control.answer(request, reply))?;
    if let Some(listener) = scrapes {
        metrics::serve(listener, move || for_metrics.status())?;
    }
    notify(NotifyState::Ready);
    agent.watchdog.start_feeding().context("cannot start a thread")?;

    let mut meter = Meter::start();
    while session.is_running() {
        match signals.next(TICK).map(|signal| signal.si_signo) {
            Some(libc::SIGHUP) => agent.reload(),
            Some(_) => break,
            None => agent.keep_budgets(&mut meter),
        }
    }
    notify(NotifyState::Stopping);
    let outcome = session.stop();
    let delivered = agent.delivery.finish(LAST_CHANCE);
    let DeliveryStatus { spool_batches, memory_batches, .. } = agent.delivery.status();
    log::info!("stopped; batches in the spool: {}", spool_batches - memory_batches);
    if let (Err(_), Err(loss)) = (&outcome, &delivered) {
        log::warn!("{loss}");
    }
    outcome.and(delivered)
}

impl Agent {
    fn keep_budgets(&self, meter: &mut Meter) {
        let cost = meter.read(self.sampler.take_effort());
        let mut state = lock(&self.state);
        let budget = state.config.budget;
        state.cost = cost;
        let Some(change) = state.governor.observe(cost, budget) else { return };
        let scale = state.governor.scale();
        drop(state);
        let rates = format!("sampling at {}% of the configured rates", scale * 100.0);
        match change {
            RateChange::OverCpu => log::warn!("over `cpu_budget`: {rates}"),
            RateChange::OverMemory => log::warn!("over `memory_budget`: {rates}"),
            RateChange::Raised => log::info!("within the budgets: {rates}"),
        }
        // If sampling has stopped, the main loop learns why.
        let _ = self.sampler.with(move |sampler| sampler.set_scale(scale));
    }
}

fn sink(delivery: Delivery, ledger: Arc<Mutex<Ledger>>, watchdog: Watchdog) -> impl FnMut(Batch) {
    move |mut batch| {
        let samples = batch.samples_taken;
        delivery.submit(&mut batch);
        watchdog.note_seal();
        log::debug!("sealed batch {}, samples: {samples}", crate::delivery::id_text(&batch));
        lock(&ledger).enter(&batch);
    }
}

/// A port that nobody asked for is no reason not to profile.
fn listen_for_scrapes(address: Option<SocketAddr>) -> Result<Option<TcpListener>> {
    let Some(address) = address else { return Ok(None) };
    let advice = || format!("cannot serve metrics on {address}; set another `metrics_listen`");
    match TcpListener::bind(address).with_context(advice) {
        Err(error) if address == DEFAULT_METRICS_ADDRESS => {
            log::warn!("{error:#}");
            Ok(None)
        }
        listener => listener.map(Some),
    }
}

fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(false, &[state]) {
        log::warn!("cannot notify systemd: {error}");
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
