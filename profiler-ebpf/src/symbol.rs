//! Has the kernel name one of its own addresses. It is attached to nothing: the agent runs it.

use aya_ebpf::btf_maps::Array;
use aya_ebpf::helpers::generated as sys;
use aya_ebpf::macros::{btf_map, raw_tracepoint};
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::control::SymbolText;

use crate::maps;

static FORMAT: [u8; 4] = *b"%ps\0";

#[btf_map]
static SYMBOL: Array<SymbolText, 1> = Array::new();

#[raw_tracepoint]
fn name_address(ctx: RawTracePointContext) -> u32 {
    let Some(text) = maps::entry(SYMBOL.get_ptr_mut(0)) else { return 0 };
    let mut address: u64 = ctx.arg(0);
    text[0] = 0;
    let (room, len) = (text.as_mut_ptr().cast(), text.len() as u32);
    // SAFETY: the format takes one word, and the length is the text's.
    unsafe { sys::bpf_snprintf(room, len, FORMAT.as_ptr().cast(), &mut address, 8) };
    0
}
