//! The text of each name: a hash table that only grows, and needs no lock.
//!
//! ```text
//! table  words used, names held, BUCKETS chain heads, entries…
//! entry  name, next entry << 32 | length of the text, text padded to whole words
//! ```
//!
//! An entry is written in full, and then put at the head of its chain. A link is a word's index.
//! Only the head is released and acquired. That orders the entry's own words, so those are relaxed,
//! as the two counters are, which only hand out room.

use core::sync::atomic::Ordering::{Acquire, Relaxed};

use super::doorbell::MAX_TEXT;
use super::word::{Source, Word, mix};
use super::{NO_NAME, NameId};

/// 4 MiB, which holds 15,000 names of the greatest length. Only what is used is resident.
pub const WORDS: usize = 1 << 19;
pub const MAX_NAMES: u64 = 32_768;

const USED: usize = 0;
const HELD: usize = 1;
const HEADS: usize = 2;
const BUCKETS: usize = 2048;
/// Where the first entry lies.
pub const ENTRIES: usize = HEADS + BUCKETS;
/// A full table's chains have 16 entries on average. This ends a walk of one that is a circle.
const MAX_CHAIN: usize = 128;

/// FNV-1a, mixed. It is part of the format.
pub const fn id_of(text: &[u8]) -> NameId {
    let (mut hash, mut index) = (0xcbf2_9ce4_8422_2325_u64, 0);
    while index < text.len() {
        hash = (hash ^ text[index] as u64).wrapping_mul(0x100_0000_01b3);
        index += 1;
    }
    match mix(hash) {
        NO_NAME => 1,
        id => id,
    }
}

/// A copy of a name's bytes.
#[derive(Clone, Copy)]
pub struct Text {
    bytes: [u8; MAX_TEXT],
    len: usize,
}

impl core::ops::Deref for Text {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len.min(MAX_TEXT)]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inserted {
    /// The table held this many names before.
    New(u64),
    Known,
    Full,
}

/// `name` must be the id of `text`, which has at most [`MAX_TEXT`] bytes. Two threads that insert
/// one name at the same moment can both add it, which wastes an entry and does no other harm.
pub fn insert<W: Word>(table: &[W], name: NameId, text: &[u8]) -> Inserted {
    if entry_of(table, name).is_some() {
        return Inserted::Known;
    }
    let size = 2 + text.len().div_ceil(8);
    let held = table[HELD].fetch_add(1, Relaxed);
    if held >= MAX_NAMES {
        return Inserted::Full;
    }
    let start = ENTRIES + table[USED].fetch_add(size as u64, Relaxed) as u32 as usize;
    let Some([id, link, words @ ..]) = table.get(start..start + size) else {
        return Inserted::Full;
    };
    id.store(name, Relaxed);
    for (word, chunk) in words.iter().zip(text.chunks(8)) {
        let mut bytes = [0; 8];
        bytes[..chunk.len()].copy_from_slice(chunk);
        word.store(u64::from_le_bytes(bytes), Relaxed);
    }
    let head = &table[head_of(name)];
    let mut next = head.load(Acquire);
    loop {
        link.store(next << 32 | text.len() as u64, Relaxed);
        // This publishes the entry.
        match head.replace(next, start as u64) {
            Ok(_) => return Inserted::New(held),
            Err(newer) => next = newer,
        }
    }
}

/// The text is checked against the name, so no table can make a name stand for another's text.
pub fn lookup(table: &(impl Source + ?Sized), name: NameId) -> Option<Text> {
    text_at(table, entry_of(table, name)?)
}

/// Every name and its text, in no order.
pub fn all(table: &(impl Source + ?Sized)) -> impl Iterator<Item = (NameId, Text)> {
    (HEADS..ENTRIES)
        .flat_map(|head| chain(table, head))
        .filter_map(|entry| Some((table.read(entry), text_at(table, entry)?)))
}

fn head_of(name: NameId) -> usize {
    HEADS + name as usize % BUCKETS
}

fn entry_of(table: &(impl Source + ?Sized), name: NameId) -> Option<usize> {
    chain(table, head_of(name)).find(|&entry| table.read(entry) == name)
}

fn chain(table: &(impl Source + ?Sized), head: usize) -> impl Iterator<Item = usize> {
    let entry = |link: u64| (ENTRIES as u64..WORDS as u64).contains(&link).then_some(link as usize);
    core::iter::successors(entry(table.read(head)), move |at| entry(table.read(at + 1) >> 32))
        .take(MAX_CHAIN)
}

fn text_at(table: &(impl Source + ?Sized), entry: usize) -> Option<Text> {
    let mut text = Text { bytes: [0; MAX_TEXT], len: table.read(entry + 1) as u32 as usize };
    for (index, chunk) in text.bytes.get_mut(..text.len)?.chunks_mut(8).enumerate() {
        chunk.copy_from_slice(&table.read(entry + 2 + index).to_le_bytes()[..chunk.len()]);
    }
    (id_of(&text) == table.read(entry)).then_some(text)
}
