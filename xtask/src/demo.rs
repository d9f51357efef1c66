//! Records the service in `xtask/demo`, and prints its report.

use std::process::Command;

use anyhow::Result;
use profiler_tests::{build_folder, phaseprof_path};

use crate::shell::{self, cargo};

pub fn run() -> Result<()> {
    shell::run(&mut cargo(&["build", "--workspace", "--locked"]))?;
    let (service, recording) =
        (build_folder().join("demo-service"), build_folder().join("demo.pb"));
    let mut record = Command::new(if shell::is_root() { phaseprof_path() } else { "sudo".into() });
    if !shell::is_root() {
        record.arg(phaseprof_path());
    }
    // The checkout may lie where the user who called sudo cannot go.
    record.arg("record").args(shell::is_root().then_some("--as-root"));
    shell::run(record.args(["-F", "499", "-o"]).arg(&recording).arg("--").arg(service))?;
    println!();
    shell::run(
        Command::new(phaseprof_path()).arg("report").arg(recording).args(["--by", "type,phase"]),
    )
}
