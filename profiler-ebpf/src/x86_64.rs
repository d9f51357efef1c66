//! Where x86-64 keeps a task's registers, and whether it is in an interrupt.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::helpers::generated as sys;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::scheduler::{Interrupts, SYSTEM_CALL_REGISTER};
use profiler_common::unwind::{Cursor, RETURN_BYTES, SavedRegisters};

use crate::registers::UserRegisters;
use crate::task::{probe, read};
use crate::user;

/// The bits of a page table's entry that hold a physical address.
pub const PHYSICAL_ADDRESS: u64 = 0x000f_ffff_ffff_f000;
/// From the thread pointer, in glibc and in musl: the address of the list of its thread-local blocks.
pub const THREAD_BLOCKS: [i64; 2] = [8, 8];

#[inline(always)]
pub fn page_bits() -> u32 {
    12
}

/// The kernel's array of pages lies at a random multiple of the second number. The first is the highest
/// address that an entry can have, `distance` bytes into the array that `other` is an entry of.
#[inline(always)]
pub fn page_entries(other: u64, distance: u64, _steps: u64) -> (u64, u64) {
    const ALIGNMENT: u64 = 1 << 30;
    ((other & !(ALIGNMENT - 1)).wrapping_add(distance), ALIGNMENT)
}

/// Return addresses have no signatures.
#[inline(always)]
pub fn unsigned(address: u64) -> u64 {
    address
}

impl UserRegisters {
    #[inline(always)]
    pub fn cursor(self) -> Cursor {
        Cursor::interrupted(self.ip(), self.sp(), self.get(SavedRegisters::BP))
    }

    /// Makes a copy of the registers agree with [`Self::cursor`].
    #[inline(always)]
    pub fn amend(self, _: &mut SavedRegisters) {}

    #[inline(always)]
    pub fn is_64_bit(self) -> bool {
        // The selector is the low 16 bits of its word.
        let segment: u16 = read(self.0.wrapping_add(SavedRegisters::CS).cast());
        let [usual, paravirtual] = SavedRegisters::USER_64_SEGMENTS;
        segment == usual || segment == paravirtual
    }

    /// Negative outside a system call.
    #[inline(always)]
    pub fn system_call(self) -> i64 {
        self.get(SYSTEM_CALL_REGISTER) as i64
    }
}

#[inline(always)]
pub fn has_interrupted_kernel(timer: &PerfEventContext) -> bool {
    let registers = timer.as_ptr().cast::<SavedRegisters>();
    // SAFETY: the context is a `bpf_perf_event_data`, which starts with the registers.
    unsafe { (&raw const (*registers).0[SavedRegisters::CS]).read_volatile() & 3 == 0 }
}

/// The frame that a function has returned to, or is just about to.
#[inline(always)]
pub fn caller(registers: UserRegisters, has_returned: bool) -> Cursor {
    let cursor = Cursor { returns: 1, ..registers.cursor() };
    match has_returned {
        true => cursor,
        false => Cursor { ip: user::word(cursor.sp), sp: cursor.sp + RETURN_BYTES, ..cursor },
    }
}

/// `place` is this CPU's own, and starts as 0.
#[inline(always)]
pub fn preemption_count(place: &mut u64, interrupts: &Interrupts) -> Option<u32> {
    if *place == 0 {
        *place = find_preemption_count(interrupts);
    }
    (*place != 0).then(|| probe(*place))
}

/// The address of this CPU's preemption count, or 0 if the current task does not lead to it.
#[inline(always)]
fn find_preemption_count(interrupts: &Interrupts) -> u64 {
    // SAFETY: the helper takes nothing. It gives a number, to which any offset may be added.
    let task = unsafe { sys::bpf_get_current_task() };
    let fair_queue: u64 = probe(task + interrupts.fair_queue_offset);
    match probe::<u64>(fair_queue + interrupts.run_queue_offset) {
        0 => 0,
        run_queue => run_queue.wrapping_add(interrupts.count_distance),
    }
}
