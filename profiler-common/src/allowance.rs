//! How much of something one process may do before it pays for its own excess.

/// A process that is over its allowance stays so until it has kept to the rate for this long.
const PENALTY_NS: u64 = 1_000_000_000;

/// Renames and doorbell messages: 2,000 a second, after enough for a start with many threads.
pub const EVENTS: Allowance = Allowance { spacing_ns: 500_000, burst: 2048 };
/// Descriptions of a runtime's functions, in units of [`FUNCTION_UNIT`] bytes: 8 MB a second, after 4 MiB.
pub const FUNCTIONS: Allowance = Allowance { spacing_ns: 8_000, burst: 1 << 16 };
pub const FUNCTION_UNIT: u64 = 64;
/// Wake-ups of the agent, so that it learns a runtime's name for a new thread: 30 a second.
pub const NEW_THREADS: Allowance = Allowance { spacing_ns: 33_000_000, burst: 64 };
/// Pages of memory that the agent reads for a JIT's names: 4,000 a second, after 250,000.
pub const PAGES: Allowance = Allowance { spacing_ns: 250_000, burst: 250_000 };
/// How often the kernel tells the agent of a process whose events it drops.
pub const NOTICE_SPACING_NS: u64 = 250_000_000;

/// A burst, and after that one in each `spacing_ns`. What is refused is charged too, so a flood gets
/// nothing through, and costs next to nothing.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub spacing_ns: u64,
    pub burst: u64,
}

impl Allowance {
    /// `paid_until_ns` is the process's account: when it will have its whole burst again. It starts as 0.
    #[inline(always)]
    pub fn admits(self, paid_until_ns: &mut u64, now_ns: u64, count: u64) -> bool {
        let limit_ns = now_ns + self.burst * self.spacing_ns;
        let until_ns = now_ns.max(*paid_until_ns) + count * self.spacing_ns;
        *paid_until_ns = until_ns.min(limit_ns + PENALTY_NS);
        until_ns <= limit_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;
    const TEN: Allowance = Allowance { spacing_ns: MS, burst: 10 };

    #[test]
    fn the_rate_is_never_refused_and_a_flood_is_until_it_has_ended() {
        let mut account = 0;
        assert!((0..5000).all(|ms| TEN.admits(&mut account, ms * MS, 1)));
        let flood =
            (0..50_000).filter(|tenth| TEN.admits(&mut account, 5000 * MS + tenth * MS / 10, 1));
        assert_eq!(flood.count(), 11);
        assert!(!TEN.admits(&mut account, 10_500 * MS, 1));
        assert!(TEN.admits(&mut account, 11_010 * MS, 1));
    }
}
