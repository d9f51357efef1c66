//! Finds in a Go program what its runtime keeps of a goroutine, and where it parks one.

use profiler_common::request::{Source, source};

use crate::arch;
use crate::host::files::elf::{Elf, read_bytes};
use crate::host::files::go::GoTable;
use crate::kernel::GoEvent;

/// It is linked only into programs that can set labels.
const SETS_LABELS: &str = "runtime/pprof.runtime_setProfLabel";
const PRINTS_CREATOR: &str = "runtime.printcreatedby";
/// Labels became a list in the release that brought this package.
const NEW_MAPS: &str = "internal/runtime/maps.";
const PARKS: &str = "runtime.gopark";
const WAKES: &str = "runtime.ready";
/// The runtime's own goroutines park elsewhere.
const WAITS: [(&str, GoEvent); 7] = [
    ("runtime.semacquire1", GoEvent::WaitsForLock),
    ("runtime.chansend", GoEvent::WaitsForLock),
    ("runtime.chanrecv", GoEvent::WaitsForLock),
    ("runtime.selectgo", GoEvent::WaitsForLock),
    ("sync.runtime_notifyListWait", GoEvent::WaitsForLock),
    ("runtime.netpollblock", GoEvent::Polls),
    ("time.Sleep", GoEvent::Sleeps),
];
const MOST_CODE_BYTES: u64 = 16 << 10;
const MOST_CALLS: usize = 3;

struct Code {
    offset: u64,
    bytes: Vec<u8>,
}

fn code_of(name: &str, table: &GoTable, elf: &Elf<'_>) -> Option<Code> {
    let function = table.runtime_function(elf.file, name)?;
    let len = function.end.checked_sub(function.start)?.min(MOST_CODE_BYTES) as usize;
    let offset = elf.offset_of(function.start)?;
    Some(Code { offset, bytes: read_bytes(elf.file, offset, len).ok()? })
}

/// `None` if there is nothing to read.
pub fn source(elf: &Elf<'_>, wants_creator: bool) -> Option<Source> {
    let table = GoTable::find(elf)?;
    let member = |name, find: fn(&[u8]) -> Option<u16>| find(&code_of(name, &table, elf)?.bytes);
    let labels = member(SETS_LABELS, arch::member_stored_to);
    let creator = wants_creator.then(|| member(PRINTS_CREATOR, arch::member_loaded_from)).flatten();
    labels.or(creator)?;
    let has_list = table.name_at(elf.file, NEW_MAPS).is_some();
    Some(Source {
        kind: if has_list { source::GO_LIST } else { source::GO_MAP },
        creator: creator.unwrap_or(0),
        offset: labels.unwrap_or(0).into(),
        block_entry: 0,
    })
}

/// Offsets in the file. Those at which a wait ends come first, so that none is begun in vain.
pub fn places_of_waits(elf: &Elf<'_>) -> Option<Vec<(GoEvent, u64)>> {
    let table = GoTable::find(elf)?;
    let parks = code_of(PARKS, &table, elf)?.offset;
    let mut places = vec![(GoEvent::EndsWait, code_of(WAKES, &table, elf)?.offset)];
    for (name, event) in WAITS {
        let Some(Code { offset, bytes }) = code_of(name, &table, elf) else { continue };
        for call in arch::calls_to(parks, &bytes, offset).take(MOST_CALLS) {
            places.extend([(GoEvent::GoesOn, call.end), (event, call.start)]);
        }
    }
    Some(places)
}
