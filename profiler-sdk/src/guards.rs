//! Annotations that last for a scope.

use std::marker::PhantomData;

use crate::Name;
use crate::calls::{self, try_activity_begin, try_process_activity_begin};

/// Keeps a guard on its thread, and so out of futures that move between threads.
type OnThisThread = PhantomData<*const ()>;

/// Begins an activity on this thread, until the guard is dropped.
///
/// Around an `await`, use [`in_activity`](crate::FutureExt::in_activity): a guard would label
/// whatever else the thread runs meanwhile.
#[inline]
pub fn activity(name: impl Into<Name>) -> Activity {
    let name = name.into();
    Activity(try_activity_begin(name).then_some(name), PhantomData)
}

/// See [`activity`].
#[derive(Debug)]
#[must_use = "the activity ends when this is dropped"]
pub struct Activity(Option<Name>, OnThisThread);

impl Drop for Activity {
    #[inline]
    fn drop(&mut self) {
        if let Some(name) = self.0 {
            calls::activity_end(name);
        }
    }
}

/// Begins an activity of the whole process, until the guard is dropped, on any thread.
pub fn process_activity(name: impl Into<Name>) -> ProcessActivity {
    let name = name.into();
    ProcessActivity(try_process_activity_begin(name).then_some(name))
}

/// See [`process_activity`].
#[derive(Debug)]
#[must_use = "the activity ends when this is dropped"]
pub struct ProcessActivity(Option<Name>);

impl Drop for ProcessActivity {
    fn drop(&mut self) {
        if let Some(name) = self.0 {
            calls::process_activity_end(name);
        }
    }
}

/// Sets a value on this thread. Dropping the guard brings back what it was before.
#[inline]
pub fn value(name: impl Into<Name>, value: i64) -> Value {
    let name = name.into();
    Value { name, previous: calls::replace_value(name, Some(value)), _thread: PhantomData }
}

/// See [`value`].
#[derive(Debug)]
#[must_use = "the value is taken back when this is dropped"]
pub struct Value {
    name: Name,
    previous: Option<i64>,
    _thread: OnThisThread,
}

impl Drop for Value {
    #[inline]
    fn drop(&mut self) {
        calls::replace_value(self.name, self.previous);
    }
}

/// Records a marker from now until the guard is dropped, on the thread that drops it.
#[inline]
pub fn interval(name: impl Into<Name>) -> Interval {
    Interval { name: name.into(), start_ns: calls::now() }
}

/// See [`interval`].
#[derive(Debug)]
#[must_use = "the interval ends when this is dropped"]
pub struct Interval {
    name: Name,
    start_ns: u64,
}

impl Drop for Interval {
    #[inline]
    fn drop(&mut self) {
        calls::mark_interval(self.name, self.start_ns, calls::now());
    }
}
