//! An exec begins a new image. Its arguments and `PHASEPROF_TYPE` are copied at once, so that a
//! process that lives a few milliseconds still meets the rules.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use profiler_common::record::{Description, Header, kind};
use profiler_common::settings::Field;

use crate::maps::{self, setting};
use crate::repeat::{DONE, GO_ON, repeat, repeat_on};
use crate::task::Task;
use crate::{describe, fork, runtime, uprobe, user};

const PIECE: usize = 2048;
/// Each is a variable, or a piece of a long one.
const MAX_PIECES: usize = 4096;
const PIECES_A_ROUND: usize = 64;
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
    let mm = task.mm();
    if !fork::enter(pid, now, task, runtime::program_of(mm)) {
        return 0;
    }
    crate::scheduler::note_news(now);
    scratch.record.environment_type[0] = 0;
    (scratch.next, scratch.end) = (mm.address(Field::MmEnvStart), mm.address(Field::MmEnvEnd));
    scratch.starts_variable = 1;
    repeat_on(scratch, MAX_PIECES / PIECES_A_ROUND, || search_pieces());

    let header = Header { kind: kind::EXEC, pid, time_ns: now, image: now };
    describe::send(&mut scratch.record, header, task, uprobe::exec_urgency());
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn search_pieces() -> u32 {
    repeat(PIECES_A_ROUND, || search_piece())
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn search_piece() -> u32 {
    let Some(scratch) = maps::entry(EXEC_SCRATCH.get_ptr_mut(0)) else { return DONE };
    if scratch.next >= scratch.end {
        return DONE;
    }
    let len = user::read_string(&mut scratch.piece, scratch.next);
    if len == 0 {
        return DONE;
    }
    let is_wanted = len > NAME.len() && (0..NAME.len()).all(|at| scratch.piece[at] == NAME[at]);
    if is_wanted && scratch.starts_variable != 0 {
        user::read_string(&mut scratch.record.environment_type, scratch.next + NAME.len() as u64);
        return DONE;
    }
    // A full piece ends in a NUL of the helper's own, so the variable goes on at that byte.
    scratch.starts_variable = u64::from(len < PIECE);
    scratch.next += len as u64 - 1 + scratch.starts_variable;
    GO_ON
}
