//! ClickHouse's `RowBinary` format, for the column types that the schema uses.

use std::io::{BufRead, Read as _};

use anyhow::{Context as _, Result, ensure};
use prost::encoding::encode_varint;

/// A value that can be sent. A row is its columns, one after another.
pub trait Put {
    fn put(&self, out: &mut Vec<u8>);
}

/// A value that can be received.
pub trait Take: Sized {
    fn take(input: &mut dyn BufRead) -> Result<Self>;
}

/// A `String` column that is not text.
pub struct Blob<B>(pub B);

/// Above the largest symbol or detail that a batch can give.
const MAX_BLOB_BYTES: u64 = 1 << 30;
const CUT_SHORT: &str = "ClickHouse's answer is cut short";

impl Put for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.to_le_bytes());
    }
}

impl Take for u64 {
    fn take(input: &mut dyn BufRead) -> Result<Self> {
        let mut bytes = [0; 8];
        input.read_exact(&mut bytes).context(CUT_SHORT)?;
        Ok(Self::from_le_bytes(bytes))
    }
}

impl Take for f64 {
    fn take(input: &mut dyn BufRead) -> Result<Self> {
        u64::take(input).map(Self::from_bits)
    }
}

impl<B: AsRef<[u8]>> Put for Blob<B> {
    fn put(&self, out: &mut Vec<u8>) {
        encode_varint(self.0.as_ref().len() as u64, out);
        out.extend_from_slice(self.0.as_ref());
    }
}

fn take_length(input: &mut dyn BufRead) -> Result<u64> {
    let mut length = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let mut byte = [0];
        input.read_exact(&mut byte).context(CUT_SHORT)?;
        length |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            break;
        }
    }
    ensure!(length <= MAX_BLOB_BYTES, "ClickHouse's answer is damaged");
    Ok(length)
}

impl Take for Vec<u64> {
    fn take(input: &mut dyn BufRead) -> Result<Self> {
        (0..take_length(input)?).map(|_| u64::take(input)).collect()
    }
}

impl Take for Blob<Vec<u8>> {
    fn take(input: &mut dyn BufRead) -> Result<Self> {
        let length = take_length(input)?;
        let mut blob = Vec::with_capacity(length as usize);
        ensure!(input.take(length).read_to_end(&mut blob)? as u64 == length, CUT_SHORT);
        Ok(Self(blob))
    }
}

/// Several columns.
impl<const N: usize> Put for [u64; N] {
    fn put(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|column| column.put(out));
    }
}

impl Take for String {
    fn take(input: &mut dyn BufRead) -> Result<Self> {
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
    fn take(input: &mut dyn BufRead) -> Result<Self> {
        Ok((A::take(input)?, B::take(input)?))
    }
}

pub fn put_row(out: &mut Vec<u8>, columns: &[&dyn Put]) {
    columns.iter().for_each(|column| column.put(out));
}

pub fn take<T: Take>(input: &mut dyn BufRead) -> Result<T> {
    T::take(input)
}
