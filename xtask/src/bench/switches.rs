//! What a monitor adds to a context switch.
//!
//! Two processes on one CPU pass a byte through pipes, so each trip has two wake-ups and two sleeps.
//! One of them reports its own CPU time for each trip, which is that of one switch. Each figure is
//! the median, over several turns, of the fastest short round with `phaseprof stats` running, less
//! the fastest with nothing running just before. The monitor holds `jank` and `blocked`. Without a
//! type, the processes are followed all the same, as they are under the agent.

use std::ffi::CStr;
use std::io::{BufRead as _, BufReader, Write as _};
use std::os::fd::{AsRawFd as _, FromRawFd as _, OwnedFd};
use std::process::{ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use profiler_tests::process::{Running, wait_for};
use profiler_tests::programs::attached_for_monitors;
use profiler_tests::{phaseprof, workload};

const TURNS: usize = 7;
const ROUNDS: usize = 20;
/// A younger process is counted even if it has no type so far.
const YOUTH: Duration = Duration::from_millis(1200);

struct PingPong {
    process: Running,
    answers: BufReader<ChildStdout>,
}

impl PingPong {
    fn switch_ns(&mut self) -> Result<f64> {
        let mut fastest = f64::INFINITY;
        for _ in 0..ROUNDS {
            self.process.0.stdin.as_ref().context("its input")?.write_all(b"\n")?;
            let mut line = String::new();
            self.answers.read_line(&mut line)?;
            fastest = fastest.min(line.trim().parse()?);
        }
        Ok(fastest)
    }
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// What the kernel takes to run a program there is the least that any monitor can cost.
fn attach_empty_program(tracepoint: &CStr) -> Result<OwnedFd> {
    const PROG_LOAD: i32 = 5;
    const RAW_TRACEPOINT_OPEN: i32 = 17;
    const RAW_TRACEPOINT_PROGRAM: u64 = 17;
    static RETURN_ZERO: [u64; 2] = [0xb7, 0x95];
    let bpf = |command: i32, attributes: [u64; 3]| {
        // SAFETY: the kernel only reads the attributes, and what they point to.
        let result =
            unsafe { libc::syscall(libc::SYS_bpf, command, &attributes, size_of_val(&attributes)) };
        ensure!(result >= 0, "bpf: {}", std::io::Error::last_os_error());
        // SAFETY: the descriptor is ours alone.
        Ok(unsafe { OwnedFd::from_raw_fd(result as i32) })
    };
    let type_and_length = RAW_TRACEPOINT_PROGRAM | (RETURN_ZERO.len() as u64) << 32;
    let program =
        bpf(PROG_LOAD, [type_and_length, RETURN_ZERO.as_ptr() as u64, c"GPL".as_ptr() as u64])?;
    bpf(RAW_TRACEPOINT_OPEN, [tracepoint.as_ptr() as u64, program.as_raw_fd() as u64, 0])
}

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let program = workload::compile("ping_pong.c", &folder.path().join("ping_pong"), &[]);
    let mut process =
        Running::start(Command::new(program).stdin(Stdio::piped()).stdout(Stdio::piped()));
    let answers = BufReader::new(process.0.stdout.take().context("its output")?);
    let pid = process.pid().to_string();
    let mut ping_pong = PingPong { process, answers };
    let no_types = folder.path().join("no_types.toml");
    std::fs::write(&no_types, "[[type]]\nname = 'unused'\n")?;
    std::thread::sleep(YOUTH);

    let recording = folder.path().join("recording.pb");
    let mut record = phaseprof();
    record.args(["record", "-p", &pid, "-o"]).arg(&recording).stderr(Stdio::null());
    let record = Running::start(&mut record);
    wait_for("the recording to begin", || recording.metadata().ok().filter(|it| it.len() > 0));
    let attached = attached_for_monitors(record.pid()).len();
    println!("programs on the scheduler with no monitor  {attached:5}      goal 0");
    drop(record);

    let mut added = Vec::new();
    for _ in 0..TURNS {
        let bare_ns = ping_pong.switch_ns()?;
        let _links =
            [attach_empty_program(c"sched_switch")?, attach_empty_program(c"sched_waking")?];
        added.push(ping_pong.switch_ns()? - bare_ns);
    }
    let hooks_ns = median(added);
    println!("a switch with empty programs on the tracepoints {hooks_ns:+5.0} ns");

    for (what, goal_ns, config) in
        [("has no type", 1.1 * hooks_ns, Some(&no_types)), ("is watched", 300.0, None)]
    {
        let (mut bare, mut added) = (Vec::new(), Vec::new());
        for _ in 0..TURNS {
            let bare_ns = ping_pong.switch_ns()?;
            let mut stats = phaseprof();
            stats.args(["stats", "--format", "json", "--interval", "1h", "-p", &pid]);
            stats.args(config.iter().flat_map(|path| ["--config".as_ref(), path.as_os_str()]));
            let mut stats = Running::start(stats.stdout(Stdio::piped()));
            wait_for("the monitor", || {
                (attached_for_monitors(stats.pid()).len() == 5).then_some(())
            });
            std::thread::sleep(Duration::from_millis(100));
            added.push(ping_pong.switch_ns()? - bare_ns);
            bare.push(bare_ns);

            stats.signal(libc::SIGINT);
            let counted: serde_json::Value =
                serde_json::from_reader(stats.0.stdout.take().context("its output")?)?;
            let is_counted = counted["groups"][0]["ticks"].as_u64() > Some(1000);
            ensure!(is_counted == config.is_none(), "the monitor counted {counted}");
            stats.0.wait()?;
        }
        let (added, bare) = (median(added), median(bare));
        println!(
            "a switch of a process that {what:15} {added:+5.0} ns   goal {goal_ns:.0} ns   (bare: {bare:.0} ns)"
        );
    }
    Ok(())
}
