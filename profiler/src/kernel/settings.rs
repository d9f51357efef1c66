//! Works out what the kernel programs are told when they are loaded.

use anyhow::{Context as _, Result, ensure};
use profiler_common::cgroup::Hierarchy;
use profiler_common::settings::{FIELDS, Field, Settings, unwind_mode};
use rustix::param::page_size;

use super::btf::Btf;
use super::features::{Feature, Features};
use super::programs::{Options, Unwind};
use super::{arch, requirements};
use crate::arch::address_bits;
use crate::host::cgroups;

/// The way from a task to its cgroups of v1.
const TO_CGROUPS: [Field; 9] = [
    Field::TaskCgroups,
    Field::CgroupSetLinks,
    Field::CgroupLinkNode,
    Field::CgroupLinkCgroup,
    Field::CgroupRoot,
    Field::CgroupDepth,
    Field::CgroupFolder,
    Field::CgroupRootNumber,
    Field::FolderId,
];

pub fn for_kernel(btf: &Btf, features: Features, options: &Options) -> Result<Settings> {
    let mut offsets = [Settings::ABSENT; FIELDS.len()];
    for (offset, member) in offsets.iter_mut().zip(FIELDS) {
        match member.names.iter().find_map(|name| btf.offset_of(member.owner, name)) {
            Some(found) => *offset = found,
            None => ensure!(
                !member.is_required,
                "this kernel's {} has no {}: a later phaseprof may know it",
                member.owner,
                member.names[0]
            ),
        }
    }
    // Without these, cgroups of v1 are still read from `/proc`, for processes that live long enough.
    let reaches_cgroups = TO_CGROUPS.iter().all(|it| offsets[*it as usize] != Settings::ABSENT);
    let number_of = |hierarchy| cgroups::number_of(hierarchy).filter(|_| reaches_cgroups);
    Ok(Settings {
        offsets,
        pid_namespace: requirements::pid_namespace(),
        follow_all: options.follow_all.into(),
        unwind: if options.unwind == Unwind::Copy { unwind_mode::COPY } else { unwind_mode::AUTO },
        ring_bytes: options.ring_bytes.max(page_size() as u32),
        registers_in_stack: match features.has(Feature::TypedTasks) {
            true => 0,
            false => arch::registers_in_stack(btf)
                .context("this kernel's BTF does not say how large its stacks are")?,
        },
        has_cookies: features.has(Feature::AttachCookies).into(),
        systemd_hierarchy: number_of(Hierarchy::Systemd).unwrap_or(0),
        controller_hierarchy: number_of(Hierarchy::Controller).unwrap_or(0),
        page_bits: page_size().ilog2(),
        address_bits: address_bits(),
        second_rooms: 0,
        follows_tasks: options.tasks.into(),
        reads_runtimes: options.runtimes.into(),
        heap_price: if options.heap_budget < 1.0 {
            (1.0 / options.heap_budget).ceil().min(1e6) as u32
        } else {
            0
        },
    })
}
