//! Annotations that follow a task across threads and `await`s.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::{Name, SpanIds, guards};

/// Annotates a future. The annotation holds while the future is being polled, on whichever thread
/// that is, and never while the thread runs another task.
pub trait FutureExt: Future + Sized {
    /// The future's samples carry this activity.
    fn in_activity(self, name: impl Into<Name>) -> Annotated<Self> {
        Annotated { future: self, label: Label::Activity(name.into()) }
    }

    /// The future's samples carry this value.
    fn with_value(self, name: impl Into<Name>, value: i64) -> Annotated<Self> {
        Annotated { future: self, label: Label::Value(name.into(), value) }
    }

    /// The future's samples carry these ids of a trace and a span.
    fn with_span_ids(self, trace_id: [u8; 16], span_id: [u8; 8]) -> Annotated<Self> {
        Annotated { future: self, label: Label::Span((trace_id, span_id)) }
    }
}

impl<F: Future> FutureExt for F {}

/// See [`FutureExt`].
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct Annotated<F> {
    future: F,
    label: Label,
}

#[derive(Clone, Copy, Debug)]
enum Label {
    Activity(Name),
    Value(Name, i64),
    Span(SpanIds),
}

impl<F: Future> Future for Annotated<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let _guard = match self.label {
            Label::Activity(name) => (Some(guards::activity(name)), None, None),
            Label::Value(name, value) => (None, Some(guards::value(name, value)), None),
            Label::Span((trace_id, span_id)) => (None, None, Some(crate::span(trace_id, span_id))),
        };
        // SAFETY: `future` is never moved out, and this type has no `Drop` or `Unpin` of its own.
        unsafe { self.map_unchecked_mut(|annotated| &mut annotated.future) }.poll(context)
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;
    use crate::calls::{activity_begin, attempt, get_value};

    /// Whether this thread has the activity, and its value.
    fn labels() -> (bool, Option<i64>) {
        let name = Name::new("request");
        let is_open =
            attempt(|thread| thread.slot()?.end(name.0)).inspect(|()| activity_begin(name));
        (is_open.is_some(), get_value("tenant"))
    }

    #[test]
    fn annotations_follow_a_future_from_thread_to_thread_and_stay_on_neither() {
        let mut seen = Vec::new();
        let task = std::future::poll_fn(|_| {
            seen.push(labels());
            Poll::<()>::Pending
        });
        let mut task = Box::pin(task.in_activity("request").with_value("tenant", 7));
        let mut poll = || {
            assert!(task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            assert_eq!(labels(), (false, None));
        };
        poll();
        std::thread::scope(|scope| scope.spawn(poll).join().unwrap());
        assert_eq!(seen, [(true, Some(7)); 2]);
    }
}
