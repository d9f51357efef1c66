//! Sends a function's name, file and lines, while its frame keeps them alive.

use profiler_common::allowance::{FUNCTION_UNIT, FUNCTIONS};
use profiler_common::record::{Function, Header, kind};
use profiler_common::runtime::{
    EPOCH_BITS, Frame, Gap, MAX_FRAMES, MAX_PARTS, Span, mark, mix, part,
};

use super::{Pass, Section, interpreters, seen};
use crate::copier::Copier;
use crate::maps::{self, Urgency, at_most};
use crate::repeat::{DONE, GO_ON};
use crate::{sample, user};

/// The parts from here on are tables of lines. If one is longer than is kept, both go as pieces.
const TABLES: usize = 3;
const KEPT: [usize; part::COUNT] = [MAX_PARTS[0], MAX_PARTS[1], MAX_PARTS[2], 8 << 10, 2 << 10];

#[repr(C)]
pub struct Description {
    record: Function,
    bytes: [u8; KEPT[0] + KEPT[1] + KEPT[2] + KEPT[3] + KEPT[4]],
}

/// Describes the function of the last frame, unless the agent knows it. No step calls another, since older
/// verifiers count the stack of each call against one limit.
#[inline(always)]
pub fn function(room: u32, tag: u16) {
    if is_undescribed(room) == GO_ON {
        send_description(room, interpreters::locate(room, tag));
    }
}

#[inline(always)]
fn last_frame(section: &Section) -> &Frame {
    &section.frames[usize::from(section.stack.frames).wrapping_sub(1) % MAX_FRAMES]
}

#[inline(always)]
fn key_of(frame: &Frame, time_ns: u64) -> u64 {
    mix(frame.identity, time_ns >> EPOCH_BITS)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn is_undescribed(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let time_ns = capture.sample.header.time_ns;
    let (pass, section) = capture.runtime_parts();
    let frame = last_frame(section);
    if mark::is_function(frame.mark) && !pass.lately.has(key_of(frame, time_ns)) {
        GO_ON
    } else {
        DONE
    }
}

/// `located` is what [`interpreters::locate`] gave.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn send_description(room: u32, located: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let (header, copier) = (&raw const capture.sample.header, &raw mut capture.copier);
    let description = capture.spare::<Description>();
    // SAFETY: these lie apart from each other, the pass and the section, and any bits are a description.
    let (header, copier, description) = unsafe { (&*header, &mut *copier, &mut *description) };
    let (pass, section) = capture.runtime_parts();
    let frame = last_frame(section);
    (description.record.identity, description.record.room) = (frame.identity, room as u16);
    match if located == GO_ON {
        send(description, pass, header, copier)
    } else {
        Gap::CodeUnreadable
    } {
        Gap::None => seen::add(key_of(frame, header.time_ns)),
        gap => section.stack.gap = gap as u32,
    }
    DONE
}

#[inline(always)]
fn send(
    description: &mut Description,
    pass: &mut Pass,
    sample: &Header,
    copier: &mut Copier,
) -> Gap {
    let (Description { record, bytes }, parts) = (description, &pass.parts);
    let mut len = size_of::<Function>();
    for (at, most) in MAX_PARTS.into_iter().enumerate() {
        let own = at_most(parts.spans[at].len as usize, most);
        (record.lens[at], len) = (own as u32, len + own);
    }
    let Some(process) = maps::process(sample.pid) else { return Gap::CodeLimited };
    let units = (len as u64).div_ceil(FUNCTION_UNIT);
    if !FUNCTIONS.admits(&mut process.functions_paid_until_ns, sample.time_ns, units)
        || !maps::ring_is_roomy_for(len as u64)
    {
        return Gap::CodeLimited;
    }

    let is_long = (TABLES..part::COUNT).any(|at| record.lens[at] as usize > KEPT[at]);
    copier.begin(true);
    let mut filled = 0;
    for (at, span) in parts.spans.iter().enumerate() {
        let is_read = if at >= TABLES && is_long {
            copier.copy(record.room.into(), span.address, record.lens[at].into());
            !copier.has_hole
        } else {
            let len = at_most(span.len as usize, KEPT[at]);
            let place = bytes.as_mut_ptr().wrapping_add(filled);
            filled += len;
            // SAFETY: each part is at most as long as its share of the bytes.
            unsafe { user::read_bytes(place, len, span.address) }
        };
        // The sample is whole without these pieces.
        if core::mem::take(&mut copier.lacks_piece) {
            return Gap::CodeLimited;
        }
        if !is_read {
            pass.unread = Span { address: span.address, len: record.lens[at].into() };
            return Gap::CodeUnreadable;
        }
    }
    let len = size_of::<Function>() + filled;
    let (pid, image) = (sample.pid, sample.image);
    record.header = Header { kind: kind::FUNCTION, pid, time_ns: image + 1, image };
    (record.first_line, record.tag, record.flags) =
        (parts.first_line, pass.tag, parts.flags.into());
    (record.name_width, record.file_width) = (parts.name_width, parts.file_width);
    if maps::send_if_roomy(record, len, Urgency::NextRound) { Gap::None } else { Gap::CodeLimited }
}
