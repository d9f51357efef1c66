//! The labels that `--by` groups samples by.

use std::fmt::{self, Write as _};
use std::str::FromStr;

use crate::Sample;
use crate::frames::Place;
use crate::stacks::module_name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    Host,
    Type,
    Pid,
    Process,
    Executable,
    Thread,
    /// The runtime's name for a thread, or else the kernel's.
    RuntimeThread,
    /// What `thread` is in text: both names.
    ShownThread,
    ThreadType,
    Tid,
    Trigger,
    Phase,
    ParentPhase,
    /// All that are open, so that the groups add up to the whole.
    Activity,
    /// One by name, or all that are set.
    Value(Option<String>),
    Attribute(Option<String>),
    /// Go's pprof labels.
    Label(Option<String>),
    Trace,
    /// One of the attributes by which the agent says where a process runs.
    Location(&'static str),
    /// Of the leaf frame.
    Module,
    /// The leaf's `FILE:LINE`.
    Line,
    StackEnd,
    RuntimeGap,
    Waker,
    WaitClass,
    Lock,
}

static KEYS: [(&str, Key); 31] = [
    ("type", Key::Type),
    ("thread", Key::Thread),
    ("runtime-thread", Key::RuntimeThread),
    ("thread-type", Key::ThreadType),
    ("phase", Key::Phase),
    ("parent-phase", Key::ParentPhase),
    ("activity", Key::Activity),
    ("value", Key::Value(None)),
    ("attribute", Key::Attribute(None)),
    ("label", Key::Label(None)),
    ("trace", Key::Trace),
    ("host", Key::Host),
    ("cgroup", Key::Location("cgroup")),
    ("unit", Key::Location("unit")),
    ("container", Key::Location("container")),
    ("container-name", Key::Location("container_name")),
    ("pod", Key::Location("pod")),
    ("namespace", Key::Location("namespace")),
    ("workload", Key::Location("workload")),
    ("pid", Key::Pid),
    ("process", Key::Process),
    ("tid", Key::Tid),
    ("exe", Key::Executable),
    ("trigger", Key::Trigger),
    ("module", Key::Module),
    ("line", Key::Line),
    ("stack-end", Key::StackEnd),
    ("runtime-gap", Key::RuntimeGap),
    ("waker", Key::Waker),
    ("wait-class", Key::WaitClass),
    ("lock", Key::Lock),
];

impl Key {
    /// The label of a sample that has no such thing.
    pub const NONE: &str = "(none)";
    /// The label of a sample whose activities and values could not be read.
    pub const UNKNOWN: &str = "(unknown)";

    /// The one attribute that it stands for, if any.
    pub fn attribute(&self) -> Option<&str> {
        match self {
            Self::Attribute(key) => key.as_deref(),
            Self::Location(key) => Some(key),
            _ => None,
        }
    }

    /// Replaces `label`, whose buffer is used again.
    pub fn write_label(&self, sample: &Sample<'_>, label: &mut String) {
        let thread = sample.thread;
        let batch = thread.batch;
        label.clear();
        match self {
            Self::Host => label.push_str(&batch.host),
            Self::Type => label.push_str(thread.process_type()),
            Self::Pid => join(label, [thread.process.pid]),
            Self::Process => label.push_str(thread.process_id()),
            Self::Executable => label.push_str(batch.string(thread.process.executable)),
            // A collector's sums have threads' types, and no names.
            Self::ShownThread if !thread.name().is_empty() => label.push_str(&thread.shown_name()),
            Self::RuntimeThread if thread.profile.runtime_thread != 0 => {
                label.push_str(thread.runtime_name())
            }
            Self::Thread | Self::RuntimeThread if !thread.name().is_empty() => {
                label.push_str(thread.name())
            }
            Self::Thread | Self::RuntimeThread | Self::ShownThread | Self::ThreadType => {
                label.push_str(thread.thread_type())
            }
            Self::Tid => join(label, [thread.profile.tid]),
            Self::Trigger => label.push_str(thread.trigger()),
            Self::Phase => label.extend(sample.phases().next_back()),
            Self::ParentPhase => label.extend(sample.parent_phases().next_back()),
            Self::Activity => join(label, sample.activities()),
            Self::Value(name) => write_pairs(label, name.as_deref(), sample.values()),
            Self::Attribute(_) | Self::Location(_) => {
                write_pairs(label, self.attribute(), thread.attributes().collect());
            }
            Self::Label(key) => write_pairs(label, key.as_deref(), sample.labels().collect()),
            Self::Trace => label.extend(sample.trace_id()),
            Self::Lock => label.push_str(sample.lock()),
            Self::Module => label.extend(sample.frames().next().map(|it| module_name(batch, it))),
            Self::Line => {
                let leaf = sample.frames().flat_map(|frame| Place::all_of(batch, frame)).next();
                join(
                    label,
                    leaf.filter(Place::has_line).map(|it| format!("{}:{}", it.file, it.line)),
                );
            }
            Self::StackEnd => label.push_str(sample.stack_end()),
            Self::RuntimeGap => label.push_str(sample.runtime_gap()),
            Self::Waker => label.push_str(sample.waker),
            Self::WaitClass => label.push_str(sample.wait_class),
        }
        if label.is_empty() {
            let is_state = matches!(self, Self::Activity | Self::Value(_));
            let is_unknown = is_state && sample.annotations.unknown;
            label.push_str(if is_unknown { Self::UNKNOWN } else { Self::NONE });
        }
    }
}

fn join(label: &mut String, parts: impl IntoIterator<Item = impl fmt::Display>) {
    for part in parts {
        let separator = if label.is_empty() { "" } else { "+" };
        write!(label, "{separator}{part}").expect("writing to a string");
    }
}

fn write_pairs<T: fmt::Display + Ord>(
    label: &mut String,
    only: Option<&str>,
    mut pairs: Vec<(&str, T)>,
) {
    pairs.sort_unstable();
    match only {
        Some(only) => join(label, pairs.iter().filter(|pair| pair.0 == only).map(|pair| &pair.1)),
        None => join(label, pairs.iter().map(|(name, value)| format!("{name}={value}"))),
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once([':', '=', '.']) {
            Some(("value", name)) => return Ok(Self::Value(Some(name.into()))),
            Some(("attribute", key)) => return Ok(Self::Attribute(Some(key.into()))),
            Some(("label", key)) => return Ok(Self::Label(Some(key.into()))),
            _ => {}
        }
        let known = KEYS.iter().find(|(name, _)| *name == text.replace('_', "-"));
        known.map(|(_, key)| key.clone()).ok_or_else(|| {
            let names: Vec<&str> = KEYS.iter().map(|(name, _)| *name).collect();
            format!("choose from {}, value:NAME, attribute:KEY and label:KEY", names.join(", "))
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(Some(name)) => write!(out, "value:{name}"),
            Self::Attribute(Some(key)) => write!(out, "attribute:{key}"),
            Self::Label(Some(key)) => write!(out, "label:{key}"),
            Self::ShownThread => Self::Thread.fmt(out),
            _ => out.write_str(KEYS.iter().find(|(_, key)| key == self).ok_or(fmt::Error)?.0),
        }
    }
}
