//! Which type a process gets, and how a type is profiled. Nothing here touches a process.

mod cgroup;
mod explanation;
mod policy;
mod rule;
mod schedule;
mod selector;
mod services;
#[cfg(test)]
mod tests;
mod users;

use std::sync::Arc;

pub use cgroup::{PodCgroup, cgroup_attributes};
pub use explanation::Explanation;
pub use policy::Policy;
pub use schedule::Window;
pub use selector::Selector;

use crate::model::{Facts, Placement, PodDetails, Variables};

/// What bears on a process's type, beside its facts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claims {
    pub tag: Option<Arc<str>>,
    pub declared: Option<Arc<str>>,
    /// `PHASEPROF_TYPE`, only where it differs from the parent's.
    pub environment: Option<Arc<str>>,
    /// The parent's type, only where that is [`Typed::inheritable`].
    pub inherited: Option<Arc<str>>,
    /// `None` unless its environment has been read.
    pub variables: Option<Arc<Variables>>,
    pub placement: Option<Placement>,
}

impl Claims {
    fn pod(&self) -> Option<&PodDetails> {
        self.placement.as_ref()?.pod.details.as_ref()
    }
}

/// Where a type came from, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Tag,
    Declaration,
    Annotation,
    Rule,
    Environment,
    Parent,
    Service,
    Fallback,
}

#[derive(Clone, Debug)]
pub struct Typed {
    pub name: Arc<str>,
    pub source: Source,
    pub inheritable: bool,
    pub policy: Arc<Policy>,
}

/// The type of a target that is left with none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fallback {
    None,
    Named(Arc<str>),
    ExecutableName,
}

/// What the command asks of every type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Defaults {
    /// For types that name no frequency of their own.
    pub frequency: u32,
    /// Someone asked for a profile now: windows and fractions do not apply.
    pub manual: bool,
    /// Every type keeps its samples' times.
    pub ordered: bool,
    /// Every type records its waits.
    pub off_cpu: bool,
    /// Every type has profiles of its resident memory, or of its heap.
    pub memory: bool,
    pub heap: bool,
}

impl Defaults {
    pub const fn new(frequency: u32, manual: bool) -> Self {
        Self { frequency, manual, ordered: false, off_cpu: false, memory: false, heap: false }
    }
}
