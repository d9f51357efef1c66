//! One process, from its fork or exec to its next exec or its exit.

use std::sync::Arc;

use profiler_common::control::YOUNG_NS;
use profiler_common::region::doorbell;

use super::{AddressSpace, Backing};
use crate::kernel::Description;
use crate::model::{Facts, ImageId, Origin, cmdline_of, script_of, text_of};

pub struct Image {
    pub id: ImageId,
    pub pid: u32,
    /// The kernel programs' name for it.
    pub kernel_image: u64,
    pub origin: Origin,
    pub start_ns: u64,
    pub ended_ns: Option<u64>,
    /// Its own id, and then its nearest ancestors'.
    pub lineage: Vec<u32>,
    /// The PIDs and starts of the nearest images that it is a copy of, with no exec between.
    pub forked_from: Vec<(u32, u64)>,
    pub facts: Facts,
    /// The kernel's id for its cgroup, or 0.
    pub cgroup_id: u64,
    /// `facts.cgroup` has yet to be looked up for that id.
    pub has_moved: bool,
    /// `PHASEPROF_TYPE`, here and in its parent.
    pub environment: Option<Arc<str>>,
    pub parent_environment: Option<Arc<str>>,
    /// It is the profiler, or its child before the exec, and so no target.
    pub is_launcher: bool,
    pub is_kernel_thread: bool,
    /// `None` until a process that was there before the agent needs it.
    pub space: Option<AddressSpace>,
    pub exec: Option<ExecUnderWay>,
}

#[derive(Default)]
pub struct ExecUnderWay {
    pub program: Option<String>,
    pub space: AddressSpace,
}

impl Image {
    pub fn new(id: ImageId, pid: u32, kernel_image: u64, facts: Facts) -> Self {
        Self {
            id,
            pid,
            kernel_image,
            origin: Origin::Found { parent: None },
            start_ns: kernel_image,
            ended_ns: None,
            lineage: vec![pid],
            forked_from: Vec::new(),
            facts,
            cgroup_id: 0,
            has_moved: false,
            environment: None,
            parent_environment: None,
            is_launcher: false,
            is_kernel_thread: false,
            space: None,
            exec: None,
        }
    }

    /// What was there when its mappings were first listed is taken to be as old as it is.
    pub fn has_had_since(&self, file: &Backing) -> u64 {
        let was_listed = self.space.as_ref().is_some_and(|it| it.first_list_ns == file.mapped_ns);
        if was_listed { self.start_ns } else { file.mapped_ns }
    }

    /// For a process whose fork was not seen.
    pub fn descend_from(&mut self, parent: &Self) {
        self.origin = Origin::Found { parent: Some(parent.id) };
        self.lineage.extend(parent.lineage.iter().take(3));
        self.parent_environment = parent.environment.clone();
    }

    pub(super) fn fork(&self, id: ImageId, pid: u32, kernel_image: u64) -> Self {
        let mut child = Self::new(id, pid, kernel_image, self.facts.clone());
        child.descend_from(self);
        child.origin = Origin::Forked { parent: self.id };
        child.forked_from.push((self.pid, self.start_ns));
        child.forked_from.extend(self.forked_from.iter().take(2));
        (child.environment, child.space) = (self.environment.clone(), self.space.clone());
        child.cgroup_id = self.cgroup_id;
        (child.is_launcher, child.is_kernel_thread) = (self.is_launcher, self.is_kernel_thread);
        child
    }

    pub(super) fn take_over_from(&mut self, previous: &mut Self) {
        self.origin = Origin::Execed { previous: previous.id };
        self.lineage = previous.lineage.clone();
        self.parent_environment = previous.parent_environment.clone();
        (self.cgroup_id, self.facts.cgroup) = (previous.cgroup_id, previous.facts.cgroup.clone());
        if let Some(ExecUnderWay { program, space }) = previous.exec.take() {
            (self.facts.exe, self.space) = (program.unwrap_or_default(), Some(space));
        }
    }

    /// Says whether the facts have changed.
    pub(super) fn describe(&mut self, description: &Description) -> bool {
        let facts = &mut self.facts;
        let mut has_changed = std::mem::replace(&mut facts.uid, description.uid) != description.uid;
        // It changes only along with the title.
        facts.script = facts.script.take().or_else(|| script_of(&description.title));
        let mut set = |fact: &mut String, value: String| {
            // A title that could not be read comes as an empty one.
            if !value.is_empty() && *fact != value {
                (*fact, has_changed) = (value, true);
            }
        };
        set(&mut facts.cmdline, cmdline_of(&description.title));
        if !description.name.starts_with(&doorbell::PREFIX) {
            set(&mut facts.comm, text_of(&description.name));
        }
        self.has_moved |=
            std::mem::replace(&mut self.cgroup_id, description.cgroup_id) != description.cgroup_id;
        has_changed || self.has_moved
    }

    /// Takes what `/proc` said, and says whether that was news.
    pub fn update(&mut self, mut facts: Facts) -> bool {
        if facts.comm.as_bytes().starts_with(&doorbell::PREFIX) {
            facts.comm.clone_from(&self.facts.comm);
        }
        facts.script = self.facts.script.clone().or(facts.script);
        // An exec changes the program before the kernel's entry, and both before the stream tells.
        let is_same_program = self.facts.exe.is_empty() || facts.program() == self.facts.program();
        let has_changed = facts != self.facts && is_same_program && !facts.cmdline.is_empty();
        if has_changed {
            self.cgroup_id = if facts.cgroup == self.facts.cgroup { self.cgroup_id } else { 0 };
            self.facts = facts;
        }
        has_changed
    }

    /// The variable claims a type only where the process did not simply inherit it.
    pub fn own_environment(&self) -> Option<Arc<str>> {
        self.environment.clone().filter(|_| self.environment != self.parent_environment)
    }

    pub fn is_alive(&self) -> bool {
        self.ended_ns.is_none()
    }

    /// Until when a change of labels applies back to the samples of a thread that started then.
    pub fn young_until_ns(&self, thread_start_ns: u64) -> u64 {
        (self.start_ns.max(thread_start_ns) + YOUNG_NS).min(self.ended_ns.unwrap_or(u64::MAX))
    }
}
