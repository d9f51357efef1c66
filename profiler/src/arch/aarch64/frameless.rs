//! Finds the places that have no frame, in code that otherwise keeps frame pointers.
//!
//! There the frame pointer is the caller's, so a walk by it would skip the caller. Instructions of one
//! length are so cheap to decode that even the largest programs are followed as a whole.

use profiler_common::unwind::aarch64::Rule;

/// [`frameless_rules`] are right for hand-written kernels too.
pub fn may_keep_frames(_code: &[u8]) -> bool {
    true
}

/// Each rule with the offset in `code` from which it holds.
pub fn frameless_rules(code: &[u8], _address: u64) -> Vec<(u64, Rule)> {
    super::deduce::rules_without_frames(code)
}
