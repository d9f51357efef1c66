//! The `.debug_frame` of a file or of its debug file, where code that is built with
//! `-g -fno-asynchronous-unwind-tables` has its rules.

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, LittleEndian, UnwindContext, UnwindSection as _};
use profiler_common::unwind::Rule;

use crate::arch;
use crate::host::files::eh_frame::{Bytes, Fde, common_entry};
use crate::host::files::elf::Elf;

const MAX_SECTION_BYTES: u64 = 4 << 20;
/// Between two functions of one section.
const MAX_PADDING: u64 = 64;

type Frames<'a> = gimli::DebugFrame<Bytes<'a>>;

pub struct DebugFrame {
    bytes: Vec<u8>,
    /// Each function's address and the offset of its entry, in order of address.
    index: Vec<(u64, usize)>,
}

impl DebugFrame {
    pub fn open(elf: &Elf) -> Option<Self> {
        let bytes = elf.read(&elf.section(".debug_frame")?, MAX_SECTION_BYTES).ok()?;
        let (frames, bases) = (Frames::new(&bytes, LittleEndian), BaseAddresses::default());
        let (mut entries, mut index) = (frames.entries(&bases), Vec::new());
        let mut dropped_until = 0;
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(entry) = entry else { continue };
            let Ok(entry) = entry.parse(common_entry(&bytes)) else { continue };
            // The functions of a section that the linker dropped lie at 0, or one after another from there.
            if entry.initial_address() <= dropped_until {
                dropped_until = entry.end_address().saturating_add(MAX_PADDING);
            } else {
                dropped_until = 0;
                index.push((entry.initial_address(), entry.offset()));
            }
        }
        index.sort_unstable();
        index.dedup_by_key(|(address, _)| *address);
        Some(Self { bytes, index })
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(&self.index[..])
    }

    /// Visits, in order, the entries that may cover some of `addresses`. Damaged ones are left out.
    pub fn visit(
        &self,
        addresses: Range<u64>,
        mut visit: impl FnMut(&Frames, &BaseAddresses, &Fde),
    ) {
        let (mut frames, bases) =
            (Frames::new(&self.bytes, LittleEndian), BaseAddresses::default());
        frames.set_vendor(arch::VENDOR);
        let first = self.index.partition_point(|(start, _)| *start <= addresses.start);
        let end = self.index.partition_point(|(start, _)| *start < addresses.end);
        for &(_, offset) in &self.index[first.saturating_sub(1)..end] {
            if let Ok(entry) =
                frames.fde_from_offset(&bases, offset.into(), common_entry(&self.bytes))
            {
                visit(&frames, &bases, &entry);
            }
        }
    }

    /// In order of address.
    pub fn rules(&self, wanted: Range<u64>) -> Vec<(Range<u64>, Rule)> {
        let (mut rules, mut context) = (Vec::new(), UnwindContext::new());
        self.visit(wanted.clone(), |frames, bases, entry| {
            let Ok(mut table) = entry.rows(frames, bases, &mut context) else { return };
            while let Ok(Some(row)) = table.next_row() {
                let range = row.start_address()..row.end_address();
                if wanted.start < range.end && range.start < wanted.end {
                    rules.push((range, arch::compact(frames, entry, row)));
                }
            }
        });
        rules
    }
}
