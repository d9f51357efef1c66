//! The ids of the trace and the span that a thread works for.
//!
//! They lie in the thread's own memory, and its slot points to them while they are whole.

use std::cell::Cell;
use std::marker::PhantomData;

use crate::calls::attempt;

/// A trace's id and a span's, in the byte order of W3C Trace Context.
pub type SpanIds = ([u8; 16], [u8; 8]);

/// As profilers read them.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Stored([u8; 16], [u8; 8]);

thread_local!(static IDS: Cell<Stored> = const { Cell::new(Stored([0; 16], [0; 8])) });

/// Sets the ids that this thread's samples and waits carry. A trace id of zeros is none.
#[inline]
pub fn set_span(trace_id: [u8; 16], span_id: [u8; 8]) {
    attempt(|thread| {
        let slot = thread.slot()?;
        _ = IDS.try_with(|ids| {
            slot.point_to_span(|| {
                ids.set(Stored(trace_id, span_id));
                ids.as_ptr()
            })
        });
        Ok(())
    });
}

/// Removes the ids from this thread, if it has any.
#[inline]
pub fn clear_span() {
    attempt(|thread| thread.slot().map(|slot| slot.point_to_span(std::ptr::null_mut)));
}

/// The ids of this thread, if it has any.
#[inline]
pub fn get_span() -> Option<SpanIds> {
    // SAFETY: only this thread sets the pointer, to its own ids in some copy of the library.
    let stored = attempt(|thread| Ok(unsafe { thread.slot()?.span().as_ref() }.copied()))?;
    stored.filter(|ids| ids.0 != [0; 16]).map(|Stored(trace_id, span_id)| (trace_id, span_id))
}

/// Sets the ids on this thread. Dropping the guard brings back what they were before.
#[inline]
pub fn span(trace_id: [u8; 16], span_id: [u8; 8]) -> SpanGuard {
    let previous = get_span();
    set_span(trace_id, span_id);
    SpanGuard(previous, PhantomData)
}

/// See [`span`].
#[derive(Debug)]
#[must_use = "the ids are taken back when this is dropped"]
pub struct SpanGuard(Option<SpanIds>, PhantomData<*const ()>);

impl Drop for SpanGuard {
    #[inline]
    fn drop(&mut self) {
        match self.0 {
            Some((trace_id, span_id)) => set_span(trace_id, span_id),
            None => clear_span(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guard_brings_back_the_ids_of_its_own_thread() {
        let outer = span([1; 16], [2; 8]);
        drop(span([3; 16], [4; 8]));
        assert_eq!(get_span(), Some(([1; 16], [2; 8])));
        assert_eq!(std::thread::spawn(get_span).join().unwrap(), None);
        drop(outer);
        assert_eq!(get_span(), None);
    }
}
