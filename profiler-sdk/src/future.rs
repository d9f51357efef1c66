//! Annotations that follow a task across threads and `await`s.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::{Name, guards};

/// Annotates a future. The annotation holds while the future is being polled, on whichever thread
/// that is, and never while the thread runs another task.
pub trait FutureExt: Future + Sized {
    /// The future's samples carry this activity.
    fn in_activity(self, name: impl Into<Name>) -> Annotated<Self> {
        Annotated { future: self, name: name.into(), value: None }
    }

    /// The future's samples carry this value.
    fn with_value(self, name: impl Into<Name>, value: i64) -> Annotated<Self> {
        Annotated { future: self, name: name.into(), value: Some(value) }
    }
}

impl<F: Future> FutureExt for F {}

/// See [`FutureExt`].
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct Annotated<F> {
    future: F,
    name: Name,
    /// `None` for an activity.
    value: Option<i64>,
}

impl<F: Future> Future for Annotated<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let _activity = self.value.is_none().then(|| guards::activity(self.name));
        let _value = self.value.map(|value| guards::value(self.name, value));
        // SAFETY: `future` is never moved out, and this type has no `Drop` or `Unpin` of its own.
        unsafe { self.map_unchecked_mut(|annotated| &mut annotated.future) }.poll(context)
    }
}
