//! Samples carry their annotations as changes from the sample before. This goes both ways.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{Batch, Change, Profile, Request, Sample, Value};

/// All that one sample carries. Names are indexes into the batch's strings.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Annotations {
    /// How many of `Process.phases` had been reached.
    pub phases_reached: u32,
    pub parent_phases_reached: u32,
    pub activities: BTreeSet<u32>,
    pub values: BTreeMap<u32, i64>,
    /// The activities and values could not be read.
    pub unknown: bool,
    pub request: Request,
}

impl Annotations {
    pub fn apply(&mut self, change: &Change) {
        self.phases_reached = change.phases_reached.unwrap_or(self.phases_reached);
        self.parent_phases_reached =
            change.parent_phases_reached.unwrap_or(self.parent_phases_reached);
        self.unknown = change.unknown.unwrap_or(self.unknown);
        for name in &change.activities_ended {
            self.activities.remove(name);
        }
        self.activities.extend(&change.activities_begun);
        for name in &change.values_cleared {
            self.values.remove(name);
        }
        self.values.extend(change.values_set.iter().map(|set| (set.name, set.value)));
        if let Some(request) = &change.request {
            self.request.clone_from(request);
        }
    }

    fn change_to(&self, next: &Self) -> Change {
        fn changed<T: PartialEq>(old: T, new: T) -> Option<T> {
            (old != new).then_some(new)
        }
        let cleared = self.values.keys().filter(|name| !next.values.contains_key(name));
        let set = next.values.iter().filter(|&(name, value)| self.values.get(name) != Some(value));
        Change {
            phases_reached: changed(self.phases_reached, next.phases_reached),
            parent_phases_reached: changed(self.parent_phases_reached, next.parent_phases_reached),
            activities_ended: self.activities.difference(&next.activities).copied().collect(),
            activities_begun: next.activities.difference(&self.activities).copied().collect(),
            values_cleared: cleared.copied().collect(),
            values_set: set.map(|(&name, &value)| Value { name, value }).collect(),
            unknown: changed(self.unknown, next.unknown),
            request: changed(&self.request, &next.request).cloned(),
        }
    }
}

/// Gives `Sample.change` for the samples of one profile, in turn.
#[derive(Default)]
pub struct ChangeEncoder {
    previous: Annotations,
}

impl ChangeEncoder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn encode(&mut self, next: &Annotations) -> Option<Box<Change>> {
        (self.previous != *next).then(|| {
            let change = self.previous.change_to(next);
            self.previous.apply(&change);
            Box::new(change)
        })
    }
}

/// A sample, with what the samples before it imply.
#[derive(Clone, Debug)]
pub struct AnnotatedSample<'a> {
    pub sample: &'a Sample,
    /// Of the monotonic clock. Only ordered profiles have times.
    pub time_ns: Option<u64>,
    /// Shared between neighbours that agree.
    pub annotations: Arc<Annotations>,
}

pub struct Samples<'a> {
    samples: std::slice::Iter<'a, Sample>,
    time_ns: Option<u64>,
    annotations: Arc<Annotations>,
}

impl Batch {
    /// The samples of one of this batch's profiles, with absolute times and full annotations.
    pub fn samples<'a>(&self, profile: &'a Profile) -> Samples<'a> {
        let time_ns = profile.ordered.then_some(self.start_ns);
        Samples { samples: profile.samples.iter(), time_ns, annotations: Arc::default() }
    }
}

impl<'a> Iterator for Samples<'a> {
    type Item = AnnotatedSample<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        let sample = self.samples.next()?;
        if let Some(change) = &sample.change {
            Arc::make_mut(&mut self.annotations).apply(change);
        }
        self.time_ns = self.time_ns.map(|time| time.saturating_add_signed(sample.time_delta_ns));
        Some(AnnotatedSample {
            sample,
            time_ns: self.time_ns,
            annotations: self.annotations.clone(),
        })
    }
}
