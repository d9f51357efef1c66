//! Sets the uprobes by which one process's goroutines tell of their waits.

use std::fs::File;
use std::num::NonZeroU32;
use std::os::fd::AsRawFd as _;

use anyhow::{Context as _, Result};
use aya::programs::uprobe::{UProbeLink, UProbeScope};
use aya::programs::{ProbeKind, UProbe};

use super::function_probe::load_uprobe;
use super::programs::Programs;

/// What a goroutine does at a place in Go's runtime.
#[derive(Clone, Copy, Debug)]
pub enum GoEvent {
    WaitsForLock,
    Polls,
    Sleeps,
    EndsWait,
    GoesOn,
}

/// In the order of [`GoEvent`].
const PROGRAMS: [&str; 5] =
    ["on_go_lock", "on_go_poll", "on_go_sleep", "on_go_ready", "on_go_resume"];

pub struct GoroutineProbes(Vec<UProbe>);

/// The probes last as long as this.
pub struct Probes(pub(super) Vec<UProbeLink>);

impl GoroutineProbes {
    pub fn load(programs: &mut Programs) -> Result<Self> {
        PROGRAMS
            .iter()
            .map(|name| load_uprobe(programs, name, ProbeKind::Entry))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// `places` are offsets in the file. Other processes that run it are not stopped.
    pub fn attach(
        &mut self,
        pid: NonZeroU32,
        file: &File,
        places: &[(GoEvent, u64)],
    ) -> Result<Probes> {
        let (path, mut probes) =
            (format!("/proc/self/fd/{}", file.as_raw_fd()), Probes(Vec::new()));
        for &(event, offset) in places {
            let program = &mut self.0[event as usize];
            let link = program.attach(offset, &path, UProbeScope::OneProcess(pid));
            probes.0.push(program.take_link(link.context("the kernel refused a uprobe")?)?);
        }
        Ok(probes)
    }
}

impl Drop for Probes {
    /// The kernel takes tens of milliseconds to remove each.
    fn drop(&mut self) {
        for link in self.0.drain(..) {
            let _ = std::thread::Builder::new().spawn(move || drop(link));
        }
    }
}
