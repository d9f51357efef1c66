//! The C interface. `include/phaseprof.h` is generated from this file, comments included.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

use std::ffi::{CStr, c_char};

use crate::{Name, calls};

/// Stands for a string, in every thread of this process and in its forked children.
pub type phaseprof_name = u64;

/// `text` is null, which counts as empty, or a terminated string.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// The name for a string. Make it once and keep it. Text past 256 bytes is cut.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn phaseprof_intern(name: *const c_char) -> phaseprof_name {
    // SAFETY: the caller passes null or a string.
    Name::new(unsafe { bytes(name) }).0
}

/// The time on CLOCK_MONOTONIC, in nanoseconds; 0 under PHASEPROF_DISABLE=1.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_now() -> u64 {
    calls::now()
}

/// Declares what kind of process this is, such as "worker".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn phaseprof_set_process_type(process_type: *const c_char) {
    // SAFETY: the caller passes null or a string.
    unsafe { calls::set_process_type(bytes(process_type)) };
}

/// Declares what kind of thread this is, such as "io".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn phaseprof_set_thread_type(thread_type: *const c_char) {
    // SAFETY: the caller passes null or a string.
    unsafe { calls::set_thread_type(bytes(thread_type)) };
}

/// Describes the whole process. A later value replaces an earlier one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn phaseprof_set_attribute(key: *const c_char, value: *const c_char) {
    // SAFETY: the caller passes null or a string.
    unsafe { calls::set_attribute(bytes(key), bytes(value)) };
}

/// Says that the process has reached a milestone. A repeat is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_phase(phase: phaseprof_name) {
    calls::phase(Name(phase));
}

/// Begins an activity on this thread. One that is begun twice lasts until its second end.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_activity_begin(activity: phaseprof_name) {
    calls::activity_begin(Name(activity));
}

/// Ends an activity on this thread. Activities may end in any order.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_activity_end(activity: phaseprof_name) {
    calls::activity_end(Name(activity));
}

/// Begins an activity that the samples of every thread carry.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_process_activity_begin(activity: phaseprof_name) {
    calls::process_activity_begin(Name(activity));
}

/// Ends an activity of the process. Any thread may do so.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_process_activity_end(activity: phaseprof_name) {
    calls::process_activity_end(Name(activity));
}

/// Gives an activity to the samples that this thread has had since a time from phaseprof_now.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_completed(activity: phaseprof_name, since_ns: u64) {
    calls::completed(Name(activity), since_ns);
}

/// Sets an integer that this thread's samples carry.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_set_value(name: phaseprof_name, value: i64) {
    calls::set_value(Name(name), value);
}

/// Removes a value from this thread, if it is set.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_clear_value(name: phaseprof_name) {
    calls::clear_value(Name(name));
}

/// Sets an integer that the samples of every thread carry.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_set_process_value(name: phaseprof_name, value: i64) {
    calls::set_process_value(Name(name), value);
}

/// Removes a value from the process, if it is set.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_clear_process_value(name: phaseprof_name) {
    calls::clear_process_value(Name(name));
}

/// Records this instant on this thread's timeline.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_mark(name: phaseprof_name) {
    calls::mark(Name(name));
}

/// Records an interval on this thread's timeline, between two times from phaseprof_now.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_mark_interval(name: phaseprof_name, start_ns: u64, end_ns: u64) {
    calls::mark_interval(Name(name), start_ns, end_ns);
}

/// If this thread has the value, stores it through `value` and returns true.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn phaseprof_get_value(name: phaseprof_name, value: *mut i64) -> bool {
    let found = calls::get_value(Name(name));
    // SAFETY: the caller passes null or a place for an integer.
    if let (Some(found), Some(value)) = (found, unsafe { value.as_mut() }) {
        *value = found;
    }
    found.is_some()
}

/// Sets the 16 bytes of a trace id and the 8 of a span id, in the order of W3C Trace Context, that this
/// thread's samples and waits carry. A trace id that is null or zeros is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn phaseprof_set_span(trace_id: *const u8, span_id: *const u8) {
    // SAFETY: the caller passes null or that many bytes.
    let (trace_id, span_id) =
        unsafe { (trace_id.cast::<[u8; 16]>().as_ref(), span_id.cast::<[u8; 8]>().as_ref()) };
    crate::set_span(trace_id.copied().unwrap_or_default(), span_id.copied().unwrap_or_default());
}

/// Removes the ids from this thread, if it has any.
#[unsafe(no_mangle)]
pub extern "C" fn phaseprof_clear_span() {
    crate::clear_span();
}

/// Stores this thread's ids in 16 and 8 bytes, or zeros if it has none, and returns whether it has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn phaseprof_get_span(trace_id: *mut u8, span_id: *mut u8) -> bool {
    let found = crate::get_span();
    // SAFETY: the caller passes null or room for that many bytes.
    let room =
        unsafe { (trace_id.cast::<[u8; 16]>().as_mut(), span_id.cast::<[u8; 8]>().as_mut()) };
    if let (Some(trace_id), Some(span_id)) = room {
        (*trace_id, *span_id) = found.unwrap_or_default();
    }
    found.is_some()
}
