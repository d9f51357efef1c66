//! V8's objects, read while its collector may be moving them. So each one's type is checked, and each
//! word that leads on is pinned.

use profiler_common::runtime::v8::is_object;

use super::layout::{ARRAY_DATA, ARRAY_LEN, Layout};
use crate::runtimes::jit::Witnesses;
use crate::runtimes::{Pages, text_of_units};

const MOST_ARRAY_BYTES: u32 = 4 << 20;
/// A string that is made of others may have this many pieces.
const MOST_PIECES: usize = 4096;
/// A weak reference has this bit too.
const WEAK: u64 = 2;

// In a string's type.
const FORM: u16 = 7;
const SEQUENTIAL: u16 = 0;
const JOINED: u16 = 1;
const EXTERNAL: u16 = 2;
const SLICED: u16 = 3;
const THIN: u16 = 5;
const ONE_BYTE: u16 = 8;
const UNCACHED: u16 = 16;
// In a string.
const STRING_LEN: u64 = 12;
const FIRST: u64 = 16;
const SECOND: u64 = 24;

pub struct Heap<'a, 'b> {
    pub layout: &'a Layout,
    pub memory: &'a mut Pages<'b>,
    pub witnesses: &'a Witnesses,
    /// How many objects had left their places, perhaps in a collection that is going on. What is missing for
    /// that reason may be there later.
    pub moved: u32,
}

/// Characters that lie side by side.
pub struct Piece {
    pub address: u64,
    pub len: u32,
    /// The bytes of one.
    pub width: u32,
}

impl Heap<'_, '_> {
    pub fn word(&mut self, object: u64, offset: u64) -> Option<u64> {
        is_object(object).then(|| self.memory.pin(object - 1 + offset))?
    }

    pub fn half(&mut self, object: u64, offset: u64) -> Option<u32> {
        is_object(object).then(|| self.memory.pin_half(object - 1 + offset))?
    }

    pub fn integer(&mut self, object: u64, offset: u64) -> Option<i32> {
        self.word(object, offset).filter(|word| *word as u32 == 0).map(|word| (word >> 32) as i32)
    }

    pub fn type_of(&mut self, object: u64) -> Option<u16> {
        let map = self.word(object, 0).filter(|map| is_object(*map));
        self.moved += u32::from(is_object(object) && map.is_none());
        self.memory.member(map? - 1, self.layout.map_type)
    }

    /// Gives nothing if `read` has met an object that had moved, since it may have taken that for absent.
    pub fn unless_moved<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let (before, outcome) = (self.moved, read(self));
        (self.moved == before).then_some(outcome)
    }

    pub fn is(&mut self, object: u64, of_type: u16) -> bool {
        self.type_of(object) == Some(of_type)
    }

    /// A member that must be an object of this type.
    pub fn member(&mut self, object: u64, offset: u64, of_type: u16) -> Option<u64> {
        self.word(object, offset).filter(|member| self.is(*member, of_type))
    }

    pub fn element(&mut self, array: u64, index: u64) -> Option<u64> {
        (index < self.integer(array, ARRAY_LEN)?.try_into().ok()?).then_some(())?;
        Some(self.word(array, ARRAY_DATA + index * 8)? & !WEAK)
    }

    /// The content of an array that has its length as others do.
    pub fn content(&mut self, array: u64, offset: u64) -> Option<Vec<u8>> {
        let len = u32::try_from(self.integer(array, ARRAY_LEN)?)
            .ok()
            .filter(|it| *it <= MOST_ARRAY_BYTES)?;
        self.memory.bytes(array - 1 + offset, len as usize)
    }

    pub fn bytes(&mut self, array: u64) -> Option<Vec<u8>> {
        self.layout
            .types
            .byte_arrays
            .contains(&self.type_of(array)?)
            .then(|| self.content(array, ARRAY_DATA))?
    }

    /// Of a string's first characters, up to `limit`, in order.
    pub fn pieces(&mut self, string: u64, limit: u32) -> Option<Vec<Piece>> {
        let (mut pieces, mut wanted) = (Vec::new(), vec![(string, 0u32, limit)]);
        for _ in 0..MOST_PIECES {
            let Some((string, skipped, most)) = wanted.pop() else { return Some(pieces) };
            let of_type =
                self.type_of(string).filter(|it| *it < self.layout.types.first_nonstring)?;
            let len = self.half(string, STRING_LEN)?.saturating_sub(skipped).min(most);
            let width = if of_type & ONE_BYTE == 0 { 2 } else { 1 };
            let at = |start: u64| Piece {
                address: start.wrapping_add(u64::from(skipped) * u64::from(width)),
                len,
                width,
            };
            match of_type & FORM {
                _ if len == 0 => {}
                SEQUENTIAL => pieces.push(at(string - 1 + FIRST)),
                EXTERNAL if of_type & UNCACHED == 0 => pieces.push(at(self.word(string, SECOND)?)),
                THIN => wanted.push((self.word(string, FIRST)?, skipped, len)),
                SLICED => {
                    let start = skipped.checked_add_signed(self.integer(string, SECOND)?)?;
                    wanted.push((self.word(string, FIRST)?, start, len));
                }
                JOINED => {
                    let (first, second) = (self.word(string, FIRST)?, self.word(string, SECOND)?);
                    let first_len = self.half(first, STRING_LEN)?;
                    let taken = first_len.saturating_sub(skipped).min(len);
                    wanted.extend([
                        (second, skipped.saturating_sub(first_len), len - taken),
                        (first, skipped, taken),
                    ]);
                }
                _ => return None,
            }
        }
        None
    }

    /// What is longer than `limit` characters is cut.
    pub fn text(&mut self, string: u64, limit: usize) -> Option<String> {
        let mut text = String::new();
        for Piece { address, len, width } in self.pieces(string, limit as u32)? {
            text += &text_of_units(
                &self.memory.bytes(address, (len * width) as usize)?,
                width as usize,
            );
        }
        Some(text + if self.half(string, STRING_LEN)? as usize > limit { "…" } else { "" })
    }
}
