use std::sync::Arc;

use profiler_common::runtime::{
    self, Frame, Interpreter, MAX_FRAMES, MAX_PARTS, Parts, Step, family, perl, php, python, ruby,
};

use super::{NameSearch, Native, Pages, Reader, Recognizer, Slot, Thread, interleave, reader_of};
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

/// The input is an ELF file. Or else it is a byte or two that say which runtime, and then a heap that begins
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
    let Some(reader) =
        input.first_chunk().and_then(|tag| reader_of(u16::from_le_bytes(*tag) ^ family::PYTHON))
    else {
        return;
    };
    let mut memory = circular(input);
    let frames = match family::of(reader.table().tag) {
        family::RUBY => frames_of(ruby::Walk::default(), reader, &mut memory),
        family::PHP => frames_of(php::Walk::default(), reader, &mut memory),
        family::PERL => frames_of(perl::Walk::default(), reader, &mut memory),
        _ => frames_of(python::Walk::default(), reader, &mut memory),
    };

    let native = input.iter().rev().take(64).map(|byte| Native {
        is_loop: byte & 1 != 0,
        begins_stack: byte & 6 == 6,
        stack_pointer: u32::from(*byte) * 16,
    });
    let slots = interleave(&Vec::from_iter(native), &frames).slots;
    let shown = frames.iter().filter(|it| runtime::mark::is_function(it.mark));
    assert_eq!(slots.iter().filter(|it| matches!(it, Slot::Runtime(_))).count(), shown.count());
}

fn frames_of(mut walk: impl Interpreter, reader: &dyn Reader, memory: &mut Pages) -> Vec<Frame> {
    let tag = reader.table().tag;
    *walk.table() = runtime::Table { addresses: [8; _], ..reader.table() };
    let state = walk.start(
        &runtime::Thread {
            salt: 1,
            pointer: THREAD_POINTER,
            is_main: true,
            wants_tasks: true,
            ..Default::default()
        },
        memory,
    );
    let (mut frames, mut frame) = (Vec::new(), Frame::default());
    for _ in 0..MAX_FRAMES / 8 {
        match walk.step(&mut frame, memory) {
            Step::Frame => frames.push(frame),
            Step::Again => continue,
            Step::End | Step::Damaged => break,
        }
        let mut found = Parts::default();
        walk.locate(&mut found, memory);
        let Parts { spans, first_line, name_width, file_width, flags } = found;
        let parts = std::array::from_fn(|at| {
            memory
                .bytes(spans[at].address, (spans[at].len as usize).min(MAX_PARTS[at] / 16))
                .unwrap_or_default()
        });
        let function = reader.function(&RawFunction {
            identity: frame.identity,
            tag,
            parts,
            widths: (name_width, file_width),
            first_line,
            flags,
        });
        assert!(
            function
                .and_then(|it| it.lines)
                .is_none_or(|it| it.is_sorted_by_key(|(from, _)| *from))
        );
    }
    reader.thread_name(
        Thread { pointer: THREAD_POINTER, state },
        &mut NameSearch::default(),
        memory,
    );
    reader.thread_name(
        Thread { pointer: THREAD_POINTER, state },
        &mut NameSearch { list: 16, index: 16, searched: 0 },
        memory,
    );
    frames
}
