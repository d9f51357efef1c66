//! libFuzzer's entry. `cargo xtask fuzz` builds it, and names the parser in `FUZZ_TARGET`.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    profiler::fuzz::target(&name).expect("a parser's name in FUZZ_TARGET")
});

/// # Safety
/// `data` must point to `len` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn LLVMFuzzerTestOneInput(data: *const u8, len: usize) -> i32 {
    // SAFETY: as the caller promises.
    TARGET(unsafe { std::slice::from_raw_parts(data, len) });
    0
}
