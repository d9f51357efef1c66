//! One `[[type]]` rule at work: whether it matches, and the name that it gives.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::users::Users;
use super::{Claims, Facts, cgroup};
use crate::config::{Conditions, Glob, MAX_NAME_BYTES, TypeEntry, expand_captures};

/// How many names a rule with captures may give, before it says `other`.
pub(super) const MAX_NAMES: usize = 64;

/// Makes a type's name of text that a process chose.
pub(super) fn tidy_name(text: &str) -> String {
    let mut name = text.replace(char::is_control, "_");
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    name
}

pub(super) struct Rule {
    pub template: Arc<str>,
    pub place: String,
    conditions: Conditions,
    given: FxHashSet<Arc<str>>,
}

/// The first condition of a rule that a process does not meet.
pub(super) struct Mismatch<'a> {
    pub key: &'static str,
    pub pattern: &'a str,
}

impl Rule {
    pub fn new(entry: &TypeEntry) -> Option<Self> {
        Some(Self {
            template: entry.name.clone(),
            place: entry.place.clone(),
            conditions: entry.conditions.clone()?,
            given: FxHashSet::default(),
        })
    }

    pub fn mismatch(
        &self,
        claims: &Claims,
        facts: &Facts,
        users: &mut Users,
    ) -> Option<Mismatch<'_>> {
        fn unmet<'a>(
            key: &'static str,
            glob: &'a Option<Glob>,
            is_met: impl FnOnce(&Glob) -> bool,
        ) -> Option<Mismatch<'a>> {
            let glob = glob.as_ref().filter(|glob| !is_met(glob))?;
            Some(Mismatch { key, pattern: glob.as_str() })
        }
        let Conditions { exe, comm, cgroup, user, cmdline_regex, .. } = &self.conditions;
        let Conditions { unit, namespace, container_name, pod_label, .. } = &self.conditions;
        let (placement, has) = (claims.placement.as_ref(), |glob: &Glob, it: Option<&str>| {
            it.is_some_and(|it| glob.matches(it))
        });
        let own_namespace = placement.map(|it| it.pod.namespace.as_str());
        let own_name = placement.and_then(|it| it.container_name.as_deref());
        let is_user = |glob: &Glob| {
            glob.matches(&facts.uid.to_string())
                || users.name(facts.uid).is_some_and(|name| glob.matches(name))
        };
        unmet("exe", exe, |glob| glob.matches(facts.program()))
            .or_else(|| unmet("comm", comm, |glob| glob.matches(&facts.comm)))
            .or_else(|| unmet("cgroup", cgroup, |glob| glob.matches(&facts.cgroup)))
            .or_else(|| {
                unmet("parent_type", &self.conditions.parent_type, |glob| {
                    has(glob, claims.inherited.as_deref())
                })
            })
            .or_else(|| unmet("unit", unit, |glob| has(glob, cgroup::unit(&facts.cgroup))))
            .or_else(|| unmet("namespace", namespace, |glob| has(glob, own_namespace)))
            .or_else(|| unmet("container_name", container_name, |glob| has(glob, own_name)))
            .or_else(|| {
                let wanted = pod_label.as_ref()?;
                let is_met = claims.pod().is_some_and(|pod| wanted.matches(&pod.labels));
                (!is_met).then(|| Mismatch { key: "pod_label", pattern: wanted.as_str() })
            })
            .or_else(|| unmet("user", user, is_user))
            .or_else(|| {
                let regex = cmdline_regex.as_ref().filter(|regex| !regex.is_match(&facts.cmdline));
                Some(Mismatch { key: "cmdline_regex", pattern: regex?.as_str() })
            })
    }

    pub fn executable(&self) -> Option<&Glob> {
        self.conditions.exe.as_ref()
    }

    /// The name for a process that matches.
    pub fn name(&mut self, facts: &Facts) -> Arc<str> {
        let regex = self.conditions.cmdline_regex.as_ref().filter(|_| self.template.contains('$'));
        let Some(captures) = regex.and_then(|regex| regex.captures(&facts.cmdline)) else {
            return self.template.clone();
        };
        let captured = |group| captures.get(group).map_or("", |found| found.as_str());
        let name = tidy_name(&expand_captures(&self.template, captured));
        let mut name = name.as_str();
        let other = expand_captures(&self.template, |_| "other");
        if name.is_empty() || (self.given.len() >= MAX_NAMES && !self.given.contains(name)) {
            name = &other;
        }
        self.given.get(name).cloned().unwrap_or_else(|| {
            let name: Arc<str> = name.into();
            self.given.insert(name.clone());
            name
        })
    }

    pub fn has_given(&self, name: &str) -> bool {
        self.given.contains(name)
    }
}
