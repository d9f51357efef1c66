//! Many rows in one blob, since SQLite spends longer on finding a row than we do on summing it.
//!
//! ```text
//! blob     (series, length in bytes, (stack, count, weight)…)…
//! series   a symbol: the row's labels, and then its tags
//! ```
//!
//! Ids take 8 bytes, little-endian. The other numbers are protobuf's varints.

use anyhow::{Context as _, Result};
use prost::encoding::{decode_varint, encode_varint};

use crate::parts::labels::{Labels, Tag};
use crate::parts::rows::{Amount, Row};
use crate::parts::symbols::{Bodies, Id, body_of, id_of, words};

const DAMAGED: &str = "a row in the store is damaged";

/// The row's series is added to `series`.
pub fn put(row: &Row, blob: &mut Vec<u8>, series: &mut Bodies) {
    let body = body_of(&[&row.labels[..], &row.tags].concat());
    let id = id_of(&body);
    series.insert(id, body);
    let mut entries = Vec::new();
    for (stack, amount) in &row.entries {
        entries.extend(stack.to_le_bytes());
        encode_varint(amount.count, &mut entries);
        encode_varint(amount.weight_ns, &mut entries);
    }
    blob.extend(id.to_le_bytes());
    encode_varint(entries.len() as u64, blob);
    blob.extend(entries);
}

/// The next row's series, and its entries.
pub fn take<'a>(blob: &mut &'a [u8]) -> Result<(Id, &'a [u8])> {
    let series = take_id(blob)?;
    let length = decode_varint(blob).context(DAMAGED)? as usize;
    Ok((series, blob.split_off(..length).context(DAMAGED)?))
}

pub fn read_entries(mut bytes: &[u8], entries: &mut Vec<(Id, Amount)>) -> Result<()> {
    while !bytes.is_empty() {
        let stack = take_id(&mut bytes)?;
        let mut number = || decode_varint(&mut bytes).context(DAMAGED);
        entries.push((stack, Amount { count: number()?, weight_ns: number()? }));
    }
    Ok(())
}

pub fn read_series(body: &[u8]) -> Result<(Labels, Vec<Tag>)> {
    let words = words(body);
    let (labels, tags) = words.split_first_chunk().context(DAMAGED)?;
    Ok((*labels, tags.to_vec()))
}

fn take_id(bytes: &mut &[u8]) -> Result<Id> {
    let (id, rest) = bytes.split_first_chunk().context(DAMAGED)?;
    *bytes = rest;
    Ok(Id::from_le_bytes(*id))
}
