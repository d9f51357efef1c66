//! What is fixed when the kernel programs are loaded. The verifier sees these as constants.

macro_rules! fields {
    ($($name:ident = $owner:literal . $member:literal,)*) => {
        /// A member of a kernel struct. Its offset comes from the running kernel's BTF.
        #[derive(Clone, Copy)]
        pub enum Field { $($name,)* }

        /// The struct and the member of each [`Field`], in order.
        pub const FIELDS: &[(&str, &str)] = &[$(($owner, $member),)*];
    };
}

fields! {
    TaskFlags = "task_struct"."flags",
    TaskTid = "task_struct"."pid",
    TaskTgid = "task_struct"."tgid",
    TaskMm = "task_struct"."mm",
    TaskComm = "task_struct"."comm",
    TaskLeader = "task_struct"."group_leader",
    TaskThreadPid = "task_struct"."thread_pid",
    TaskSignal = "task_struct"."signal",
    TaskStartTime = "task_struct"."start_time",
    TaskState = "task_struct"."__state",
    TaskUserTime = "task_struct"."utime",
    TaskSystemTime = "task_struct"."stime",
    TaskEntity = "task_struct"."se",
    TaskThread = "task_struct"."thread",
    ThreadPointer = "thread_struct"."fsbase",
    EntityRuntime = "sched_entity"."sum_exec_runtime",
    EntityRuntimeWhenPicked = "sched_entity"."prev_sum_exec_runtime",
    SignalLive = "signal_struct"."live",
    MmStartStack = "mm_struct"."start_stack",
    MmArgStart = "mm_struct"."arg_start",
    MmArgEnd = "mm_struct"."arg_end",
    MmEnvStart = "mm_struct"."env_start",
    MmEnvEnd = "mm_struct"."env_end",
    PidLevel = "pid"."level",
    PidNumbers = "pid"."numbers",
    PidNamespaceCommon = "pid_namespace"."ns",
    NamespaceInode = "ns_common"."inum",
}

/// The values of [`Settings::unwind`].
pub mod unwind_mode {
    /// Walk in the kernel, and copy the stack where that cannot go on.
    pub const AUTO: u32 = 0;
    pub const COPY: u32 = 1;
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Settings {
    pub offsets: [u32; FIELDS.len()],
    /// The inode of the agent's PID namespace, or 0 for the initial one. Every process id that the
    /// programs store or send is of that namespace, as those of `/proc` and perf's records are.
    pub pid_namespace: u32,
    /// 1 to follow every process, 0 for those that the agent enters and their descendants.
    pub follow_all: u32,
    pub unwind: u32,
    pub ring_bytes: u32,
}

impl Settings {
    pub const UNSET: Self = Self {
        offsets: [0; FIELDS.len()],
        pid_namespace: 0,
        follow_all: 0,
        unwind: unwind_mode::AUTO,
        ring_bytes: 0,
    };
}
