//! An exec begins a new image. Its arguments and `PHASEPROF_TYPE` are copied at once, so that a
//! process that lives a few milliseconds still meets the rules.

use core::ffi::c_void;

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::helpers::generated as sys;
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::record::{Description, Header, kind};
use profiler_common::settings::Field;

use crate::maps::{self, setting};
use crate::task::Task;
use crate::{describe, fork, uprobe, user};

const PIECE: usize = 2048;
/// Each is a variable, or a piece of a long one.
const MAX_PIECES: u32 = 4096;
const NAME: &[u8; 15] = b"PHASEPROF_TYPE=";

#[repr(C)]
struct ExecScratch {
    record: Description,
    piece: [u8; PIECE],
    next: u64,
    end: u64,
    starts_variable: u64,
}

#[btf_map]
static EXEC_SCRATCH: PerCpuArray<ExecScratch, 1> = PerCpuArray::new();

#[btf_tracepoint(function = "sched_process_exec")]
fn on_exec(_: BtfTracePointContext) -> u32 {
    let task = Task::current();
    let pid = task.pid();
    if pid == 0 || (setting!(follow_all) == 0 && maps::process(pid).is_none()) {
        return 0;
    }
    let now = maps::now();
    let Some(scratch) = maps::entry(EXEC_SCRATCH.get_ptr_mut(0)) else { return 0 };
    if !fork::enter(pid, now, task) {
        return 0;
    }
    crate::scheduler::note_news(now);
    let mm = task.mm();
    scratch.record.environment_type[0] = 0;
    (scratch.next, scratch.end) = (mm.address(Field::MmEnvStart), mm.address(Field::MmEnvEnd));
    scratch.starts_variable = 1;
    // SAFETY: the callback has the type that the helper calls, and takes no context.
    unsafe { sys::bpf_loop(MAX_PIECES, search_piece as *mut c_void, core::ptr::null_mut(), 0) };

    let header = Header { kind: kind::EXEC, pid, time_ns: now, image: now };
    describe::send(&mut scratch.record, header, task, uprobe::exec_urgency());
    0
}

/// Gives 1 to end the search.
extern "C" fn search_piece(_: u32, _: *mut c_void) -> i64 {
    let Some(scratch) = maps::entry(EXEC_SCRATCH.get_ptr_mut(0)) else { return 1 };
    if scratch.next >= scratch.end {
        return 1;
    }
    let len = user::read_string(&mut scratch.piece, scratch.next);
    if len == 0 {
        return 1;
    }
    let is_wanted = len > NAME.len() && (0..NAME.len()).all(|at| scratch.piece[at] == NAME[at]);
    if is_wanted && scratch.starts_variable != 0 {
        user::read_string(&mut scratch.record.environment_type, scratch.next + NAME.len() as u64);
        return 1;
    }
    // A full piece ends in a NUL of the helper's own, so the variable goes on at that byte.
    scratch.starts_variable = u64::from(len < PIECE);
    scratch.next += len as u64 - 1 + scratch.starts_variable;
    0
}
