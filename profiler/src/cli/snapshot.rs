//! `phaseprof snapshot`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::output;
use crate::control::snapshot::{self, Extent};
use crate::control::{Request, Socket};

#[derive(clap::Args)]
pub struct Args {
    /// How far to look back
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = super::duration)]
    last: Duration,
    /// Where to write; `-` is the standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    socket: Socket,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut written = None;
    output::write_recording(&args.output, |out| {
        let mut answers = args.socket.send(&Request::Snapshot { last: args.last })?;
        written = Some(snapshot::receive(&mut answers, out)?);
        Ok(())
    })?;
    if let Some(Extent { length, samples, markers }) = written {
        let seconds = length.as_secs_f64();
        log::info!("wrote {samples} samples and {markers} markers of the last {seconds:.1} s");
        if length < args.last {
            log::info!(
                "the agent has no more: it is younger, or needs more `snapshot_age` or `snapshot_memory`"
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}
