//! `phaseprof agent`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::naming::Naming;
use crate::agent::{self, Checked};
use crate::config::DEFAULT_PATH;

#[derive(clap::Args)]
pub struct Args {
    /// The types to profile, and the receivers. SIGHUP reads it again
    #[arg(long, value_name = "FILE", default_value = DEFAULT_PATH)]
    config: PathBuf,
    /// Only check the configuration
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    naming: Naming,
}

pub fn run(Args { config, check, naming }: Args) -> Result<ExitCode> {
    if check {
        println!("{} is valid: {}", config.display(), Checked::load(&config)?.summary());
    } else {
        agent::run(&config, naming.add_to(Default::default()))?;
    }
    Ok(ExitCode::SUCCESS)
}
