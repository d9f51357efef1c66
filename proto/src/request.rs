//! Trace ids, the rough lengths of intervals, and why a thread waited.

use crate::Request;

/// The [`Stack::wait_reason`](crate::Stack::wait_reason) of a thread that had nothing to do. Any other is a kind of lock.
pub const IDLE: &str = "idle";

impl Request {
    pub fn trace_id(&self) -> Option<u128> {
        Some(u128::from(self.trace_high) << 64 | u128::from(self.trace_low)).filter(|&id| id != 0)
    }

    pub fn set_ids(&mut self, trace_id: u128, span_id: u64) {
        (self.trace_high, self.trace_low, self.span) =
            ((trace_id >> 64) as u64, trace_id as u64, span_id);
    }
}

/// Rounds down to the first two digits. Samples in intervals of about one length can then be merged,
/// and a limit such as 100 ms or 1.5 s still divides them exactly.
pub fn rough_ns(ns: u64) -> u64 {
    let unit = 10_u64.pow(ns.checked_ilog10().unwrap_or(0).saturating_sub(1));
    ns / unit * unit
}

#[cfg(test)]
mod tests {
    use super::rough_ns;

    #[test]
    fn a_rough_length_keeps_two_digits() {
        let lengths = [0, 7, 99, 109, 99_999_999, 100_000_000, 1_599_999_999, u64::MAX];
        let rough = [0, 7, 99, 100, 99_000_000, 100_000_000, 1_500_000_000, 18 * 10_u64.pow(18)];
        assert_eq!(lengths.map(rough_ns), rough);
    }
}
