use std::sync::Arc;

use profiler_common::runtime::python::Walk;
use profiler_common::runtime::{Frame, MAX_FRAMES, Parts, Span, Step};

use super::{Native, Pages, Recognizer, Slot, Thread, interleave, reader_of};
use crate::host::files::{MappedFile, Root};
use crate::kernel::RawFunction;

const THREAD_POINTER: u64 = 8;

/// Memory in which the input comes again and again, so that every pointer leads somewhere.
fn circular(input: &[u8]) -> Pages<'_> {
    Pages::new(move |address, len| {
        let start = address.checked_rem(input.len() as u64)? as usize;
        Some(input.iter().cycle().skip(start).take(len).copied().collect())
    })
}

/// The input is an ELF file. Or else it is a byte that says which runtime, and then a heap that begins
/// at address 0.
pub fn read(input: &[u8]) {
    if input.starts_with(b"\x7fELF") {
        let file = MappedFile::new(&crate::fuzz::file_of(input), b"/fuzzed", Root::ours());
        return drop(Recognizer::default().runtime_in(&Arc::new(file.expect("a mapping"))));
    }
    match input.split_first() {
        Some((b'J', rest)) => return super::hotspot::fuzz::read(rest, &mut circular(rest)),
        Some((b'V', rest)) => return super::v8::fuzz::read(rest, &mut circular(rest)),
        _ => {}
    }
    let Some(reader) = input.first().and_then(|tag| reader_of(0x0100 | u16::from(*tag))) else {
        return;
    };
    let mut memory = Pages::new(|address, len| {
        let mut page = input.get(usize::try_from(address).ok()?..)?.to_vec();
        page.resize(len, 0);
        Some(page)
    });
    let (mut walk, mut frames) = (Walk::default(), Vec::new());
    walk.table = reader.table();
    let state = walk.start(1, THREAD_POINTER, &mut memory);
    let (mut frame, mut parts) = (Frame::default(), Parts::default());
    while frames.len() < MAX_FRAMES && walk.step(&mut frame, &mut memory) == Step::Frame {
        frames.push(frame);
        walk.locate(&mut parts, &mut memory);
        let bytes = |span: Span| {
            Vec::from_iter(
                input.iter().copied().skip(span.address as usize).take(span.len as usize),
            )
        };
        let function = reader.function(&RawFunction {
            identity: frame.identity,
            tag: walk.table.tag,
            name: (bytes(parts.name), parts.name_width),
            file: (bytes(parts.file), parts.file_width),
            first_line: parts.first_line,
            lines: bytes(parts.lines),
        });
        assert!(function.is_none_or(|it| it.lines.is_sorted_by_key(|(from, _)| *from)));
    }
    reader.thread_name(Thread { pointer: THREAD_POINTER, state }, &mut 0, &mut memory);
    reader.thread_name(Thread { pointer: THREAD_POINTER, state }, &mut 16, &mut memory);

    let native = input.iter().rev().take(64).map(|byte| Native {
        is_loop: byte & 1 != 0,
        begins_stack: byte & 6 == 6,
        stack_pointer: u32::from(*byte) * 16,
    });
    let slots = interleave(&Vec::from_iter(native), &frames).slots;
    let shown = frames.iter().filter(|it| it.mark != profiler_common::runtime::mark::ANCHOR);
    assert_eq!(slots.iter().filter(|it| matches!(it, Slot::Runtime(_))).count(), shown.count());
}
