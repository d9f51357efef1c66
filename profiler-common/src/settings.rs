//! What is fixed when the kernel programs are loaded. The verifier sees these as constants.

use crate::arch::THREAD_POINTER;

macro_rules! fields {
    (
        required { $($name:ident = $owner:literal . $($member:tt)|+,)* }
        optional { $($other:ident = $other_owner:literal . $($other_member:tt)|+,)* }
    ) => {
        /// A member of a kernel struct. Its offset comes from the running kernel's BTF.
        #[derive(Clone, Copy, Debug)]
        pub enum Field { $($name,)* $($other,)* }

        /// Where each [`Field`] is, in order.
        pub const FIELDS: &[Member] = &[
            $(Member { owner: $owner, names: &[$($member),+], is_required: true },)*
            $(Member { owner: $other_owner, names: &[$($other_member),+], is_required: false },)*
        ];
    };
}

pub struct Member {
    pub owner: &'static str,
    /// What kernels have called it, the latest first.
    pub names: &'static [&'static str],
    /// Otherwise its offset may be [`Settings::ABSENT`].
    pub is_required: bool,
}

fields! {
    required {
        TaskFlags = "task_struct"."flags",
        TaskTid = "task_struct"."pid",
        TaskTgid = "task_struct"."tgid",
        TaskMm = "task_struct"."mm",
        TaskComm = "task_struct"."comm",
        TaskLeader = "task_struct"."group_leader",
        TaskThreadPid = "task_struct"."thread_pid",
        TaskSignal = "task_struct"."signal",
        TaskStartTime = "task_struct"."start_time",
        TaskState = "task_struct"."__state" | "state",
        TaskUserTime = "task_struct"."utime",
        TaskSystemTime = "task_struct"."stime",
        TaskEntity = "task_struct"."se",
        TaskThread = "task_struct"."thread",
        ThreadPointer = "thread_struct".THREAD_POINTER,
        EntityRuntime = "sched_entity"."sum_exec_runtime",
        EntityRuntimeWhenPicked = "sched_entity"."prev_sum_exec_runtime",
        SignalLive = "signal_struct"."live",
        MmStartStack = "mm_struct"."start_stack",
        MmArgStart = "mm_struct"."arg_start",
        MmArgEnd = "mm_struct"."arg_end",
        MmEnvStart = "mm_struct"."env_start",
        MmEnvEnd = "mm_struct"."env_end",
        MmProgram = "mm_struct"."exe_file",
        FileInode = "file"."f_inode",
        InodeFileSystem = "inode"."i_sb",
        InodeNumber = "inode"."i_ino",
        InodeSize = "inode"."i_size",
        PidLevel = "pid"."level",
        PidNumbers = "pid"."numbers",
        PidNamespaceCommon = "pid_namespace"."ns",
        NamespaceInode = "ns_common"."inum",
        TaskStack = "task_struct"."stack",
    }
    optional {
        TaskCgroups = "task_struct"."cgroups",
        CgroupSetLinks = "css_set"."cgrp_links",
        CgroupLinkNode = "cgrp_cset_link"."cgrp_link",
        CgroupLinkCgroup = "cgrp_cset_link"."cgrp",
        CgroupRoot = "cgroup"."root",
        CgroupDepth = "cgroup"."level",
        CgroupFolder = "cgroup"."kn",
        CgroupRootNumber = "cgroup_root"."hierarchy_id",
        FolderId = "kernfs_node"."id",
        TaskUprobes = "task_struct"."utask",
        UprobesDispatch = "uprobe_task"."vaddr",
        DispatchProbe = "uprobe_dispatch_data"."tu",
        ProbePath = "trace_uprobe"."filename",
        SteppedAddress = "uprobe_task"."vaddr",
        SteppedCopy = "uprobe_task"."xol_vaddr",
        UprobesReturns = "uprobe_task"."return_instances",
        ReturnStack = "return_instance"."stack",
        ReturnAddress = "return_instance"."orig_ret_vaddr",
        ReturnNext = "return_instance"."next",
        MmUprobes = "mm_struct"."uprobes_state",
        UprobesArea = "uprobes_state"."xol_area",
        AreaAddress = "xol_area"."vaddr",
        PageMapping = "page"."mapping",
        PageIndex = "page"."__folio_index" | "index",
    }
}

/// The values of [`Settings::unwind`].
pub mod unwind_mode {
    /// Walk in the kernel, and copy the stack where that cannot go on.
    pub const AUTO: u32 = 0;
    pub const COPY: u32 = 1;
}

#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Settings {
    pub offsets: [u32; FIELDS.len()],
    /// The inode of the agent's PID namespace, or 0 for the initial one. Every process id that the
    /// programs store or send is of that namespace, as those of `/proc` and perf's records are.
    pub pid_namespace: u32,
    /// 1 to follow every process, 0 for those that the agent enters and their descendants.
    pub follow_all: u32,
    pub unwind: u32,
    pub ring_bytes: u32,
    /// 0 where the kernel gives typed pointers to the current task and its registers. Otherwise, how
    /// far above the bottom of a task's kernel stack its user registers lie.
    pub registers_in_stack: u32,
    /// 1 where a uprobe can be attached with a cookie. See [`crate::uprobe::path_len_of`].
    pub has_cookies: u32,
    /// The kernel's numbers for [`crate::cgroup::Hierarchy`]'s two of cgroup v1, or 0.
    pub systemd_hierarchy: u32,
    pub controller_hierarchy: u32,
    /// 0 unless tasks or memory are followed. Otherwise each CPU has a second room for samples, this far
    /// after its first.
    pub second_rooms: u32,
    pub follows_tasks: u32,
    /// With 0, the verifier need not look at their steps, which are most of the code.
    pub reads_runtimes: u32,
    /// How long a process pays for each nanosecond that probes on its allocator take, or 0.
    pub heap_price: u32,
    /// These two are read only where kernels differ in them: the size of a page and of a process's
    /// address space, as powers of two.
    pub page_bits: u32,
    pub address_bits: u32,
}

impl Settings {
    pub const ABSENT: u32 = u32::MAX;
    pub const UNSET: Self = Self {
        offsets: [0; FIELDS.len()],
        pid_namespace: 0,
        follow_all: 0,
        unwind: unwind_mode::AUTO,
        ring_bytes: 0,
        registers_in_stack: 0,
        has_cookies: 0,
        systemd_hierarchy: 0,
        controller_hierarchy: 0,
        second_rooms: 0,
        follows_tasks: 0,
        reads_runtimes: 0,
        heap_price: 0,
        page_bits: 0,
        address_bits: 0,
    };
}
