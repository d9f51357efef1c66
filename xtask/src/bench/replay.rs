//! How many samples one core takes through the agent. The work is in `profiler/examples/replay.rs`.

use std::process::Command;

use anyhow::Result;

use super::cost::start_busy_programs;
use crate::shell;

pub fn run() -> Result<()> {
    let [python, _] = start_busy_programs();
    let replay = profiler_tests::build_folder().join("examples/replay");
    ["--runtimes=off", "--runtimes=on"].into_iter().try_for_each(|runtimes| {
        println!("{runtimes}");
        shell::run(Command::new(&replay).arg(python.pid().to_string()).arg(runtimes))
    })
}
