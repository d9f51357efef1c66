//! Where `stats` and `top` get their counters: from a profiler of their own, or from the agent.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};

use super::targets::TargetArgs;
use super::watch::{self, Watch};
use crate::config::{DEFAULT_CONTROL_SOCKET, DEFAULT_FREQUENCY};
use crate::control::{Answers, Request, Socket};
use crate::labels::selection::Defaults;
use crate::session::{Monitor, Options, Session};
use crate::signals::Signals;
use crate::stalls::{GroupBy, Hot, MonitorId, Probes, Snapshot};
use crate::window::Reach;

#[derive(clap::Args)]
#[group(id = "monitored")]
pub struct Args {
    /// Stop after this long, such as 10s. A command that still runs then gets SIGTERM
    #[arg(short, long, value_name = "TIME", value_parser = super::duration)]
    duration: Option<Duration>,
    /// The agent's control socket. With no targets, the agent is asked about all its types
    /// [default: $PHASEPROF_SOCKET, or /run/phaseprof/control]
    #[arg(long, value_name = "PATH")]
    #[arg(conflicts_with_all = ["pids", "all", "command", "process_type", "config"])]
    socket: Option<PathBuf>,
    #[command(flatten)]
    targets: TargetArgs,
}

impl Args {
    pub fn asks_agent(&self) -> bool {
        let TargetArgs { process_type, config, .. } = &self.targets;
        self.targets.is_empty() && process_type.is_none() && config.is_none()
    }
}

pub enum Monitored {
    Own(Box<Own>),
    Agent(Box<Remote>),
}

pub struct Own {
    monitor: Monitor,
    session: Session,
    watch: Watch,
}

pub struct Remote {
    socket: Socket,
    id: MonitorId,
    /// The agent closes the monitor when this connection ends.
    _held: Answers,
    signals: Signals,
    deadline: Option<Instant>,
}

impl Monitored {
    /// Gives the snapshot from which to count too. `history` is for [`Self::hottest`].
    pub fn open(
        args: &Args,
        probes: Probes,
        by: GroupBy,
        history: Reach,
    ) -> Result<(Self, Snapshot)> {
        let signals = watch::block_signals();
        if args.asks_agent() {
            let monitored = Self::Agent(Box::new(Remote::open(args, probes, signals)?));
            let first = monitored.snapshot(None, by)?;
            return Ok((monitored, first));
        }
        let config = args.targets.load_config()?;
        // The timer also brings the counters of a thread that never leaves its CPU up to date.
        let defaults = Defaults::new(DEFAULT_FREQUENCY, true);
        let options = args.targets.options(config.as_ref(), defaults, &[])?;
        let session = Session::start(Options { history, ..options }, drop)?;
        let monitor = session.handle().open_monitor(probes)?;
        let mut first = session.handle().read_monitor(monitor.id, None, by)?;
        // An activation that was under way has been counted by now, and must not be subtracted.
        first.groups.clear();
        let watch = Watch::start(&args.targets, signals, args.duration, None)?;
        Ok((Self::Own(Box::new(Own { monitor, session, watch })), first))
    }

    pub fn snapshot(&self, probes: Option<Probes>, by: GroupBy) -> Result<Snapshot> {
        match self {
            Self::Own(own) => own.session.handle().read_monitor(own.monitor.id, probes, by),
            Self::Agent(it) => it.socket.ask(&Request::Counters { monitor: it.id, probes, by }),
        }
    }

    pub fn hottest(&self, by: GroupBy, group: &str) -> Result<Vec<Hot>> {
        match self {
            Self::Own(own) => own.session.handle().hottest(by, group),
            Self::Agent(it) => it.socket.ask(&Request::Hottest { by, group: group.into() }),
        }
    }

    /// Waits for `limit` at most, and says whether monitoring goes on.
    pub fn goes_on(&mut self, limit: Duration) -> bool {
        match self {
            Self::Own(own) => own.watch.goes_on(&own.session, limit),
            Self::Agent(remote) => {
                let left = remote.deadline.map(|end| end.saturating_duration_since(Instant::now()));
                let is_ended = watch::is_ended_within(
                    &remote.signals,
                    left.map_or(limit, |left| left.min(limit)),
                );
                !is_ended && left.is_none_or(|left| left > limit)
            }
        }
    }

    /// Gives the command's status. With `is_early`, a command that still runs gets SIGTERM.
    pub fn close(self, args: &Args, is_early: bool) -> Result<ExitCode> {
        let Self::Own(own) = self else { return Ok(ExitCode::SUCCESS) };
        let Own { monitor, session, mut watch } = *own;
        watch.warn_of_descendants(&session, &args.targets);
        drop(monitor);
        session.stop()?;
        if is_early {
            watch.call_time();
        }
        Ok(watch.exit_code())
    }
}

impl Remote {
    fn open(args: &Args, probes: Probes, signals: Signals) -> Result<Self> {
        let named =
            args.socket.clone().or_else(|| Some(std::env::var_os("PHASEPROF_SOCKET")?.into()));
        let socket = Socket { path: named.unwrap_or_else(|| DEFAULT_CONTROL_SOCKET.into()) };
        let mut held = socket
            .send(&Request::Monitor { probes })
            .context("without targets (`-- CMD…`, `-p PID` or `-a`), the agent is asked")?;
        let id = held.one()?;
        let deadline = args.duration.and_then(|duration| Instant::now().checked_add(duration));
        Ok(Self { socket, id, _held: held, signals, deadline })
    }
}
