//! Sets the uprobes' program on a function, so that it can tell which probe was hit.

use std::fs::File;
use std::os::fd::AsRawFd as _;

use anyhow::{Context as _, Result};
use aya::maps::{Array, MapData};
use aya::programs::uprobe::{UProbeAttachPoint, UProbeLink, UProbeScope};
use aya::programs::{ProbeKind, UProbe};
use profiler_common::uprobe::{Cookie, path_len_of};

use super::features::Feature;
use super::programs::{Programs, Shared};

const PROGRAM: &str = "on_function";

pub struct FunctionProbe {
    program: UProbe,
    /// Only where the kernel keeps no cookies itself.
    cookies: Option<Array<MapData, Shared<Cookie>>>,
}

/// Gives a handle that another thread can keep.
pub(super) fn load_uprobe(
    programs: &mut Programs,
    name: &'static str,
    kind: ProbeKind,
) -> Result<UProbe> {
    if programs.program::<UProbe>(name)?.fd().is_err() {
        programs.verify(name, UProbe::load)?;
    }
    let info = programs.program::<UProbe>(name)?.info()?;
    // SAFETY: the program is a uprobe, and not a kprobe.
    let program = unsafe { UProbe::from_program_info(info, name.into(), kind) };
    program.context("uprobes need CAP_SYS_ADMIN")
}

impl FunctionProbe {
    pub fn load(programs: &mut Programs) -> Result<Self> {
        let program = load_uprobe(programs, PROGRAM, ProbeKind::Entry)?;
        let has_cookies = programs.features().has(Feature::AttachCookies);
        let cookies = (!has_cookies).then(|| programs.take_map("UPROBE_COOKIES")).transpose()?;
        Ok(Self { program, cookies })
    }

    /// The probe lasts as long as the link.
    pub fn attach(&mut self, file: &File, offset: u64, cookie: Cookie) -> Result<UProbeLink> {
        let mut path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let mut place = UProbeAttachPoint { location: offset.into(), cookie: Some(cookie.0) };
        if let Some(cookies) = &mut self.cookies {
            cookies.set(cookie.number() as u32, Shared(cookie), 0)?;
            (path, place.cookie) = (format!("{path:/>0$}", path_len_of(cookie.number())), None);
        }
        let link = self.program.attach(place, path, UProbeScope::AllProcesses);
        let link =
            link.context("the kernel refused the uprobe (they need CONFIG_UPROBE_EVENTS)")?;
        Ok(self.program.take_link(link)?)
    }
}
