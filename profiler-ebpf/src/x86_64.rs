//! Where x86-64 keeps a task's registers, and whether it is in an interrupt.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::helpers::generated as sys;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::scheduler::{Interrupts, SYSTEM_CALL_REGISTER};
use profiler_common::settings::Field;
use profiler_common::unwind::{Cursor, SavedRegisters};

use crate::maps::setting;
use crate::task::{Task, probe, probe_member, read};
use crate::user;

pub const PAGE: usize = 4096;
/// A huge page has two to the power of this many pages.
pub const HUGE_ORDER: u32 = 9;
/// The bits of a page table's entry that hold a physical address.
pub const PHYSICAL_ADDRESS: u64 = 0x000f_ffff_ffff_f000;
/// The size of a `struct page`, and the alignment of the kernel's array of them, which lies at a random address.
pub const PAGE_ARRAY: (u64, u64) = (64, 1 << 30);
/// What a return takes off the stack.
pub const RETURN_ADDRESS: u64 = 8;
/// From the thread pointer, in glibc and musl: the address of the list of its thread-local blocks.
pub const THREAD_BLOCKS: u64 = 8;

/// A task's `pt_regs`. They are right whether it is in user code or in the kernel.
#[derive(Clone, Copy)]
pub struct UserRegisters(*const u64);

impl UserRegisters {
    #[inline(always)]
    pub fn of(task: Task) -> Self {
        Self(match setting!(registers_in_stack) {
            // SAFETY: the verifier checks that this is a task.
            0 => unsafe { sys::bpf_task_pt_regs(task.0.cast_mut().cast()) as _ },
            above => (probe_member::<u64>(task.0 as u64, Field::TaskStack) + u64::from(above)) as _,
        })
    }

    /// `index` is one of [`SavedRegisters`].
    #[inline(always)]
    pub fn get(self, index: usize) -> u64 {
        read(self.0.wrapping_add(index))
    }

    #[inline(always)]
    pub fn ip(self) -> u64 {
        self.get(SavedRegisters::IP)
    }

    #[inline(always)]
    pub fn sp(self) -> u64 {
        self.get(SavedRegisters::SP)
    }

    #[inline(always)]
    pub fn cursor(self) -> Cursor {
        Cursor { ip: self.ip(), sp: self.sp(), bp: self.get(SavedRegisters::BP), returns: 0 }
    }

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

    #[inline(always)]
    pub fn copy_to(self, to: &mut SavedRegisters) {
        let (to, len) = (core::ptr::from_mut(to).cast(), size_of::<SavedRegisters>() as u32);
        // SAFETY: both sides are a `SavedRegisters`.
        unsafe { sys::bpf_probe_read_kernel(to, len, self.0.cast()) };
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
        false => Cursor { ip: user::word(cursor.sp), sp: cursor.sp + RETURN_ADDRESS, ..cursor },
    }
}

/// The address of this CPU's preemption count, or 0 if the current task does not lead to it.
#[inline(always)]
pub fn find_preemption_count(interrupts: &Interrupts) -> u64 {
    // SAFETY: the helper takes nothing. It gives a number, to which any offset may be added.
    let task = unsafe { sys::bpf_get_current_task() };
    let fair_queue: u64 = probe(task + interrupts.fair_queue_offset);
    match probe::<u64>(fair_queue + interrupts.run_queue_offset) {
        0 => 0,
        run_queue => run_queue.wrapping_add(interrupts.count_distance),
    }
}
