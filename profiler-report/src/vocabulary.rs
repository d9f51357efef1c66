//! The values that filters could take, to tell someone whose filter matched nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use profiler_proto::{Batch, Change};

use crate::Kind;
use crate::filter::{Filter, timestamp};
use crate::text::{duration, printable};

/// Of each filter. The first in sorted order are kept.
const MAX_VALUES: usize = 30;

#[derive(Default)]
pub(crate) struct Vocabulary {
    values: BTreeMap<&'static str, BTreeSet<String>>,
    span_unix_ns: Option<(u64, u64)>,
    kinds: BTreeSet<Kind>,
    /// Of the intervals that `values` names.
    longest_ns: BTreeMap<String, u64>,
}

impl Vocabulary {
    pub fn add(&mut self, batch: &Batch) {
        let (start, end) = self.span_unix_ns.unwrap_or((u64::MAX, 0));
        self.span_unix_ns = Some((start.min(batch.start_unix_ns), end.max(batch.end_unix_ns)));
        self.insert("hosts", &batch.host);
        for process in &batch.processes {
            self.insert("types", batch.string(process.r#type));
            self.insert("pids", &process.pid.to_string());
            for (noun, phases) in
                [("phases", &process.phases), ("parent phases", &process.parent_phases)]
            {
                phases.iter().for_each(|phase| self.insert(noun, batch.string(phase.name)));
            }
            for pair in &process.attributes {
                let (key, value) = (batch.string(pair.key), batch.string(pair.value));
                self.insert("attributes", &format!("{key}={value}"));
            }
        }
        for profile in batch.profiles.iter().chain(batch.memory_profiles()) {
            self.kinds.insert(profile.kind());
            self.insert("threads", batch.string(profile.thread_type));
            self.insert("threads", batch.string(profile.thread_name));
            self.insert("threads", batch.string(profile.runtime_thread));
            self.insert("triggers", batch.string(profile.trigger));
            let changes = profile.samples.iter().filter_map(|sample| sample.change.as_ref());
            changes.for_each(|change| self.add_change(batch, change));
            for marker in profile.markers.iter().filter(|it| it.duration_ns > 0 && !it.backward) {
                self.insert("intervals", batch.string(marker.name));
                let longest_ns =
                    self.longest_ns.entry(batch.string(marker.name).into()).or_default();
                *longest_ns = marker.duration_ns.max(*longest_ns);
            }
        }
        self.longest_ns.retain(|name, _| self.values["intervals"].contains(name));
    }

    fn add_change(&mut self, batch: &Batch, change: &Change) {
        for &activity in &change.activities_begun {
            self.insert("activities", batch.string(activity));
        }
        for set in &change.values_set {
            self.insert("values", &format!("{}={}", batch.string(set.name), set.value));
        }
        let Some(request) = &change.request else { return };
        request.trace_id().into_iter().for_each(|id| self.insert("traces", &format!("{id:032x}")));
        for pair in &request.labels {
            self.insert(
                "labels",
                &format!("{}={}", batch.string(pair.key), batch.string(pair.value)),
            );
        }
    }

    fn insert(&mut self, noun: &'static str, value: &str) {
        let values = self.values.entry(noun).or_default();
        if !value.is_empty() && !values.contains(value) {
            values.insert(value.into());
            // One more than is shown, to know that there are more.
            if values.len() > MAX_VALUES + 1 {
                values.pop_last();
            }
        }
    }

    /// One line, and one more for each kind of value that the filter tests.
    pub fn explain(&self, filter: &Filter) -> String {
        if let Some(kind) =
            filter.kind.filter(|kind| *kind != Kind::Cpu && !self.kinds.contains(kind))
        {
            let flag = match kind {
                Kind::Resident => "--memory",
                Kind::Allocated | Kind::Live => "--heap",
                Kind::Cpu | Kind::OffCpu => "--off-cpu",
            };
            return format!(
                "the input holds no samples of the kind `{}`: record with {flag}",
                kind.name()
            );
        }
        let pairs = filter.to_pairs();
        let Some((start, end)) = self.span_unix_ns.filter(|_| !pairs.is_empty()) else {
            return "the input holds no samples".into();
        };
        let mut text = String::from("nothing matches");
        let mut nouns = Vec::new();
        for (name, value) in &pairs {
            let _ = write!(text, " --{name} {}", printable(value));
            if !nouns.contains(&noun_of(name)) {
                nouns.push(noun_of(name));
            }
        }
        text.push_str(". The input has");
        for noun in nouns {
            let _ = match noun {
                "times" => write!(text, "\n  times: {} to {}", timestamp(start), timestamp(end)),
                _ => write!(text, "\n  {noun}: {}", self.list(noun)),
            };
        }
        text
    }

    fn list(&self, noun: &str) -> String {
        let shown =
            |value: &String| match self.longest_ns.get(value).filter(|_| noun == "intervals") {
                Some(&ns) => format!("{} (up to {})", printable(value), duration(ns)),
                None => printable(value).into_owned(),
            };
        let mut values: Vec<_> = self.values.get(noun).into_iter().flatten().map(shown).collect();
        if let Some(extra) = values.get_mut(MAX_VALUES) {
            *extra = "and more".into();
        }
        if values.is_empty() { "none".into() } else { values.join(", ") }
    }
}

fn noun_of(filter: &str) -> &'static str {
    match filter {
        "type" => "types",
        "thread" => "threads",
        "pid" => "pids",
        "host" => "hosts",
        "trigger" => "triggers",
        "phase" | "after" | "before" => "phases",
        "activity" => "activities",
        "attribute" => "attributes",
        "since" | "until" => "times",
        "trace" => "traces",
        "value" => "values",
        "label" => "labels",
        "during" | "slower-than" | "faster-than" => "intervals",
        _ => "parent phases",
    }
}
