use std::fs::File;
use std::os::unix::fs::FileExt as _;
use std::sync::{Arc, LazyLock};

use profiler_common::unwind::table::SPAN_BYTES;
use profiler_common::unwind::{Cursor, Memory, step};

use super::file_rules::FileRules;
use super::pack::Packed;
use crate::fuzz::{changes, file_of};
use crate::host::files::elf::{Elf, Section};
use crate::host::files::{MappedFile, Root};
use crate::names::FileNames;

/// The program that `FUZZ_GO_PROGRAM` names, with its table.
static GO: LazyLock<(File, Vec<u8>, Section)> = LazyLock::new(|| {
    let path = std::env::var_os("FUZZ_GO_PROGRAM").expect("a Go program");
    let file = file_of(&std::fs::read(path).expect("its content"));
    let elf = Elf::parse(&file).expect("an ELF file");
    let table = elf.section(".gopclntab").expect("its table");
    let sound = elf.read(&table, u64::MAX).expect("its table");
    (file, sound, table)
});

/// Every word is the complement of its address.
struct Anywhere;

impl Memory for Anywhere {
    fn word(&mut self, address: u64) -> Option<u64> {
        Some(!address)
    }

    fn code(&mut self, _: u64) -> Option<u64> {
        None
    }
}

/// The input is an ELF file, or else changes to a Go program's table.
pub fn walk_and_name(input: &[u8]) {
    if input.starts_with(b"\x7fELF") {
        return read(&file_of(input), SPAN_BYTES);
    }
    let (file, sound, table) = &*GO;
    let changes =
        || changes(input).take(32).map(|(place, bytes)| (place % (sound.len() - 8), bytes));
    let write =
        |at: usize, bytes| file.write_all_at(bytes, table.offset + at as u64).expect("room");
    changes().for_each(|(at, bytes)| write(at, bytes));
    read(file, 8 << 10);
    changes().for_each(|(at, _)| write(at, &sound[at..at + 8]));
}

fn read(file: &File, code_bytes: u64) {
    let segments = Elf::parse(file).map(|elf| elf.executable_segments()).unwrap_or_default();
    let code = segments.first().map_or(0, |segment| segment.offset % (1 << 32));
    let offsets: Vec<u64> = (code..).step_by(67).take(24).chain([code + 0x1100]).collect();
    let file = Arc::new(MappedFile::new(file, b"/fuzzed", Root::ours()).expect("a mapping"));
    assert_eq!(FileNames::new(Default::default()).name(&file, &offsets).len(), offsets.len());

    let mut rules = FileRules::open(&file.pinned).expect("it has not changed");
    for offset in offsets {
        let mut cursor = Cursor::interrupted(offset, 1 << 32, 1 << 40);
        rules.evaluate(&file.pinned, offset, &cursor.into(), &mut Anywhere);
        rules.traced(&file.pinned, offset);
        let _ =
            rules.place(&file.pinned, offset).map(|it| step(&mut cursor, it.rule, &mut Anywhere));
    }
    let start = code / SPAN_BYTES * SPAN_BYTES;
    if let Ok(rows) = rules.rows(&file.pinned, start..start + code_bytes) {
        assert!(rows.0[0].0 == start && rows.0.is_sorted_by(|a, b| a.0 < b.0));
        let packed = Packed::new(start, &rows.0);
        let numbers = Vec::from_iter(0..packed.page_count() as u32);
        assert_eq!(packed.place(&numbers).len(), numbers.len());
    }
}
