//! Sends a function's name, file and lines, while its frame keeps them alive.

use profiler_common::allowance::{FUNCTION_UNIT, FUNCTIONS};
use profiler_common::record::{Function, Header, kind};
use profiler_common::runtime::{
    EPOCH_BITS, Gap, MAX_FILE, MAX_FRAMES, MAX_LINES, MAX_NAME, Span, mark, mix,
};

use super::{LiveHeap, Pass, Section, seen};
use crate::maps::{self, at_most};
use crate::repeat::{DONE, GO_ON};
use crate::{sample, user};

#[repr(C)]
pub struct Description {
    record: Function,
    bytes: [u8; MAX_NAME + MAX_FILE + MAX_LINES],
}

/// Describes the function of the last frame, unless the agent knows it.
#[unsafe(export_name = "describe_function")]
#[inline(never)]
pub extern "C" fn function(cpu: u32) -> u32 {
    let Some(capture) = sample::capture(cpu) else { return DONE };
    let (header, description) = (&raw const capture.sample.header, capture.spare::<Description>());
    // SAFETY: the spare room lies beyond the section, and any bits are a description.
    let (header, description) = unsafe { (&*header, &mut *description) };
    let (pass, Section { stack, frames, .. }) = capture.runtime_parts();
    let frame = &frames[usize::from(stack.frames).wrapping_sub(1) % MAX_FRAMES];
    let key = mix(frame.identity, header.time_ns >> EPOCH_BITS);
    if frame.mark == mark::ANCHOR || seen::has(key) {
        return GO_ON;
    }
    description.record.identity = frame.identity;
    match send(description, pass, header) {
        Gap::None => seen::add(key),
        gap => stack.gap = gap as u32,
    }
    GO_ON
}

#[inline(always)]
fn send(description: &mut Description, pass: &mut Pass, sample: &Header) -> Gap {
    let Pass { walk, parts, .. } = pass;
    if !walk.locate(parts, &mut LiveHeap) {
        return Gap::CodeUnreadable;
    }
    let name = at_most(parts.name.len as usize, MAX_NAME);
    let file = at_most(parts.file.len as usize, MAX_FILE);
    let lines = at_most(parts.lines.len as usize, MAX_LINES);
    let len = size_of::<Function>() + name + file + lines;
    let Some(process) = maps::process(sample.pid) else { return Gap::CodeLimited };
    let units = (len as u64).div_ceil(FUNCTION_UNIT);
    if !FUNCTIONS.admits(&mut process.functions_paid_until_ns, sample.time_ns, units) {
        return Gap::CodeLimited;
    }

    let bytes = description.bytes.as_mut_ptr();
    let mut read = |at: usize, len: usize, address: u64| {
        // SAFETY: each part is at most as long as its share of the bytes.
        let was_read = unsafe { user::read_bytes(bytes.add(at), len, address) };
        if !was_read {
            walk.unread = Span { address, len: len as u64 };
        }
        was_read
    };
    if !read(0, name, parts.name.address)
        || !read(name, file, parts.file.address)
        || !read(name + file, lines, parts.lines.address)
    {
        return Gap::CodeUnreadable;
    }
    let record = &mut description.record;
    let (pid, image) = (sample.pid, sample.image);
    record.header = Header { kind: kind::FUNCTION, pid, time_ns: image + 1, image };
    record.lens = [name as u32, file as u32, lines as u32];
    (record.first_line, record.tag, record.padding) = (parts.first_line, walk.table.tag, 0);
    (record.name_width, record.file_width) = (parts.name_width, parts.file_width);
    if maps::send_if_roomy(record, len) { Gap::None } else { Gap::CodeLimited }
}
