//! Running a task's steps, with their output in sight.

use std::process::Command;

use anyhow::{Context as _, Result, ensure};

pub fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(profiler_tests::workspace()).args(arguments);
    // Under sudo, `record` would run the tests' programs as the calling user.
    command.env_remove("SUDO_UID");
    // What `cargo run` says of xtask would make some build scripts run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    let arguments: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
    ensure!(status.success(), "`{program} {}` failed ({status})", arguments.join(" "));
    Ok(())
}

pub fn is_root() -> bool {
    // SAFETY: `geteuid` takes nothing and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

pub fn require_root(task: &str) -> Result<()> {
    ensure!(is_root(), "profiling needs root: run `sudo -E env \"PATH=$PATH\" cargo xtask {task}`");
    Ok(())
}
