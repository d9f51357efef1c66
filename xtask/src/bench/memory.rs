//! What profiles of memory cost, and how true they are on real programs.
//!
//! One agent runs throughout a workload, and is told to turn `memory` on and off, for pairs of runs in changing
//! order. It first has `memory` for 20 s, which spends the samples that it has saved up. It saves more during the
//! runs without, so it takes about twice as many as it would under a load that never stops.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::programs::follows_pages;
use profiler_tests::recording::{report, rows};
use profiler_tests::{phaseprof, tools, workload};

use super::host::start_agent;
use super::programs::{Redis, write_makefile};
use super::services::rule_for_descendants;
use super::usage::{Usage, changes, interval, time_bpf_programs};
use crate::shell::cargo;

const PAIRS: u32 = 80;
const WARM_UP: Duration = Duration::from_secs(20);
const SETTLING: Duration = Duration::from_millis(50);

fn seconds_of(command: &mut Command) -> f64 {
    let start = Instant::now();
    stdout_of(command);
    start.elapsed().as_secs_f64()
}

/// With values of 500 bytes, of which a client sends so many at once.
fn fill(redis: &Redis, keys: &str, at_once: &str) -> f64 {
    let words = ["-t", "set", "-d", "500", "-P", at_once, "-r", "100000000", "-n", keys];
    seconds_of(redis.benchmark().args(words))
}

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let filling = |keys, at_once| {
        let redis = Redis::create();
        let _server = Running::start(&mut redis.command());
        fill(&redis, keys, at_once)
    };
    let building =
        || seconds_of(Command::new("make").args(["-B", "-j2"]).current_dir(folder.path()));
    compare("Redis, filled", folder.path(), || filling("20000", "1"))?;
    compare("Redis, filled in pipelines of 16", folder.path(), || filling("100000", "16"))?;
    write_makefile(folder.path(), 2);
    compare("gcc and g++ on tiny files", folder.path(), building)?;
    write_zstds_makefile(folder.path())?;
    compare("gcc on Zstandard's decompressor", folder.path(), building)?;

    let (redis, output) = (Redis::create(), folder.path().join("redis.pb"));
    let server = Running::start(&mut redis.command());
    let pid = server.pid().to_string();
    let mut record = phaseprof();
    record.args(["record", "--memory", "-p", &pid, "-o"]).arg(&output).stderr(Stdio::null());
    let mut record = Running::start(&mut record);
    std::thread::sleep(Duration::from_secs(2));
    fill(&redis, "1000000", "16");
    record.signal(libc::SIGINT);
    record.0.wait()?;
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let counted = status.split("RssAnon:").nth(1).and_then(|it| it.split_whitespace().next());
    let counted = counted.context("no RssAnon")?.parse::<f64>()? * 1024.0;
    let rows = rows(&output, &["--kind", "resident"]);
    let last = rows.iter().map(|row| row.number("batch_end")).max();
    let sampled = rows
        .iter()
        .filter(|row| Some(row.number("batch_end")) == last && row.text("stack_end") == "root");
    let sampled = sampled.map(|row| row.number("bytes")).sum::<u64>() as f64;
    let all = report(&output, &["--kind", "resident"])["bytes"].as_f64().context("no total")?;
    println!(
        "Redis has {:.0} MiB: `resident` is {:.1}% of that, and its whole stacks {:.1}% (goal: within 10)",
        counted / f64::from(1 << 20),
        100.0 * all / counted,
        100.0 * sampled / counted
    );
    Ok(())
}

/// Its sources come with a crate that phaseprof uses.
fn write_zstds_makefile(folder: &Path) -> Result<()> {
    let packages =
        stdout_of(&mut cargo(&["metadata", "--format-version=1", "--filter-platform=host-tuple"]));
    let packages: serde_json::Value = serde_json::from_str(&packages)?;
    let zstd =
        packages["packages"].as_array().into_iter().flatten().find(|it| it["name"] == "zstd-sys");
    let manifest = zstd.and_then(|it| it["manifest_path"].as_str()).context("no zstd-sys")?;
    let library = Path::new(manifest).with_file_name("zstd/lib");
    let rules = format!(
        "VPATH = {0}/decompress {0}/common\nCFLAGS = -O2\n\
         all: $(notdir $(patsubst %.c,%.o,$(wildcard $(VPATH:=/*.c))))\n",
        library.display()
    );
    Ok(fs::write(folder.join("Makefile"), rules)?)
}

fn compare(name: &str, folder: &Path, seconds: impl Fn() -> f64) -> Result<()> {
    let rules = format!("cpu_budget = '100%'\n{}memory = true\n", rule_for_descendants()?);
    let (agent, config) = (start_agent(folder, &rules)?, folder.join("agent.toml"));
    let text = fs::read_to_string(&config)?;
    let under = |memory: bool| {
        if follows_pages(agent.pid()) != memory {
            let text = text.replace("memory = true", &format!("memory = {memory}"));
            fs::write(&config, text).expect("a configuration");
            agent.signal(libc::SIGHUP);
            wait_for("the programs", || (follows_pages(agent.pid()) == memory).then_some(()));
            std::thread::sleep(SETTLING);
        }
        seconds()
    };
    let start = Instant::now();
    while start.elapsed() < WARM_UP {
        under(true);
    }
    let changes = changes(PAIRS, || under(false), || Ok(under(true)))?;
    println!("{name}: time {}% with memory (goal: at most +2)", interval(&changes));

    let _timing = time_bpf_programs()?;
    for memory in [false, true] {
        under(memory);
        let before = Usage::of(agent.pid())?;
        let whole_ns = (0..8).map(|_| seconds()).sum::<f64>() * 1e9;
        let after = Usage::of(agent.pid())?;
        let [own, bpf] = [after.process_ns - before.process_ns, after.bpf_ns - before.bpf_ns]
            .map(|ns| 100.0 * ns as f64 / whole_ns);
        println!(
            "  memory = {memory}: the agent takes {own:.2}% of a CPU, and its BPF programs {bpf:.2}%"
        );
    }
    Ok(())
}

/// Perl builds a table of many small strings, and ends with it.
const PERL: [&str; 3] = [
    "perl",
    "-e",
    "my %all; for my $n (1..$ARGV[0]) { $all{'key' . $n} = [($n) x 20, 'x' x 300] } \
    require POSIX; POSIX::exit(0)",
];

pub fn run_heap() -> Result<()> {
    tools::apt(&["heaptrack"]);
    let folder = tempfile::tempdir()?;
    let under = |wrapper: &str, entries: &str| {
        let words = Vec::from_iter(wrapper.split_whitespace().chain(PERL).chain([entries]));
        let mut command = if words[0] == "record" { phaseprof() } else { Command::new("env") };
        seconds_of(command.current_dir(folder.path()).args(words))
    };
    let median = |wrapper| {
        let mut seconds = [(); 3].map(|()| under(wrapper, "1500000") - under(wrapper, "1"));
        seconds.sort_by(f64::total_cmp);
        seconds[1]
    };
    let [alone, ours, theirs] = ["", "record --heap --", "heaptrack -o theirs"].map(median);
    println!(
        "Perl takes {alone:.2} s alone, {ours:.2} s with --heap, and {theirs:.2} s with heaptrack"
    );

    let calls = workload::compile("memory/calls.cpp", &folder.path().join("calls"), &[]);
    let pairs = |count: &str| {
        let words = ["record", "--heap", "--heap-budget", "100%", "--"];
        seconds_of(phaseprof().current_dir(folder.path()).args(words).arg(&calls).arg(count))
    };
    println!("a probed malloc and free take {:.1} µs", pairs("1000001") - pairs("1"));

    under("record --heap --heap-budget 100% --", "200000");
    under("heaptrack -o theirs", "200000");
    let mut print = Command::new("heaptrack_print");
    print.current_dir(folder.path()).args(["--flamegraph-cost-type", "leaked", "-F", "theirs.txt"]);
    let data = ["theirs.zst", "theirs.gz"].into_iter().find(|it| folder.path().join(it).exists());
    stdout_of(print.arg(data.context("heaptrack wrote nothing")?));
    let theirs = by_stack(&fs::read_to_string(folder.path().join("theirs.txt"))?);
    let export = ["export", "--format", "folded", "--kind", "live"];
    let ours = by_stack(&stdout_of(phaseprof().current_dir(folder.path()).args(export)));
    let mut top = Vec::from_iter(theirs);
    top.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
    for (stack, bytes) in top.into_iter().take(5) {
        let share = 100.0 * ours.get(&stack).copied().unwrap_or(0) as f64 / bytes as f64;
        println!(
            "`live` is {share:.1}% of heaptrack's {:.1} MB (goal: within 10) in {stack}",
            bytes as f64 / 1e6
        );
    }
    Ok(())
}

/// By the functions that both tools name: those that Perl exports, from its loop on.
fn by_stack(folded: &str) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for (stack, bytes) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
        let names = stack.split(';').filter_map(|frame| frame.split(' ').next());
        let names =
            names.filter(|name| name.starts_with("Perl_") && !name.starts_with("Perl_runops"));
        *sums.entry(Vec::from_iter(names).join(";")).or_default() += bytes.parse().unwrap_or(0);
    }
    sums
}
