//! The kernel's side, as the agent sees it: one stream of events out, and writes to its maps in.

mod allocator_probes;
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod arch;
mod btf;
mod deadlock;
mod decode;
mod event;
mod features;
mod function_probe;
mod goroutine_probes;
mod loader;
mod locked_memory;
mod map_writer;
mod mapping_shares;
mod object;
mod pages;
mod pieces;
mod programs;
mod refusal;
pub mod requirements;
mod settings;
mod side_band;
mod source;
mod symbol_lookup;
mod syscall;
mod timers;

pub use allocator_probes::{AllocatorEvent, AllocatorProbes};
pub use arch::interrupts;
pub use btf::with_kernel_types;
pub use deadlock::running_version;
pub use decode::until_nul;
pub use event::{
    Announcement, Description, DroppedMappings, Event, EventKind, MemorySample, RawFunction,
    RawSample, RuntimeStack, StackCopy, UserStack,
};
pub use features::{Feature, Features};
pub use function_probe::FunctionProbe;
pub use goroutine_probes::{GoEvent, GoroutineProbes, Probes};
pub use map_writer::{MapWriter, Maps};
pub use pages::{Blocks, follow_pages, stop_following_pages};
pub use programs::{Options, Programs, Shared, Unwind};
pub use source::{Interrupter, Source};
pub use symbol_lookup::SymbolLookup;
pub use syscall::{loaded_programs, read_all, read_program_info};
