//! Sets the uprobes by which one process's allocator tells of its calls.

use std::fs::File;
use std::num::NonZeroU32;
use std::os::fd::AsRawFd as _;

use anyhow::{Context as _, Result};
use aya::maps::{Array, MapData};
use aya::programs::uprobe::{UProbeAttachPoint, UProbeScope};
use aya::programs::{ProbeKind, UProbe};
use profiler_common::uprobe::path_len_of;

use super::features::Feature;
use super::function_probe::load_uprobe;
use super::goroutine_probes::Probes;
use super::programs::Programs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllocatorEvent {
    /// One of [`profiler_common::memory::call`].
    Call(u32),
    /// The return from the function that is entered here.
    Return,
}

pub struct AllocatorProbes {
    calls: UProbe,
    returns: UProbe,
    has_cookies: bool,
    periods: Array<MapData, u64>,
}

impl AllocatorProbes {
    pub fn load(programs: &mut Programs) -> Result<Self> {
        Ok(Self {
            calls: load_uprobe(programs, "on_allocator", ProbeKind::Entry)?,
            returns: load_uprobe(programs, "on_allocated", ProbeKind::Return)?,
            has_cookies: programs.features().has(Feature::AttachCookies),
            periods: programs.take_map("HEAP_PERIODS")?,
        })
    }

    /// The number by which probes know the period of an allocator's own sampler. `None` if all are taken.
    pub fn number_of(&mut self, period: u64) -> Option<u32> {
        let number =
            self.periods.iter().position(|it| it.is_ok_and(|it| it == period || it == 0))? as u32;
        self.periods.set(number, period, 0).ok().map(|()| number)
    }

    /// `places` are offsets in the file. The probes stay through an exec, and stop no other process.
    pub fn attach(
        &mut self,
        pid: NonZeroU32,
        file: &File,
        places: &[(AllocatorEvent, u64)],
    ) -> Result<Probes> {
        let mut probes = Probes(Vec::new());
        for &(event, offset) in places {
            let (program, number) = match event {
                AllocatorEvent::Call(number) => (&mut self.calls, number),
                AllocatorEvent::Return => (&mut self.returns, 0),
            };
            let path = format!("/proc/self/fd/{}", file.as_raw_fd());
            let path = format!("{path:/>0$}", path_len_of(number as usize));
            let cookie = self.has_cookies.then_some(number.into());
            let place = UProbeAttachPoint { location: offset.into(), cookie };
            let link = program.attach(place, path, UProbeScope::OneProcess(pid));
            probes.0.push(program.take_link(link.context("the kernel refused a uprobe")?)?);
        }
        Ok(probes)
    }
}
