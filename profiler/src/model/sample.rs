use std::sync::Arc;

use profiler_common::region::state::State;

use super::{Request, Stack};

/// One process, from its fork or exec to its next exec or its exit. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Forked {
        parent: ImageId,
    },
    Execed {
        previous: ImageId,
    },
    /// It was already running.
    Found {
        parent: Option<ImageId>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Trigger {
    Startup,
    Periodic,
    Continuous,
    Manual,
    Hang,
    Snapshot,
}

impl Trigger {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Startup => "startup",
            Self::Periodic => "periodic",
            Self::Continuous => "continuous",
            Self::Manual => "manual",
            Self::Hang => "hang",
            Self::Snapshot => "snapshot",
        }
    }
}

/// What the schema's `Process` says, less what the process's own annotations add.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProcessLabel {
    pub image: ImageId,
    pub pid: u32,
    pub id: String,
    pub process_type: Arc<str>,
    pub name: String,
    pub executable: String,
    pub start_ns: u64,
    /// Where it runs: its cgroup, unit, container and pod.
    pub attributes: Vec<(&'static str, String)>,
    /// From the command line and the configuration.
    pub configured_attributes: super::Attributes,
    pub environment_attributes: super::Attributes,
}

/// Whose sample or marker something is. Equal subjects make one profile, and usually share one
/// allocation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub process: Arc<ProcessLabel>,
    pub tid: u32,
    /// The thread's id in its own PID namespace, by which the region knows it.
    pub inner_tid: u32,
    pub thread_name: String,
    /// What its runtime calls it, if that is known.
    pub runtime_thread: Option<Arc<str>>,
    pub thread_type: Arc<str>,
    pub trigger: Trigger,
    pub ordered: bool,
    /// Its waits are recorded for their own sake, and not only as parts of hangs.
    pub off_cpu: bool,
}

/// What the kernel found in the process's region at the instant of a sample.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Annotated {
    NoRegion,
    Unreadable,
    Read(Box<State>),
}

/// How an off-CPU sample's wait ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wait {
    pub waker: Arc<str>,
    /// A [`profiler_common::scheduler::WaitClass`].
    pub class: u16,
    /// A sample weighs more than this where it stands for several waits.
    pub length_ns: u64,
}

/// What a sample measures. A new kind needs its source, and a row in [`Self::in_batches`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SampleKind {
    Cpu,
    OffCpu(Box<Wait>),
    /// Its weight is in bytes.
    Memory(profiler_proto::profile::Kind),
}

impl SampleKind {
    /// The kind of profile that holds it, which also gives the unit of its weight.
    pub fn in_batches(&self) -> profiler_proto::profile::Kind {
        match self {
            Self::Cpu => profiler_proto::profile::Kind::Cpu,
            Self::OffCpu(_) => profiler_proto::profile::Kind::OffCpu,
            Self::Memory(kind) => *kind,
        }
    }

    pub fn wait(&self) -> Option<&Wait> {
        if let Self::OffCpu(wait) = self { Some(wait) } else { None }
    }
}

/// A selected sample with its final labels. A thread's samples arrive in order of time. Those of a
/// young process or thread arrive up to a second after other threads', since their labels can change.
#[derive(Clone, Debug)]
pub struct Sample {
    pub subject: Arc<Subject>,
    pub time_ns: u64,
    pub weight_ns: u64,
    pub stack: Arc<Stack>,
    pub unwound_in_kernel: bool,
    pub annotated: Annotated,
    pub request: Option<Box<Request>>,
    pub kind: SampleKind,
}

/// What is learnt of a thread apart from its samples, and joined to them when the window is sealed.
#[derive(Clone, Debug)]
pub struct Aside {
    pub tid: u32,
    /// When the wait began.
    pub time_ns: u64,
    pub detail: Detail,
}

#[derive(Clone, Debug)]
pub enum Detail {
    /// The stack of the thread that ended the wait.
    Waker(Arc<Stack>),
    /// A wait for a CPU, and the length of all that it stands for.
    Queued { length_ns: u64, weight_ns: u64 },
}

impl Sample {
    /// Between its windows, a process is sampled only so that its hangs can be found.
    pub fn is_profiled(&self) -> bool {
        self.subject.trigger != Trigger::Hang
    }
}
