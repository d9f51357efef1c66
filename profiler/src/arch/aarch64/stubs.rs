//! Rules for the code that linkers and C libraries write without tables, known by its shape.

use std::ops::Range;

use profiler_common::unwind::aarch64::{Rule, Saved};

use super::instruction::{BYTES, Effect, effect_of, globals_used, words};

/// How much of a stub's start tells its shape.
pub const STUB_BYTES: usize = 8;
/// `stp x16, x30, [sp, #-16]!`
const PUSHES_FOR_LOADER: u32 = 0xa9bf_7bf0;
const HEADER_BYTES: u64 = 32;
/// With a landing pad and a signature's check.
const LONGEST_ENTRY: u64 = 6;

/// For a file's entry point. Old linkers give a library the start of its text as one, so the code
/// must agree.
pub fn entry_rules(entry: u64, code: &[u8]) -> Vec<(Range<u64>, Rule)> {
    let len = words(code).find_map(|word| match word {
        // mov x0, sp: glibc's loader, which goes on to run the libraries' constructors.
        0x9100_03e0 => Some(256),
        // mov x29, #0
        0xd280_001d => Some(64),
        _ => None,
    });
    Vec::from_iter(len.map(|len| (entry..entry.saturating_add(len), Rule::ROOT)))
}

/// For a procedure linkage table at these addresses, which lie below 2^63.
pub fn linkage_rules(Range { start, end }: Range<u64>, code: &[u8]) -> Vec<(Range<u64>, Rule)> {
    let Some(push) = words(code).position(|word| word == PUSHES_FOR_LOADER) else {
        return vec![(start..end, Rule::FRAMELESS)];
    };
    let (pushed, entries) = (start + (push as u64 + 1) * BYTES, start + HEADER_BYTES);
    vec![
        (start..pushed, Rule::FRAMELESS),
        (pushed..entries, Rule::from_sp(16, Saved::default())),
        (entries..end, Rule::FRAMELESS),
    ]
}

/// The slot that the entry of a linkage table at `address` jumps through. `read` gives the table's bytes.
pub fn slot_of_stub(address: u64, read: impl Fn(u64, u64) -> Option<Vec<u8>>) -> Option<u64> {
    let effect_at = |at: u64| words(&read(at, BYTES)?).next().map(effect_of);
    // adrp x16, …; ldr x17, [x16, …]. Only a landing pad comes before them.
    let last = (address & !3).wrapping_add(if effect_at(address & !3)? == Effect::Begins {
        BYTES
    } else {
        0
    });
    let mut earlier = (0..LONGEST_ENTRY).map(|back| last.wrapping_sub(back * BYTES));
    let start =
        earlier.find(|at| matches!(effect_at(*at), Some(Effect::TakesPage { to: 16, .. })))?;
    let code = [read(start, BYTES)?, read(start.wrapping_add(BYTES), BYTES)?].concat();
    globals_used(&code, start).pop()
}
