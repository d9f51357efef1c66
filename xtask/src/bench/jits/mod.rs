//! Java's and Node's frames: how many samples of real programs are whole and named, and how far the
//! shares of the hottest functions are from those of the runtime's own profiler.
//!
//! A program that ends sooner than a server does is run several times, and its samples are pooled.
//!
//! Both profilers record the same run. The runtime's own sees only threads that run its language, so
//! ours are cut to those samples. The functions are its ten hottest by their own time, and its ten
//! hottest with their callees. Their shares are always those with their callees.
//!
//! Flight Recorder's usual samples go by the clock, so they count a server's threads while those wait for a
//! CPU. From Java 25 it can go by CPU time instead, and for the server it does.
//!
//! V8's profiler goes by the clock too, and samples only when its own thread gets a CPU. So beside it Node has
//! one CPU to itself, and compiles and collects on its main thread.

pub mod cost;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context as _, Result};
use profiler_tests::jits::{self, Program, is_whole};
use profiler_tests::process::stdout_of;
use profiler_tests::recording::{Row, count, cpu_rows, share};
use serde_json::Value;

const PROGRAMS: [Program; 4] =
    [Program::Javac, Program::JavaServer, Program::Tsc, Program::NodeServer];
const SECONDS: u32 = 12;
/// Enough that chance alone stays well within the goal.
const SECONDS_BESIDE: u32 = 30;
/// Flight Recorder's events, each with the setting for its rate.
const BY_CLOCK: [&str; 2] = ["jdk.ExecutionSample", "period"];
const BY_CPU_TIME: [&str; 2] = ["jdk.CPUTimeSample", "throttle"];
const CPU_PROFILER: [&str; 3] =
    ["--single-threaded", "--cpu-prof", "--cpu-prof-name=own.cpuprofile"];

/// Each sample's functions, leaf first, and how many it stands for.
type Stacks = Vec<(Vec<String>, u64)>;

pub fn run() -> Result<()> {
    println!(
        "| Program | Version | Samples | Whole and named | Largest difference, points | In |\n|---|---|---|---|---|---|"
    );
    for program in PROGRAMS {
        for version in jits::versions(if program.is_java() { &jits::JAVAS } else { &jits::NODES }) {
            let (mut alone, start) = (Vec::new(), Instant::now());
            while start.elapsed().as_secs() < SECONDS.into() {
                alone.extend(user_rows(&program.record(
                    version,
                    &[],
                    SECONDS,
                    tempfile::tempdir()?.path(),
                )));
            }
            let (ours, theirs) = match program.is_java() {
                true => beside_flight_recorder(program, version)?,
                false => beside_cpu_profiler(program, version)?,
            };
            let (points, function) = largest_difference(&ours, &theirs).context("no samples")?;
            let (samples, whole) = (count(&alone, |_| true), 100.0 * share(&alone, is_whole));
            println!(
                "| {program:?} | {version} | {samples} | {whole:.2}% | {points:+.1} | `{function}` |"
            );
        }
    }
    println!("goals: 99%, and 3 points");
    Ok(())
}

fn user_rows(recording: &Path) -> Vec<Row> {
    let mut rows = cpu_rows(recording);
    rows.retain(|row| row.text("stack_end") != "no_user_stack");
    rows
}

fn beside_flight_recorder(program: Program, version: &str) -> Result<(Stacks, Stacks)> {
    let (by_cpu_time, folder) =
        (program == Program::JavaServer && version >= "25", tempfile::tempdir()?);
    let [event, rate] = if by_cpu_time { BY_CPU_TIME } else { BY_CLOCK };
    let start = format!(
        "-XX:StartFlightRecording=filename=own.jfr,settings=none,+{event}#enabled=true,+{event}#{rate}=2ms"
    );
    let flags = [&start, "-XX:FlightRecorderOptions=stackdepth=2048", "-Xlog:jfr+startup=off"];
    let rows = user_rows(&program.record(version, &flags, SECONDS_BESIDE, folder.path()));
    let ours = rows.iter().filter_map(|row| in_java(row, by_cpu_time)).collect();
    Ok((ours, flight_recording(version, event, folder.path())))
}

fn beside_cpu_profiler(program: Program, version: &str) -> Result<(Stacks, Stacks)> {
    let (mut ours, mut theirs, start) = (Vec::new(), Vec::new(), Instant::now());
    while start.elapsed().as_secs() < SECONDS_BESIDE.into() {
        let folder = tempfile::tempdir()?;
        let (node, load) = program.commands(version, &CPU_PROFILER, SECONDS_BESIDE, folder.path());
        let apart = (jits::on_cpu(1, &node), load.map(|load| jits::on_cpu(0, &load)));
        ours.extend(
            user_rows(&jits::record(apart, folder.path())).iter().filter_map(in_javascript),
        );
        theirs.extend(cpu_profile(folder.path())?);
    }
    Ok((ours, theirs))
}

fn functions(row: &Row) -> impl Iterator<Item = &Value> {
    row.frames().iter().filter(|frame| frame["runtime"].is_string() && frame["name"].is_string())
}

fn name_of(frame: &Value) -> String {
    frame["name"].as_str().unwrap_or_default().into()
}

/// Flight Recorder leaves out its own start and the time in the VM. By the clock, it also leaves out native
/// methods and the kernel.
fn in_java(row: &Row, by_cpu_time: bool) -> Option<(Vec<String>, u64)> {
    let is_in_vm =
        |frame: &Value| frame["module"].as_str().is_some_and(|it| it.ends_with("libjvm.so"));
    let inner =
        row.frames().iter().find(|it| !by_cpu_time || it["kind"] == "jit" || is_in_vm(it))?;
    let is_starting = row.functions().iter().any(|name| name.starts_with("jdk.jfr."));
    let is_shown =
        |name: &String| !name.contains("$$Lambda") && !name.starts_with("java.lang.invoke.");
    (inner["kind"] == "jit" && !is_starting)
        .then(|| (functions(row).map(name_of).filter(is_shown).collect(), row.number("count")))
}

fn flight_recording(version: &str, event: &str, folder: &Path) -> Stacks {
    let mut print = Command::new(jits::jdk(version).join("bin/jfr"));
    print.args(["print", "--events", event, "--stack-depth", "2048"]);
    let text = stdout_of(print.arg(folder.join("own.jfr")));
    let stack = |event: &str| {
        let names =
            event.lines().filter_map(|line| Some(line.trim().split_once('(')?.0.to_owned()));
        (
            names
                .filter(|name| !name.contains([' ', '/']) && !name.starts_with("java.lang.invoke."))
                .collect(),
            1,
        )
    };
    text.split("stackTrace = [").skip(1).filter(|it| !it.contains(" jdk.jfr.")).map(stack).collect()
}

/// V8's profiler counts the collector apart.
fn in_javascript(row: &Row) -> Option<(Vec<String>, u64)> {
    let names = Vec::from_iter(functions(row).filter(|it| it["file"].is_string()).map(name_of));
    let collects = row.functions().iter().any(|name| name.contains("Heap::CollectGarbage"));
    (!names.is_empty() && !collects).then(|| (names, row.number("count")))
}

fn cpu_profile(folder: &Path) -> Result<Stacks> {
    let profile: Value = serde_json::from_slice(&fs::read(folder.join("own.cpuprofile"))?)?;
    let (mut names, mut parents, mut counts) = (HashMap::new(), HashMap::new(), HashMap::new());
    for node in profile["nodes"].as_array().context("no nodes")? {
        let frame = &node["callFrame"];
        let place = |key: &str| frame[key].as_i64().unwrap_or(0) + 1;
        let file = frame["url"].as_str().and_then(|url| url.rsplit('/').next()).unwrap_or_default();
        let name = match frame["functionName"].as_str().unwrap_or_default() {
            "" => format!("(anonymous {file}:{}:{})", place("lineNumber"), place("columnNumber")),
            name => name.into(),
        };
        names.extend((!file.is_empty()).then_some((&node["id"], name)));
        parents.extend(
            node["children"].as_array().into_iter().flatten().map(|child| (child, &node["id"])),
        );
    }
    profile["samples"]
        .as_array()
        .context("no samples")?
        .iter()
        .for_each(|id| *counts.entry(id).or_insert(0) += 1);
    let stack = |(leaf, count)| {
        let ids = std::iter::successors(Some(leaf), |id| parents.get(id).copied());
        (ids.filter_map(|id| names.get(id).cloned()).collect(), count)
    };
    Ok(counts.into_iter().map(stack).collect())
}

/// In percent: by own time, and with callees.
fn shares(stacks: &Stacks) -> [HashMap<&str, f64>; 2] {
    let stacks = stacks.iter().filter(|(names, _)| !names.is_empty());
    let all = stacks.clone().map(|(_, count)| *count).sum::<u64>() as f64;
    let [mut own, mut total] = [(); 2].map(|()| HashMap::new());
    for (names, count) in stacks {
        *own.entry(&*names[0]).or_default() += 100.0 * *count as f64 / all;
        for name in HashSet::<&String>::from_iter(names) {
            *total.entry(&**name).or_default() += 100.0 * *count as f64 / all;
        }
    }
    [own, total]
}

fn largest_difference(ours: &Stacks, theirs: &Stacks) -> Option<(f64, String)> {
    let ([_, ours], theirs) = (shares(ours), shares(theirs));
    let hottest = theirs.iter().flat_map(|shares| {
        let mut names = Vec::from_iter(shares.keys().copied());
        names.sort_by(|a, b| shares[b].total_cmp(&shares[a]));
        names.into_iter().take(10)
    });
    let differences =
        hottest.map(|name| (ours.get(name).unwrap_or(&0.0) - theirs[1][name], name.to_owned()));
    differences.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()))
}
