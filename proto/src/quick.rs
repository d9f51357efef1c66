//! Decodes the fields that a batch has by the thousand. Every other field, and any odd or damaged
//! one, is left to prost.
//!
//! With [`Spare`](crate::Spare), this takes about half the time of the fastest maintained decoder that
//! was measured. `docs/performance.md` has the figures.

use prost::encoding::{DecodeContext, decode_key};
use prost::{DecodeError, Message};

use crate::{Frame, Line, Profile, Sample, Stack};

#[derive(Clone, Copy)]
pub enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// Whether the field was taken.
pub type Taken = Result<bool, DecodeError>;

/// Offers each field to `take`, with its number.
#[inline(always)]
pub fn merge<M: Message>(
    message: &mut M,
    mut bytes: &[u8],
    mut take: impl FnMut(&mut M, u8, Field<'_>) -> Taken,
) -> Result<(), DecodeError> {
    while !bytes.is_empty() {
        bytes = match split_field(bytes) {
            Some((number, field, rest)) if take(message, number, field)? => rest,
            _ => merge_slowly(message, bytes)?,
        };
    }
    Ok(())
}

#[inline(never)]
fn merge_slowly<'a>(
    message: &mut impl Message,
    mut bytes: &'a [u8],
) -> Result<&'a [u8], DecodeError> {
    let (number, wire_type) = decode_key(&mut bytes)?;
    message.merge_field(number, wire_type, &mut bytes, DecodeContext::default())?;
    Ok(bytes)
}

pub fn frame(frame: &mut Frame, bytes: &[u8]) -> Result<(), DecodeError> {
    merge(frame, bytes, |frame, number, field| {
        match (number, field) {
            (1, Field::Number(value)) => frame.module = value as u32,
            (2, Field::Number(value)) => frame.offset = value,
            (3, Field::Number(value)) => frame.kind = value as i32,
            (4, Field::Bytes(bytes)) => line(frame.lines.push_mut(Line::default()), bytes)?,
            _ => return Ok(false),
        }
        Ok(true)
    })
}

fn line(line: &mut Line, bytes: &[u8]) -> Result<(), DecodeError> {
    merge(line, bytes, |line, number, field| {
        match (number, field) {
            (1, Field::Number(value)) => line.function = value as u32,
            (2, Field::Number(value)) => line.file = value as u32,
            (3, Field::Number(value)) => line.line = value as u32,
            (4, Field::Number(value)) => line.column = value as u32,
            _ => return Ok(false),
        }
        Ok(true)
    })
}

pub fn stack(stack: &mut Stack, bytes: &[u8]) -> Result<(), DecodeError> {
    merge(stack, bytes, |stack, number, field| {
        match (number, field) {
            (1, Field::Bytes(bytes)) => return Ok(unpack(bytes, &mut stack.frames)),
            (2, Field::Number(value)) => stack.end = value as u32,
            _ => return Ok(false),
        }
        Ok(true)
    })
}

pub fn profile(profile: &mut Profile, bytes: &[u8]) -> Result<(), DecodeError> {
    merge(profile, bytes, |profile, number, field| match (number, field) {
        (8, Field::Bytes(bytes)) => {
            sample(profile.samples.push_mut(Sample::default()), bytes).map(|()| true)
        }
        _ => Ok(false),
    })
}

fn sample(sample: &mut Sample, bytes: &[u8]) -> Result<(), DecodeError> {
    merge(sample, bytes, |sample, number, field| {
        match (number, field) {
            (1, Field::Number(value)) => sample.stack = value as u32,
            (2, Field::Number(value)) => sample.count = value,
            (3, Field::Number(value)) => sample.weight_ns = value,
            _ => return Ok(false),
        }
        Ok(true)
    })
}

/// Only fields whose key is one byte, which those numbered up to 15 have.
#[inline(always)]
fn split_field(bytes: &[u8]) -> Option<(u8, Field<'_>, &[u8])> {
    let (&key, rest) = bytes.split_first().filter(|(key, _)| **key < 0x80)?;
    let (value, rest) = split_number(rest)?;
    match key & 7 {
        0 => Some((key >> 3, Field::Number(value), rest)),
        2 => {
            let (content, rest) = rest.split_at_checked(value.try_into().ok()?)?;
            Some((key >> 3, Field::Bytes(content), rest))
        }
        _ => None,
    }
}

/// Only numbers of up to nine bytes, which cannot overflow.
#[inline(always)]
fn split_number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let mut value = 0;
    for at in 0..9 {
        let byte = *bytes.get(at)?;
        value |= u64::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 {
            return Some((value, &bytes[at + 1..]));
        }
    }
    None
}

/// Appends packed numbers of up to four bytes, or changes nothing. Their lengths cannot be
/// predicted, so no branch depends on them.
fn unpack(bytes: &[u8], numbers: &mut Vec<u32>) -> bool {
    let before = numbers.len();
    numbers.resize(before + bytes.len(), 0);
    let added = &mut numbers[before..];
    let (mut count, mut value, mut shift, mut longest) = (0, 0u32, 0u32, 0);
    for &byte in bytes {
        value |= u32::from(byte & 0x7f).wrapping_shl(shift);
        added[count] = value;
        let goes_on = (i32::from(byte as i8) >> 7) as u32;
        count += usize::from(byte < 0x80);
        (value, shift) = (value & goes_on, (shift + 7) & goes_on);
        longest = longest.max(shift);
    }
    let is_plain = shift == 0 && longest < 28;
    numbers.truncate(before + if is_plain { count } else { 0 });
    is_plain
}
