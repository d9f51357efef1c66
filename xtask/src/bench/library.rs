//! What the library costs a C program, linked statically and as a shared library.
//!
//! A time is the thread's CPU time for one call, in the fastest of 200 rounds of 20,000, alone and
//! under `phaseprof record`. Memory is the median `Rss` of 21 runs that make 100 names, 5 phases and
//! no marker, less that of the same program without the library. It includes the pages of code that
//! the kernel maps, which processes share. A process's own part is its anonymous and shared memory.

use std::path::Path;
use std::process::Command;

use anyhow::{Context as _, Result};
use profiler_tests::process::stdout_of;
use profiler_tests::{build_folder, phaseprof, workload, workspace};

const SOURCE: &str = "library/costs.c";
const TIMES: [(&str, &str, &str); 6] = [
    ("activity", "activity, begin and end", "goal: at most 10"),
    ("nested", "the same inside another", ""),
    ("marker", "marker", "goal: at most 60"),
    ("span", "span, set", "goal: at most 10"),
    ("clock", "the clock, which a marker reads", ""),
    ("value", "value, set and clear", ""),
];

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = |name| folder.path().join(name);
    let include = format!("-I{}", workspace().join("profiler-sdk/include").display());
    let shared = build_folder().join("libphaseprof.so").display().to_string();
    let plain = workload::compile(SOURCE, &path("plain"), &["-DWITHOUT_LIBRARY"]);
    let programs = [
        ("static", workload::compile_annotated(SOURCE, &path("static"), &["-Wl,--gc-sections"])),
        ("shared", workload::compile(SOURCE, &path("shared"), &[&include, &shared])),
    ];
    for (linkage, program) in programs {
        let alone = stdout_of(Command::new(&program).arg("time"));
        let mut record = phaseprof();
        record.args(["record", "-o"]).arg(path("out.pb")).arg("--").arg(&program).arg("time");
        let recorded = stdout_of(&mut record);
        for (key, label, goal) in TIMES {
            let (alone, recorded) = (figure(&alone, key)?, figure(&recorded, key)?);
            println!("{linkage}: {label:<32}{alone:5.1} ns alone, {recorded:5.1} recorded  {goal}");
        }
        let added = |key| anyhow::Ok(memory(&program, key)? - memory(&plain, key)?);
        let (label, all, own) = ("resident memory added", added("resident")?, added("own")?);
        println!(
            "{linkage}: {label:<32}{all:5.0} KiB with code, {own:.0} its own  goal: at most 256"
        );
    }
    Ok(())
}

fn figure(output: &str, key: &str) -> Result<f64> {
    let text = output.lines().find_map(|line| line.strip_prefix(key));
    Ok(text.with_context(|| format!("no {key} in {output:?}"))?.trim().parse()?)
}

/// Address randomization moves the figure by tens of KiB from run to run.
fn memory(program: &Path, key: &str) -> Result<f64> {
    let run = |_| figure(&stdout_of(Command::new(program).arg("memory")), key);
    let mut runs = (0..21).map(run).collect::<Result<Vec<_>>>()?;
    runs.sort_by(f64::total_cmp);
    Ok(runs[runs.len() / 2])
}
