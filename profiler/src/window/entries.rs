//! What a window holds, in as little memory as will do.

use std::sync::Arc;

use super::timeline::Timed;
use crate::labels::annotations::Activities;
use crate::model::{Aside, SampleKind, Stack, Subject};

#[derive(Clone)]
pub struct HeldSample {
    pub subject: Arc<Subject>,
    pub stack: Arc<Stack>,
    pub activities: Activities,
    pub kind: SampleKind,
    pub time_ns: u64,
    pub weight_ns: u64,
    pub unwound_in_kernel: bool,
    /// Includes the stack and the subject, if this sample is the window's first to hold them.
    pub extra_bytes: u32,
}

impl Timed for HeldSample {
    fn time_ns(&self) -> u64 {
        self.time_ns
    }

    fn extra_bytes(&self) -> usize {
        self.extra_bytes as usize
    }
}

#[derive(Clone)]
pub struct HeldAside {
    pub aside: Aside,
    /// A waker's stack, if this is the window's first to hold it.
    pub extra_bytes: usize,
}

impl Timed for HeldAside {
    fn time_ns(&self) -> u64 {
        self.aside.time_ns
    }

    fn extra_bytes(&self) -> usize {
        self.extra_bytes
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Marker,
    /// A backward annotation. It labels samples, and is not written out itself.
    Completed,
    /// The part of a backward annotation that lies in windows that are already sealed.
    SealedPart,
}

/// What many intervals have in common.
pub struct Track {
    pub subject: Arc<Subject>,
    pub name: Arc<str>,
    pub role: Role,
}

/// A marker or a backward annotation. There can be millions in a window.
#[derive(Clone)]
pub struct Interval {
    pub track: Arc<Track>,
    pub end_ns: u64,
    pub duration_ns: u64,
}

impl Interval {
    pub fn start_ns(&self) -> u64 {
        self.end_ns - self.duration_ns
    }
}

impl Timed for Interval {
    fn time_ns(&self) -> u64 {
        self.end_ns
    }

    fn extra_bytes(&self) -> usize {
        0
    }
}

/// A process reached a phase. That earns it an entry in the batch even if it has no sample.
#[derive(Clone)]
pub struct Presence {
    pub subject: Arc<Subject>,
    pub time_ns: u64,
}

impl Timed for Presence {
    fn time_ns(&self) -> u64 {
        self.time_ns
    }

    fn extra_bytes(&self) -> usize {
        subject_bytes(&self.subject)
    }
}

pub fn subject_bytes(subject: &Subject) -> usize {
    let process = &*subject.process;
    let texts = [&subject.thread_name, &process.id, &process.name, &process.executable];
    let environments = process.environment_attributes.iter().flat_map(|(key, value)| [key, value]);
    let attributes = process.attributes.iter().map(|(_, value)| value).chain(environments);
    let text_bytes: usize = texts.into_iter().chain(attributes).map(String::len).sum();
    size_of_val(subject) + size_of_val(process) + text_bytes
}
