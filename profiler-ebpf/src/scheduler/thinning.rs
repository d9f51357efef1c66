//! Takes one event in so many, where they are frequent.
//!
//! An event is taken with a chance of one in a *stride* that depends only on the past, and stands for
//! that many, so totals are unbiased. The stride is what would have kept the last epoch to its quota.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::helpers::generated as sys;
use aya_ebpf::macros::btf_map;

use crate::maps;

/// An epoch is 2^27 ns, which is about an eighth of a second.
const EPOCH_SHIFT: u32 = 27;
/// Each CPU has a count for each of these: places that wait, by their hash, and then the four below.
pub const PLACES: u32 = 128;
pub const STACKS: u32 = PLACES;
pub const IDLE_STACKS: u32 = PLACES + 1;
pub const SILENT_STACKS: u32 = PLACES + 2;
pub const QUEUED: u32 = PLACES + 3;

#[repr(C)]
struct Rate {
    epoch: u32,
    count: u32,
    count_before: u32,
}

#[btf_map]
static WAIT_COUNTS: PerCpuArray<Rate, { QUEUED as usize + 1 }> = PerCpuArray::new();

impl Rate {
    #[inline(always)]
    fn stride(&self, quota: u32) -> u32 {
        1 + self.count.max(self.count_before) / quota.max(1)
    }
}

/// As of the last draw.
#[inline(always)]
pub fn stride(counter: u32, quota: u32) -> u32 {
    WAIT_COUNTS.get(counter).map_or(1, |rate| rate.stride(quota))
}

/// Gives the stride if the event is taken, and otherwise 0.
#[inline(always)]
pub fn draw(counter: u32, quota: u32, time_ns: u64) -> u32 {
    let Some(rate) = maps::entry(WAIT_COUNTS.get_ptr_mut(counter)) else { return 0 };
    let epoch = (time_ns >> EPOCH_SHIFT) as u32;
    if rate.epoch != epoch {
        rate.count_before = if rate.epoch + 1 == epoch { rate.count } else { 0 };
        (rate.epoch, rate.count) = (epoch, 0);
    }
    let stride = rate.stride(quota);
    rate.count += 1;
    if stride == 1 || random().is_multiple_of(stride) { stride } else { 0 }
}

#[inline(always)]
pub fn random() -> u32 {
    // SAFETY: the helper takes nothing.
    unsafe { sys::bpf_get_prandom_u32() }
}
