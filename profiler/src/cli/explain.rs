//! `phaseprof explain`

use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail};

use super::explain_code;
use super::naming::Naming;
use crate::config::{Config, DEFAULT_CONTROL_SOCKET, DEFAULT_PATH};
use crate::control::{Request, Socket};
use crate::host::{Host as _, Linux, Survey, proc_fs};
use crate::labels::Identity;
use crate::labels::selection::{Defaults, Fallback, Selector};
use crate::model::ImageId;
use crate::processes::Image;

/// PIDs are reused, so a chain of parents that is read over time can loop.
const MAX_ANCESTORS: usize = 256;

#[derive(clap::Args)]
pub struct Args {
    /// The process
    pid: u32,
    /// Judge by this file, and do not ask the agent. Tags and pods are known only to the agent
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    socket: Socket,
    #[command(flatten)]
    naming: Naming,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    std::io::stdout().write_all(explain_type(args)?.as_bytes())?;
    let code = explain_code::explain(args.pid, args.naming.clone().add_to(Default::default()));
    std::io::stdout().write_all(code.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn explain_type(Args { pid, config, socket, .. }: &Args) -> Result<String> {
    let has_agent = socket.path != Path::new(DEFAULT_CONTROL_SOCKET) || socket.path.exists();
    let installed = Path::new(DEFAULT_PATH);
    let selector = match config {
        Some(path) => Selector::for_agent(&Config::load(path)?),
        None if has_agent => return socket.ask(&Request::Explain { pid: *pid }),
        None if installed.exists() => {
            log::info!("no agent runs, so this is by {DEFAULT_PATH}");
            Selector::for_agent(&Config::load(installed)?)
        }
        None => {
            log::info!("there is no agent and no --config, so this is what `record` would do");
            let defaults = Defaults::new(crate::config::DEFAULT_FREQUENCY, true);
            Selector::new(None, Fallback::ExecutableName, defaults)
        }
    };
    judge(*pid, selector)
}

/// Decides as an agent that started now would: ancestors first.
fn judge(pid: u32, mut selector: Selector) -> Result<String> {
    let stat = proc_fs::stat(pid).with_context(|| format!("there is no process {pid}"))?;
    let process = proc_fs::TaskStatus::of(pid, pid).and_then(|status| status.process());
    if let Some(process) = process.filter(|process| *process != pid) {
        bail!("{pid} is a thread: run `phaseprof explain {process}` for its process");
    }
    let parents = std::iter::successors(Some(stat.parent), |pid| Some(proc_fs::stat(*pid)?.parent));
    let mut parent = None;
    for ancestor in parents.take(MAX_ANCESTORS).collect::<Vec<_>>().into_iter().rev() {
        parent = read(ancestor, parent.as_ref(), &mut selector);
    }
    let (image, identity) = read(pid, parent.as_ref(), &mut selector).with_context(|| {
        let remedy = if rustix::process::geteuid().is_root() { "" } else { "; or try sudo" };
        format!("cannot read process {pid}: it has exited, or is a kernel thread{remedy}")
    })?;
    Ok(selector.explain(&identity.claims, &image.facts).to_string())
}

fn read(
    pid: u32,
    parent: Option<&(Image, Identity)>,
    selector: &mut Selector,
) -> Option<(Image, Identity)> {
    let Survey { facts, environment, region, .. } =
        Linux::default().survey(pid).filter(|it| !it.stat.is_kernel_thread)?;
    let (mut image, mut identity) = (Image::new(ImageId(0), pid, 0, facts), Identity::default());
    if let Some((parent, parents_identity)) = parent {
        image.descend_from(parent);
        identity.claims.inherited = parents_identity.bequest();
    }
    image.environment = environment;
    identity.claims.environment = image.own_environment();
    identity.claims.declared = region.and_then(|(_, region)| region.process_type()).map(Into::into);
    identity.claims.variables = Linux::default().variables(pid).map(Into::into);
    identity.decide(&image, selector);
    Some((image, identity))
}
