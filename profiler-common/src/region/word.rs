//! The protocols are written against these two traits, so that loom runs the code that ships.

use core::sync::atomic::Ordering;

/// A word of the region, as a writer sees it.
pub trait Word {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
    fn fetch_add(&self, amount: u64, order: Ordering) -> u64;
    /// A strong compare-and-swap, which both acquires and releases.
    fn replace(&self, current: u64, new: u64) -> Result<u64, u64>;
}

// BPF has no compare-and-swap in `core`, and the kernel programs only read.
#[cfg(target_has_atomic = "64")]
impl Word for core::sync::atomic::AtomicU64 {
    #[inline]
    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    #[inline]
    fn store(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }

    #[inline]
    fn fetch_add(&self, amount: u64, order: Ordering) -> u64 {
        self.fetch_add(amount, order)
    }

    #[inline]
    fn replace(&self, current: u64, new: u64) -> Result<u64, u64> {
        self.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire)
    }
}

/// Words as a reader sees them.
pub trait Source {
    /// An acquiring load. A word that is out of bounds, or was never written, is 0.
    fn read(&self, index: usize) -> u64;
}

impl<W: Word> Source for [W] {
    #[inline]
    fn read(&self, index: usize) -> u64 {
        self.get(index).map_or(0, |word| word.load(Ordering::Acquire))
    }
}

/// Spreads each bit over the whole word, and maps no two words to one.
#[inline]
pub(super) const fn mix(word: u64) -> u64 {
    let product = (word ^ (word >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 29)
}
