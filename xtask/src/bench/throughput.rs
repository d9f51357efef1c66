//! The throughput that Redis and PostgreSQL lose to the agent, while they and their clients keep every CPU busy.
//!
//! This machine's speed drifts by far more than that, so one load runs throughout, and is counted in stretches
//! of 0.1 s. Each cycle has four of them, in random order: two with nothing attached, one with a bare timer at
//! the agent's rate, and one with the agent. The first two differ only by noise, which checks the method.
//! A cycle from which the hypervisor stole time is repeated. A jump in the machine's speed still spoils a
//! cycle, so a second row leaves out the extreme ones. It also lacks what the agent seldom does.
//!
//! Outside its stretches the agent is stopped, and so are its timers. So all of its work falls in them, and what it
//! does by the clock, such as sealing a batch, counts four times. The figure errs on the high side.
//!
//! The start is measured likewise, with a new agent for each 3 s. It takes turns from its exec on. A disturbed
//! turn cannot be repeated there, and is left out.

use std::fs::{self, File};
use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::os::fd::{AsRawFd as _, FromRawFd as _, OwnedFd};
use std::path::Path;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use perf_event_open_sys::{bindings as perf, ioctls};
use profiler_tests::process::{Running, wait_for};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::host::{spawn_agent, start_agent};
use super::programs::Redis;
use super::services::{rule_for_descendants, start_postgres};
use super::steal::{unless_stolen, until_calm};
use super::usage::{self, interval, trimmed_interval};

const STRETCH: Duration = Duration::from_millis(100);
const CYCLES: usize = 500;
const SETTLING: Duration = Duration::from_secs(10);
const STARTS: usize = 12;
/// Of a start's, in stretches: its first second, and the two that follow.
const EARLY: (usize, usize) = (10, 20);
const PERIOD_NS: u64 = 1_000_000_000 / 99;

/// Gives how many requests were served since it was last called.
type Served<'a> = &'a mut dyn FnMut() -> u64;

pub fn run() -> Result<()> {
    println!("Change of throughput, % (goal: within 1)");
    println!("| | A second | Control | Bare timer | Agent | Its first second | The next two |");
    println!("|---|---|---|---|---|---|---|");
    on_redis()?;
    on_postgres()
}

fn on_redis() -> Result<()> {
    let redis = Redis::create();
    let _server = Running::start(&mut redis.command());
    let mut load = redis.benchmark();
    let _load = Running::start(load.args(["-t", "get", "-n", "2000000000"]).stdout(Stdio::null()));
    let (mut server, mut before) = (BufReader::new(redis.connect()), 0);
    compare("Redis, `GET`", &mut || {
        server.get_mut().write_all(b"INFO stats\r\n").expect("Redis");
        let lines = server.by_ref().lines().map_while(Result::ok);
        let text = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
        let total = usage::field(&text, "total_commands_processed").expect("a count");
        total - std::mem::replace(&mut before, total)
    })
}

fn on_postgres() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (postgres, _server) = start_postgres(folder.path());
    let mut load = postgres.client("pgbench");
    load.args(["-S", "-c", "4", "-T", "9999", "--log"]).current_dir(folder.path());
    let load = Running::start(load.stdout(Stdio::null()).stderr(Stdio::null()));
    let log = folder.path().join(format!("pgbench_log.{}", load.pid()));
    let mut log = wait_for("pgbench's log", || File::open(&log).ok());
    compare("`pgbench -S`", &mut || {
        let mut text = String::new();
        log.read_to_string(&mut text).expect("a log");
        text.matches('\n').count() as u64
    })
}

fn compare(name: &str, served: Served) -> Result<()> {
    let (folder, rule) = (tempfile::tempdir()?, rule_for_descendants()?);
    let (rate, settled) = settled_changes(folder.path(), &rule, served)?;
    let (mut first, mut next) = (Vec::new(), Vec::new());
    while first.len() < STARTS * EARLY.0 {
        let agent = spawn_agent(folder.path(), &rule)?;
        agent.signal(libc::SIGSTOP);
        let mut pair = || {
            let [without, with] = cycle([Turn::Nothing, Turn::Agent(&agent)], served)?;
            anyhow::Ok(percent(with, without))
        };
        for nth in 0..EARLY.0 + EARLY.1 {
            if nth < EARLY.0 { &mut first } else { &mut next }.extend(unless_stolen(&mut pair)?);
        }
    }
    let columns = Vec::from_iter(settled.iter().chain([&first, &next]).map(|it| interval(it)));
    println!("| {name} | {rate:.0} | {} |", columns.join(" | "));
    println!(
        "| The same, trimmed | | {} | | |",
        settled.map(|it| trimmed_interval(&it)).join(" | ")
    );
    Ok(())
}

/// Gives the rate with nothing attached, and the changes of the control, the bare timer and the agent.
fn settled_changes(folder: &Path, rule: &str, served: Served) -> Result<(f64, [Vec<f64>; 3])> {
    let (agent, timers) = (start_agent(folder, rule)?, bare_timers()?);
    sleep(SETTLING);
    ensure!(timers_of(&agent)?.len() == timers.len(), "the agent has no timer on some CPU");
    Turn::Agent(&agent).set(false)?;
    let (mut sum, mut changes) = (0.0, [const { Vec::new() }; 3]);
    for _ in 0..CYCLES {
        let turns = [Turn::Nothing, Turn::Nothing, Turn::Timers(&timers), Turn::Agent(&agent)];
        let [one, other, timed, profiled] = until_calm(|| cycle(turns, served))?;
        let bare = (one * other).sqrt();
        changes[0].push(percent(one, other));
        changes[1].push(percent(timed, bare));
        changes[2].push(percent(profiled, bare));
        sum += bare;
    }
    Ok((sum / CYCLES as f64, changes))
}

/// A logarithm, since the mean of noisy ratios is too high.
fn percent(rate: f64, base: f64) -> f64 {
    100.0 * (rate / base).ln()
}

/// The rate in each turn.
fn cycle<const N: usize>(turns: [Turn; N], served: Served) -> Result<[f64; N]> {
    let (mut order, mut rates): ([usize; N], _) = (std::array::from_fn(|nth| nth), [0.0; N]);
    fastrand::shuffle(&mut order);
    for nth in order {
        // The agent's work on waking is in its stretch.
        served();
        let start = Instant::now();
        turns[nth].set(true)?;
        sleep(STRETCH);
        rates[nth] = served().max(1) as f64 / start.elapsed().as_secs_f64();
        turns[nth].set(false)?;
    }
    Ok(rates)
}

#[derive(Clone, Copy)]
enum Turn<'a> {
    Nothing,
    Timers(&'a [OwnedFd]),
    Agent(&'a Running),
}

impl Turn<'_> {
    fn set(&self, is_on: bool) -> Result<()> {
        let request = if is_on { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: neither request takes a pointer.
        let switch = |timer: &OwnedFd| _ = unsafe { request(timer.as_raw_fd(), 0) };
        match self {
            Self::Nothing => {}
            Self::Timers(timers) => timers.iter().for_each(switch),
            Self::Agent(agent) if is_on => {
                timers_of(agent)?.iter().for_each(switch);
                agent.signal(libc::SIGCONT);
            }
            Self::Agent(agent) => {
                agent.signal(libc::SIGSTOP);
                timers_of(agent)?.iter().for_each(switch);
            }
        }
        Ok(())
    }
}

/// Copies of its descriptors.
fn timers_of(agent: &Running) -> Result<Vec<OwnedFd>> {
    let process = pidfd_open(Pid::from_child(&agent.0), PidfdFlags::empty())?;
    let descriptors = fs::read_dir(format!("/proc/{}/fd", agent.pid()))?.flatten();
    let timers = descriptors
        .filter(|it| fs::read_link(it.path()).is_ok_and(|it| it == *"anon_inode:[perf_event]"))
        .filter_map(|it| it.file_name().to_str()?.parse().ok());
    Ok(timers.flat_map(|it| pidfd_getfd(&process, it, PidfdGetfdFlags::empty())).collect())
}

/// One on each CPU, which interrupts as the agent's do, and runs nothing.
fn bare_timers() -> Result<Vec<OwnedFd>> {
    let mut attributes = perf::perf_event_attr {
        type_: perf::PERF_TYPE_SOFTWARE,
        size: size_of::<perf::perf_event_attr>() as u32,
        config: perf::PERF_COUNT_SW_CPU_CLOCK.into(),
        ..Default::default()
    };
    attributes.__bindgen_anon_1.sample_period = PERIOD_NS;
    attributes.set_disabled(1);
    let open = |cpu: u32| {
        let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are valid.
        let timer = unsafe {
            perf_event_open_sys::perf_event_open(&mut attributes, -1, cpu as i32, -1, flags)
        };
        ensure!(timer >= 0, "cannot open a timer: {}", std::io::Error::last_os_error());
        // SAFETY: the descriptor is ours alone.
        Ok(unsafe { OwnedFd::from_raw_fd(timer) })
    };
    aya::util::online_cpus().map_err(|(_, error)| error)?.into_iter().map(open).collect()
}
