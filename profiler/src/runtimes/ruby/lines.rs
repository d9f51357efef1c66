//! Ruby has a line for each run of instructions, and an index that says where those runs begin.

use profiler_common::runtime::ruby::{BLOCK_BYTES, BLOCK_POSITIONS, FIRST_POSITIONS, LINE_BYTES};

/// The position from which each line runs, in order.
pub fn decode(lines: &[u8], index: &[u8]) -> Vec<(i32, u32)> {
    let words =
        |bytes: &[u8]| Vec::from_iter(bytes.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)));
    let (first, blocks) = index.split_at(index.len().min(FIRST_POSITIONS as usize / 9 * 8));
    // Each of the first positions has seven bits, which count the runs up to it.
    let mut starts = Vec::new();
    for (position, count) in words(first)
        .iter()
        .flat_map(|word| (0..9).map(move |at| word >> (7 * at) & 0x7f))
        .enumerate()
    {
        starts.extend((count as usize > starts.len()).then_some(position as u64));
    }
    // A block has two words of counts, and then a bit for each position.
    for (number, block) in (0..).zip(blocks.chunks_exact(BLOCK_BYTES as usize)) {
        let bits = words(&block[16..]);
        let set = (0..BLOCK_POSITIONS).filter(|at| bits[*at as usize / 64] >> (at % 64) & 1 == 1);
        starts.extend(set.map(|at| FIRST_POSITIONS + number * BLOCK_POSITIONS + at));
    }
    starts.extend(starts.is_empty().then_some(0));

    let lines = lines
        .chunks_exact(LINE_BYTES as usize)
        .map(|it| i32::from_le_bytes([it[0], it[1], it[2], it[3]]).max(0) as u32);
    // What was cut off has no line.
    let mut table =
        Vec::from_iter(starts.into_iter().map(|start| start as i32).zip(lines.chain([0])));
    table.dedup_by_key(|(_, line)| *line);
    table
}
