//! Real programs under load, each recorded at 499 Hz from its start: the share of stacks that are
//! whole, and the share that [`super::calls`] finds wrong.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::recording::{Row, count, cpu_rows, whole_share};
use profiler_tests::servers::{Chromium, Nginx, Postgres, free_port, words};
use profiler_tests::{phaseprof, tools, web, workload, workspace};

use super::calls::{self, Findings};
use super::cost::{NODE_WORK, PYTHON_WORK};

type Program = (&'static str, fn(&Path) -> PathBuf);

const PROGRAMS: [Program; 11] = [
    ("PostgreSQL, under pgbench", postgres),
    ("Redis, under redis-benchmark", redis),
    ("nginx, under wrk", nginx),
    ("gcc, under `make -j`", gcc),
    ("rustc", rustc),
    ("Python 3.13, `-X perf`", python),
    ("Node", |folder| {
        for_a_while(folder, web::program("node").args(["--perf-basic-prof", "-e", NODE_WORK]))
    }),
    ("Java, `-XX:+PreserveFramePointer`", java),
    ("Go: its compiler", go),
    ("Go: `gofmt` on Go's sources", gofmt),
    ("Chromium", chromium),
];

pub fn run() -> Result<()> {
    let only = std::env::var("PHASEPROF_BENCH_PROGRAM").unwrap_or_default();
    println!("| Program | Samples | Whole share | Other ends |\n|---|---|---|---|");
    let mut checked = Vec::new();
    for (name, record) in PROGRAMS.iter().filter(|(name, _)| name.starts_with(&only)) {
        let folder = tempfile::tempdir()?;
        let recording = record(folder.path());
        if !only.is_empty() {
            fs::copy(&recording, "phaseprof.pb")?;
        }
        checked.push((*name, calls::check(&recording)?));
        let mut groups = BTreeMap::<String, Vec<Row>>::new();
        for row in cpu_rows(&recording) {
            let _ = fs::remove_file(format!("/tmp/perf-{}.map", row.number("pid")));
            let group = if *name == "Chromium" {
                format!("{name}: {}", row.text("type"))
            } else {
                name.to_string()
            };
            groups.entry(group).or_default().push(row);
        }
        groups.iter().for_each(|(group, rows)| print_row(group, rows));
    }
    println!("goals: 99%, and 97% in each of Chromium's types");
    print_calls(&checked)
}

fn print_calls(checked: &[(&str, Findings)]) -> Result<()> {
    println!("\n{}", calls::HEADER);
    let mut all = Findings::default();
    for (name, findings) in checked {
        println!("{}", findings.row(name));
        all.add(findings);
    }
    println!("{}", all.row("All"));
    // Frame pointers skip the caller of a function that has no frame, which the check must notice.
    let folder = tempfile::tempdir()?;
    let control =
        record(folder.path(), &["-d", "2s", "--unwind", "fp"], &gofmt_command(), 0, || ());
    println!("{}", calls::check(&control)?.row("Control: `gofmt`, with `--unwind fp`"));
    println!("goal: under 0.1% of samples fail. The commonest links that do:");
    for (name, findings) in checked {
        findings.commonest_failures().iter().for_each(|link| println!("{link}, in {name}"));
    }
    Ok(())
}

fn print_row(name: &str, rows: &[Row]) {
    let mut ends = BTreeMap::<&str, u64>::new();
    for row in rows.iter().filter(|row| !["root", "no_user_stack"].contains(&row.text("stack_end")))
    {
        *ends.entry(row.text("stack_end")).or_default() += row.number("count");
    }
    let ends: Vec<_> = ends.iter().map(|(end, count)| format!("`{end}` {count}")).collect();
    println!(
        "| {name} | {} | {:.1}% | {} |",
        count(rows, |_| true),
        100.0 * whole_share(rows),
        ends.join(", ")
    );
}

/// Records a command until `load` has returned, and then ends it with `signal`, unless that is 0.
fn record(
    folder: &Path,
    flags: &[&str],
    command: &Command,
    signal: i32,
    load: impl FnOnce(),
) -> PathBuf {
    let mut record = phaseprof();
    record
        .current_dir(folder)
        .args(["record", "--as-root", "-F", "499"])
        .args(flags)
        .arg("--")
        .args(words(command));
    record.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut record = Running::start(record.stdout(Stdio::null()).stderr(Stdio::null()));
    load();
    record.signal(signal);
    record.0.wait().expect("its end");
    folder.join("phaseprof.pb")
}

fn to_its_end(folder: &Path, command: &Command) -> PathBuf {
    record(folder, &[], command, 0, || ())
}

fn for_a_while(folder: &Path, command: &Command) -> PathBuf {
    record(folder, &["-d", "6s"], command, 0, || ())
}

fn postgres(folder: &Path) -> PathBuf {
    let server = Postgres::create(folder);
    record(folder, &[], &server.command(), libc::SIGINT, || {
        server.wait_until_ready();
        stdout_of(server.client("pgbench").args(["-i", "-s", "2"]));
        stdout_of(server.client("pgbench").args(["-c", "4", "-T", "5"]));
    })
}

pub struct Redis {
    programs: PathBuf,
    port: String,
}

impl Redis {
    pub fn create() -> Self {
        Self {
            programs: tools::conda("redis", &["redis-server"]).join("bin"),
            port: free_port().to_string(),
        }
    }

    pub fn command(&self) -> Command {
        let mut server = Command::new(self.programs.join("redis-server"));
        server
            .args(["--bind", "127.0.0.1", "--port", &self.port, "--save", ""])
            .stdout(Stdio::null());
        server
    }

    pub fn connect(&self) -> std::net::TcpStream {
        wait_for("Redis", || std::net::TcpStream::connect(format!("127.0.0.1:{}", self.port)).ok())
    }

    /// `redis-benchmark`, once the server listens.
    pub fn benchmark(&self) -> Command {
        self.connect();
        let mut client = Command::new(self.programs.join("redis-benchmark"));
        client.args(["-h", "127.0.0.1", "-p", &self.port, "--csv"]);
        client
    }
}

fn redis(folder: &Path) -> PathBuf {
    let redis = Redis::create();
    record(folder, &[], &redis.command(), libc::SIGTERM, || {
        drop(stdout_of(redis.benchmark().args(["-n", "20000", "-r", "1000"])))
    })
}

fn nginx(folder: &Path) -> PathBuf {
    tools::apt(&["wrk"]);
    let nginx = Nginx::create(folder);
    record(folder, &[], &nginx.command(), libc::SIGTERM, || {
        nginx.wait_until_ready();
        for header in ["Accept-Encoding: gzip", "Accept-Encoding: identity"] {
            stdout_of(Command::new("wrk").args([
                "-t1",
                "-c8",
                "-d3s",
                "-H",
                header,
                &nginx.url("text"),
            ]));
        }
    })
}

fn gcc(folder: &Path) -> PathBuf {
    write_makefile(folder, 8);
    to_its_end(folder, Command::new("make").arg("-j2"))
}

/// It compiles a file of C and one of C++, each so many times.
pub fn write_makefile(folder: &Path, times: u32) {
    let (sources, include) = (workload::source(""), workspace().join("profiler-sdk/include"));
    let rules = format!(
        "all: $(foreach n,$(shell seq {times}),c$n.o cpp$n.o)\nFLAGS = -c -O2 -g -I{sources:?} -I{include:?} -o $@\n\
         c%.o:\n\tgcc $(FLAGS) {sources:?}/library/puppet.c\ncpp%.o:\n\tg++ $(FLAGS) {sources:?}/stacks/shop.cpp\n"
    );
    fs::write(folder.join("Makefile"), rules).expect("a makefile");
}

pub fn rustc_command() -> Command {
    let mut rustc = Command::new("cargo");
    rustc.args([
        "build",
        "--release",
        "--offline",
        "-p",
        "profiler-sdk",
        "-p",
        "profiler-common",
        "--target-dir",
        "target",
    ]);
    rustc.arg("--manifest-path").arg(workspace().join("Cargo.toml"));
    rustc
}

fn rustc(folder: &Path) -> PathBuf {
    to_its_end(folder, &rustc_command())
}

fn python(folder: &Path) -> PathBuf {
    let python = tools::conda("python-3.13", &["python=3.13"]).join("bin/python");
    for_a_while(folder, Command::new(python).args(["-X", "perf", "-c", PYTHON_WORK]))
}

fn java(folder: &Path) -> PathBuf {
    let work = "public class Work { public static void main(String[] words) { for (long n = 0;; n++) \
                java.util.stream.LongStream.range(n, n + 999).mapToObj(it -> String.format(\"%x\", it)).sorted().toList(); } }";
    fs::write(folder.join("Work.java"), work).expect("a source file");
    if Command::new("javac").arg("-version").output().is_err() {
        tools::apt(&["default-jdk-headless"]);
    }
    for_a_while(folder, Command::new("java").args(["-XX:+PreserveFramePointer", "Work.java"]))
}

fn go(folder: &Path) -> PathBuf {
    let mut go = Command::new(tools::conda("go", &["go-nocgo"]).join("bin/go"));
    to_its_end(folder, go.args(["build", "fmt"]).env("GOCACHE", folder.join("cache")))
}

fn gofmt_command() -> Command {
    let root = tools::conda("go", &["go-nocgo"]).join("go");
    let mut gofmt = Command::new(root.join("../bin/gofmt"));
    gofmt.arg("-l").arg(root.join("src"));
    gofmt
}

fn gofmt(folder: &Path) -> PathBuf {
    for_a_while(folder, &gofmt_command())
}

fn chromium(folder: &Path) -> PathBuf {
    let (browser, rules) =
        (Chromium::create(folder, 3000), workspace().join("profiler/rules/chromium.toml"));
    record(
        folder,
        &["--config", &rules.to_string_lossy()],
        &browser.command(&[]),
        libc::SIGTERM,
        || browser.wait_until_done(),
    )
}
