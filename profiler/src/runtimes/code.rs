//! Finds an interpreter's functions in its file, which may be stripped of all but its exports.

use std::ops::Range;

use super::symbols::Symbols;
use crate::arch;
use crate::host::files::MappedFile;
use crate::host::files::eh_frame::EhFrame;
use crate::host::files::elf::{Elf, read_bytes};

const MOST_FUNCTION_BYTES: u64 = 2 << 20;
const MOST_PARTS: usize = 16;

/// Its ranges are addresses as the file counts them, unless they are said to be offsets in it.
pub struct Code<'a> {
    pub file: &'a MappedFile,
    pub elf: &'a Elf<'a>,
    pub symbols: &'a Symbols,
}

impl Code<'_> {
    pub fn bytes(&self, Range { start, end }: Range<u64>) -> Option<Vec<u8>> {
        let len = end.checked_sub(start)?.min(MOST_FUNCTION_BYTES) as usize;
        read_bytes(self.elf.file, self.elf.offset_of(start)?, len).ok()
    }

    /// The offsets of a function, and of its rare paths.
    pub fn parts_of(&self, name: &str) -> Vec<Range<u64>> {
        let Some(main) = self.symbols.0.get(name) else { return Vec::new() };
        let is_part =
            |other: &str| other.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'));
        let named =
            self.symbols.0.iter().filter(|(other, _)| is_part(other)).map(|(_, part)| part.clone());
        // A compiler moves rare paths far away, and a stripped file has no name for that part. But it has
        // unwind rules of its own, and the function jumps into the middle of it.
        let unnamed = self
            .jumped_into(main.clone())
            .into_iter()
            .filter(|(target, part)| part.start < *target);
        self.offsets([main.clone()].into_iter().chain(named).chain(unnamed.map(|(_, part)| part)))
    }

    /// The functions that one ends by jumping to.
    pub fn tail_callees(&self, name: &str) -> Vec<Range<u64>> {
        let entered =
            self.symbols.0.get(name).into_iter().flat_map(|it| self.jumped_into(it.clone()));
        entered
            .filter(|(target, callee)| callee.start == *target)
            .map(|(_, callee)| callee)
            .collect()
    }

    pub fn offsets(&self, parts: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
        let in_file = |part: Range<u64>| {
            let start = self.elf.offset_of(part.start)?;
            Some(start..start.checked_add(part.end.checked_sub(part.start)?)?)
        };
        let mut parts = Vec::from_iter(parts.into_iter().filter_map(in_file));
        parts.dedup();
        parts.into_iter().take(MOST_PARTS).collect()
    }

    /// Where a function jumps out of itself, each with the code around that by the unwind rules.
    fn jumped_into(&self, function: Range<u64>) -> Vec<(u64, Range<u64>)> {
        let (Some(code), Ok(Some(mut frames))) =
            (self.bytes(function.clone()), EhFrame::open(self.elf))
        else {
            return Vec::new();
        };
        let stubs = Vec::from_iter(
            [".plt", ".plt.sec", ".plt.got"].into_iter().filter_map(|it| self.elf.section(it)),
        );
        let is_stub = |at: u64| stubs.iter().any(|it| at.wrapping_sub(it.address) < it.size);
        let targets = arch::jumps(&code, function.start).into_iter().map(|(_, target)| target);
        let mut found: Vec<(u64, Range<u64>)> = Vec::new();
        for target in
            targets.filter(|it| !function.contains(it) && !is_stub(*it)).take(256 * MOST_PARTS)
        {
            if !found.iter().any(|(first, part)| {
                part.contains(&target) && (*first == target || part.start < *first)
            }) {
                let _ = frames.visit(
                    &self.file.pinned,
                    target..target.saturating_add(1),
                    |_, _, entry| {
                        let part = entry.initial_address()..entry.end_address();
                        found.extend(part.contains(&target).then_some((target, part)));
                    },
                );
            }
        }
        found
    }
}
