//! Python's frames: how many samples of real programs have them, and what they cost beside py-spy.
//!
//! The two profilers take turns on one busy process at 99 Hz, three times over. Each is measured for
//! 10 s, after 3 s.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use profiler_tests::process::Running;
use profiler_tests::python::{self, DEBIAN};
use profiler_tests::recording::{count, cpu_rows, share};
use profiler_tests::{phaseprof, tools};

use super::usage::{self, Usage, spread};

const WARM_UP: Duration = Duration::from_secs(3);
const STEADY: Duration = Duration::from_secs(10);

pub fn run() -> Result<()> {
    println!("| Program | Samples | Whole, with Python's frames |\n|---|---|---|");
    for (service, _) in python::SERVICES {
        let folder = tempfile::tempdir()?;
        let mut rows = cpu_rows(&python::record_service(DEBIAN, service, 5, folder.path()));
        rows.retain(|row| row.text("stack_end") != "no_user_stack");
        println!(
            "| {service} | {} | {:.1}% |",
            count(&rows, |_| true),
            100.0 * share(&rows, python::is_whole)
        );
    }
    println!("goal: 99%");
    beside_py_spy()
}

fn beside_py_spy() -> Result<()> {
    let py_spy = tools::pip("py-spy", &["py-spy"]).join("bin/py-spy");
    let (_timing, folder) = (usage::time_bpf_programs()?, tempfile::tempdir()?);
    let start = |command: &mut Command| {
        Running::start(
            command.current_dir(folder.path()).stdout(Stdio::null()).stderr(Stdio::null()),
        )
    };
    let mut server = Command::new(python::with_packages(DEBIAN));
    let server = start(server.arg(python::script("shop.py")).args(["asyncio_server", "9999"]));
    let pid = server.pid().to_string();
    let percent = |command: &mut Command| -> Result<f64> {
        let profiler = start(command.args(["-p", &pid, "-o", "out"]));
        sleep(WARM_UP);
        let before = Usage::of(profiler.pid())?;
        sleep(STEADY);
        Ok(100.0 * (Usage::of(profiler.pid())?.cpu_ns() - before.cpu_ns()) as f64
            / STEADY.as_nanos() as f64)
    };
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        ours.push(percent(phaseprof().args(["record", "-F", "99"]))?);
        theirs.push(percent(Command::new(&py_spy).args(["record", "--rate", "99"]))?);
    }
    let ratios = ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs);
    println!("phaseprof's CPU over py-spy's: {} (goal 0.2)", spread(ratios, 2));
    println!("in % of a CPU: {} and {}", spread(ours, 2), spread(theirs, 2));
    Ok(())
}
