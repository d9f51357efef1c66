//! What this kernel can do beyond Linux 5.10. Vendors backport, so it is asked, and its version is not.

use std::io;
use std::os::fd::AsRawFd as _;

use anyhow::{Context as _, Result, ensure};
use aya::programs::{ProgramError, ProgramType};
use aya::sys::{BpfHelper, is_helper_supported};
use perf_event_open_sys::bindings as perf;

use super::refusal::FORBIDDEN;
use super::syscall::{self, Command};

/// Names features, with commas between them, that are not to be used though the kernel has them.
const WITHOUT: &str = "PHASEPROF_WITHOUT";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// `bpf_get_current_task_btf` and `bpf_task_pt_regs`, from Linux 5.15.
    TypedTasks,
    /// From Linux 5.15.
    AttachCookies,
    /// `PERF_FORMAT_LOST`, from Linux 6.0.
    LostCounts,
    /// Hash maps that take memory as they fill, in a timer's program. From Linux 6.1.
    MapsOnDemand,
    /// `bpf_snprintf`, from Linux 5.13.
    SymbolLookup,
}

impl Feature {
    pub const ALL: [Self; 5] = [
        Self::TypedTasks,
        Self::AttachCookies,
        Self::LostCounts,
        Self::MapsOnDemand,
        Self::SymbolLookup,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::TypedTasks => "typed_tasks",
            Self::AttachCookies => "attach_cookies",
            Self::LostCounts => "lost_counts",
            Self::MapsOnDemand => "maps_on_demand",
            Self::SymbolLookup => "symbol_lookup",
        }
    }

    /// What is done in its place, and what that costs.
    pub fn fallback(self) -> &'static str {
        match self {
            Self::TypedTasks => {
                "tasks are read through calls, of which a sample or a counted switch makes 10 to 20 more"
            }
            Self::AttachCookies => {
                "a uprobe is told by its path, which takes 5 more calls at each hit"
            }
            Self::LostCounts => {
                "a full buffer of mapping records counts as one lost record, until its CPU next writes one"
            }
            Self::MapsOnDemand => {
                "maps take 27 MiB of kernel memory from the start, and hold 8,192 processes that have \
                 a type and 16,384 monitored threads"
            }
            Self::SymbolLookup => {
                "all of /proc/kallsyms is read and kept, which takes about 5 MiB, and 0.1 s at the start"
            }
        }
    }

    fn is_in_kernel(self) -> Result<bool> {
        Ok(match self {
            Self::TypedTasks => has_helper(BpfHelper::BPF_FUNC_task_pt_regs)?,
            Self::AttachCookies => has_helper(BpfHelper::BPF_FUNC_get_attach_cookie)?,
            Self::LostCounts => counts_lost_records(),
            Self::MapsOnDemand => allocates_in_timers()?,
            Self::SymbolLookup => has_helper(BpfHelper::BPF_FUNC_snprintf)?,
        })
    }
}

/// Those that are used.
#[derive(Clone, Copy, Debug)]
pub struct Features([bool; Feature::ALL.len()]);

impl Features {
    pub(super) fn probe() -> Result<Self> {
        let unwanted = parse(&std::env::var_os(WITHOUT).unwrap_or_default().to_string_lossy())?;
        check_essentials()?;
        let mut used = [false; _];
        for feature in Feature::ALL.into_iter().filter(|it| !unwanted.contains(it)) {
            used[feature as usize] = feature.is_in_kernel().context(FORBIDDEN)?;
        }
        Ok(Self(used))
    }

    pub fn has(self, feature: Feature) -> bool {
        self.0[feature as usize]
    }
}

fn parse(names: &str) -> Result<Vec<Feature>> {
    let feature = |name: &str| {
        Feature::ALL.into_iter().find(|it| it.name() == name).with_context(|| {
            let all = Feature::ALL.map(Feature::name).join(", ");
            format!("{WITHOUT} names {name:?}, which is no feature: choose from {all}")
        })
    };
    names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(feature).collect()
}

fn check_essentials() -> Result<()> {
    ensure!(
        has_helper(BpfHelper::BPF_FUNC_ringbuf_query).context(FORBIDDEN)?,
        "this kernel has no BPF ring buffers for perf events: boot Linux 5.10 or later, built with \
         CONFIG_BPF_EVENTS=y"
    );
    ensure!(
        has_helper(BpfHelper::BPF_FUNC_probe_read_kernel).context(FORBIDDEN)?,
        "this kernel does not let BPF read its memory: boot it without `lockdown=confidentiality`"
    );
    Ok(())
}

fn has_helper(helper: BpfHelper) -> Result<bool, ProgramError> {
    is_helper_supported(ProgramType::PerfEvent, helper)
}

/// The kernel checks the format before it looks for the process, so no event has to be opened.
fn counts_lost_records() -> bool {
    let mut attributes = perf::perf_event_attr {
        size: size_of::<perf::perf_event_attr>() as u32,
        read_format: perf::PERF_FORMAT_LOST.into(),
        ..Default::default()
    };
    // SAFETY: the attributes are valid. No process has this id, so no descriptor comes back.
    unsafe { perf_event_open_sys::perf_event_open(&mut attributes, i32::MAX, -1, -1, 0) };
    io::Error::last_os_error().raw_os_error() != Some(libc::EINVAL)
}

/// Loads a timer's program that only names such a map.
fn allocates_in_timers() -> io::Result<bool> {
    const HASH: u32 = 1;
    const PERF_EVENT: u32 = 7;
    // The sizes of a key and of a value, the number of entries, and the flags.
    let mut map = [HASH, 4, 4, 1, super::object::ON_DEMAND];
    // SAFETY: these are the command's first attributes.
    let map = unsafe { syscall::open(Command::MapCreate, &mut map) }?;
    // r1 = the map (in two words); r0 = 0; exit
    let code = [0x1118 | (map.as_raw_fd() as u64) << 32, 0, 0xb7, 0x95];
    #[repr(C)]
    struct Attributes(u32, u32, *const u64, *const libc::c_char);
    let mut program = Attributes(PERF_EVENT, code.len() as u32, code.as_ptr(), c"GPL".as_ptr());
    // SAFETY: as above, and the code and the licence outlive the call.
    match unsafe { syscall::open(Command::ProgramLoad, &mut program) } {
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(false),
        loaded => loaded.map(|_| true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistaken_name_lists_the_features() {
        assert_eq!(parse("").unwrap(), []);
        assert_eq!(
            parse("lost_counts, typed_tasks,").unwrap(),
            [Feature::LostCounts, Feature::TypedTasks]
        );
        let error = parse("cookies").unwrap_err().to_string();
        assert!(error.contains(r#""cookies""#) && error.contains("attach_cookies"), "{error}");
    }
}
