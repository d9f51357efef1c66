//! Reads OpenTelemetry's thread context, and a goroutine's pprof labels and creator.

use profiler_common::request::{MAX_LABELS, MAX_TEXT, Source, SpanBytes, Text, source};

use crate::arch::THREAD_BLOCKS;
use crate::capture::Capture;
use crate::go::read_go_thread;
use crate::maps::at_most;
use crate::repeat::{DONE, GO_ON, repeat, repeat_on};
use crate::task::Task;
use crate::{sample, user};

/// A Go string is an address and a length.
const STRING: u64 = 16;
/// A bucket of a Go map has a byte for each of its entries, their keys, their values, and a link.
const IN_BUCKET: u64 = 8;
const BUCKET: u64 = IN_BUCKET * (1 + 2 * STRING) + 8;
/// An entry whose byte is less is empty.
const LEAST_HASH: u64 = 5;

#[repr(C)]
pub struct Pass {
    pub source: Source,
    /// The address of the list's entries or of the map's buckets, how many entries to try, and the next.
    entries: u64,
    slots: u64,
    next: u64,
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn read_request(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    if capture.request.source.kind < source::GO_MAP {
        read_thread_context(capture);
        return DONE;
    }
    repeat_on(capture, 1, || read_go_thread(room));
    find_labels(capture);
    repeat(MAX_LABELS, || read_label(room))
}

/// The library's own span goes first.
#[inline(always)]
fn read_thread_context(capture: &mut Capture) {
    let (source, span) = (&capture.request.source, &mut capture.sample.span);
    let mut block = Task::current().thread_pointer();
    if source.kind != source::LOCAL {
        let [in_glibc, in_musl] = THREAD_BLOCKS;
        let list = if source.kind == source::IN_BLOCK { in_glibc } else { in_musl };
        block = user::word(
            user::word(block.wrapping_add_signed(list)).wrapping_add(source.block_entry),
        );
    }
    let record = user::word(block.wrapping_add_signed(source.offset.into()));
    // The ids are followed by a byte that is 1 unless they are being changed.
    if record != 0 && span[0] | span[1] == 0 && byte_at(record + size_of::<SpanBytes>() as u64) == 1
    {
        user::read_into(span, record);
    }
}

#[inline(always)]
fn find_labels(capture: &mut Capture) {
    let (goroutine, pass) = (capture.walk.go_thread().goroutine, &mut capture.request);
    (pass.slots, pass.next) = (0, 0);
    let member = |at: u64| if goroutine == 0 || at == 0 { 0 } else { user::word(goroutine + at) };
    capture.sample.creator = member(pass.source.creator.into());
    let labels = member(pass.source.offset as u64);
    if labels == 0 {
        return;
    }
    let first = user::word(labels);
    let count = if pass.source.kind == source::GO_LIST {
        (pass.entries, pass.slots) = (first, user::word(labels + 8));
        pass.slots
    } else {
        // A map begins with its count. The logarithm of its number of buckets and their address follow.
        pass.entries = user::word(first + 16);
        pass.slots = IN_BUCKET << byte_at(first + 9).min(1);
        user::word(first)
    };
    capture.sample.labels_left_off = count.min(u16::MAX.into()) as u16;
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn read_label(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let Pass { entries, slots, next, .. } = capture.request;
    if next >= slots || capture.sample.labels_left_off == 0 {
        return DONE;
    }
    capture.request.next += 1;
    let (mut key, mut to_value) = (entries + next * 2 * STRING, STRING);
    if capture.request.source.kind == source::GO_MAP {
        let (bucket, place) = (entries + next / IN_BUCKET * BUCKET, next % IN_BUCKET);
        if byte_at(bucket + place) < LEAST_HASH {
            return GO_ON;
        }
        (key, to_value) = (bucket + IN_BUCKET + place * STRING, IN_BUCKET * STRING);
    }
    let label = capture.next_label();
    match read_text(&mut label.key, key).max(read_text(&mut label.value, key + to_value)) {
        0 => capture.keep_label(),
        unread => capture.sample.unread_label = unread,
    }
    GO_ON
}

/// Gives the address that could not be read, or 0.
#[inline(always)]
fn read_text(text: &mut Text, string: u64) -> u64 {
    let mut head = [0u64; 2];
    if !user::read_into(&mut head, string) {
        return string.max(1);
    }
    text.len = head[1];
    let len = at_most(head[1] as usize, MAX_TEXT);
    // SAFETY: the length is at most the buffer's.
    let is_read = len == 0 || unsafe { user::read_bytes(text.bytes.as_mut_ptr(), len, head[0]) };
    if is_read { 0 } else { head[0].max(1) }
}

#[inline(always)]
fn byte_at(address: u64) -> u64 {
    let mut byte = 0u8;
    user::read_into(&mut byte, address);
    byte.into()
}
