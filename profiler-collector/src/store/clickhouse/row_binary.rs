//! ClickHouse's `RowBinary` format, for the column types that the schema uses.

use anyhow::{Context as _, Result};
use prost::encoding::{decode_varint, encode_varint};

/// A value that can be sent. A row is its columns, one after another.
pub trait Put {
    fn put(&self, out: &mut Vec<u8>);
}

/// A value that can be received.
pub trait Take: Sized {
    fn take(input: &mut &[u8]) -> Result<Self>;
}

/// A `String` column that is not text.
pub struct Blob<B>(pub B);

const CUT_SHORT: &str = "ClickHouse's answer is cut short";

impl Put for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.to_le_bytes());
    }
}

impl Take for u64 {
    fn take(input: &mut &[u8]) -> Result<Self> {
        let (bytes, rest) = input.split_first_chunk().context(CUT_SHORT)?;
        *input = rest;
        Ok(Self::from_le_bytes(*bytes))
    }
}

impl<B: AsRef<[u8]>> Put for Blob<B> {
    fn put(&self, out: &mut Vec<u8>) {
        encode_varint(self.0.as_ref().len() as u64, out);
        out.extend_from_slice(self.0.as_ref());
    }
}

impl Take for Blob<Vec<u8>> {
    fn take(input: &mut &[u8]) -> Result<Self> {
        let length = decode_varint(input)? as usize;
        Ok(Self(input.split_off(..length).context(CUT_SHORT)?.to_vec()))
    }
}

/// Several columns.
impl<const N: usize> Put for [u64; N] {
    fn put(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|column| column.put(out));
    }
}

impl Take for String {
    fn take(input: &mut &[u8]) -> Result<Self> {
        Ok(Self::from_utf8(Blob::take(input)?.0)?)
    }
}

impl<T: Put> Put for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        encode_varint(self.len() as u64, out);
        self.iter().for_each(|item| item.put(out));
    }
}

impl<A: Take, B: Take> Take for (A, B) {
    fn take(input: &mut &[u8]) -> Result<Self> {
        Ok((A::take(input)?, B::take(input)?))
    }
}

pub fn put_row(out: &mut Vec<u8>, columns: &[&dyn Put]) {
    columns.iter().for_each(|column| column.put(out));
}

pub fn take<T: Take>(input: &mut &[u8]) -> Result<T> {
    T::take(input)
}
