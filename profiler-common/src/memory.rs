//! What the agent and the programs for memory agree on, and how bytes are sampled.
//!
//! A *block* is a sampled page or allocation. Its name is the time of its sample.

use crate::record::Header;

/// At the finest, one sample stands for this much.
pub const LEAST_BYTES: u32 = 64 << 10;
/// The kernel follows this many blocks at once.
pub const MAX_BLOCKS: u32 = 1 << 16;
/// Threads whose ids differ by a multiple of this share a slot.
pub const THREAD_SLOTS: u32 = 4096;
/// For each CPU.
pub const PLACES: u32 = 2048;
/// How much time a process may lose to probes on its allocator before the budget applies.
pub const HEAP_BURST_NS: u64 = 500_000_000;

/// An epoch is about a second.
const EPOCH_SHIFT: u32 = 30;
/// About how many samples an epoch has at most: of one place, and of pages or of heaps on one CPU.
const QUOTAS: (u64, u64) = (64, 384);
/// Over a long time, a CPU takes a sample of pages this often. It can save up [`SAVED_SAMPLES`].
pub const PAGE_SAMPLE_NS: u64 = 10_000_000;
const SAVED_SAMPLES: u64 = 3000;
/// In place of a CPU's quota, while it has saved nothing.
const LEAN_QUOTA: u64 = 96;
/// One sample, in the unit in which chances are added up.
const ONE: u64 = 1 << 20;
const MOST_BYTES: u64 = 1 << 43;

/// 0 and a `struct page`, or a number for an image and an address in it.
pub type BlockKey = [u64; 2];

/// The kernel counts the pages that it follows in so many slots.
pub const SIEVE_SLOTS: u32 = 1 << 15;

/// `page` is the low half of the address of a `struct page`. Neighbours have neighbouring slots.
#[inline(always)]
pub const fn sieve_slot(page: u32) -> u32 {
    (page >> 6) % SIEVE_SLOTS
}

/// While a block is held, the kernel keeps this under its key, with the header of its sample.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Released {
    pub header: Header,
    pub block: u64,
}

/// What a probed place in an allocator does with its arguments. It is the probe's number.
pub mod call {
    /// As `malloc`.
    pub const SIZE: u32 = 0;
    /// As `aligned_alloc`.
    pub const ALIGNMENT_SIZE: u32 = 1;
    /// As `calloc`.
    pub const COUNT_SIZE: u32 = 2;
    /// As `realloc`.
    pub const OLD_SIZE: u32 = 3;
    /// As `posix_memalign`.
    pub const RESULT_ALIGNMENT_SIZE: u32 = 4;
    /// As `free`.
    pub const OLD: u32 = 5;
    /// An instruction by which one of the others returns.
    pub const RETURNS: u32 = 6;
    /// tcmalloc frees a block that may be one of its samples. The second argument is the block.
    pub const OLD_SPAN: u32 = 7;
    /// The same in jemalloc, if the fourth argument says so. The second points to the block's record.
    pub const OLD_EXTENT: u32 = 8;
    /// The allocator has sampled a block itself. [`super::PERIODS`] numbers follow each of these two, and
    /// say which period it samples by. This one is given a size, and returns the block.
    pub const SAMPLED_SIZE: u32 = 16;
    /// Its second and third arguments are the block and its size.
    pub const SAMPLED_BLOCK: u32 = SAMPLED_SIZE + super::PERIODS;
}

/// How many different periods of allocators' own samplers are known at once.
pub const PERIODS: u32 = 64;

/// What a block stands for, if each byte had one chance in `period` to have it sampled: its size over
/// `1 - e^-(size / period)`, to within 1.5%.
#[inline(always)]
pub fn unsampled(bytes: u64, period: u64) -> u64 {
    let (bytes, period) = (bytes.min(MOST_BYTES), period.clamp(1, MOST_BYTES));
    // In 256ths.
    let ratio = bytes * 256 / period;
    if ratio >= 3 * 256 {
        // The power of e as one of 2, with a straight line between whole exponents.
        let halvings = ratio.min(32 * 256) * 369 / 256;
        return bytes + (bytes >> (halvings / 256)) * (512 - halvings % 256) / 512;
    }
    let square = bytes * ratio / 256;
    period + bytes / 2 + square / 12 - square * ratio / 256 * ratio / 256 / 720
}

/// A sum over the present epoch, and over the one before.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Recent {
    epoch: u64,
    sum: u64,
    before: u64,
}

impl Recent {
    /// Gives the greater of the two, as they were before this.
    #[inline(always)]
    fn add(&mut self, amount: u64, time_ns: u64) -> u64 {
        let epoch = time_ns >> EPOCH_SHIFT;
        if self.epoch != epoch {
            self.before = if self.epoch + 1 == epoch { self.sum } else { 0 };
            (self.epoch, self.sum) = (epoch, 0);
        }
        let recent = self.sum.max(self.before);
        self.sum = self.sum.wrapping_add(amount);
        recent
    }
}

/// What the places on one CPU ask for, of pages or of heaps.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Demand {
    samples: Recent,
    /// The samples that were to be expected so far are paid for by this time.
    paid_until_ns: u64,
}

impl Demand {
    /// Gives the stretch for a place that would like `own`. Each sample has to be earned by `price_ns`.
    #[inline(always)]
    fn stretch(&mut self, bytes: u64, own: u64, time_ns: u64, price_ns: u64) -> u64 {
        let chance = bytes.min(own) * ONE / own;
        let demand = self.samples.add(chance, time_ns) / ONE;
        let is_spent = self.paid_until_ns > time_ns + SAVED_SAMPLES * price_ns;
        let quota = if is_spent { LEAN_QUOTA } else { QUOTAS.1 };
        let stretch = own * demand.clamp(quota, 1 << 19) / quota;
        let cost_ns = bytes.min(stretch) * ONE / stretch.max(1) * price_ns / ONE;
        // A debt is forgiven after twice the savings, so that it cannot outlast its cause by much.
        let latest_ns = time_ns + 2 * SAVED_SAMPLES * price_ns;
        self.paid_until_ns = (self.paid_until_ns.max(time_ns) + cost_ns).min(latest_ns);
        stretch
    }
}

/// A line that is cut into stretches, each with one random point. What covers a point is sampled. So totals
/// are unbiased, and far steadier than with independent draws.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Points {
    /// Where the next point lies in its stretch, plus 1. It is 0 before the first is drawn.
    point: u32,
    to_point: u32,
}

impl Points {
    /// Gives the bytes that these stand for if they are sampled, and otherwise 0.
    #[inline(always)]
    pub fn draw(&mut self, bytes: u64, stretch: u64, mut random: impl FnMut() -> u32) -> u64 {
        if bytes >= stretch {
            return bytes;
        }
        let mut new_point = || random() % ONE as u32 + 1;
        if self.point == 0 {
            self.point = new_point();
            self.to_point = self.point;
        }
        let (mut left, mut weight) = ((bytes * ONE / stretch.max(1)) as u32, 0);
        for _ in 0..2 {
            if left >= self.to_point {
                let next = new_point();
                (left, weight) = (left - self.to_point, weight + stretch);
                (self.point, self.to_point) = (next, ONE as u32 - self.point + next);
            }
        }
        self.to_point = self.to_point.saturating_sub(left);
        weight
    }
}

/// The bytes that one place in a program takes, with those of any other that has the same slot.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Place {
    bytes: Recent,
    points: Points,
}

impl Place {
    /// As [`Points::draw`]. A busy place gets longer stretches, and so do all on a busy CPU. No length
    /// depends on where the points fell. Each place has two slots and goes by the quieter, since a leak that
    /// shared its only one with a churner would hardly be sampled.
    #[inline(always)]
    pub fn draw(
        [first, second]: [&mut Self; 2],
        (bytes, least_bytes): (u64, u32),
        (cpu, price_ns): (&mut Demand, u64),
        time_ns: u64,
        random: impl FnMut() -> u32,
    ) -> u64 {
        let bytes = bytes.min(MOST_BYTES);
        let recent = (first.bytes.add(bytes, time_ns), second.bytes.add(bytes, time_ns));
        let points = if recent.0 <= recent.1 { &mut first.points } else { &mut second.points };
        let own = (recent.0.min(recent.1) / QUOTAS.0).min(MOST_BYTES);
        let own = own.max(least_bytes.into()).max(1);
        points.draw(bytes, cpu.stretch(bytes, own, time_ns, price_ns), random)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_that_an_allocator_has_sampled_stands_for_its_size_over_its_chance() {
        for bytes in (0..2000).map(|step| 1.01_f64.powi(step).ceil()) {
            let right = bytes / (1.0 - (-bytes / 524_288.0).exp());
            assert!(
                (unsampled(bytes as u64, 524_288) as f64 / right - 1.0).abs() < 0.015,
                "{bytes}"
            );
        }
    }

    fn seeded(mut state: u64) -> impl FnMut() -> u32 {
        move || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) as u32
        }
    }

    /// The estimates of the even and the odd ones among `sizes`, and how many samples that took.
    fn estimate(seed: u64, sizes: impl Iterator<Item = u64>, spacing_ns: u64) -> ([u64; 2], u64) {
        let (mut slots, mut cpu) = ([Place::default(); 2], Demand::default());
        let mut random = seeded(seed);
        let (mut sums, mut samples) = ([0; 2], 0);
        for (nth, size) in (0..).zip(sizes) {
            let weight = Place::draw(
                slots.each_mut(),
                (size, LEAST_BYTES),
                (&mut cpu, PAGE_SAMPLE_NS),
                nth * spacing_ns,
                &mut random,
            );
            sums[nth as usize % 2] += weight;
            samples += u64::from(weight > 0);
        }
        (sums, samples)
    }

    #[test]
    fn a_flood_takes_few_samples_and_its_total_stays_true() {
        let ([even, odd], samples) = estimate(1, (0..2_000_000).map(|_| 4096), 1000);
        assert!((even + odd).abs_diff(8_192_000_000) < 8_192_000_000 / 50, "{even} + {odd}");
        assert!(samples < 700, "{samples}");
    }

    #[test]
    fn a_cpu_that_stays_busy_keeps_to_its_price_and_its_total_stays_true() {
        let (mut places, mut cpu) = ([[Place::default(); 2]; 500], Demand::default());
        let (mut random, mut sum, mut samples) = (seeded(3), 0, [0; 6]);
        for nth in 0..1_500_000 {
            let (place, time_ns) = (places[nth % 500].each_mut(), nth as u64 * 40_000);
            let weight = Place::draw(
                place,
                (4096, LEAST_BYTES),
                (&mut cpu, PAGE_SAMPLE_NS),
                time_ns,
                &mut random,
            );
            sum += weight;
            samples[(time_ns / 10_000_000_000) as usize] += u64::from(weight > 0);
        }
        assert!(samples[0] > 3000 && samples[2..].iter().all(|it| *it < 1300), "{samples:?}");
        assert!(sum.abs_diff(6_144_000_000) < 6_144_000_000 / 25, "{sum}");
    }

    #[test]
    fn a_leak_that_shares_a_slot_with_a_churner_is_sampled_finely() {
        let [mut shared, mut churners, mut leaks] = [Place::default(); 3];
        let (mut cpu, mut random, mut leaked) = (Demand::default(), seeded(2), 0);
        for time_ns in (0..1000).map(|nth| nth * 1_000_000) {
            let mut draw = |slots: [&mut Place; 2], bytes| {
                Place::draw(
                    slots,
                    (bytes, LEAST_BYTES),
                    (&mut cpu, PAGE_SAMPLE_NS),
                    time_ns,
                    &mut random,
                )
            };
            draw([&mut shared, &mut churners], 2_000_000);
            leaked += draw([&mut shared, &mut leaks], 4000);
        }
        assert!(leaked.abs_diff(4_000_000) < 200_000, "{leaked}");
    }

    #[test]
    fn neither_a_rhythm_nor_a_start_biases_it() {
        let in_turns = |seed| estimate(seed, [32 << 10, 32 << 10, 100].into_iter(), 1).0;
        let [even, odd] = (0..20_000).map(in_turns).fold([0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        for (sum, truth) in [(even, (32 << 10) + 100), (odd, 32 << 10)] {
            assert!((sum / 20_000).abs_diff(truth) < truth / 25, "{even}, {odd}");
        }
    }
}
