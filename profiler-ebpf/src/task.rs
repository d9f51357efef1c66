//! Reading the kernel's own structs, at offsets that the agent took from its BTF.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated as sys;
use bytemuck::Pod;
use profiler_common::settings::Field;

use crate::maps::setting;
use crate::registers::UserRegisters;

const PF_EXITING: u32 = 0x4;
const PF_IO_WORKER: u32 = 0x10;
const PF_KTHREAD: u32 = 0x0020_0000;
/// `struct upid` is a number and a pointer to its namespace.
const UPID_SIZE: u64 = 16;
/// How deep the agent's own PID namespace may be nested.
const MAX_LEVEL: u64 = 8;

#[inline(always)]
pub fn offset(field: Field) -> usize {
    setting!(offsets[field as usize]) as usize
}

#[inline(always)]
fn has_typed_tasks() -> bool {
    setting!(registers_in_stack) == 0
}

/// Reads in a task, in what it points to, or in its registers. A read that faults gives 0.
#[inline(always)]
pub fn read<T: Pod>(place: *const T) -> T {
    if has_typed_tasks() {
        // SAFETY: the verifier knows the pointer's type, and checks the offset against it.
        unsafe { place.read_volatile() }
    } else {
        probe(place as u64)
    }
}

#[inline(always)]
fn load<T: Pod>(object: *const u8, field: Field) -> T {
    read(object.wrapping_add(offset(field)).cast())
}

/// A read at any address, which gives 0 where it fails. It costs a call.
#[inline(always)]
pub fn probe<T: Pod>(address: u64) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper checks the address, and fills the value with zeros if it cannot read.
    unsafe {
        sys::bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, address as _);
        value.assume_init()
    }
}

#[inline(always)]
pub fn probe_member<T: Pod>(object: u64, field: Field) -> T {
    probe(object + offset(field) as u64)
}

#[derive(Clone, Copy)]
pub struct Task(pub *const u8);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helpers take nothing.
        Self(unsafe {
            if has_typed_tasks() {
                sys::bpf_get_current_task_btf().cast()
            } else {
                sys::bpf_get_current_task() as _
            }
        })
    }

    #[inline(always)]
    pub fn leader(self) -> Self {
        Self(load::<usize>(self.0, Field::TaskLeader) as _)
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
        probe_member(self.0 as u64, Field::TaskThreadPid)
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
        load::<u32>(load::<usize>(self.0, Field::TaskSignal) as _, Field::SignalLive) == 0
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
        Mm(probe_member(self.0 as u64, Field::TaskMm))
    }

    /// glibc and musl put what it points to just above a thread's stack.
    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        probe(self.0 as u64 + (offset(Field::TaskThread) + offset(Field::ThreadPointer)) as u64)
    }

    #[inline(always)]
    pub fn user_registers(self) -> UserRegisters {
        UserRegisters::of(self)
    }
}

#[inline(always)]
fn deepest_level(ids: u64) -> u64 {
    probe_member::<u32>(ids, Field::PidLevel).into()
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
        probe_member(self.0, field)
    }
}
