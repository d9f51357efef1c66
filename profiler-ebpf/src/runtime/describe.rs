//! Sends a function's name, file and lines, while its frame keeps them alive.

use profiler_common::allowance::{FUNCTION_UNIT, FUNCTIONS};
use profiler_common::record::{Function, Header, kind};
use profiler_common::runtime::{EPOCH_BITS, Gap, MAX_FRAMES, MAX_PARTS, Span, mark, mix};

use super::{Pass, Section, interpreters, seen};
use crate::maps::{self, Urgency, at_most};
use crate::repeat::{DONE, GO_ON, repeat_on};
use crate::{sample, user};

#[repr(C)]
pub struct Description {
    record: Function,
    bytes: [u8; MAX_PARTS[0] + MAX_PARTS[1] + MAX_PARTS[2] + MAX_PARTS[3] + MAX_PARTS[4]],
}

/// Describes the function of the last frame, unless the agent knows it.
#[unsafe(export_name = "describe_function")]
#[inline(never)]
pub extern "C" fn function(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let (header, description) = (&raw const capture.sample.header, capture.spare::<Description>());
    // SAFETY: the spare room lies beyond the section, and any bits are a description.
    let (header, description) = unsafe { (&*header, &mut *description) };
    let (pass, Section { stack, frames, .. }) = capture.runtime_parts();
    let frame = &frames[usize::from(stack.frames).wrapping_sub(1) % MAX_FRAMES];
    let key = mix(frame.identity, header.time_ns >> EPOCH_BITS);
    if !mark::is_function(frame.mark) || pass.lately.has(key) {
        return GO_ON;
    }
    description.record.identity = frame.identity;
    let (tag, is_found) = (pass.tag, core::cell::Cell::new(false));
    repeat_on(pass, 1, || {
        is_found.set(interpreters::locate(room, tag) == GO_ON);
        DONE
    });
    match if is_found.get() { send(description, pass, header) } else { Gap::CodeUnreadable } {
        Gap::None => seen::add(key),
        gap => stack.gap = gap as u32,
    }
    GO_ON
}

#[inline(always)]
fn send(description: &mut Description, pass: &mut Pass, sample: &Header) -> Gap {
    let (Description { record, bytes }, parts) = (description, &pass.parts);
    let mut len = size_of::<Function>();
    for (at, most) in MAX_PARTS.into_iter().enumerate() {
        let own = at_most(parts.spans[at].len as usize, most);
        (record.lens[at], len) = (own as u32, len + own);
    }
    let Some(process) = maps::process(sample.pid) else { return Gap::CodeLimited };
    let units = (len as u64).div_ceil(FUNCTION_UNIT);
    if !FUNCTIONS.admits(&mut process.functions_paid_until_ns, sample.time_ns, units) {
        return Gap::CodeLimited;
    }

    let mut filled = 0;
    for (at, span) in parts.spans.iter().enumerate() {
        let (address, len) = (span.address, at_most(span.len as usize, MAX_PARTS[at]));
        // SAFETY: each part is at most as long as its share of the bytes.
        if !unsafe { user::read_bytes(bytes.as_mut_ptr().add(filled), len, address) } {
            pass.unread = Span { address, len: len as u64 };
            return Gap::CodeUnreadable;
        }
        filled += len;
    }
    let (pid, image) = (sample.pid, sample.image);
    record.header = Header { kind: kind::FUNCTION, pid, time_ns: image + 1, image };
    (record.first_line, record.tag, record.flags) =
        (parts.first_line, pass.tag, parts.flags.into());
    (record.name_width, record.file_width) = (parts.name_width, parts.file_width);
    if maps::send_if_roomy(record, len, Urgency::NextRound) { Gap::None } else { Gap::CodeLimited }
}
