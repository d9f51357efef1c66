//! The rule set `services`: a name for every process, out of a bounded number.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::rule::{MAX_NAMES, tidy_name};
use super::{Claims, Facts, Policy, cgroup};
use crate::model::{file_name, is_interpreter};

/// A name that no process has had for this long makes room for another.
const IDLE_NS: u64 = 600_000_000_000;

/// Each has [`MAX_NAMES`] of its own, so that a shell's many commands crowd out no service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    Annotation,
    Variable,
    Container,
    Unit,
    ProgramInContainer,
    Program,
}

impl Way {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Annotation => "its pod's annotation",
            Self::Variable => "its OTEL_SERVICE_NAME",
            Self::Container => "its container's name",
            Self::Unit => "its systemd service",
            Self::ProgramInContainer | Self::Program => "its program",
        }
    }
}

pub(super) struct Services {
    /// Of the names that no `[[type]]` has.
    pub policy: Arc<Policy>,
    /// For each way, the names and since when no process has had them.
    given: [FxHashMap<Arc<str>, Option<u64>>; 6],
}

/// What a process could be called, the best first. A kernel thread has no program, and no name.
pub(super) fn candidates<'a>(claims: &'a Claims, facts: &'a Facts) -> Vec<(Way, &'a str)> {
    let variable = claims.variables.as_ref().and_then(|it| it.service_name.as_deref());
    let container = claims.placement.as_ref().and_then(|it| it.container_name.as_deref());
    let is_contained = cgroup::container(&facts.cgroup).is_some();
    let names = [
        (Way::Variable, variable),
        (Way::Container, container),
        (Way::Unit, cgroup::service(&facts.cgroup)),
        (if is_contained { Way::ProgramInContainer } else { Way::Program }, Some(program(facts))),
    ];
    names.into_iter().filter_map(|(way, it)| Some((way, it.filter(|it| !it.is_empty())?))).collect()
}

fn program(facts: &Facts) -> &str {
    let file = file_name(facts.program());
    if !is_interpreter(file) {
        return file;
    }
    // One that was found with a rewritten title has lost its arguments, but has named itself.
    let own_name = facts.comm.split([':', ' ']).next();
    let own_name = own_name.filter(|name| !name.is_empty() && !is_interpreter(name));
    facts.script.as_deref().or(own_name).unwrap_or(file)
}

impl Services {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self { policy, given: Default::default() }
    }

    /// `None` if that way has given all the names that it may.
    pub fn give(&mut self, way: Way, name: &str) -> Option<Arc<str>> {
        let (given, name) = (&mut self.given[way as usize], tidy_name(name));
        let known = given.get_key_value(name.as_str()).map(|(known, _)| known.clone());
        let name = known.or_else(|| (given.len() < MAX_NAMES).then(|| name.into()))?;
        given.insert(name.clone(), None);
        Some(name)
    }

    /// Says whether a way that was full has room again.
    pub fn sweep(&mut self, in_use: &FxHashSet<&str>, now_ns: u64) -> bool {
        let mut has_room_again = false;
        for given in &mut self.given {
            let was_full = given.len() == MAX_NAMES;
            given.retain(|name, idle_ns| {
                *idle_ns = idle_ns.or(Some(now_ns)).filter(|_| !in_use.contains(&**name));
                idle_ns.is_none_or(|idle_ns| now_ns < idle_ns + IDLE_NS)
            });
            has_room_again |= was_full && given.len() < MAX_NAMES;
        }
        has_room_again
    }
}
