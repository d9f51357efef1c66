//! The region: a sealed `memfd` that an application writes and any number of profilers read.

pub mod doorbell;
pub mod layout;
pub mod log;
pub mod names;
pub mod shared;
pub mod state;
pub mod word;

/// The `memfd`'s name, by which a region that already exists shows in `/proc/PID/maps`.
pub const FILE_NAME: &core::ffi::CStr = c"phaseprof-region";
pub const MAGIC: u64 = u64::from_le_bytes(*b"PHASEREG");
/// Applications and agents are upgraded apart, so a reader must check this.
pub const VERSION: u32 = 1;

/// Stands for a string: its hash, so it is the same in every thread, child and copy of the library.
pub type NameId = u64;
/// No name hashes to this. It marks a free entry.
pub const NO_NAME: NameId = 0;
