//! Remembers what the agent has been told of. It may forget, which costs only a second telling.

use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;

use crate::maps;

const PAIRS: usize = 1 << 15;

/// The newer hash of each pair comes first.
#[btf_map]
static SEEN: Array<[u64; 2], PAIRS> = Array::new();

#[inline(always)]
fn pair<'a>(hash: u64) -> Option<&'a mut [u64; 2]> {
    maps::entry(SEEN.get_ptr_mut((hash >> 32) as u32 % PAIRS as u32))
}

#[inline(always)]
pub fn has(hash: u64) -> bool {
    pair(hash).is_some_and(|pair| pair[0] == hash || pair[1] == hash)
}

#[inline(always)]
pub fn add(hash: u64) {
    if let Some(pair) = pair(hash) {
        (pair[0], pair[1]) = (hash, pair[0]);
    }
}

/// What one CPU has lately found in the table, where each look is likely to miss the cache.
#[repr(C)]
pub struct Lately([u64; 64]);

impl Lately {
    #[inline(always)]
    pub fn has(&mut self, hash: u64) -> bool {
        let slot = &mut self.0[(hash >> 32) as usize % 64];
        if *slot != hash && has(hash) {
            *slot = hash;
        }
        *slot == hash
    }
}
