//! The cases of `tests/workloads/stacks` that every architecture must pass. Each has its name, and the
//! chain that follows its own function, as [`crate::chain`] writes it.

/// Of `frames.c`.
pub const FRAMES: &[(&str, &str)] = &[
    ("variable_frame", "leaf"),
    ("realigned_frame", "leaf"),
    ("needs_frame_pointer", "clobbers_frame_pointer leaf"),
    ("last_instruction", "never_returns leaf"),
    ("cold_part", "rare leaf"),
    ("aligned_stack", "aligns_its_stack"),
    ("tail_call", "leaf"),
    ("prologues", "brief?"),
    ("other_register", "counts_from_kept clobbers_kept leaf"),
    ("return_in_register", "returns_by_kept leaf"),
    ("scratch_register", "counts_from_scratch keeps_scratch"),
    ("frame_in_red_zone", "counts_from_red_zone"),
    ("pointer_in_red_zone", "saves_below"),
    ("wrong_table", "hides_its_frame"),
    ("frame_pointer_only", "has_no_rules leaf"),
    ("bare_assembly", "has_no_frame_pointer leaf"),
    ("large_frame", "leaf"),
    ("huge_frame", "leaf"),
];

/// Of `libc.c`. On arm64 a signal's handler returns to the vDSO.
pub const LIBC: &[(&str, &str)] = &[
    ("callback", "[libc] compare"),
    ("string_function", "[libc]"),
    ("page_faults", "[libc]?"),
    ("signal_handler", "[libc] [vdso]? handler leaf"),
    ("first_instruction", "traps [libc]|[vdso] handler leaf"),
    ("long_jump", "leaf"),
    ("alternate_stack", "[libc] [vdso]? handler leaf"),
    ("nested_signals", "[libc] [vdso]? first_handler [libc] [vdso]? handler leaf"),
];
