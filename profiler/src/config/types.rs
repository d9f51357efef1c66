//! `[[type]]` and `[defaults]`: rules, and what they ask for.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::attributes::AttributeTable;
use super::kubernetes::PodLabels;
use super::mistake::{Mistake, line_of};
use super::values::{Fraction, Frequency, Glob, Name, Regex, Span};

/// The kernel cuts the name of a process or thread here.
const COMM_BYTES: usize = 15;

#[derive(Clone, Debug)]
pub struct TypeEntry {
    /// It may hold captures, as in `pg-$1`.
    pub name: Arc<str>,
    /// Such as `agent.toml:12`.
    pub place: String,
    pub conditions: Option<Conditions>,
    pub settings: Settings,
}

/// A process matches when it meets all that are set.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Conditions {
    pub exe: Option<Glob>,
    pub cmdline_regex: Option<Regex>,
    pub comm: Option<Glob>,
    pub cgroup: Option<Glob>,
    pub user: Option<Glob>,
    pub parent_type: Option<Glob>,
    pub unit: Option<Glob>,
    pub namespace: Option<Glob>,
    pub container_name: Option<Glob>,
    pub pod_label: Option<PodLabels>,
}

/// What an entry says of its type's policy.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub enabled: Option<bool>,
    pub inherit: Option<bool>,
    pub frequency: Option<u32>,
    pub ordered: Option<bool>,
    pub only_threads: Option<Vec<String>>,
    pub startup: Option<Duration>,
    pub periodic: Option<Periodic>,
    pub continuous: Option<bool>,
    pub fraction: Option<f64>,
    pub probes: Option<Vec<Probe>>,
    pub hang: Option<Duration>,
    pub off_cpu: Option<bool>,
    pub memory: Option<bool>,
    pub heap: Option<bool>,
    /// Where a key stands twice, the first counts.
    pub attributes: Vec<(String, String)>,
    pub threads: Vec<ThreadRule>,
    pub phases: Vec<PhaseProbe>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Periodic {
    pub every: Duration,
    pub duration: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Probe {
    Ticks,
    Jank,
    Blocked,
    Children,
}

#[derive(Clone, Debug)]
pub struct ThreadRule {
    pub name: Arc<str>,
    pub comm: Option<Glob>,
    pub runtime_thread: Option<Glob>,
}

impl ThreadRule {
    pub fn matches(&self, comm: &str, runtime_thread: Option<&str>) -> bool {
        self.comm.as_ref().is_none_or(|glob| glob.matches(comm))
            && self
                .runtime_thread
                .as_ref()
                .is_none_or(|glob| runtime_thread.is_some_and(|it| glob.matches(it)))
    }
}

/// A phase that is reached when a function is first entered.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PhaseProbe {
    pub name: Arc<str>,
    pub function: String,
}

impl Settings {
    /// Fills what is not set from `weaker`.
    pub(super) fn or(self, weaker: &Self) -> Self {
        Self {
            enabled: self.enabled.or(weaker.enabled),
            inherit: self.inherit.or(weaker.inherit),
            frequency: self.frequency.or(weaker.frequency),
            ordered: self.ordered.or(weaker.ordered),
            only_threads: self.only_threads.or_else(|| weaker.only_threads.clone()),
            startup: self.startup.or(weaker.startup),
            // These two are one choice: a weaker `continuous` must not undo a stronger `periodic`.
            continuous: self.continuous.or(weaker.continuous.filter(|_| self.periodic.is_none())),
            periodic: self.periodic.or(weaker.periodic),
            fraction: self.fraction.or(weaker.fraction),
            probes: self.probes.or_else(|| weaker.probes.clone()),
            hang: self.hang.or(weaker.hang),
            off_cpu: self.off_cpu.or(weaker.off_cpu),
            memory: self.memory.or(weaker.memory),
            heap: self.heap.or(weaker.heap),
            attributes: [self.attributes, weaker.attributes.clone()].concat(),
            threads: [self.threads, weaker.threads.clone()].concat(),
            phases: [self.phases, weaker.phases.clone()].concat(),
        }
    }
}

/// Replaces `$0` to `$9`.
pub fn expand_captures<'a>(template: &str, mut captured: impl FnMut(usize) -> &'a str) -> String {
    let mut parts = template.split('$');
    let mut name = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.chars().next().and_then(|digit| digit.to_digit(10)) {
            Some(group) => name.extend([captured(group as usize), &part[1..]]),
            None => name.extend(["$", part]),
        }
    }
    name
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TypeTable {
    name: Option<Spanned<Name>>,
    r#match: Option<Spanned<Conditions>>,
    enabled: Option<bool>,
    inherit: Option<bool>,
    frequency: Option<Frequency>,
    ordered: Option<bool>,
    only_threads: Option<Spanned<Vec<String>>>,
    startup: Option<Span>,
    periodic: Option<Spanned<PeriodicTable>>,
    continuous: Option<bool>,
    fraction: Option<Fraction>,
    probes: Option<Vec<Probe>>,
    hang: Option<Span>,
    off_cpu: Option<bool>,
    memory: Option<bool>,
    heap: Option<bool>,
    attributes: Option<AttributeTable>,
    #[serde(default)]
    thread: Vec<ThreadTable>,
    #[serde(default)]
    phase: Vec<PhaseTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PeriodicTable {
    every: Span,
    duration: Span,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ThreadTable {
    name: Name,
    r#match: Spanned<ThreadConditions>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ThreadConditions {
    comm: Option<Spanned<Glob>>,
    runtime_thread: Option<Glob>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PhaseTable {
    name: Name,
    function: String,
}

/// Checks one file's `[[type]]` tables.
pub(super) fn entries(
    tables: Vec<Spanned<TypeTable>>,
    text: &str,
    file_name: &str,
    knows_pods: bool,
) -> Result<Vec<TypeEntry>, Mistake> {
    let mut entries: Vec<TypeEntry> = Vec::new();
    for table in tables {
        let (header, mut table) = (table.span(), table.into_inner());
        let Some(name) = table.name.take() else {
            return Err(Mistake::new(header, "this type has no name", r#"add `name = "…"`"#));
        };
        let conditions = table.r#match.take();
        if let Some(conditions) = &conditions {
            conditions.get_ref().check(conditions.span(), &entries, knows_pods)?;
        }
        let conditions = conditions.map(Spanned::into_inner);
        check_captures(&name, conditions.as_ref())?;
        entries.push(TypeEntry {
            name: name.into_inner().0,
            place: format!("{file_name}:{}", line_of(text, header.start)),
            conditions,
            settings: table.settings()?,
        });
    }
    Ok(entries)
}

impl TypeTable {
    pub fn defaults(self) -> Result<Settings, Mistake> {
        let name = self.name.as_ref().map(Spanned::span);
        match name.or(self.r#match.as_ref().map(Spanned::span)) {
            Some(span) => {
                Err(Mistake::new(span, "[defaults] is no rule", "move this to a [[type]]"))
            }
            None => self.settings(),
        }
    }

    fn settings(self) -> Result<Settings, Mistake> {
        if let Some(only) = self.only_threads.as_ref().filter(|only| only.get_ref().is_empty()) {
            let help = "remove the line to sample every thread, or set `enabled = false`";
            return Err(Mistake::new(only.span(), "no thread would be sampled", help));
        }
        if let Some(periodic) = &self.periodic {
            let refuse = |fault, help| Err(Mistake::new(periodic.span(), fault, help));
            if periodic.get_ref().duration.0 > periodic.get_ref().every.0 {
                return refuse("the window is longer than its period", "shorten `duration`");
            }
            if self.continuous == Some(true) {
                return refuse("a continuous type has no periods", "remove one of the two");
            }
        }
        let thread_rule = |ThreadTable { name, r#match }| {
            let (span, ThreadConditions { comm, runtime_thread }) =
                (r#match.span(), r#match.into_inner());
            match &comm {
                Some(comm) => check_comm(comm.get_ref(), comm.span())?,
                None if runtime_thread.is_some() => {}
                None => {
                    return Err(Mistake::new(
                        span,
                        "this matches every thread",
                        "give `comm` or `runtime_thread`",
                    ));
                }
            }
            Ok(ThreadRule { name: name.0, comm: comm.map(Spanned::into_inner), runtime_thread })
        };
        let periodic = self.periodic.map(Spanned::into_inner);
        let phase = |PhaseTable { name, function }| PhaseProbe { name: name.0, function };
        Ok(Settings {
            enabled: self.enabled,
            inherit: self.inherit,
            frequency: self.frequency.map(|frequency| frequency.0),
            ordered: self.ordered,
            only_threads: self.only_threads.map(Spanned::into_inner),
            startup: self.startup.map(|startup| startup.0),
            periodic: periodic.map(|it| Periodic { every: it.every.0, duration: it.duration.0 }),
            continuous: self.continuous,
            fraction: self.fraction.map(|fraction| fraction.0),
            probes: self.probes,
            hang: self.hang.map(|hang| hang.0),
            off_cpu: self.off_cpu,
            memory: self.memory,
            heap: self.heap,
            attributes: self.attributes.map(|table| table.0.to_vec()).unwrap_or_default(),
            threads: self.thread.into_iter().map(thread_rule).collect::<Result<_, Mistake>>()?,
            phases: self.phase.into_iter().map(phase).collect(),
        })
    }
}

impl Conditions {
    /// Refuses a rule that can never match, or never win.
    fn check(
        &self,
        span: Range<usize>,
        earlier: &[TypeEntry],
        knows_pods: bool,
    ) -> Result<(), Mistake> {
        let never = |why: String, help: String| {
            Err(Mistake::new(span.clone(), format!("this rule can never match: {why}"), help))
        };
        let mut globs = self.globs().into_iter().chain(self.narrowing_globs());
        if globs.all(|glob| glob.is_none()) && self.other_patterns() == [None; 2] {
            let help = r#"give a condition; `exe = "*"` takes every process"#;
            return Err(Mistake::new(span, "this `match` is empty", help));
        }
        for (key, glob) in [("exe", &self.exe), ("cgroup", &self.cgroup)] {
            let path = glob.as_ref().map(Glob::as_str);
            if let Some(path) = path.filter(|path| !path.starts_with(['/', '*', '?', '[', '{'])) {
                let help = format!(r#"write `{key} = "*/{}"`"#, path.trim_start_matches("./"));
                return never(format!("`{key}` is compared with a whole path"), help);
            }
        }
        let of_pods =
            [self.namespace.is_some(), self.container_name.is_some(), self.pod_label.is_some()];
        if of_pods.contains(&true) && !knows_pods {
            return never("no pod is known".into(), "add a [kubernetes] table".into());
        }
        let unit = self.unit.as_ref().map(Glob::as_str);
        let is_whole = |it: &str| it.ends_with(".service") || it.ends_with(".scope");
        if let Some(unit) = unit.filter(|it| !is_whole(it) && !it.contains(['*', '?', '[', '{'])) {
            let help = format!(r#"write `unit = "{unit}.service"`"#);
            return never("a unit's name ends in .service or .scope".into(), help);
        }
        let regex = self.cmdline_regex.as_ref().map(|regex| regex.as_str());
        let pads = |regex: &str| regex.starts_with("^ ") || regex.ends_with(" $");
        if regex.is_some_and(|regex| pads(regex) && !regex.contains(['|', '*', '?'])) {
            return never("command lines are trimmed".into(), "remove the outer space".into());
        }
        if let Some(comm) = &self.comm {
            check_comm(comm, span.clone())?;
        }
        let covers = |entry: &&TypeEntry| entry.conditions.as_ref().is_some_and(|c| c.covers(self));
        match earlier.iter().find(covers) {
            Some(TypeEntry { name, place, .. }) => never(
                format!("the rule for `{name}` at {place} takes all its processes"),
                "the first rule that matches wins, so put the narrower one first".into(),
            ),
            None => Ok(()),
        }
    }

    fn globs(&self) -> [Option<&Glob>; 4] {
        [&self.exe, &self.comm, &self.cgroup, &self.user].map(Option::as_ref)
    }

    /// Not every process has what these are compared with, so even `*` is a condition.
    fn narrowing_globs(&self) -> [Option<&Glob>; 4] {
        [&self.parent_type, &self.unit, &self.namespace, &self.container_name].map(Option::as_ref)
    }

    fn other_patterns(&self) -> [Option<&str>; 2] {
        let regex = self.cmdline_regex.as_ref().map(|regex| regex.as_str());
        [regex, self.pod_label.as_ref().map(PodLabels::as_str)]
    }

    /// Whether these surely match every process that `other` does.
    fn covers(&self, other: &Self) -> bool {
        let glob_covers = |(wide, narrow): (Option<&Glob>, Option<&Glob>)| match (wide, narrow) {
            (None, _) => true,
            (Some(wide), None) => wide.as_str() == "*",
            (Some(wide), Some(narrow)) => {
                let is_literal = !narrow.as_str().contains(['*', '?', '[', '{', '\\']);
                ["*", narrow.as_str()].contains(&wide.as_str())
                    || (is_literal && wide.matches(narrow.as_str()))
            }
        };
        let mut patterns = self.other_patterns().into_iter().zip(other.other_patterns());
        let mut narrowing = self.narrowing_globs().into_iter().zip(other.narrowing_globs());
        patterns.all(|(wide, narrow)| wide.is_none() || wide == narrow)
            && narrowing.all(|it| (it.0.is_none() || it.1.is_some()) && glob_covers(it))
            && self.globs().into_iter().zip(other.globs()).all(glob_covers)
    }
}

fn check_comm(comm: &Glob, span: Range<usize>) -> Result<(), Mistake> {
    let text = comm.as_str();
    if text.contains(['[', '{', '\\']) || text.replace('*', "").len() <= COMM_BYTES {
        return Ok(());
    }
    let fault = format!("this rule can never match: the kernel keeps {COMM_BYTES} bytes of a name");
    let kept = &text[..text.floor_char_boundary(COMM_BYTES)];
    Err(Mistake::new(span, fault, format!(r#"write `comm = "{kept}"`"#)))
}

fn check_captures(name: &Spanned<Name>, conditions: Option<&Conditions>) -> Result<(), Mistake> {
    let regex = conditions.and_then(|conditions| conditions.cmdline_regex.as_ref());
    let groups = regex.map_or(0, |regex| regex.captures_len());
    let rest = expand_captures(&name.get_ref().0, |group| if group < groups { "" } else { "$" });
    // An entry with no rule may give the policy of a rule set's `pg-$1`.
    if !rest.contains('$') || conditions.is_none() {
        return Ok(());
    }
    let help = "`$1` to `$9` stand for the parenthesized groups of `cmdline_regex`";
    Err(Mistake::new(name.span(), "this name uses a capture that the rule does not have", help))
}
