//! Each parser as a function of any bytes, which must not panic, hang or use much memory.

mod batches;
mod region;

use std::fs::File;
use std::os::unix::fs::FileExt as _;

pub fn target(name: &str) -> Option<fn(&[u8])> {
    Some(match name {
        "batches" => batches::read,
        "spool" => crate::delivery::fuzz_spool,
        "region" => region::read,
        "unwind-tables" => crate::stacks::unwind::fuzz::walk_and_name,
        "perf-map" => crate::names::fuzz_perf_map,
        "jitdump" => crate::names::fuzz_jitdump,
        "runtimes" => crate::runtimes::fuzz::read,
        "symbols" => |symbol| drop(crate::names::demangle(symbol)),
        _ => return None,
    })
}

pub(crate) fn file_of(bytes: &[u8]) -> File {
    let file = crate::host::files::memory_file().expect("a file");
    file.write_all_at(bytes, 0).expect("room");
    file
}

/// For a format that is too large to be an input: the input is changes to a sound example. Each is a
/// place and eight bytes.
pub(crate) fn changes(input: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let changes = input.as_chunks::<12>().0.iter().filter_map(|change| change.split_first_chunk());
    changes.map(|(place, bytes)| (u32::from_le_bytes(*place) as usize, bytes))
}
