//! `phaseprof status`

use std::io::Write as _;
use std::process::ExitCode;

use anyhow::Result;

use crate::agent::Status;
use crate::control::{Request, Socket};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    socket: Socket,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let status: Status = args.socket.ask(&Request::Status)?;
    let text = match args.format {
        Format::Text => status.to_string(),
        Format::Json => serde_json::to_string_pretty(&status)? + "\n",
    };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
