//! `phaseprof tag` and `phaseprof untag`

use std::process::ExitCode;

use anyhow::Result;

use crate::control::{Request, Socket};

#[derive(clap::Args)]
pub struct TagArgs {
    #[command(flatten)]
    target: Target,
    /// A type that the agent's configuration lists
    #[arg(value_name = "TYPE")]
    name: String,
}

#[derive(clap::Args)]
pub struct Target {
    /// The process, as the agent's PID namespace numbers it
    pid: u32,
    #[command(flatten)]
    socket: Socket,
}

pub fn tag(TagArgs { target, name }: &TagArgs) -> Result<ExitCode> {
    target.socket.ask::<()>(&Request::Tag { pid: target.pid, name: name.clone() })?;
    Ok(ExitCode::SUCCESS)
}

pub fn untag(target: &Target) -> Result<ExitCode> {
    target.socket.ask::<()>(&Request::Untag { pid: target.pid })?;
    Ok(ExitCode::SUCCESS)
}
