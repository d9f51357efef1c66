//! Attaches the programs that follow anonymous pages, and keeps the kernel's table of blocks short.

use std::io;
use std::os::fd::{AsFd as _, OwnedFd};

use anyhow::{Context as _, Result, ensure};
use aya::maps::{HashMap, MapData};
use aya::programs::PerfEvent;
use perf_event_open_sys::bindings as perf;
use profiler_common::memory::{BlockKey, Released};

use super::btf::with_kernel_types;
use super::programs::{Programs, Shared};
use super::syscall::read_all;
use super::timers::{open_event, start_event};

/// Ends come first, so that none is missed.
const TRACEPOINTS: [(&str, &str); 2] =
    [("on_page_freed", "mm_page_free"), ("on_page_taken", "mm_page_alloc")];

pub struct PageHooks {
    program: OwnedFd,
    faults: Vec<OwnedFd>,
}

impl PageHooks {
    pub fn attach(programs: &mut Programs) -> Result<Self> {
        let btf = with_kernel_types(|kernel| {
            ensure!(
                kernel.offset_of("page", "mapping").is_some(),
                "this kernel's pages are not known"
            );
            kernel.for_attaching(&TRACEPOINTS.map(|(_, tracepoint)| tracepoint))
        })?;
        programs.verify("on_fault", PerfEvent::load)?;
        let program =
            programs.program::<PerfEvent>("on_fault")?.fd()?.as_fd().try_clone_to_owned()?;
        for (name, tracepoint) in TRACEPOINTS {
            programs.attach_to_tracepoint(name, tracepoint, &btf)?;
        }
        let mut hooks = Self { program, faults: Vec::new() };
        hooks.cover_cpus()?;
        Ok(hooks)
    }

    /// Call it again when a CPU has come online.
    pub fn cover_cpus(&mut self) -> Result<()> {
        let online = aya::util::online_cpus().map_err(|(_, error)| error)?;
        let opened = online.into_iter().map(|cpu| self.watch_faults(cpu));
        let is_offline = |it: &io::Result<_>| {
            it.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::ENODEV))
        };
        let opened = opened.filter(|it| !is_offline(it)).collect::<Result<_, _>>();
        self.faults = opened.context("cannot open a perf event for page faults")?;
        Ok(())
    }

    /// The kernel counts a minor fault when it has been handled, so the page is mapped by then.
    fn watch_faults(&self, cpu: u32) -> io::Result<OwnedFd> {
        let mut attributes = perf::perf_event_attr {
            config: perf::PERF_COUNT_SW_PAGE_FAULTS_MIN.into(),
            ..Default::default()
        };
        let event = open_event(&mut attributes, cpu, 1)?;
        start_event(event.as_fd(), self.program.as_fd()).map(|()| event)
    }
}

pub struct Blocks(HashMap<MapData, Shared<BlockKey>, Shared<Released>>);

impl Blocks {
    pub fn take(programs: &mut Programs) -> Result<Self> {
        programs.take_map("BLOCKS").map(Self)
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&Released) -> bool) {
        for (key, _) in read_all(&self.0).into_iter().filter(|(_, block)| !is_wanted(block)) {
            let _ = self.0.remove(&Shared(key));
        }
    }
}
