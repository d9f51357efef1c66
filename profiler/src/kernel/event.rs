//! The events that everything later is computed from.

use profiler_common::record;
use profiler_common::region::doorbell::Message;
use profiler_common::region::{NO_NAME, NameId};
use profiler_common::runtime;
use profiler_common::scheduler::{HangSeen, Queued, WaitEnded};
use profiler_common::stack_end::StackEnd;
use profiler_common::unwind::go::GoThread;
use profiler_common::unwind::probes::Probes;
use profiler_common::unwind::{Cursor, SavedRegisters};
use profiler_common::uprobe::Cookie;

use crate::model::{Annotated, CodeMapping, Request};

#[derive(Clone, Debug)]
pub struct Event {
    pub time_ns: u64,
    pub pid: u32,
    /// The kernel's name for the process's image. Perf's side-band records have none, and give 0.
    pub image: u64,
    pub kind: EventKind,
}

#[derive(Clone, Debug)]
pub enum EventKind {
    Sample(Box<RawSample>),
    WaitEnded(Box<WaitEnded>),
    Queued(Box<Queued>),
    HangSeen(Box<HangSeen>),
    Function(Box<RawFunction>),
    Forked {
        parent: u32,
    },
    /// The old address space is gone. The new program's mappings follow, and then `Execed`.
    ExecBegan,
    Execed(Box<Description>),
    Described(Box<Description>),
    Exited,
    Mapped(Box<CodeMapping>),
    MappingsDropped(Box<DroppedMappings>),
    Renamed {
        tid: u32,
        name: [u8; 16],
    },
    Announced(Box<Announcement>),
    /// The kernel has dropped this many renames and messages, since the process was over its share.
    Limited {
        events: u64,
    },
    /// The process has entered the function of a `[[type.phase]]`.
    ProbeHit(Cookie),
    ProbeHot(Cookie),
    /// The page or the allocation that was sampled at this time has been given back.
    Released {
        block: u64,
    },
    /// The probes on the process's allocator are over their budget.
    HeapHot,
    /// The kernel has stopped a timer until its next tick, for firing too often.
    Throttled,
    /// Some `Mapped` events are missing, of any process.
    SideBandLost {
        records: u64,
    },
}

#[derive(Clone, Debug)]
pub struct RawSample {
    pub tid: u32,
    pub inner_tid: u32,
    pub thread_start_ns: u64,
    pub thread_name: [u8; 16],
    pub weight_ns: u64,
    pub annotated: Annotated,
    pub request: Option<Box<Request>>,
    /// The kernel's frames and then the user's, leaf first.
    pub frames: Vec<u64>,
    pub kernel_frames: usize,
    /// When the mappings were true by which the kernel walked.
    pub generation: u64,
    pub user_stack: UserStack,
    /// See [`profiler_common::record::Sample::activation`].
    pub activation: u64,
    /// Set if the thread was going to sleep. The weight is then how many waits this stands for.
    pub wait_class: Option<u16>,
    /// Set if that wait was a goroutine's, and is over: when it began.
    pub waited_since_ns: Option<u64>,
    /// The address of the call that started the goroutine.
    pub creator: Option<u64>,
    /// Set if the thread was ending another's wait: that thread or 0 for a goroutine, and when its wait began.
    pub wakes: Option<(u32, u64)>,
    pub runtime: Option<Box<RuntimeStack>>,
    /// If it is set, the weight is in bytes.
    pub memory: Option<MemorySample>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemorySample {
    Page,
    Allocation,
    /// A stack of Go's own profile, which the agent has read. The weight is its number there.
    GoBucket,
}

#[derive(Clone, Debug)]
pub struct RuntimeStack {
    pub head: record::RuntimeStack,
    /// Innermost first.
    pub frames: Vec<runtime::Frame>,
    /// A sample has these or the others.
    pub jit_frames: Vec<runtime::jit::Frame>,
    /// The low halves of those of the user frames, or none.
    pub stack_pointers: Vec<u32>,
}

/// See [`record::Function`].
#[derive(Clone, Debug)]
pub struct RawFunction {
    pub identity: u64,
    pub tag: u16,
    /// As [`runtime::part`] numbers them.
    pub parts: [Vec<u8>; runtime::part::COUNT],
    /// The bytes of one character, in the name and in the file.
    pub widths: (u8, u8),
    pub first_line: i32,
    pub flags: u8,
}

impl RawSample {
    /// For a stack that the kernel did not take. `generation` is a time at which it was true.
    pub fn of_frames(frames: Vec<u64>, end: StackEnd, generation: u64) -> Self {
        Self {
            tid: 0,
            inner_tid: 0,
            thread_start_ns: 0,
            thread_name: [0; 16],
            weight_ns: 0,
            annotated: Annotated::NoRegion,
            request: None,
            frames,
            kernel_frames: 0,
            generation,
            user_stack: UserStack::Walked(end),
            activation: 0,
            wait_class: None,
            waited_since_ns: None,
            creator: None,
            wakes: None,
            runtime: None,
            memory: None,
        }
    }

    pub fn kernel(&self) -> &[u64] {
        &self.frames[..self.kernel_frames]
    }

    pub fn user(&self) -> &[u64] {
        &self.frames[self.kernel_frames..]
    }

    pub fn declared_type(&self) -> NameId {
        if let Annotated::Read(state) = &self.annotated {
            state.thread.thread_type
        } else {
            NO_NAME
        }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let copy_bytes = match &self.user_stack {
            UserStack::Unfinished(copy) => copy.first.len() + copy.second.len(),
            UserStack::Walked(_) => 0,
        };
        let in_runtime = |it: &RuntimeStack| {
            size_of_val(&*it.frames)
                + size_of_val(&*it.jit_frames)
                + size_of_val(&*it.stack_pointers)
        };
        let runtime_bytes = self.runtime.as_deref().map_or(0, in_runtime);
        let labels = self.request.iter().flat_map(|request| &request.labels);
        let label_bytes: usize = labels.map(|(key, value)| key.len() + value.len()).sum();
        size_of::<Self>() + size_of_val(&*self.frames) + runtime_bytes + copy_bytes + label_bytes
    }

    pub fn shorten_copy(&mut self, len: usize) {
        if let UserStack::Unfinished(copy) = &mut self.user_stack {
            (copy.first, copy.second) =
                (copy.first[..len.min(copy.first.len())].to_vec(), Vec::new());
        }
    }
}

#[derive(Clone, Debug)]
pub enum UserStack {
    Walked(StackEnd),
    Unfinished(Box<StackCopy>),
}

/// See [`profiler_common::record::StackCopy`].
#[derive(Clone)]
pub struct StackCopy {
    pub registers: SavedRegisters,
    pub first: Vec<u8>,
    pub stopped_at: Cursor,
    pub go: GoThread,
    pub probes: Probes,
    pub second_start: u64,
    pub second: Vec<u8>,
}

/// A stack holds the target's secrets, so not even a log gets its bytes.
impl std::fmt::Debug for StackCopy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "StackCopy({} + {} bytes)", self.first.len(), self.second.len())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Description {
    /// 0 where unknown.
    pub cgroup_id: u64,
    pub name: Vec<u8>,
    pub uid: u32,
    pub title: Vec<u8>,
    pub environment_type: Option<Vec<u8>>,
}

/// The mappings of a process that was over its share of them.
#[derive(Clone, Copy, Debug)]
pub struct DroppedMappings {
    /// They all lay between these addresses.
    pub start: u64,
    pub end: u64,
    pub count: u64,
    pub has_files: bool,
}

#[derive(Clone, Debug)]
pub struct Announcement {
    pub tid: u32,
    pub inner_tid: u32,
    pub thread_name: [u8; 16],
    pub message: Message,
}
