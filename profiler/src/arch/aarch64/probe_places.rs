//! Where in a function a uprobe is best set.

use std::collections::BTreeSet;

use super::instruction::{BYTES, Effect, effect_of, words};
use super::stubs::slot_of_stub;

pub const LONGEST_INSTRUCTION: usize = BYTES as usize;
const MOST_SKIPPED: u64 = 8;
const MOST_FOLLOWED: usize = 4096;
const MOST_RETURNS: usize = 16;
/// The kernel takes no probe on a return that checks a signature.
const PLAIN_RETURN: u32 = 0xd65f_03c0;
const LANDING_PAD: u32 = 0xd503_245f;

fn word_at(address: u64, read: &impl Fn(u64) -> Option<Vec<u8>>) -> Option<u32> {
    words(&read(address)?).next()
}

/// The kernel does a branch or takes an address in the thread's place. Any other instruction is stepped
/// through, which takes a second trap. So this gives the first of those, if all before it only compare.
/// `read` gives [`LONGEST_INSTRUCTION`] bytes.
pub fn cheapest_entry(entry: u64, read: impl Fn(u64) -> Option<Vec<u8>>) -> u64 {
    for address in (0..MOST_SKIPPED).map(|nth| entry.wrapping_add(nth * BYTES)) {
        let Some(word) = word_at(address, &read) else { break };
        let compares = word & 0x7f80_001f == 0x7100_001f;
        match effect_of(word) {
            Effect::Branches(_) | Effect::Jumps(Some(_)) | Effect::TakesPage { .. } => {
                return address;
            }
            _ if compares || word == LANDING_PAD => {}
            _ => break,
        }
    }
    entry
}

/// The instructions by which a function returns, also in those that it jumps to.
/// `linked` gives the function whose address the loader puts in a slot.
pub fn returns_of(
    entry: u64,
    read: impl Fn(u64) -> Option<Vec<u8>>,
    linked: impl Fn(u64) -> Option<u64>,
) -> Vec<u64> {
    let (mut pending, mut seen, mut returns) = (vec![entry], BTreeSet::new(), Vec::new());
    while let Some(address) = pending.pop().filter(|_| seen.len() < MOST_FOLLOWED) {
        let Some(word) = seen.insert(address).then(|| word_at(address, &read)).flatten() else {
            continue;
        };
        let effect = effect_of(word);
        match effect {
            Effect::Returns if word == PLAIN_RETURN && returns.len() < MOST_RETURNS => {
                returns.push(address)
            }
            Effect::Jumps(None) => {
                pending.extend(slot_of_stub(address, |at, _| read(at)).and_then(&linked))
            }
            Effect::Jumps(Some(by)) | Effect::Branches(by) => {
                pending.push(address.wrapping_add_signed(by.into()))
            }
            _ => {}
        }
        pending.extend(effect.falls_through().then_some(address.wrapping_add(BYTES)));
    }
    returns
}
