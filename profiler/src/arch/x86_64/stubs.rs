//! Rules for the code that linkers and C libraries write without tables, known by its shape.

use std::ops::Range;

use profiler_common::unwind::x86_64::Rule;

/// How much of a stub's start tells its shape.
pub const STUB_BYTES: usize = 8;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// For a file's entry point. Old linkers give a library the start of its text as one, so the code
/// must agree.
pub fn entry_rules(entry: u64, code: &[u8]) -> Vec<(Range<u64>, Rule)> {
    let len = match code.strip_prefix(&ENDBR64).unwrap_or(code) {
        // mov rdi, rsp: glibc's loader, which goes on to run the libraries' constructors.
        [0x48, 0x89, 0xe7, ..] => 96,
        // xor ebp, ebp
        [0x31, 0xed, ..] | [0x48, 0x31, 0xed, ..] => 48,
        _ => return Vec::new(),
    };
    vec![(entry..entry.saturating_add(len), Rule::ROOT)]
}

/// For a procedure linkage table at these addresses, which lie below 2^63.
pub fn linkage_rules(Range { start, end }: Range<u64>, code: &[u8]) -> Vec<(Range<u64>, Rule)> {
    // A lazy one starts by pushing a second word.
    if !code.starts_with(&[0xff, 0x35]) {
        return vec![(start..end, Rule::FRAMELESS)];
    }
    vec![
        (start..start + 6, Rule::from_sp(16, None)),
        (start + 6..start + 16, Rule::from_sp(24, None)),
        (start + 16..end, Rule::PLT),
    ]
}

/// The slot that the entry of a linkage table at `address` jumps through. `read` gives the table's bytes.
pub fn slot_of_stub(address: u64, read: impl Fn(u64, u64) -> Option<Vec<u8>>) -> Option<u64> {
    /// `jmp *offset(%rip)`
    const JUMP: [u8; 2] = [0xff, 0x25];
    const ENTRY_BYTES: u64 = 16;
    let start = address - address % ENTRY_BYTES;
    let stub = read(start, ENTRY_BYTES)?;
    let jump = stub.windows(6).position(|code| code.starts_with(&JUMP))?;
    let distance = i32::from_le_bytes(*stub[jump + 2..].first_chunk()?);
    start.checked_add_signed(jump as i64 + 6 + i64::from(distance))
}
