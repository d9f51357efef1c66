//! Percentiles of any number of values, in bounded memory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::increase;

/// Up to this many distinct values, percentiles are exact.
const MAX_EXACT: usize = 4096;
/// Beyond that, values keep this many bits, which is within 0.4%.
const SIGNIFICANT_BITS: u32 = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Distribution {
    pub count: u64,
    pub sum: u64,
    pub max: u64,
    counts: BTreeMap<u64, u64>,
    is_rounded: bool,
}

impl Distribution {
    pub fn add(&mut self, value: u64) {
        self.count += 1;
        increase(&mut self.sum, value);
        self.max = self.max.max(value);
        self.count_in(value, 1);
    }

    /// It gives what adding all values to one would.
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        increase(&mut self.sum, other.sum);
        self.max = self.max.max(other.max);
        if other.is_rounded {
            self.round_all();
        }
        other.counts.iter().for_each(|(&value, &count)| self.count_in(value, count));
    }

    fn count_in(&mut self, value: u64, count: u64) {
        let value = if self.is_rounded { round(value) } else { value };
        *self.counts.entry(value).or_default() += count;
        if self.counts.len() > MAX_EXACT {
            self.round_all();
        }
    }

    fn round_all(&mut self) {
        if !std::mem::replace(&mut self.is_rounded, true) {
            for (value, count) in std::mem::take(&mut self.counts) {
                *self.counts.entry(round(value)).or_default() += count;
            }
        }
    }

    /// By nearest rank: the least value that `percent` of all do not exceed. 0 if there is none.
    pub fn percentile(&self, percent: u64) -> u64 {
        self.in_thousand(percent * 10)
    }

    pub fn in_thousand(&self, thousandths: u64) -> u64 {
        let (rank, mut seen) = ((self.count * thousandths).div_ceil(1000), 0);
        let found = self.counts.iter().find(|&(_, count)| {
            seen += count;
            seen >= rank
        });
        found.map_or(0, |(&value, _)| value.min(self.max))
    }
}

/// The middle of the values that share this one's leading bits.
fn round(value: u64) -> u64 {
    let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
    (value >> dropped << dropped) | (1 << dropped >> 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl IntoIterator<Item = u64>) -> Distribution {
        let mut distribution = Distribution::default();
        values.into_iter().for_each(|value| distribution.add(value));
        distribution
    }

    #[test]
    fn few_values_give_exact_percentiles() {
        let distribution = of((1..=100).rev().map(|value| value * 1_000_003));
        let found = [50, 95, 100].map(|percent| distribution.percentile(percent));
        assert_eq!(found, [50, 95, 100].map(|value| value * 1_000_003));
    }

    #[test]
    fn merging_gives_what_adding_does() {
        for (cut, length) in [(5, 10), (3000, 6000), (10, 9000), (8000, 9000)] {
            let values = |range: std::ops::Range<u64>| range.map(|value| value * 977);
            let mut merged = of(values(0..cut));
            merged.merge(&of(values(cut..length)));
            assert_eq!(format!("{merged:?}"), format!("{:?}", of(values(0..length))));
        }
    }

    #[test]
    fn many_values_take_little_memory_and_stay_close() {
        let distribution = of((1..=200_000).map(|value| value * 977));
        assert!(distribution.counts.len() < MAX_EXACT);
        for percent in [1, 50, 95, 99] {
            let exact = (percent * 2000 * 977) as f64;
            assert!((distribution.percentile(percent) as f64 / exact - 1.0).abs() < 0.004);
        }
    }
}
