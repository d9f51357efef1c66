//! What differs from one processor architecture to another. Each folder has the same files, and
//! gives the same names. Nothing here reads a file or a process.
//!
//! Both are built everywhere: a recording is named on any host, and any host tests both.

#[cfg_attr(not(target_arch = "aarch64"), allow(dead_code, unused_imports))]
pub mod aarch64;
mod addresses;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_imports))]
pub mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
pub use addresses::address_bits;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// What the loader writes for code that uses a library's thread-local variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LocalRelocation {
    /// Its offset from the thread pointer.
    Offset,
    /// The number of its file's block.
    File,
    /// A function, and then either such an offset or the address of such a number.
    Descriptor,
}
