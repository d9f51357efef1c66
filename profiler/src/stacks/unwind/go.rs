//! Rules for Go, from the frame sizes that its runtime keeps. Frame pointers alone would skip the
//! caller of every function that has no frame.

use std::fs::File;
use std::ops::Range;

use profiler_common::unwind::Rule;

use crate::arch::GoFunction;
use crate::host::files::elf::{Elf, read_bytes};
use crate::host::files::go::GoTable;

/// Of a function that switches stacks. The runtime's are a few hundred bytes long.
const MAX_CODE_BYTES: u64 = 32 << 10;
/// On arm64 they move the stack pointer below their frames, which their flags do not say.
const CALLS_C: [&[u8]; 3] =
    [b"runtime.callCgoMmap", b"runtime.callCgoMunmap", b"runtime.callCgoSigaction"];

pub struct GoRules {
    table: GoTable,
    /// What is added to an address of Go's code to get its place in the file.
    to_offset: u64,
}

impl GoRules {
    pub fn open(elf: &Elf) -> Option<Self> {
        let table = GoTable::find(elf)?;
        Some(Self { to_offset: elf.offset_of(table.text)?.wrapping_sub(table.text), table })
    }

    /// In order of address.
    pub fn rules(&self, file: &File, wanted: Range<u64>) -> Vec<(Range<u64>, Rule)> {
        let (mut rules, mut reached) = (Vec::new(), 0);
        // A function can have a rule for the byte before it.
        let near = wanted.start..wanted.end.saturating_add(1);
        for function in self.table.functions(file, near) {
            // In a damaged table, every function could cover all that is wanted.
            if function.start < reached {
                continue;
            }
            let (start, len) = (function.start, function.end.saturating_sub(function.start));
            reached = start + len;
            let name = self.table.name(file, &function).unwrap_or_default();
            let code = (function.switches_stack() || CALLS_C.contains(&&name[..])).then(|| {
                let offset = start.wrapping_add(self.to_offset);
                read_bytes(file, offset, len.min(MAX_CODE_BYTES) as usize).unwrap_or_default()
            });
            let (mut frames, mut from) = (Vec::new(), start);
            for (until, size) in self.table.frame_sizes(file, &function) {
                frames.push((from..until, size));
                if until >= wanted.end.min(function.end) {
                    break;
                }
                from = until;
            }
            let is_outermost = function.is_outermost();
            let function = GoFunction { name: &name, start, is_outermost, code: code.as_deref() };
            let is_wanted = |(range, _): &(Range<u64>, Rule)| wanted.start < range.end;
            rules.extend(function.rules(&frames).into_iter().filter(is_wanted));
        }
        rules
    }
}
