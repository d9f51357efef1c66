//! What profiling costs at 99 Hz, with one CPU busy in Python and one in Node.
//!
//! The profilers take turns on the same two processes, three times over. Each records the whole host
//! for 30 s, and its steady cost is that of the last 20 s. Those that take one process get Python's.
//! A ratio is of two figures from the same round.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use profiler_tests::process::Running;
use profiler_tests::{phaseprof_path, tools, web};

use super::peers;
use super::usage::{self, Usage, spread};

const ROUNDS: usize = 3;
const WARM_UP: Duration = Duration::from_secs(10);
const STEADY: Duration = Duration::from_secs(20);

pub const PYTHON_WORK: &str = "
import json, re
while True:
    text = json.dumps({str(n): [n, n / 3] for n in range(300)})
    sorted(re.findall(r'\\d+', text), key=int), json.loads(text)
";
pub const NODE_WORK: &str = "
const fib = n => n < 2 ? n : fib(n - 1) + fib(n - 2);
for (;;) {
    const text = JSON.stringify(Array.from({length: 300}, (_, n) => [n, n / 3, fib(n % 12)]));
    text.match(/\\d+/g).sort((a, b) => a - b), JSON.parse(text);
}";

/// Shell commands, which run in an empty folder and write `out` there. `$PYTHON` is that process's id.
pub struct Profiler {
    pub name: &'static str,
    /// It samples until SIGINT.
    pub record: String,
    /// What it then takes to get named stacks.
    pub finish: &'static str,
}

struct Figures {
    steady_percent: f64,
    total_s: f64,
    sample_us: f64,
    mebibytes: f64,
    kibibytes_written: f64,
}

pub fn run() -> Result<()> {
    compare(&ours())
}

/// In its first minute the profiler still meets new code, for which it makes tables and names.
pub fn run_warm() -> Result<()> {
    let (_timing, busy, folder) =
        (usage::time_bpf_programs()?, start_busy_programs(), tempfile::tempdir()?);
    let mut record = profiler_tests::phaseprof();
    let record = Running::start(
        record.args(["record", "-a", "-o"]).arg(folder.path().join("out")).stderr(Stdio::null()),
    );
    let after = |time| {
        sleep(time);
        anyhow::Ok((
            Usage::of(record.pid())?,
            busy.iter().map(|it| usage::cpu_ns(it.pid())).sum::<u64>(),
        ))
    };
    let readings =
        [3, 1, 1, 1].map(|turns| after(turns * STEADY)).into_iter().collect::<Result<Vec<_>>>()?;
    let percent = |ns: fn(&Usage) -> u64| {
        let share = |[(first, from_ns), (last, to_ns)]: &[(Usage, u64); 2]| {
            100.0 * (ns(last) - ns(first)) as f64 / (to_ns - from_ns) as f64
        };
        spread(readings.array_windows().map(share), 2)
    };
    println!(
        "in the second minute: {}%, of it in BPF {} (goal 0.3%)",
        percent(Usage::cpu_ns),
        percent(|it| it.bpf_ns)
    );
    Ok(())
}

pub fn run_beside_peers() -> Result<()> {
    compare(&Vec::from_iter(ours().into_iter().chain(peers::install())))
}

fn ours() -> [Profiler; 2] {
    [("phaseprof", ""), ("phaseprof `--runtimes off`", "--runtimes off")].map(|(name, flags)| {
        let record = format!("exec {:?} record -a -o out {flags}", phaseprof_path());
        Profiler { name, record, finish: "" }
    })
}

pub fn busy_programs() -> [Command; 2] {
    tools::apt(&["python3"]);
    let (mut python, mut node) = (Command::new("/usr/bin/python3"), web::program("node"));
    python.args(["-c", PYTHON_WORK]);
    node.args(["-e", NODE_WORK]);
    [python, node]
}

pub fn start_busy_programs() -> [Running; 2] {
    busy_programs().map(|mut program| Running::start(&mut program))
}

fn compare(profilers: &[Profiler]) -> Result<()> {
    let (_timing, busy) = (usage::time_bpf_programs()?, start_busy_programs());
    let mut figures: Vec<Vec<Figures>> = profilers.iter().map(|_| Vec::new()).collect();
    for _ in 0..ROUNDS {
        for (profiler, figures) in profilers.iter().zip(&mut figures) {
            figures.push(measure(profiler, &busy, tempfile::tempdir()?.path())?);
        }
    }
    println!(
        "| | Steady CPU, % | CPU to named stacks, s | In BPF, µs a sample | Memory, MiB | Written, KiB |"
    );
    println!("|---|---|---|---|---|---|");
    for (profiler, figures) in profilers.iter().zip(&figures) {
        let column =
            |figure: fn(&Figures) -> f64, decimals| spread(figures.iter().map(figure), decimals);
        println!(
            "| {} | {} | {} | {} | {} | {} |",
            profiler.name,
            column(|it| it.steady_percent, 2),
            column(|it| it.total_s, 2),
            column(|it| it.sample_us, 1),
            column(|it| it.mebibytes, 0),
            column(|it| it.kibibytes_written, 0),
        );
    }
    println!("goals for memory: 64 MiB, and 48 with runtimes off");
    print_ratios(profilers, &figures);
    Ok(())
}

fn print_ratios(profilers: &[Profiler], figures: &[Vec<Figures>]) {
    type Ratio = fn(&Figures, &Figures) -> f64;
    let steady: Ratio = |ours, theirs| ours.steady_percent / theirs.steady_percent;
    let total: Ratio = |ours, theirs| ours.total_s / theirs.total_s;
    let bytes: Ratio = |ours, theirs| theirs.kibibytes_written / ours.kibibytes_written;
    let (own, peers) = figures.split_at(ours().len());
    for (peer, theirs) in profilers[own.len()..].iter().zip(peers) {
        for (profiler, ours) in profilers.iter().zip(own) {
            let of = |ratio: Ratio, decimals| {
                spread(ours.iter().zip(theirs).map(|(ours, theirs)| ratio(ours, theirs)), decimals)
            };
            let [name, peer] = [profiler.name, peer.name];
            let (steady, total, bytes) = (of(steady, 2), of(total, 2), of(bytes, 1));
            println!("{name} over {peer}: steady {steady}; to names {total}; bytes 1/{bytes}");
        }
    }
}

fn measure(profiler: &Profiler, busy: &[Running], folder: &Path) -> Result<Figures> {
    let shell = |script: &str| -> Result<Running> {
        let mut shell = Command::new("sh");
        shell.current_dir(folder).args(["-c", script]).stdout(Stdio::null());
        shell.env("PYTHON", busy[0].pid().to_string());
        Ok(Running::start(shell.stderr(fs::File::create(folder.join("log"))?)))
    };
    let busy = if profiler.record.contains("$PYTHON") { &busy[..1] } else { busy };
    let busy_ns = || busy.iter().map(|program| usage::cpu_ns(program.pid())).sum::<u64>();
    let reaped_before_ns = reaped_ns();
    let mut recorder = shell(&profiler.record)?;
    sleep(WARM_UP);
    ensure!(
        recorder.0.try_wait()?.is_none(),
        "{} ended: {}",
        profiler.name,
        fs::read_to_string(folder.join("log"))?
    );
    let (warm, warm_busy_ns) = (Usage::of(recorder.pid())?, busy_ns());
    sleep(STEADY);
    let (last, last_busy_ns) = (Usage::of(recorder.pid())?, busy_ns());
    recorder.signal(libc::SIGINT);
    recorder.0.wait()?;
    shell(profiler.finish)?.0.wait()?;
    Ok(Figures {
        steady_percent: 100.0 * (last.cpu_ns() - warm.cpu_ns()) as f64
            / (last_busy_ns - warm_busy_ns) as f64,
        total_s: (reaped_ns() - reaped_before_ns + last.bpf_ns) as f64 / 1e9,
        sample_us: last.sample_us_since(&warm),
        mebibytes: last.mebibytes(),
        kibibytes_written: fs::metadata(folder.join("out")).map_or(0, |file| file.len()) as f64
            / 1024.0,
    })
}

/// The CPU time of the children that have been waited for.
fn reaped_ns() -> u64 {
    // SAFETY: all zeros is a valid `rusage`, and the call writes only to that.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000)
        .sum()
}
