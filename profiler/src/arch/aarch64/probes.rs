//! Takes a frame out of the page that the kernel maps for uprobes.

use profiler_common::unwind::Memory;
use profiler_common::unwind::aarch64::Cursor;
use profiler_common::unwind::probes::Probes;

/// A thread that has hit a probe is still at it.
pub const BREAKPOINT_BYTES: u64 = 0;
/// The trampoline has the page's first slot, and each copy of an instruction has another.
const SLOT_BYTES: u64 = 4;
/// The kernel fills the slots in order, so the rest of a larger page is not used.
const PAGE_BYTES: u64 = 4096;

/// The frame as it would be with no probes. `None` if it is in their page, and that cannot be told.
pub fn without_probes(cursor: Cursor, probes: &Probes, _: &mut impl Memory) -> Option<Cursor> {
    let within = cursor.ip.wrapping_sub(probes.page);
    if probes.page == 0 || within >= PAGE_BYTES {
        return Some(cursor);
    }
    if within >= SLOT_BYTES {
        let done = Some(cursor.ip.wrapping_sub(probes.copy_address)).filter(|it| *it <= SLOT_BYTES);
        return Some(Cursor { ip: probes.original_address.wrapping_add(done?), ..cursor });
    }
    // After a tail call, the inner probe has the outer one's trampoline for its address.
    let mut pending = probes.returns().filter(|it| it.return_address != probes.page);
    let diverted = pending.find(|it| it.entry_sp == cursor.sp)?;
    Some(Cursor::returning(diverted.return_address, cursor.sp, cursor.bp))
}
