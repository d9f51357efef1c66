//! The blobs of the tables. Every number is a varint, and symbols are referred to by their numbers
//! in the volume. SQLite spends longer on finding a row than we do on summing it, so a blob has many.
//!
//! ```text
//! symbols.body     layout, and then the text, or the words
//! batches.stacks   the step from one stack's number to the next…
//! sums.rows        (series, length in bytes, usual weight of a sample, entry…)…
//! entry            4 × the step from the previous stack's number + flags, [count], [extra weight]
//! series           a symbol: the row's labels, and then its tags
//! ```

use anyhow::{Context as _, Result, bail};
use prost::encoding::{decode_varint, encode_varint};

use crate::parts::labels::Dimension;
use crate::parts::rows::Amount;
use crate::parts::symbols::{Id, Kind, words};

pub const DAMAGED: &str = "a row in the store is damaged";

/// Without these, an entry is one sample of the usual weight.
const HAS_COUNT: u64 = 1;
const HAS_EXTRA_WEIGHT: u64 = 2;

/// A symbol's number in its volume.
pub type Number = u32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Of(Kind),
    Series,
}

impl Layout {
    /// A layout is stored as its place here.
    const ALL: [Self; 5] = [
        Self::Of(Kind::Text),
        Self::Of(Kind::Module),
        Self::Of(Kind::Frame),
        Self::Of(Kind::Stack),
        Self::Series,
    ];

    pub fn code(self) -> u8 {
        Self::ALL.iter().take_while(|&&it| it != self).count() as u8
    }

    fn referent(self, words: &[u64], position: usize) -> Option<Kind> {
        match self {
            Self::Of(kind) => kind.referent(words, position),
            Self::Series => (position < Dimension::ALL.len()).then_some(Kind::Text),
        }
    }
}

fn take(bytes: &mut &[u8]) -> Result<u64> {
    decode_varint(bytes).context(DAMAGED)
}

/// For a wrapping difference, which may be negative.
fn put_signed(difference: u64, out: &mut Vec<u8>) {
    encode_varint(difference << 1 ^ (difference as i64 >> 63) as u64, out);
}

fn take_signed(bytes: &mut &[u8]) -> Result<u64> {
    take(bytes).map(|folded| folded >> 1 ^ (folded & 1).wrapping_neg())
}

pub fn pack_symbol(
    layout: Layout,
    body: &[u8],
    mut number_of: impl FnMut(Kind, Id) -> Result<Number>,
) -> Result<Vec<u8>> {
    let mut packed = vec![layout.code()];
    if layout == Layout::Of(Kind::Text) {
        packed.extend(body);
        return Ok(packed);
    }
    let words = words(body);
    for (position, &word) in words.iter().enumerate() {
        match layout.referent(&words, position) {
            Some(kind) => encode_varint(number_of(kind, word)?.into(), &mut packed),
            None => encode_varint(word, &mut packed),
        }
    }
    Ok(packed)
}

pub fn unpack_symbol(
    packed: &[u8],
    mut id_of: impl FnMut(Number) -> Result<Id>,
) -> Result<Vec<u8>> {
    let &[code, ref rest @ ..] = packed else { bail!(DAMAGED) };
    let (layout, mut rest) = (*Layout::ALL.get(usize::from(code)).context(DAMAGED)?, rest);
    if layout == Layout::Of(Kind::Text) {
        return Ok(rest.into());
    }
    let mut words = Vec::with_capacity(rest.len());
    while !rest.is_empty() {
        words.push(take(&mut rest)?);
    }
    let mut body = Vec::with_capacity(size_of_val(&words[..]));
    for (position, &word) in words.iter().enumerate() {
        let is_number = layout.referent(&words, position).is_some();
        let word = if is_number { id_of(word as Number)? } else { word };
        body.extend_from_slice(&word.to_le_bytes());
    }
    Ok(body)
}

pub fn pack_stacks(numbers: &[Number]) -> Vec<u8> {
    let (mut packed, mut previous) = (Vec::new(), 0);
    for number in numbers.iter().copied().map(u64::from) {
        put_signed(number.wrapping_sub(std::mem::replace(&mut previous, number)), &mut packed);
    }
    packed
}

pub fn unpack_stacks(mut packed: &[u8]) -> Result<Vec<Number>> {
    let (mut numbers, mut number) = (Vec::new(), 0_u64);
    while !packed.is_empty() {
        number = number.wrapping_add(take_signed(&mut packed)?);
        numbers.push(number as Number);
    }
    Ok(numbers)
}

pub fn put_row(series: Number, entries: &mut [(Number, Amount)], blob: &mut Vec<u8>) {
    let mut weights = Vec::from_iter(entries.iter().map(|(_, it)| it.weight_ns / it.count.max(1)));
    weights.sort_unstable();
    let usual = weights.get(weights.len() / 2).copied().unwrap_or(0);
    let (mut packed, mut previous) = (Vec::new(), 0);
    encode_varint(usual, &mut packed);
    entries.sort_unstable_by_key(|&(stack, _)| stack);
    for &(stack, Amount { count, weight_ns, .. }) in &*entries {
        let step = u64::from(stack - std::mem::replace(&mut previous, stack));
        let extra = weight_ns.wrapping_sub(count.wrapping_mul(usual));
        let flags = HAS_COUNT * u64::from(count != 1) + HAS_EXTRA_WEIGHT * u64::from(extra != 0);
        encode_varint(step << 2 | flags, &mut packed);
        if count != 1 {
            encode_varint(count, &mut packed);
        }
        if extra != 0 {
            put_signed(extra, &mut packed);
        }
    }
    encode_varint(series.into(), blob);
    encode_varint(packed.len() as u64, blob);
    blob.extend(packed);
}

/// The next row's series, and its entries.
pub fn take_row<'a>(blob: &mut &'a [u8]) -> Result<(Number, &'a [u8])> {
    let (series, length) = (take(blob)? as Number, take(blob)? as usize);
    Ok((series, blob.split_off(..length).context(DAMAGED)?))
}

pub fn read_entries(
    mut packed: &[u8],
    mut each: impl FnMut(Number, Amount) -> Result<()>,
) -> Result<()> {
    let (usual, mut stack) = (take(&mut packed)?, Number::MIN);
    while !packed.is_empty() {
        let head = take(&mut packed)?;
        stack = stack.wrapping_add((head >> 2) as Number);
        let count = if head & HAS_COUNT == 0 { 1 } else { take(&mut packed)? };
        let extra = if head & HAS_EXTRA_WEIGHT == 0 { 0 } else { take_signed(&mut packed)? };
        each(stack, Amount::new(count, count.wrapping_mul(usual).wrapping_add(extra)))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_amounts_and_numbers_come_back() {
        let mut random = fastrand::Rng::with_seed(25);
        for length in 0..200 {
            let mut any = || [0, 1, 7, u64::MAX, random.u64(..)][random.usize(..5)];
            let entry = |_| (any() as Number, Amount::new(any(), any()));
            let mut entries = Vec::from_iter((0..length).map(entry));
            let stacks = Vec::from_iter(entries.iter().map(|entry| entry.0));
            assert_eq!(unpack_stacks(&pack_stacks(&stacks)).unwrap(), stacks);

            let (mut blob, mut read) = (Vec::new(), Vec::new());
            put_row(9, &mut entries, &mut blob);
            let (series, packed) = take_row(&mut &blob[..]).unwrap();
            read_entries(packed, |stack, amount| {
                read.push((stack, amount));
                Ok(())
            })
            .unwrap();
            assert_eq!((series, read), (9, entries));
        }
    }
}
