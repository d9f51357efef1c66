//! The kernel's own list of BPF programs.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::process::stdout_of;
use crate::tools;

/// The tracepoints that only monitors use.
const OF_MONITORS: [&str; 5] =
    ["sched_switch", "sched_waking", "netif_rx", "netif_receive_skb", "softirq_exit"];

/// The programs that a process has attached for monitors, by id, with their tracepoints.
pub fn attached_for_monitors(pid: u32) -> BTreeMap<u64, String> {
    attached_to(pid, &OF_MONITORS)
}

/// Whether a process has attached the last of the programs for `memory`.
pub fn follows_pages(pid: u32) -> bool {
    !attached_to(pid, &["mm_page_alloc"]).is_empty()
}

fn attached_to(pid: u32, tracepoints: &[&str]) -> BTreeMap<u64, String> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).expect("its descriptors");
    let link = |entry: fs::DirEntry| {
        let info = fs::read_to_string(entry.path()).ok()?;
        let field = |name| info.lines().find_map(|line| Some(line.strip_prefix(name)?.trim()));
        let tracepoint = field("tp_name:").filter(|name| tracepoints.contains(name))?;
        Some((field("prog_id:")?.parse().ok()?, tracepoint.to_owned()))
    };
    descriptors.flatten().filter_map(link).collect()
}

pub fn loaded_ids() -> Vec<u64> {
    tools::apt(&["bpftool"]);
    let listed = stdout_of(Command::new("/usr/sbin/bpftool").args(["--json", "prog", "list"]));
    let programs: Vec<Value> = serde_json::from_str(&listed).expect("a list");
    programs.iter().filter_map(|program| program["id"].as_u64()).collect()
}
