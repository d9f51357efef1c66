//! `[[type.phase]]`: phases for programs that cannot be changed.

mod servers;
mod small;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use profiler_tests::phaseprof;

/// A type's table, with its phases as pairs of name and function.
fn type_table(name: &str, conditions: &str, phases: &[(&str, &str)]) -> String {
    let phase = |(name, function): &(&str, &str)| {
        format!("[[type.phase]]\nname = '{name}'\nfunction = '{function}'\n")
    };
    let phases: String = phases.iter().map(phase).collect();
    format!("[[type]]\nname = '{name}'\nmatch = {{ {conditions} }}\n{phases}")
}

/// `phaseprof record` up to its command, and the file that it will write.
fn record(folder: &Path, config: &str) -> (Command, PathBuf) {
    let (config_path, output) = (folder.join("config.toml"), folder.join("out.pb"));
    fs::write(&config_path, config).unwrap();
    let mut record = phaseprof();
    record.args(["record", "-F", "997", "--config"]).arg(config_path);
    record.arg("-o").arg(&output).arg("--");
    (record, output)
}
