//! The tables that lead from an offset in bytecode or machine code to a place in a script.

const MOST_ENTRIES: usize = 1 << 16;
/// The first two bytecodes make the next one's operands wider. The next two stand in for them under a
/// debugger.
const PREFIXES: u8 = 4;

/// A place in a script, and the inlined call that it is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// Both count from 1, and 0 is none.
    offset: u32,
    inlining: u16,
}

impl Position {
    /// Both count from 0, and -1 is none.
    pub fn new(offset: i32, inlining: i32) -> Self {
        Self { offset: offset.wrapping_add(1) as u32, inlining: inlining.wrapping_add(1) as u16 }
    }

    pub fn from_bits(bits: u64) -> Self {
        // The lowest bit marks a place in V8's own source.
        let offset = if bits & 1 == 0 { (bits >> 1) as u32 % (1 << 30) } else { 0 };
        Self { offset, inlining: (bits >> 31) as u16 }
    }

    pub fn offset(self) -> Option<u32> {
        self.offset.checked_sub(1)
    }

    pub fn inlining(self) -> Option<usize> {
        usize::from(self.inlining).checked_sub(1)
    }

    pub fn key(self) -> u64 {
        u64::from(self.inlining) << 32 | u64::from(self.offset)
    }
}

/// The offset from which each position holds, in order.
#[derive(Default)]
pub struct Positions(Box<[(u32, Position)]>);

/// Seven bits a byte, the lowest first.
fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    prost::encoding::decode_varint(bytes).ok()
}

impl Positions {
    /// Each entry is two signed steps. The first one's sign says only whether a statement begins.
    /// Offsets count from -1, which is the function's entry.
    pub fn decode(mut bytes: &[u8]) -> Self {
        let (mut offset, mut bits) = (0u32, 0u64);
        let entry = || {
            offset = offset.saturating_add((take_number(&mut bytes)? >> 1) as u32);
            let step = take_number(&mut bytes)?;
            bits = bits.wrapping_add(step >> 1 ^ (step & 1).wrapping_neg());
            Some((offset.saturating_sub(1), Position::from_bits(bits)))
        };
        Self::new(std::iter::from_fn(entry))
    }

    pub fn new(entries: impl Iterator<Item = (u32, Position)>) -> Self {
        let mut entries = Vec::from_iter(entries.take(MOST_ENTRIES + 1));
        // What is left out must not count as the last position that was kept.
        entries
            .iter_mut()
            .skip(MOST_ENTRIES)
            .for_each(|(_, position)| *position = Position::default());
        entries.dedup_by_key(|(_, position)| *position);
        Self(entries.into())
    }

    /// For baseline code, whose `table` has the length of its prologue's code, and then of each bytecode's.
    pub fn of_baseline(&self, mut table: &[u8], bytecode: &[u8], sizes: &[u8]) -> Self {
        let (mut start, mut at) = (0u32, 0);
        let entry = || {
            start = start.saturating_add(take_number(&mut table)? as u32);
            let (position, first) = (self.at(at as u32), *bytecode.get(at)?);
            let (prefix, scale) =
                if first < PREFIXES { (1, usize::from(first % 2) + 1) } else { (0, 0) };
            let size =
                sizes.get(scale * (sizes.len() / 3) + usize::from(*bytecode.get(at + prefix)?))?;
            at += prefix + usize::from(*size);
            Some((start, position))
        };
        Self::new(std::iter::from_fn(entry))
    }

    pub fn at(&self, offset: u32) -> Position {
        let before = &self.0[..self.0.partition_point(|(from, _)| *from <= offset)];
        before.last().map(|(_, position)| *position).unwrap_or_default()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }
}
