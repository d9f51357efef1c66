//! Starts the command, if there is one, and says when profiling is over: the targets have ended, the
//! time is up, or the user has had enough.

use std::io::{self, Read as _, Write as _};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt as _, ExitStatusExt as _};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::Usage;
use super::caller::Caller;
use super::targets::TargetArgs;
use crate::session::Session;
use crate::signals::Signals;

const ENDING: [i32; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
const PASSED_ON: [i32; 2] = [libc::SIGUSR1, libc::SIGUSR2];
/// How often running targets are looked at. A command's end is known at once.
const TICK: Duration = Duration::from_millis(500);

/// Call it before any thread is started.
pub fn block_signals() -> Signals {
    Signals::block(ENDING.into_iter().chain(PASSED_ON).chain([libc::SIGCHLD]))
}

/// Waits for `limit`, and says whether a signal has asked for the end before that.
pub fn is_ended_within(signals: &Signals, limit: Duration) -> bool {
    let started = Instant::now();
    std::iter::from_fn(|| signals.next(limit.saturating_sub(started.elapsed())))
        .any(|signal| ENDING.contains(&signal.si_signo))
}

/// Gets the command's process id, before its exec.
type Prepare<'a> = &'a (dyn Fn(u32) + Sync);

pub struct Watch {
    signals: Signals,
    child: Option<Child>,
    status: Option<ExitStatus>,
    deadline: Option<Instant>,
    /// It lasts while any followed process does.
    follows_processes: bool,
    /// Those that were named. While one runs, the sampler need not be woken to count the others.
    roots: Vec<OwnedFd>,
    interrupts: u32,
    is_over: bool,
}

impl Watch {
    /// The session must be running, so that the command is sampled from its first instruction.
    pub fn start(
        args: &TargetArgs,
        signals: Signals,
        duration: Option<Duration>,
        prepare: Option<Prepare>,
    ) -> Result<Self> {
        let child =
            if args.command.is_empty() { None } else { Some(spawn(args, signals, prepare)?) };
        let open = |&pid: &u32| pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok();
        Ok(Self {
            signals,
            child,
            status: None,
            deadline: duration.and_then(|duration| Instant::now().checked_add(duration)),
            follows_processes: args.wait_descendants || !args.pids.is_empty(),
            roots: args.pids.iter().filter_map(open).collect(),
            interrupts: 0,
            is_over: false,
        })
    }

    /// Waits for `limit` at most, and says whether profiling goes on.
    pub fn goes_on(&mut self, session: &Session, limit: Duration) -> bool {
        let until = Instant::now().checked_add(limit).into_iter().chain(self.deadline).min();
        while !self.is_over {
            let left = until.map_or(TICK, |until| until.saturating_duration_since(Instant::now()));
            let tick = if self.follows_processes { TICK } else { 8 * TICK };
            if let Some(signal) = self.signals.next(left.min(tick)) {
                self.is_over |= self.take(signal);
            }
            self.is_over |= self.deadline.is_some_and(|deadline| deadline <= Instant::now())
                || !session.is_running()
                || match self.follows_processes {
                    true => !self.root_runs() && !self.command_runs() && living(session) == 0,
                    false => self.child.is_some() && !self.command_runs(),
                };
            if until.is_some_and(|until| until <= Instant::now()) {
                break;
            }
        }
        !self.is_over
    }

    /// Says whether the signal ends the profiling. While the command runs, that is for it to decide.
    fn take(&mut self, signal: libc::siginfo_t) -> bool {
        let ends = ENDING.contains(&signal.si_signo);
        if signal.si_signo == libc::SIGCHLD || !self.command_runs() {
            return ends;
        }
        // The terminal signals the whole process group, so the command has had those already.
        if signal.si_code != libc::SI_KERNEL {
            self.signal_command(signal.si_signo);
        }
        self.interrupts += u32::from(signal.si_signo == libc::SIGINT);
        self.interrupts > 1
    }

    fn root_runs(&self) -> bool {
        let at_once = Some(&Timespec { tv_sec: 0, tv_nsec: 0 });
        self.roots
            .iter()
            .any(|root| poll(&mut [PollFd::new(root, PollFlags::IN)], at_once) == Ok(0))
    }

    fn command_runs(&mut self) -> bool {
        let Some(child) = &mut self.child else { return false };
        self.status = self.status.or_else(|| child.try_wait().ok().flatten());
        self.status.is_none()
    }

    fn signal_command(&self, signal: i32) {
        if let Some(child) = &self.child {
            // SAFETY: `kill` takes no pointer. The child has not been reaped, so the id is still its own.
            unsafe { libc::kill(child.id() as i32, signal) };
        }
    }

    /// Call it before the session is stopped.
    pub fn warn_of_descendants(&self, session: &Session, args: &TargetArgs) {
        let count = if self.status.is_some() && !args.all && !args.wait_descendants {
            living(session)
        } else {
            0
        };
        if count > 0 {
            log::warn!(
                "the command has ended, but {count} of its descendants still run: add --wait-descendants to wait for them"
            );
        }
    }

    /// As if `--duration` had run out.
    pub fn call_time(&mut self) {
        self.deadline = Some(Instant::now());
    }

    /// The command's status. One that outlasted `--duration` is asked to end, and waited for.
    pub fn exit_code(mut self) -> ExitCode {
        let is_late =
            self.deadline.is_some_and(|deadline| deadline <= Instant::now()) && self.command_runs();
        if is_late {
            self.signal_command(libc::SIGTERM);
        }
        while self.interrupts <= 1 && self.command_runs() {
            if let Some(signal) = self.signals.next(TICK) {
                self.take(signal);
            }
        }
        match self.status {
            Some(status) if is_late && status.signal() == Some(libc::SIGTERM) => ExitCode::SUCCESS,
            Some(status) => ExitCode::from(
                status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1) as u8,
            ),
            None if self.child.is_some() => ExitCode::from(128 + libc::SIGINT as u8),
            None => ExitCode::SUCCESS,
        }
    }
}

/// How many targets still run.
fn living(session: &Session) -> usize {
    let count = session.handle().with(|sampler| {
        sampler.pipeline.cx.processes.iter_living().filter(|image| !image.is_launcher).count()
    });
    count.unwrap_or(0)
}

fn spawn_prepared(mut command: Command, prepare: Prepare) -> io::Result<Child> {
    let (mut ours, mut its) = UnixStream::pair()?;
    // SAFETY: the calls are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            its.write_all(&std::process::id().to_ne_bytes()).and_then(|()| its.read_exact(&mut [0]))
        });
    }
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut pid = [0; 4];
            ours.read_exact(&mut pid)?;
            prepare(u32::from_ne_bytes(pid));
            ours.write_all(&[0])
        });
        let child = command.spawn();
        // If there is no child, this ends the thread.
        drop(command);
        child
    })
}

fn spawn(args: &TargetArgs, signals: Signals, prepare: Option<Prepare>) -> Result<Child, Usage> {
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let caller = Caller::of_sudo().filter(|_| !args.as_root);
    if let Some(caller) = caller {
        caller.impersonate(&mut command);
    }
    // SAFETY: the call is safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            signals.unblock();
            Ok(())
        });
    }
    let child = match prepare {
        Some(prepare) => spawn_prepared(command, prepare),
        None => command.spawn(),
    };
    child.map_err(|error| {
        let remedy = match (error.kind(), caller) {
            (io::ErrorKind::NotFound, Some(_)) => {
                "give its full path, since sudo has a PATH of its own"
            }
            (io::ErrorKind::NotFound, None) => "check its name, or give its full path",
            (_, Some(_)) => "it must be a program that you may run, unless you add --as-root",
            (_, None) => "it must be an executable program",
        };
        Usage(format!("cannot run {:?}: {error}: {remedy}", args.command[0]))
    })
}
