//! A sample's labels, which pprof and OTLP share.

use profiler_proto::Tables;

use crate::{Key, Sample};

/// Strings are indexes into the merged tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    pub key: u32,
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Text(u32),
    Number(i64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Activities {
    /// A label for each, all with one key.
    Apart,
    /// One label, `a+b`, for readers that want each key once.
    Joined,
}

#[rustfmt::skip]
const OUR_KEYS: [&str; 15] = [
    "type", "host", "thread", "thread_type", "trigger", "phase", "parent_phase", "stack_end",
    "waker", "wait_class", "activity", "pid", "tid", "runtime_thread", "runtime_gap",
];

/// Only these, as `report --by` words them.
pub fn by_keys(sample: &Sample<'_>, keys: &[Key], tables: &mut Tables) -> Vec<Label> {
    let mut text = String::new();
    let label = |key: &Key| {
        key.write_label(sample, &mut text);
        let name = match key.to_string().split_once(':') {
            Some((kind, name)) => format!("{kind}.{name}"),
            None => key.to_string().replace('-', "_"),
        };
        (text != Key::NONE)
            .then(|| Label { key: tables.string(&name), value: Value::Text(tables.string(&text)) })
    };
    keys.iter().filter_map(label).collect()
}

/// Values, attributes and Go's labels go under their own names. One whose name is taken gets a prefix.
pub fn of(sample: &Sample<'_>, activities: Activities, tables: &mut Tables) -> Vec<Label> {
    let thread = sample.thread;
    let mut labels = Vec::new();
    let mut text = |key: &str, value: &str| {
        if !value.is_empty() {
            labels
                .push(Label { key: tables.string(key), value: Value::Text(tables.string(value)) });
        }
    };
    text("type", thread.process_type());
    text("host", &thread.batch.host);
    text("thread", thread.name());
    text("runtime_thread", thread.runtime_name());
    text("thread_type", thread.thread_type());
    text("trigger", thread.trigger());
    text("phase", sample.phases().next_back().unwrap_or(""));
    text("parent_phase", sample.parent_phases().next_back().unwrap_or(""));
    text("stack_end", sample.stack_end());
    text("runtime_gap", sample.runtime_gap());
    text("waker", sample.waker);
    text("wait_class", sample.wait_class);
    match activities {
        Activities::Apart => sample.activities().iter().for_each(|name| text("activity", name)),
        Activities::Joined => text("activity", &sample.activities().join("+")),
    }
    let is_ours = |key: &str| key.is_empty() || OUR_KEYS.contains(&key);
    for (key, value) in thread.attributes() {
        if is_ours(key) { text(&format!("attribute.{key}"), value) } else { text(key, value) }
    }
    for (key, value) in sample.labels() {
        let is_taken = is_ours(key) || thread.attributes().any(|(other, _)| other == key);
        if is_taken { text(&format!("label.{key}"), value) } else { text(key, value) }
    }
    let mut number =
        |key: &str, it| labels.push(Label { key: tables.string(key), value: Value::Number(it) });
    number("pid", thread.process.pid.into());
    number("tid", thread.profile.tid.into());
    for (name, value) in sample.values() {
        let is_taken =
            is_ours(name) || thread.attributes().chain(sample.labels()).any(|(key, _)| key == name);
        if is_taken { number(&format!("value.{name}"), value) } else { number(name, value) }
    }
    labels
}
