//! Loads the kernel programs. All that they own is held by descriptors, so it ends with the process.

use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};

use anyhow::{Context as _, Result};
use aya::Ebpf;
use aya::maps::{Map, MapError};
use aya::programs::{BtfTracePoint, PerfEvent, Program, ProgramError};
use profiler_common::memory::{MAX_BLOCKS, PLACES, SIEVE_SLOTS, THREAD_SLOTS};
use profiler_common::settings::Settings;

use super::arch::PROGRAMS;
use super::btf::with_kernel_types;
use super::features::{Feature, Features};
use super::{loader, locked_memory, object, refusal, requirements, settings, syscall};

const TRACEPOINTS: [(&str, &str); 4] = [
    ("on_exit", "sched_process_exit"),
    ("on_rename", "task_rename"),
    ("on_exec", "sched_process_exec"),
    ("on_fork", "sched_process_fork"),
];

const MONITORS_MAPS: [&str; 3] = ["THREADS", "WAITS", "WATCHES"];
/// That wait at once.
const MOST_GOROUTINES: u32 = 1 << 17;
const MEMORY_ENTRIES: [(&str, u32); 7] = [
    ("BLOCKS", MAX_BLOCKS),
    ("PAGES_COUNTED", SIEVE_SLOTS),
    ("PAGES_DROPPED", SIEVE_SLOTS),
    ("MEMORY_PLACES", PLACES),
    ("LATEST_PAGES", THREAD_SLOTS),
    ("FILE_PLACES", THREAD_SLOTS),
    ("HEAP_CALLS", THREAD_SLOTS),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Unwind {
    /// Walk in the kernel by unwind tables, and finish from a copy of the stack where that fails
    #[default]
    Auto,
    /// Always copy the stack, and walk it in the agent
    Copy,
    /// Follow frame pointers; tables only tell the outermost frame
    Fp,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub follow_all: bool,
    pub runtimes: bool,
    pub tasks: bool,
    pub memory: bool,
    /// Whether the scheduler's programs may be needed.
    pub monitors: bool,
    /// The share of one CPU that a process may lose to probes on its allocator.
    pub heap_budget: f64,
    pub unwind: Unwind,
    /// A power of two, and at least a page.
    pub ring_bytes: u32,
    pub table_pages: u32,
}

impl Options {
    /// For a trial, in which no process is followed.
    pub const SMALLEST: Self = Self {
        follow_all: false,
        runtimes: true,
        tasks: false,
        memory: false,
        monitors: true,
        heap_budget: 1.0,
        unwind: Unwind::Auto,
        ring_bytes: 4096,
        table_pages: 1,
    };
}

/// A type of `profiler-common` as a map's value.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Shared<T>(pub T);

// SAFETY: `bytemuck::Pod` promises that the type has no padding, and is valid with any bits.
unsafe impl<T: bytemuck::Pod> aya::Pod for Shared<T> {}

pub struct Programs {
    ebpf: Ebpf,
    logger: aya_log::EbpfLogger<&'static dyn log::Log>,
    features: Features,
    missed_runs: u64,
}

impl Programs {
    /// Loads the programs that are always needed, and attaches those that follow processes.
    pub fn load(options: &Options) -> Result<Self> {
        Self::load_with(options, |_| {})
    }

    fn load_with(options: &Options, adjust: impl FnOnce(&mut Settings)) -> Result<Self> {
        requirements::check_all()?;
        let features = locked_memory::unlimited(Features::probe)?;
        let (mut settings, btf) = with_kernel_types(|kernel| {
            let btf = kernel.for_attaching(&TRACEPOINTS.map(|(_, tracepoint)| tracepoint))?;
            Ok((settings::for_kernel(kernel, features, options)?, btf))
        })?;
        let cpus = aya::util::nr_cpus().map_err(|(_, error)| error)? as u32;
        settings.second_rooms = if options.tasks || options.memory { cpus } else { 0 };
        adjust(&mut settings);
        let settings = Shared(settings);

        let mut loader = loader::without_kernel_types().context("cannot start a thread")?;
        loader
            .override_global("SETTINGS", &settings, true)
            .map_max_entries("EVENTS", settings.0.ring_bytes)
            .map_max_entries("TABLE_PAGES", options.table_pages)
            .map_max_entries("GOROUTINES", if options.tasks { MOST_GOROUTINES } else { 1 })
            .map_max_entries("SAMPLE_SCRATCH", cpus + settings.0.second_rooms);
        for (map, entries) in MEMORY_ENTRIES.into_iter().filter(|_| options.memory) {
            loader.map_max_entries(map, entries);
        }
        let mut patched = None;
        if !features.has(Feature::MapsOnDemand) {
            patched = Some(object::with_preallocated_maps(PROGRAMS)?);
            for (map, entries) in object::PREALLOCATED_ENTRIES {
                loader.map_max_entries(map, entries);
            }
        }
        for map in MONITORS_MAPS.into_iter().filter(|_| !options.monitors) {
            loader.map_max_entries(map, 1);
        }
        if !options.runtimes {
            loader.map_max_entries("SEEN", 1);
        }
        let loaded =
            locked_memory::unlimited(|| loader.load(patched.as_deref().unwrap_or(PROGRAMS)));
        let mut ebpf = loaded.context(refusal::FORBIDDEN)?;
        let logger = aya_log::EbpfLogger::init(&mut ebpf)?;
        let mut programs = Self { ebpf, logger, features, missed_runs: 0 };
        programs.verify("on_timer", PerfEvent::load)?;
        for (name, tracepoint) in TRACEPOINTS {
            programs.attach_to_tracepoint(name, tracepoint, &btf)?;
        }
        Ok(programs)
    }

    pub fn features(&self) -> Features {
        self.features
    }

    /// `btf` is from [`super::btf::Btf::for_attaching`]. After a failure the program is not loaded.
    pub fn attach_to_tracepoint(
        &mut self,
        name: &str,
        tracepoint: &str,
        btf: &aya::Btf,
    ) -> Result<()> {
        self.verify(name, |program: &mut BtfTracePoint| program.load(tracepoint, btf))?;
        let program = self.program::<BtfTracePoint>(name)?;
        if let Err(error) = program.attach() {
            program.unload()?;
            return Err(error).with_context(|| format!("cannot attach to {tracepoint}"));
        }
        Ok(())
    }

    /// Every program goes to the kernel this way.
    pub(super) fn verify<P>(
        &mut self,
        name: &str,
        load: impl FnOnce(&mut P) -> Result<(), ProgramError>,
    ) -> Result<()>
    where
        for<'a> &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
    {
        let program = self.program(name)?;
        locked_memory::unlimited(|| load(program)).map_err(|error| refusal::explain(name, error))
    }

    pub fn program<P>(&mut self, name: &str) -> Result<&mut P>
    where
        for<'a> &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
    {
        let program = self.ebpf.program_mut(name).with_context(|| format!("no program {name}"))?;
        Ok(program.try_into()?)
    }

    pub fn take_map<M: TryFrom<Map, Error = MapError>>(&mut self, name: &str) -> Result<M> {
        Ok(self.ebpf.take_map(name).with_context(|| format!("no map {name}"))?.try_into()?)
    }

    pub(super) fn timer_program(&mut self) -> Result<OwnedFd> {
        Ok(self.program::<PerfEvent>("on_timer")?.fd()?.as_fd().try_clone_to_owned()?)
    }

    /// How many forks, execs, exits and announcements the kernel has run no program for, since the
    /// last call.
    pub fn take_missed_runs(&mut self) -> u64 {
        let programs =
            TRACEPOINTS.iter().filter_map(|(name, _)| self.ebpf.program(name)?.fd().ok());
        let missed = programs.map(|program| recursion_misses(program.as_fd())).sum::<u64>();
        missed.saturating_sub(std::mem::replace(&mut self.missed_runs, missed))
    }

    /// Passes on what the programs have logged.
    pub fn flush_log(&mut self) {
        self.logger.flush();
    }
}

/// aya has no accessor for this member of `bpf_prog_info`. Kernels that lack it skip no run.
fn recursion_misses(program: BorrowedFd) -> u64 {
    let mut up_to_it = [0u64; 27];
    // SAFETY: the lengths of its arrays are 0.
    let _ = unsafe { syscall::read_program_info(program, &mut up_to_it) };
    up_to_it[26]
}

#[cfg(test)]
mod tests {
    use profiler_common::settings::Field;

    use super::*;

    #[test]
    fn a_refusal_shows_the_verdict_and_the_release_and_keeps_the_log() {
        let options = Options::SMALLEST;
        let beyond_the_task = |it: &mut Settings| it.offsets[Field::TaskTid as usize] = 30_000;
        let message =
            format!("{:#}", Programs::load_with(&options, beyond_the_task).err().unwrap());
        let (verdict, advice) = message.split_once('\n').unwrap();
        let path = advice.rsplit(' ').next().unwrap();
        let log = std::fs::read_to_string(path).unwrap();
        std::fs::remove_file(path).unwrap();

        let release = rustix::system::uname().release().to_string_lossy().into_owned();
        assert!(verdict.contains(&release) && verdict.contains("on_timer"), "{message}");
        assert!(verdict.contains("access beyond struct task_struct at off 30000"), "{message}");
        assert!(advice.contains("a bug in phaseprof") && message.len() < 400, "{message}");
        assert!(log.contains("\n0: ") && log.contains("access beyond struct"), "{log}");
    }
}
