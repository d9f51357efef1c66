//! Tells of most pages that they are not followed, for far less than a lookup in a hash map costs.

use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;
use profiler_common::memory::{BlockKey, sieve_slot};

use crate::maps;

/// The agent sizes both. A slot's pages are those that the programs have counted, less those that the agent has dropped.
#[btf_map]
static PAGES_COUNTED: Array<u64, 1> = Array::new();
#[btf_map]
static PAGES_DROPPED: Array<u64, 1> = Array::new();

/// The verifier lets a pointer become a number by a move of its low half, and by no other arithmetic.
#[inline(always)]
fn slot_of(page: u64) -> u32 {
    let low: u32;
    // SAFETY: the instruction touches only its own registers.
    unsafe {
        core::arch::asm!("{} = {}", out(wreg) low, in(wreg) page as u32, options(pure, nomem, nostack));
    }
    sieve_slot(low)
}

#[inline(always)]
pub fn may_be_followed(page: u64) -> bool {
    let slot = slot_of(page);
    PAGES_COUNTED.get(slot).is_some_and(|counted| {
        *counted != 0 && PAGES_DROPPED.get(slot).is_some_and(|dropped| dropped != counted)
    })
}

/// Call it for each block that has been entered or removed.
#[inline(always)]
pub fn count([heap, page]: &BlockKey, change: i64) {
    if *heap == 0
        && let Some(counted) = maps::entry(PAGES_COUNTED.get_ptr_mut(slot_of(*page)))
    {
        // SAFETY: it adds to a map's value.
        unsafe {
            core::arch::asm!("lock *(u64 *)({} + 0) += {}", in(reg) counted, in(reg) change, options(nostack));
        }
    }
}
