//! Reading the kernel's own structs, at offsets that the agent took from its BTF.

use aya_ebpf::helpers::{bpf_probe_read_kernel, generated as sys};
use profiler_common::settings::Field;
use profiler_common::unwind::SavedRegisters;

use crate::maps::setting;

const PF_EXITING: u32 = 0x4;
const PF_IO_WORKER: u32 = 0x10;
const PF_KTHREAD: u32 = 0x0020_0000;
/// `struct upid` is a number and a pointer to its namespace.
const UPID_SIZE: u64 = 16;
/// How deep the agent's own PID namespace may be nested.
const MAX_LEVEL: u64 = 8;

#[inline(always)]
fn offset(field: Field) -> usize {
    setting!(offsets[field as usize]) as usize
}

/// A direct load, through a pointer whose type the verifier knows.
#[inline(always)]
fn load<T>(object: *const u8, field: Field) -> T {
    // SAFETY: the verifier checks the offset against the type, and a load that faults gives 0.
    unsafe { object.add(offset(field)).cast::<T>().read_volatile() }
}

/// A read at any address, which gives 0 where it fails.
#[inline(always)]
pub fn probe<T: Default>(address: u64) -> T {
    // SAFETY: the helper checks the address, and `T` is only ever an integer or an array of them.
    unsafe { bpf_probe_read_kernel(address as *const T) }.unwrap_or_default()
}

#[derive(Clone, Copy)]
pub struct Task(pub *const u8);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes nothing.
        Self(unsafe { sys::bpf_get_current_task_btf() }.cast())
    }

    #[inline(always)]
    pub fn leader(self) -> Self {
        Self(load(self.0, Field::TaskLeader))
    }

    #[inline(always)]
    pub fn is_leader(self) -> bool {
        load::<u32>(self.0, Field::TaskTid) == load::<u32>(self.0, Field::TaskTgid)
    }

    /// In the agent's PID namespace. 0 for the idle task, and for a task outside that namespace.
    #[inline(always)]
    pub fn pid(self) -> u32 {
        match setting!(pid_namespace) {
            0 => load(self.0, Field::TaskTgid),
            _ => id_in_agents_namespace(self.leader().ids()),
        }
    }

    #[inline(always)]
    pub fn tid(self) -> u32 {
        match setting!(pid_namespace) {
            0 => load(self.0, Field::TaskTid),
            _ => id_in_agents_namespace(self.ids()),
        }
    }

    /// In the first PID namespace. 0 for the idle task.
    #[inline(always)]
    pub fn host_tid(self) -> u32 {
        load(self.0, Field::TaskTid)
    }

    /// What `gettid` gives the thread itself.
    #[inline(always)]
    pub fn inner_tid(self) -> u32 {
        let ids = self.ids();
        probe(ids + offset(Field::PidNumbers) as u64 + deepest_level(ids) * UPID_SIZE)
    }

    /// The address of its `struct pid`.
    #[inline(always)]
    fn ids(self) -> u64 {
        probe(self.0 as u64 + offset(Field::TaskThreadPid) as u64)
    }

    #[inline(always)]
    pub fn name(self) -> [u64; 2] {
        [load(self.0, Field::TaskComm), load(self.0.wrapping_add(8), Field::TaskComm)]
    }

    #[inline(always)]
    pub fn start_ns(self) -> u64 {
        load(self.0, Field::TaskStartTime)
    }

    #[inline(always)]
    pub fn is_last_thread(self) -> bool {
        load::<u32>(load(self.0, Field::TaskSignal), Field::SignalLive) == 0
    }

    #[inline(always)]
    pub fn runs_user_code(self) -> bool {
        load::<u32>(self.0, Field::TaskFlags) & (PF_EXITING | PF_IO_WORKER | PF_KTHREAD) == 0
    }

    #[inline(always)]
    pub fn is_kernel_thread(self) -> bool {
        load::<u32>(self.0, Field::TaskFlags) & PF_KTHREAD != 0
    }

    /// 0 while it runs or is ready to.
    #[inline(always)]
    pub fn state(self) -> u32 {
        load(self.0, Field::TaskState)
    }

    /// Its exact CPU time, as of the scheduler's last look at it.
    #[inline(always)]
    pub fn runtime_ns(self) -> u64 {
        load(self.0.wrapping_add(offset(Field::TaskEntity)), Field::EntityRuntime)
    }

    /// The same, when it last got a CPU.
    #[inline(always)]
    pub fn runtime_when_picked_ns(self) -> u64 {
        load(self.0.wrapping_add(offset(Field::TaskEntity)), Field::EntityRuntimeWhenPicked)
    }

    #[inline(always)]
    pub fn sampled_user_and_system_ns(self) -> (u64, u64) {
        (load(self.0, Field::TaskUserTime), load(self.0, Field::TaskSystemTime))
    }

    #[inline(always)]
    pub fn mm(self) -> Mm {
        Mm(probe(self.0 as u64 + offset(Field::TaskMm) as u64))
    }

    /// glibc and musl put what it points to just above a thread's stack.
    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        probe(self.0 as u64 + (offset(Field::TaskThread) + offset(Field::ThreadPointer)) as u64)
    }

    /// They are right whether the task is in user code or in the kernel.
    #[inline(always)]
    pub fn user_registers(self) -> *const SavedRegisters {
        // SAFETY: the verifier checks that this is a task.
        unsafe { sys::bpf_task_pt_regs(self.0.cast_mut().cast()) as *const SavedRegisters }
    }
}

#[inline(always)]
fn deepest_level(ids: u64) -> u64 {
    probe::<u32>(ids + offset(Field::PidLevel) as u64).into()
}

#[inline(never)]
fn id_in_agents_namespace(ids: u64) -> u32 {
    let deepest = deepest_level(ids);
    let inode_offset = (offset(Field::PidNamespaceCommon) + offset(Field::NamespaceInode)) as u64;
    for level in 1..MAX_LEVEL + 1 {
        // Else the two bounds become one, which the verifier of Linux 6.1 cannot follow.
        if level > core::hint::black_box(deepest) {
            break;
        }
        let id = ids + offset(Field::PidNumbers) as u64 + level * UPID_SIZE;
        if probe::<u32>(probe::<u64>(id + 8) + inode_offset) == setting!(pid_namespace) {
            return probe(id);
        }
    }
    0
}

/// The address of an `mm_struct`, or 0.
#[derive(Clone, Copy)]
pub struct Mm(pub u64);

impl Mm {
    #[inline(always)]
    pub fn address(self, field: Field) -> u64 {
        probe(self.0 + offset(field) as u64)
    }
}
