//! Copies what a process and its thread have said of themselves, at the instant of a sample.

use core::mem::offset_of;

use profiler_common::region::NO_NAME;
use profiler_common::region::state::{self, ProcessState, State, ThreadState, Value, WAYS};
use profiler_common::request::SpanBytes;

use crate::repeat::DONE;
use crate::{sample, user};

#[inline(always)]
pub fn read_state(state: &mut State, span: &mut SpanBytes, region: u64, inner_tid: u32) -> bool {
    let bucket = state::bucket_of(inner_tid);
    let mut tids = [0u32; WAYS];
    if !user::read_into(&mut state.process, region)
        || !user::read_into(&mut tids, region + state::bucket_offset(bucket) as u64)
    {
        return false;
    }
    match tids.iter().position(|tid| *tid == inner_tid) {
        Some(way) => {
            let slot = region + state::slot_offset(bucket, way) as u64;
            if let ids @ 1.. = user::word(slot + state::SPAN_OFFSET as u64) {
                user::read_into(span, ids);
            }
            user::read_into(&mut state.thread, slot)
        }
        None => {
            // The helper zeroes what it cannot read, in far less time than `memset` would take.
            user::read_into::<ThreadState>(&mut state.thread, u64::MAX);
            true
        }
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn settle_values(room: u32, region: u64) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let mut entry = region.wrapping_add(offset_of!(ProcessState, open.values) as u64);
    for value in &mut capture.state_mut().process.open.values {
        if value.name != NO_NAME {
            value.settle(|offset, earlier| {
                user::word(entry.wrapping_add(offset as u64 + zero_from(earlier)))
            });
        }
        entry = entry.wrapping_add(size_of::<Value>() as u64);
    }
    DONE
}

/// BPF has no barrier for loads. But no processor reads an address before it has the words that the
/// address is computed from.
#[inline(always)]
fn zero_from(mut word: u64) -> u64 {
    // SAFETY: it changes only its own register.
    unsafe { core::arch::asm!("{0} ^= {0}", inout(reg) word, options(pure, nomem, nostack)) };
    word
}
