//! Takes a frame out of the page that the kernel maps for uprobes.

use profiler_common::unwind::Memory;
use profiler_common::unwind::probes::Probes;
use profiler_common::unwind::x86_64::Cursor;

/// A thread that has hit a probe is this far past it, until the kernel has found the probe.
pub const BREAKPOINT_BYTES: u64 = 1;
const PAGE_BYTES: u64 = 4096;
/// The trampoline has the page's first slot, and each copy of an instruction has another.
const SLOT_BYTES: u64 = 128;
/// From Linux 6.11 the trampoline pushes three registers and makes a system call, which leaves the
/// return address in the place of the first. Then come `pop r11`, `pop rcx` and `ret`, at these offsets.
const AFTER_CALL: u64 = 13;
const SECOND_POP: u64 = 15;
const RETURN: u64 = 16;

/// The frame as it would be with no probes. `None` if it is in their page, and that cannot be told.
pub fn without_probes(cursor: Cursor, probes: &Probes, memory: &mut impl Memory) -> Option<Cursor> {
    let within = cursor.ip.wrapping_sub(probes.page);
    if probes.page == 0 || within >= PAGE_BYTES {
        return Some(cursor);
    }
    if within >= SLOT_BYTES {
        let done = Some(cursor.ip.wrapping_sub(probes.copy_address)).filter(|it| *it < SLOT_BYTES);
        return Some(Cursor { ip: probes.original_address.wrapping_add(done?), ..cursor });
    }
    let caller = |ip: u64, slot: u64| Cursor { ip, sp: slot.wrapping_add(8), returns: 1, ..cursor };
    let pending = |most_pushed: u64| {
        let mut callers = probes.returns().map(|it| caller(it.return_address, it.entry_sp));
        callers.find(|it| it.sp.wrapping_sub(cursor.sp) <= most_pushed)
    };
    let mut on_stack = |distance: u64| {
        let slot = cursor.sp.wrapping_add(distance);
        Some(caller(memory.word(slot)?, slot))
    };
    match within {
        _ if cursor.returns == 1 => pending(0),
        AFTER_CALL => pending(24).or_else(|| on_stack(16)),
        SECOND_POP => on_stack(8),
        RETURN => on_stack(0),
        _ => pending(24),
    }
}
