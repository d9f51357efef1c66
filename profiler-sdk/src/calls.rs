//! The plain calls, one for each function of the C interface.

use profiler_common::region::doorbell::kind;
use profiler_common::region::layout::Misuse;
use profiler_common::region::log::{Kind, Record};
use profiler_common::region::{NO_NAME, NameId};

use crate::doorbell::News;
use crate::thread::{Thread, is_disabled};
use crate::{Name, os};

/// Runs a call unless the library is off, and counts its misuse.
#[inline]
pub(crate) fn attempt<T>(call: impl FnOnce(Thread) -> Result<T, Misuse>) -> Option<T> {
    match Thread::remembered() {
        Some(thread) => call(thread).map_err(|misuse| thread.region.count(misuse)).ok(),
        None => attempt_first(call),
    }
}

/// Kept apart, so that every later call of the thread has no registers to save.
#[cold]
#[inline(never)]
fn attempt_first<T>(call: impl FnOnce(Thread) -> Result<T, Misuse>) -> Option<T> {
    let thread = Thread::arrive()?;
    call(thread).map_err(|misuse| thread.region.count(misuse)).ok()
}

#[inline]
fn with_name<T>(
    name: impl Into<Name>,
    call: impl FnOnce(Thread, NameId) -> Result<T, Misuse>,
) -> Option<T> {
    let Name(name) = name.into();
    attempt(
        move |thread| if name == NO_NAME { Err(Misuse::BadArgument) } else { call(thread, name) },
    )
}

/// The time on `CLOCK_MONOTONIC`, in nanoseconds. It is 0 under `PHASEPROF_DISABLE=1`, since
/// seccomp's strict mode forbids even reading the clock.
#[inline]
pub fn now() -> u64 {
    if is_disabled() { 0 } else { os::now() }
}

/// Declares what kind of process this is, such as `worker`.
pub fn set_process_type(process_type: impl AsRef<[u8]>) {
    attempt(|thread| thread.region.set_process_type(process_type.as_ref()));
}

/// Declares what kind of thread this is, such as `io`.
pub fn set_thread_type(thread_type: impl AsRef<[u8]>) {
    attempt(|thread| {
        let text = thread.region.accept(thread_type.as_ref())?;
        let name = thread.region.intern(text);
        let changed = thread.slot().map(|slot| slot.set_type(name));
        if changed != Ok(false) {
            thread.region.ring(kind::THREAD_TYPE, News { name, text, ..News::default() });
        }
        changed
    });
}

/// Describes the whole process, as in `version=1.4`. A later value replaces an earlier one.
pub fn set_attribute(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
    attempt(|thread| thread.region.set_attribute(key.as_ref(), value.as_ref()));
}

/// Says that the process has reached a milestone. A repeat is ignored.
pub fn phase(phase: impl Into<Name>) {
    with_name(phase, |thread, name| thread.region.reach_phase(name));
}

/// Begins an activity on this thread. One that is begun twice lasts until its second end.
#[inline]
pub fn activity_begin(activity: impl Into<Name>) {
    try_activity_begin(activity.into());
}

/// Tells whether the activity has begun, and so needs an end.
#[inline]
pub(crate) fn try_activity_begin(activity: Name) -> bool {
    with_name(activity, |thread, name| thread.slot()?.begin(name)).is_some()
}

/// Ends an activity on this thread. Activities may end in any order.
#[inline]
pub fn activity_end(activity: impl Into<Name>) {
    with_name(activity, |thread, name| thread.slot()?.end(name));
}

/// Begins an activity that the samples of every thread carry.
pub fn process_activity_begin(activity: impl Into<Name>) {
    try_process_activity_begin(activity.into());
}

pub(crate) fn try_process_activity_begin(activity: Name) -> bool {
    with_name(activity, |thread, name| thread.region.activities().begin(name)).is_some()
}

/// Ends an activity of the process. Any thread may do so.
pub fn process_activity_end(activity: impl Into<Name>) {
    with_name(activity, |thread, name| thread.region.activities().end(name));
}

/// Gives an activity to the samples that this thread has had since a time from [`now`].
#[inline]
pub fn completed(activity: impl Into<Name>, since_ns: u64) {
    append(activity, Kind::Completed, || (since_ns, os::now()));
}

/// Sets an integer that this thread's samples carry.
#[inline]
pub fn set_value(name: impl Into<Name>, value: i64) {
    replace_value(name, Some(value));
}

/// Removes a value from this thread, if it is set.
#[inline]
pub fn clear_value(name: impl Into<Name>) {
    replace_value(name, None);
}

/// A value of this thread, if it is set.
#[inline]
pub fn get_value(name: impl Into<Name>) -> Option<i64> {
    with_name(name, |thread, name| Ok(thread.slot()?.value(name)))?
}

/// Sets or clears a value of this thread, and gives what it was.
#[inline]
pub(crate) fn replace_value(name: impl Into<Name>, value: Option<i64>) -> Option<i64> {
    with_name(name, |thread, name| thread.slot()?.replace_value(name, value))?
}

/// Sets an integer that the samples of every thread carry.
pub fn set_process_value(name: impl Into<Name>, value: i64) {
    with_name(name, |thread, name| thread.region.values().set(name, value));
}

/// Removes a value from the process, if it is set.
pub fn clear_process_value(name: impl Into<Name>) {
    with_name(name, |thread, name| {
        thread.region.values().clear(name);
        Ok(())
    });
}

/// Records this instant on this thread's timeline.
#[inline]
pub fn mark(name: impl Into<Name>) {
    append(name, Kind::Instant, || {
        let now = os::now();
        (now, now)
    });
}

/// Records an interval on this thread's timeline, between two times from [`now`].
#[inline]
pub fn mark_interval(name: impl Into<Name>, start_ns: u64, end_ns: u64) {
    append(name, Kind::Interval, || (start_ns, end_ns));
}

#[inline]
fn append(name: impl Into<Name>, kind: Kind, times: impl FnOnce() -> (u64, u64)) {
    with_name(name, |thread, name| {
        let (start_ns, end_ns) = times();
        if end_ns < start_ns {
            return Err(Misuse::BadArgument);
        }
        thread.region.append(&Record { inner_tid: thread.tid, kind, name, start_ns, end_ns });
        Ok(())
    });
}
