//! The middle tier, Maglev, makes no table of positions. But each of its checks and calls has an *exit*
//! by which the code can be given up, and each exit has a position. Code is given that of the next check or call.

use rustc_hash::FxHashMap;

use super::heap::Heap;
use super::layout::{Layout, STREAM_NOTES};
use super::positions::{Position, Positions};
use crate::arch;

/// In what is needed to deoptimize, the exits begin this far after the inlined calls.
const EXITS_AFTER: u64 = 4;
const EXIT_WORDS: u64 = 3;
const MOST_EXITS: usize = 1 << 14;
const CALLS_HEADER: usize = 16;

/// `stream` is the object that holds the `instructions`, and `data` is what is needed to deoptimize them.
pub fn positions(
    stream: u64,
    instructions: &[u8],
    data: u64,
    heap: &mut Heap,
) -> Option<Positions> {
    let notes = heap.word(stream, STREAM_NOTES)?;
    let mut notes = heap.bytes(notes)?;
    notes.reverse();
    let first = heap.layout.inlinings + EXITS_AFTER;
    let exit = |(number, position)| {
        Some(((heap.element(data, first + number * EXIT_WORDS + 2)? >> 32) as u32, position))
    };
    let exits: FxHashMap<u32, Position> =
        (0..).zip(noted_positions(&notes)).map(exit).collect::<Option<_>>()?;

    let checks =
        arch::jumps(instructions, 0).into_iter().map(|(end, target)| (end as u32, target as u32));
    let after = (stream - 1 + heap.layout.stream_start).checked_add(instructions.len() as u64)?;
    let calls = calls(after, heap).unwrap_or_default();
    // Once the code is given up, a call returns to its exit.
    let returns = Vec::from_iter(calls.iter().map(|(_, exit)| (*exit, *exit)));
    let mut ends = Vec::from_iter(
        checks
            .chain(calls)
            .chain(returns)
            .filter_map(|(end, exit)| Some((end, *exits.get(&exit)?))),
    );
    ends.sort_by_key(|(end, _)| *end);
    let starts = [0].into_iter().chain(ends.iter().map(|(end, _)| *end));
    Some(Positions::new(starts.zip(ends.iter().map(|(_, position)| *position))))
}

/// Among the notes on the code, each exit has four in a row, of four kinds in a row: its offset in the
/// script, its inlined call, its reason, and its number. A note has its kind, a distance, and its value.
fn noted_positions(notes: &[u8]) -> Vec<Position> {
    let mut positions = Vec::new();
    for group in notes.array_windows::<21>() {
        let number = |at: usize| {
            i32::from_le_bytes([group[at], group[at + 1], group[at + 2], group[at + 3]])
        };
        let has_kinds = [(6, 4), (12, 8), (15, 12)]
            .iter()
            .all(|(at, step)| group[*at..][..2] == [group[0].wrapping_add(*step), 0]);
        if group[0] % 4 == 3
            && has_kinds
            && number(17) as usize == positions.len()
            && positions.len() < MOST_EXITS
        {
            positions.push(Position::new(number(2), number(8)));
        }
    }
    positions
}

/// From the table after the instructions: where each call ends, and its exit.
fn calls(table: u64, heap: &mut Heap) -> Option<Vec<(u32, u32)>> {
    let Layout { call_count, .. } = *heap.layout;
    let [count, form]: [u32; 2] = heap.memory.member(table, call_count)?;
    let [registers, offset, number] = [1, 4, 7].map(|bit| (form >> bit) as usize % 8);
    (form % 2 == 1 && count as usize <= MOST_EXITS).then_some(())?;
    let len = 2 * offset + number + 1 + registers;
    let bytes = heap.memory.bytes(table.checked_add(CALLS_HEADER as u64)?, count as usize * len)?;
    let value = |bytes: &[u8]| {
        bytes[..offset].iter().rev().fold(0, |sum: u32, byte| sum << 8 | u32::from(*byte))
    };
    Some(
        bytes
            .chunks_exact(len)
            .map(|entry| (value(entry), value(&entry[offset + number..]).wrapping_sub(1)))
            .collect(),
    )
}
