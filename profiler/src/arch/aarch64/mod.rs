mod compact;
mod deduce;
mod exit;
mod frameless;
mod go;
mod instruction;
mod probe_places;
mod probes;
mod registers;
mod stubs;
#[cfg(test)]
mod tests;
mod thread_slots;

pub use compact::{UNSTATED_RETURN, VENDOR, compact};
pub use deduce::{deduce_rules, trace_rule};
pub use exit::Exit;
pub use frameless::{frameless_rules, may_keep_frames};
pub use go::{GoFunction, calls_to, member_loaded_from, member_stored_to};
pub use instruction::{LONGEST_CALL, ends_with_call, globals_used, jumps};
pub use probe_places::{LONGEST_INSTRUCTION, cheapest_entry, returns_of};
pub use probes::{BREAKPOINT_BYTES, without_probes};
pub use registers::{Registers, unsigned};
pub use stubs::{STUB_BYTES, entry_rules, linkage_rules, slot_of_stub};
pub use thread_slots::{
    LOCAL_OFFSETS, first_block_offset, first_local_slot, local_relocation, local_slots,
    thread_pointer_of, thread_slots,
};

/// The relocation that adds a file's load address to a number.
pub const RELATIVE_RELOCATION: u32 = object::elf::R_AARCH64_RELATIVE;
