//! Loads the kernel programs. All that they own is held by descriptors, so it ends with the process.

use std::os::fd::{AsFd as _, AsRawFd as _, BorrowedFd, OwnedFd};
use std::thread;

use anyhow::{Context as _, Result, anyhow};
use aya::maps::{Map, MapError};
use aya::programs::{BtfTracePoint, PerfEvent, Program, ProgramError};
use aya::{Ebpf, EbpfLoader};
use profiler_common::settings::{FIELDS, Settings, unwind_mode};

use super::btf::{Btf, with_kernel_types};
use super::requirements;
use super::x86_64::PROGRAMS;

const TRACEPOINTS: [(&str, &str); 4] = [
    ("on_exit", "sched_process_exit"),
    ("on_rename", "task_rename"),
    ("on_exec", "sched_process_exec"),
    ("on_fork", "sched_process_fork"),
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
    pub unwind: Unwind,
    /// A power of two, and at least a page.
    pub ring_bytes: u32,
    pub table_pages: u32,
}

/// A type of `profiler-common` as a map's value.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Shared<T>(pub T);

// SAFETY: it only wraps types that are `repr(C)`, made of integers, and free of padding.
unsafe impl<T: Copy + 'static> aya::Pod for Shared<T> {}

pub struct Programs {
    ebpf: Ebpf,
    logger: aya_log::EbpfLogger<&'static dyn log::Log>,
    missed_runs: u64,
}

impl Programs {
    /// Loads every program, and attaches those that follow processes.
    pub fn load(options: &Options) -> Result<Self> {
        requirements::check_all()?;
        let (loader, read) = thread::scope(|scope| {
            // aya parses all the kernel's types, which takes as long as finding ours, and is of no use.
            let new_loader = || {
                let mut loader = EbpfLoader::new();
                loader.btf(None);
                loader
            };
            let loader = thread::Builder::new().spawn_scoped(scope, new_loader);
            let read = with_kernel_types(|kernel| {
                let tracepoints = TRACEPOINTS.map(|(_, tracepoint)| tracepoint);
                Ok((Shared(settings(options, kernel)?), kernel.for_attaching(&tracepoints)?))
            });
            (loader.ok().and_then(|it| it.join().ok()), read)
        });
        let (settings, btf) = read?;

        let cpus = aya::util::nr_cpus().map_err(|(_, error)| error)?;
        let mut ebpf = loader
            .context("cannot start a thread")?
            .override_global("SETTINGS", &settings, true)
            .map_max_entries("EVENTS", options.ring_bytes)
            .map_max_entries("TABLE_PAGES", options.table_pages)
            .map_max_entries("SAMPLE_SCRATCH", cpus as u32)
            .load(PROGRAMS)
            .context(REFUSED)?;
        let logger = aya_log::EbpfLogger::init(&mut ebpf)?;
        let mut programs = Self { ebpf, logger, missed_runs: 0 };
        programs.program::<PerfEvent>("on_timer")?.load().map_err(refusal)?;
        for (name, tracepoint) in TRACEPOINTS {
            let program = programs.program::<BtfTracePoint>(name)?;
            program.load(tracepoint, &btf).map_err(refusal)?;
            program.attach().with_context(|| format!("cannot attach to {tracepoint}"))?;
        }
        Ok(programs)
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

/// aya has no accessor for this member of `bpf_prog_info`.
fn recursion_misses(program: BorrowedFd) -> u64 {
    const BPF_OBJ_GET_INFO_BY_FD: libc::c_int = 15;
    #[repr(C)]
    struct Request {
        program: i32,
        len: u32,
        info: *mut u64,
    }
    let mut up_to_it = [0u64; 27];
    let (program, len) = (program.as_raw_fd(), size_of_val(&up_to_it) as u32);
    let mut request = Request { program, len, info: up_to_it.as_mut_ptr() };
    // SAFETY: the kernel writes at most `len` bytes, and follows no pointer that is zero.
    unsafe {
        libc::syscall(libc::SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &raw mut request, size_of::<Request>())
    };
    up_to_it[26]
}

const REFUSED: &str = "the kernel refused the BPF programs (they need CONFIG_BPF_SYSCALL and \
                       CONFIG_BPF_EVENTS, and no lockdown or security policy that forbids them)";

/// The verifier's log runs to megabytes, and its verdict is at the end.
fn refusal(error: ProgramError) -> anyhow::Error {
    let ProgramError::LoadError { io_error, verifier_log } = error else {
        return anyhow!(error).context(REFUSED);
    };
    let log = verifier_log.to_string();
    let lines: Vec<&str> = log.lines().collect();
    anyhow!("{io_error}\n{}", lines[lines.len().saturating_sub(8)..].join("\n")).context(REFUSED)
}

fn settings(options: &Options, btf: &Btf) -> Result<Settings> {
    let mut offsets = [0; FIELDS.len()];
    for (offset, (owner, member)) in offsets.iter_mut().zip(FIELDS) {
        *offset = btf.offset_of(owner, member).with_context(|| {
            format!("this kernel's {owner} has no {member}: a later phaseprof may know it")
        })?;
    }
    Ok(Settings {
        offsets,
        pid_namespace: requirements::pid_namespace(),
        follow_all: options.follow_all.into(),
        unwind: if options.unwind == Unwind::Copy { unwind_mode::COPY } else { unwind_mode::AUTO },
        ring_bytes: options.ring_bytes,
    })
}
