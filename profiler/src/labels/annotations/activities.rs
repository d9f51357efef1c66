//! The activities, values and request of one sample, by name.

use std::sync::Arc;

use profiler_common::region::state::State;
use profiler_common::region::{NO_NAME, NameId};

use crate::model::{Request, TASK_PREFIX};

/// The library for Go keeps a goroutine's annotations in labels whose keys begin so.
const ACTIVITY_LABEL: &str = "phaseprof.activity/";
const VALUE_LABEL: &str = "phaseprof.value/";
const SPAN_LABEL: &str = "phaseprof.span";

#[derive(Clone, Debug)]
pub enum Activities {
    Nothing,
    /// The region could not be read.
    Unknown,
    Known(Arc<Open>),
}

/// The process's and the thread's together. A name can repeat among the activities.
#[derive(Clone, Debug, Default)]
pub struct Open {
    pub activities: Vec<Arc<str>>,
    /// Of two with one name, the later counts.
    pub values: Vec<(Arc<str>, i64)>,
    pub request: Option<Box<Request>>,
    /// The thread itself is in an activity.
    pub is_busy: bool,
    /// The thread has begun one at some time, so it says when it has work.
    pub has_begun: bool,
}

impl Activities {
    /// Where the thread and its process have a value of one name, the thread's counts.
    pub fn of(state: &State, mut name_of: impl FnMut(NameId) -> Arc<str>) -> Self {
        let (process, thread) = (&state.process.open, &state.thread.open);
        let activities = process.activities.iter().chain(&thread.activities);
        let activities: Vec<_> =
            activities.filter(|&&name| name != NO_NAME).map(|&name| name_of(name)).collect();
        let is_shadowed = |name| thread.values.iter().any(|value| value.name == name);
        let values: Vec<_> = (process.values.iter().filter(|value| !is_shadowed(value.name)))
            .chain(&thread.values)
            .filter(|value| value.name != NO_NAME)
            .map(|value| (name_of(value.name), value.value))
            .collect();
        let (is_busy, has_begun) = (state.thread.open_activities > 0, state.thread.begins > 0);
        if activities.is_empty() && values.is_empty() && !has_begun {
            return Self::Nothing;
        }
        Self::Known(Arc::new(Open { activities, values, request: None, is_busy, has_begun }))
    }

    pub fn and(self, request: Option<Box<Request>>) -> Self {
        let Some(mut request) = request else { return self };
        let mut open = match self {
            Self::Unknown => return self,
            Self::Nothing => Open::default(),
            Self::Known(open) => Arc::unwrap_or_clone(open),
        };
        let mut labels = std::mem::take(&mut request.labels);
        labels.retain(|(key, value)| open.take_label(&mut request, key, value).is_none());
        labels.sort_unstable();
        labels.dedup_by(|one, other| one.0 == other.0);
        request.labels = labels;
        if request.trace_id == 0 {
            take_ids_of_labels(&mut request);
        }
        Self::Known(Arc::new(Open { request: Some(request), ..open }))
    }

    pub fn open(&self) -> Option<&Open> {
        if let Self::Known(open) = self { Some(open) } else { None }
    }

    pub fn heap_bytes(&self) -> usize {
        let Self::Known(open) = self else { return 0 };
        let in_label = |pair: &(String, String)| size_of_val(pair) + pair.0.len() + pair.1.len();
        let in_request =
            |it: &Request| size_of_val(it) + it.labels.iter().map(in_label).sum::<usize>();
        let request = open.request.as_deref().map_or(0, in_request);
        size_of::<Open>() + size_of_val(&*open.activities) + size_of_val(&*open.values) + request
    }
}

impl Open {
    /// `None` for a label that is the program's own.
    fn take_label(&mut self, request: &mut Request, key: &str, value: &str) -> Option<()> {
        if let Some(name) = key.strip_prefix(ACTIVITY_LABEL) {
            self.activities.push(name.into());
        } else if key == SPAN_LABEL {
            let (trace, span) = value.split_at_checked(32)?;
            (request.trace_id, request.span_id) = (hex_of(trace, 32)?, hex_of(span, 16)? as u64);
        } else {
            let name =
                key.strip_prefix(VALUE_LABEL).or(key.starts_with(TASK_PREFIX).then_some(key))?;
            self.values.push((name.into(), value.parse().ok()?));
        }
        Some(())
    }
}

/// Tracers for Go set these two labels.
fn take_ids_of_labels(request: &mut Request) -> Option<()> {
    let id = |name, digits| hex_of(&request.labels.iter().find(|(key, _)| key == name)?.1, digits);
    (request.trace_id, request.span_id) =
        (id("trace_id", 32)?, id("span_id", 16).unwrap_or(0) as u64);
    Some(())
}

fn hex_of(text: &str, digits: usize) -> Option<u128> {
    u128::from_str_radix(text, 16).ok().filter(|_| text.len() == digits)
}
