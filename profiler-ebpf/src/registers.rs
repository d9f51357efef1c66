//! Where the kernel keeps a task's registers.

use aya_ebpf::helpers::generated as sys;
use profiler_common::settings::Field;
use profiler_common::unwind::SavedRegisters;

use crate::maps::setting;
use crate::task::{Task, probe_member, read};

/// A task's `pt_regs`. They are right whether it is in user code or in the kernel.
#[derive(Clone, Copy)]
pub struct UserRegisters(pub *const u64);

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
    pub fn copy_to(self, copy: &mut SavedRegisters) {
        let (to, len) = (core::ptr::from_mut(copy).cast(), size_of::<SavedRegisters>() as u32);
        // SAFETY: both sides are a `SavedRegisters`.
        unsafe { sys::bpf_probe_read_kernel(to, len, self.0.cast()) };
        self.amend(copy);
    }
}
