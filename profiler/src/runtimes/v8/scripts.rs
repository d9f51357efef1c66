//! A script's file, and where its lines begin. V8 counts places in characters from the script's start,
//! so its text is read to find the ends of lines. None of that text is kept.

use std::sync::Arc;

use profiler_common::runtime::MAX_FILE;

use super::heap::{Heap, Piece};
use super::layout::{SCRIPT_COLUMN, SCRIPT_LINE, SCRIPT_NAME, SCRIPT_SOURCE, SCRIPT_URL};
use crate::model::text_of;

const MOST_CHARACTERS: u32 = 64 << 20;
const MOST_LINES: usize = 1 << 19;
const CHARACTERS_A_READ: u32 = 64 << 10;

pub struct Script {
    pub file: Option<Arc<str>>,
    /// Those of the text's first character, counted from 0.
    first: (i32, i32),
    /// From the second line on. The last is where what is known ends.
    line_starts: Box<[u32]>,
}

impl Script {
    pub fn read(script: u64, heap: &mut Heap) -> Option<Self> {
        let mut name = |at| {
            heap.word(script, at).and_then(|it| heap.text(it, MAX_FILE)).filter(|it| !it.is_empty())
        };
        let file = name(SCRIPT_NAME).or_else(|| name(SCRIPT_URL)).map(|name| {
            match name.strip_prefix("file://") {
                Some(path) => {
                    text_of(&Vec::from_iter(percent_encoding::percent_decode_str(path))).into()
                }
                None => name.into(),
            }
        });
        let first = (heap.integer(script, SCRIPT_LINE)?, heap.integer(script, SCRIPT_COLUMN)?);
        let source = heap.word(script, SCRIPT_SOURCE)?;
        let mut lines = Lines::default();
        for Piece { address, len, width } in
            heap.pieces(source, MOST_CHARACTERS).unwrap_or_default()
        {
            for start in (0..len).step_by(CHARACTERS_A_READ as usize) {
                let count = (len - start).min(CHARACTERS_A_READ);
                let bytes = heap.memory.bytes(
                    address.wrapping_add((start * width).into()),
                    (count * width) as usize,
                )?;
                match width {
                    1 => lines.add(bytes.iter().map(|it| (*it).into())),
                    _ => lines.add(bytes.as_chunks().0.iter().map(|it| u16::from_le_bytes(*it))),
                }
            }
        }
        Some(Self { file, first, line_starts: lines.finish() })
    }

    pub fn bytes(&self) -> usize {
        2 * size_of::<Self>()
            + self.file.as_deref().map_or(0, str::len)
            + size_of_val(&*self.line_starts)
    }

    /// Its line and column, counted from 1; or two zeros.
    pub fn place(&self, offset: u32) -> (u32, u32) {
        let line = self.line_starts.partition_point(|start| *start <= offset);
        let column = match line {
            _ if line == self.line_starts.len() => return (0, 0),
            0 => offset.saturating_add_signed(self.first.1),
            _ => offset - self.line_starts[line - 1],
        };
        ((line as u32 + 1).saturating_add_signed(self.first.0), column.saturating_add(1))
    }
}

#[derive(Default)]
struct Lines {
    starts: Vec<u32>,
    count: u32,
    last: u16,
}

impl Lines {
    fn add(&mut self, characters: impl Iterator<Item = u16>) {
        for character in characters {
            self.count += 1;
            if self.starts.len() < MOST_LINES && matches!(character, 0x0a | 0x0d | 0x2028 | 0x2029)
            {
                self.starts.pop_if(|_| (self.last, character) == (0x0d, 0x0a));
                self.starts.push(self.count);
            }
            self.last = character;
        }
    }

    fn finish(mut self) -> Box<[u32]> {
        if self.starts.len() < MOST_LINES && self.count > 0 {
            self.starts.push(self.count + 1);
        }
        self.starts.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_line_ending_counts_once() {
        let mut lines = Lines::default();
        ["a\nb\r", "\nc\rd\u{2028}ef"].iter().for_each(|piece| lines.add(piece.encode_utf16()));
        let script = Script { file: None, first: (10, 3), line_starts: lines.finish() };
        let places = [0, 2, 5, 7, 10, 99].map(|offset| script.place(offset));
        assert_eq!(places, [(11, 4), (12, 1), (13, 1), (14, 1), (15, 2), (0, 0)]);
    }
}
