//! How many threads change the process's state at once, with no lock.
//!
//! A lock would make a call wait for a thread that is preempted, and deadlock in a signal handler.
//! So each activity and value has a *claim* beside the entry that samples copy: 0 while the entry is
//! free, else 40 bits of the name and a count. A count of 0 means that one thread is changing the
//! entry, and only that thread writes it.
//!
//! The orderings have three reasons. A claim is released after its entry is written, and acquired by
//! the next thread to change the entry, so their stores do not cross. A name is released, so that a
//! reader who sees it sees its text and its value too. A value is released, so that a reader who sees
//! it no longer sees the entry's earlier name. Relaxed loads are only hints, which a swap then checks.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::layout::Misuse;
use super::word::Word;
use super::{NO_NAME, NameId};

const COUNT_MASK: u64 = (1 << 24) - 1;

/// The claim of an entry that is being changed. It is never 0.
fn tag_of(name: NameId) -> u64 {
    name & !COUNT_MASK | 1 << 63
}

/// Takes the first free entry.
fn claim_free<W: Word>(claims: &[W], tag: u64) -> Option<usize> {
    claims.iter().position(|claim| claim.load(Relaxed) == 0 && claim.replace(0, tag).is_ok())
}

/// The process's activities. Two threads that begin one at the same moment can each take an entry,
/// so a reader may see a name twice.
pub struct Activities<'a, W> {
    pub claims: &'a [W],
    pub names: &'a [W],
}

impl<W: Word> Activities<'_, W> {
    pub fn begin(&self, name: NameId) -> Result<(), Misuse> {
        if self.recount(name, |count| (count < COUNT_MASK).then_some(count + 1)).is_none() {
            let index = claim_free(self.claims, tag_of(name)).ok_or(Misuse::ActivityLimit)?;
            self.names[index].store(name, Release);
            self.claims[index].store(tag_of(name) | 1, Release);
        }
        Ok(())
    }

    pub fn end(&self, name: NameId) -> Result<(), Misuse> {
        // While a name has two entries, its count can move from ahead of a scan to behind it.
        let found = (0..3).find_map(|_| self.recount(name, |count| Some(count - 1)));
        if let (index, 0) = found.ok_or(Misuse::UnmatchedEnd)? {
            self.names[index].store(NO_NAME, Release);
            self.claims[index].store(0, Release);
        }
        Ok(())
    }

    /// Changes the count of an open entry of this name, and gives the entry and its new count.
    fn recount(&self, name: NameId, change: impl Fn(u64) -> Option<u64>) -> Option<(usize, u64)> {
        let tag = tag_of(name);
        self.claims.iter().enumerate().find_map(|(index, claim)| {
            let mut seen = claim.load(Acquire);
            while seen & !COUNT_MASK == tag && seen != tag {
                let count = change(seen & COUNT_MASK)?;
                match claim.replace(seen, tag | count) {
                    Ok(_) => return Some((index, count)),
                    Err(newer) => seen = newer,
                }
            }
            None
        })
    }
}

/// The process's values. A call that finds another thread changing the same name returns at once:
/// the two overlap, so it counts as the earlier one, and is overwritten.
pub struct Values<'a, W> {
    pub claims: &'a [W],
    /// Name and value.
    pub entries: &'a [[W; 2]],
}

enum Held {
    ByMe(usize),
    ByAnother,
    Absent,
}

impl<W: Word> Values<'_, W> {
    pub fn set(&self, name: NameId, value: i64) -> Result<(), Misuse> {
        let tag = tag_of(name);
        let index = loop {
            match self.hold(tag) {
                Held::ByMe(index) => break index,
                Held::ByAnother => return Ok(()),
                Held::Absent => {}
            }
            let index = claim_free(self.claims, tag).ok_or(Misuse::ValueLimit)?;
            // Adding 0 reads the newest claim, so of two threads that add one name, at least one
            // sees the other.
            let is_rival = |(other, claim): (usize, &W)| {
                other != index && claim.fetch_add(0, AcqRel) & !COUNT_MASK == tag
            };
            if !self.claims.iter().enumerate().any(is_rival) {
                break index;
            }
            self.claims[index].replace(tag, 0).ok();
        };
        let [entry_name, entry_value] = &self.entries[index];
        entry_value.store(value as u64, Release);
        entry_name.store(name, Release);
        self.claims[index].store(tag | 1, Release);
        Ok(())
    }

    pub fn clear(&self, name: NameId) {
        if let Held::ByMe(index) = self.hold(tag_of(name)) {
            self.entries[index][0].store(NO_NAME, Release);
            self.claims[index].store(0, Release);
        }
    }

    fn hold(&self, tag: u64) -> Held {
        let mut held = Held::Absent;
        for (index, claim) in self.claims.iter().enumerate() {
            if claim.load(Acquire) & !COUNT_MASK == tag {
                match claim.replace(tag | 1, tag) {
                    Ok(_) => return Held::ByMe(index),
                    Err(seen) if seen == tag => held = Held::ByAnother,
                    Err(_) => {}
                }
            }
        }
        held
    }
}

/// Appends a phase to pairs of name and time. Gives its index and time, or `None` for a repeat.
pub fn reach_phase<W: Word>(
    phases: &[[W; 2]],
    name: NameId,
    now: impl Fn() -> u64,
) -> Result<Option<(usize, u64)>, Misuse> {
    for (index, [entry, time]) in phases.iter().enumerate() {
        let earlier = match entry.load(Acquire) {
            NO_NAME => entry.replace(NO_NAME, name).err(),
            earlier => Some(earlier),
        };
        // Whoever passes an entry gives it a time if it has none yet, so times are in order.
        if time.load(Acquire) == 0 {
            time.replace(0, now()).ok();
        }
        match earlier {
            None => return Ok(Some((index, time.load(Acquire)))),
            Some(earlier) if earlier == name => return Ok(None),
            Some(_) => {}
        }
    }
    Err(Misuse::PhaseLimit)
}

/// Sets one of the pairs of key and value, and tells whether that changed it.
pub fn set_attribute<W: Word>(
    attributes: &[[W; 2]],
    key: NameId,
    value: NameId,
) -> Result<bool, Misuse> {
    let is_for_key =
        |[entry, _]: &&[W; 2]| entry.replace(NO_NAME, key).err().is_none_or(|k| k == key);
    let [_, entry] = attributes.iter().find(is_for_key).ok_or(Misuse::AttributeLimit)?;
    let changed = entry.load(Relaxed) != value;
    entry.store(value, Release);
    Ok(changed)
}
