//! The options that choose processes and give them types.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use super::Usage;
use crate::config::{Config, MAX_NAME_BYTES};
use crate::host::proc_fs;
use crate::labels::selection::{Defaults, Fallback, Selector};
use crate::session::{Options, Targets};

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Targets")]
pub struct TargetArgs {
    /// Running processes, with their descendants
    #[arg(short, long = "pid", value_name = "PID,…", value_delimiter = ',', conflicts_with_all = ["all", "command"])]
    pub pids: Vec<u32>,
    /// Every process. With a command, for as long as that runs
    #[arg(short, long)]
    pub all: bool,
    /// The type of a target that gets no other [default: its program's name, unless there is a --config]
    #[arg(long = "type", value_name = "NAME")]
    pub process_type: Option<String>,
    /// Take the types, their rules and their policies from this file
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Go on after the command has ended, until its descendants have too
    #[arg(long, requires = "command", conflicts_with = "all")]
    pub wait_descendants: bool,
    /// Under sudo, run the command as root and not as the calling user
    #[arg(long, requires = "command")]
    pub as_root: bool,
    /// A command to start
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

impl TargetArgs {
    pub fn is_empty(&self) -> bool {
        !self.all && self.pids.is_empty() && self.command.is_empty()
    }

    pub fn targets(&self) -> Result<Targets, Usage> {
        if self.is_empty() {
            return Err(Usage("choose the processes: `-- CMD…` starts one, `-p PID` takes a running one, `-a` takes all".into()));
        }
        for &pid in &self.pids {
            match proc_fs::TaskStatus::of(pid, pid).and_then(|status| status.process()) {
                Some(process) if process == pid => {}
                Some(process) => {
                    return Err(Usage(format!(
                        "{pid} is a thread: give its process, with `-p {process}`"
                    )));
                }
                None => {
                    return Err(Usage(format!(
                        "there is no process {pid}: find its id with `pgrep -a NAME`"
                    )));
                }
            }
        }
        Ok(match (self.all, &self.pids[..]) {
            (true, _) => Targets::All,
            (false, []) => Targets::Children,
            (false, pids) => Targets::Processes(pids.to_vec()),
        })
    }

    pub fn load_config(&self) -> Result<Option<Config>, Usage> {
        self.config.as_deref().map(Config::load).transpose()
    }

    /// Of a session with these targets.
    pub fn options(
        &self,
        config: Option<&Config>,
        defaults: Defaults,
        attributes: &[(String, String)],
    ) -> Result<Options, Usage> {
        let fallback = match (&self.process_type, config) {
            (Some(name), _) if name.is_empty() || name.len() > MAX_NAME_BYTES => {
                return Err(Usage(format!("--type needs a name of 1 to {MAX_NAME_BYTES} bytes")));
            }
            (Some(name), _) => Fallback::Named(name.as_str().into()),
            (None, Some(_)) => Fallback::None,
            (None, None) => Fallback::ExecutableName,
        };
        let selector = Selector::with_attributes(config, fallback, defaults, attributes);
        let kubernetes = config.and_then(|config| config.kubernetes.clone());
        Ok(Options { kubernetes, ..Options::new(self.targets()?, selector) })
    }
}
