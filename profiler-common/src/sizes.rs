//! How large the buffers between the kernel and the agent are, on a host of some size.

use crate::record::MAX_COPY;

/// More CPUs than this seldom have their bursts at once, so they share the room of this many.
const BURSTING_CPUS: u32 = 32;

/// If every sample were a full copy of its stack. Longer ones are sent only into spare room.
pub fn most_bytes_a_second(cpus: u32, frequency: u32) -> u64 {
    u64::from(cpus) * u64::from(frequency) * MAX_COPY as u64
}

/// Of the one ring that all CPUs send their samples to.
pub fn ring_bytes(cpus: u32, frequency: u32) -> u32 {
    let burst = most_bytes_a_second(cpus.min(BURSTING_CPUS), frequency) / 5;
    burst.next_power_of_two().clamp(2 << 20, 64 << 20) as u32
}

/// Of each CPU's ring for perf's records of mappings.
pub fn side_band_bytes(cpus: u32) -> usize {
    ((256 << 10) / cpus.div_ceil(BURSTING_CPUS).next_power_of_two() as usize).max(64 << 10)
}

/// The more CPUs, the more code is in use at once, and a very high rate finds more of it.
pub fn table_pages(cpus: u32, frequency: u32) -> u32 {
    cpus.saturating_mul(frequency.div_ceil(1000).saturating_mul(512)).clamp(1536, 8192)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rings_are_powers_of_two_and_stop_growing() {
        for cpus in 1..=1024 {
            let (ring, side_band) = (ring_bytes(cpus, 99), side_band_bytes(cpus));
            assert!(ring.is_power_of_two() && side_band.is_power_of_two(), "{cpus}");
            assert!(ring <= 32 << 20 && side_band >= 64 << 10, "{cpus}");
        }
        assert_eq!(
            [2, 32, 33, 192].map(side_band_bytes),
            [256 << 10, 256 << 10, 128 << 10, 64 << 10]
        );
    }
}
