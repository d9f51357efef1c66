//! Where arm64 keeps a task's registers, and whether it is in an interrupt.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::helpers::generated as sys;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::scheduler::{Interrupts, SYSTEM_CALL_REGISTER};
use profiler_common::unwind::{Cursor, SavedRegisters};

use crate::maps::setting;
use crate::registers::UserRegisters;
use crate::task::{probe, read};

/// The bits of a page table's entry that hold a physical address.
pub const PHYSICAL_ADDRESS: u64 = 0x0000_ffff_ffff_f000;
/// From the thread pointer, in glibc and in musl: the address of the list of its thread-local blocks.
pub const THREAD_BLOCKS: [i64; 2] = [0, -8];
// In the processor's state.
const PRIVILEGE: u64 = 0xf;
const IS_32_BIT: u64 = 0x10;
const CLONE: i64 = 220;
const CLONE_3: i64 = 435;
/// A function that calls the kernel has no more than this below its frame pointer.
const NEAR_FRAME: u64 = 4096;

#[inline(always)]
pub fn page_bits() -> u32 {
    setting!(page_bits)
}

/// The kernel's array of pages lies at a random multiple of the second number. The first is the highest
/// of `steps` addresses around `other` that an entry can have, `distance` bytes into the same array.
#[inline(always)]
pub fn page_entries(other: u64, distance: u64, steps: u64) -> (u64, u64) {
    // The array is shifted by the start of memory, rounded to 1 GiB, or with the largest pages to half.
    let alignment = 64u64 << if page_bits() == 16 { 13 } else { 30 - page_bits() };
    let nearest = (other & !(alignment - 1)) | (distance & (alignment - 1));
    (nearest.wrapping_add(steps / 2 * alignment), alignment)
}

#[inline(always)]
pub fn unsigned(address: u64) -> u64 {
    address & ((1 << setting!(address_bits)) - 1)
}

impl UserRegisters {
    #[inline(always)]
    pub fn cursor(self) -> Cursor {
        let kept = if self.is_of_new_thread() { 0 } else { u64::MAX };
        let (bp, link) =
            (self.get(SavedRegisters::BP) & kept, self.get(SavedRegisters::LINK) & kept);
        Cursor { link, ..Cursor::interrupted(self.ip(), self.sp(), bp) }
    }

    /// Makes a copy of the registers agree with [`Self::cursor`].
    #[inline(always)]
    pub fn amend(self, copy: &mut SavedRegisters) {
        if self.is_of_new_thread() {
            (copy.0[SavedRegisters::BP], copy.0[SavedRegisters::LINK]) = (0, 0);
        }
    }

    /// Until it first runs, a thread has its maker's frame pointer and return address, but not its stack.
    #[inline(never)]
    fn is_of_new_thread(self) -> bool {
        matches!(self.system_call(), CLONE | CLONE_3)
            && self.get(SavedRegisters::RESULT) == 0
            && self.get(SavedRegisters::BP).wrapping_sub(self.sp()) >= NEAR_FRAME
    }

    #[inline(always)]
    pub fn is_64_bit(self) -> bool {
        self.get(SavedRegisters::STATE) & IS_32_BIT == 0
    }

    /// Negative outside a system call.
    #[inline(always)]
    pub fn system_call(self) -> i64 {
        read::<i32>(self.0.wrapping_add(SYSTEM_CALL_REGISTER).cast()).into()
    }
}

#[inline(always)]
pub fn has_interrupted_kernel(timer: &PerfEventContext) -> bool {
    let registers = timer.as_ptr().cast::<SavedRegisters>();
    // SAFETY: the context is a `bpf_perf_event_data`, which starts with the registers.
    unsafe { (&raw const (*registers).0[SavedRegisters::STATE]).read_volatile() & PRIVILEGE != 0 }
}

/// The frame that a function has returned to, or is just about to.
#[inline(always)]
pub fn caller(registers: UserRegisters, has_returned: bool) -> Cursor {
    let ip = if has_returned { registers.ip() } else { registers.get(SavedRegisters::LINK) };
    Cursor::returning(unsigned(ip), registers.sp(), registers.get(SavedRegisters::BP))
}

/// Each task has its own, so no place is kept for the CPU.
#[inline(always)]
pub fn preemption_count(_place: &mut u64, interrupts: &Interrupts) -> Option<u32> {
    // SAFETY: the helper takes nothing. It gives a number, to which any offset may be added.
    Some(probe(unsafe { sys::bpf_get_current_task() } + interrupts.count_offset))
}
