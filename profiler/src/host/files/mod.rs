//! The files that targets have mapped, held so that exit, deletion and containers do not matter.

pub mod eh_frame;
pub mod elf;
mod found;
pub mod go;
mod locate;
mod mapped;
mod pinned;
mod root;
mod table;

pub use found::{FileStat, Found, Opened};
pub use locate::FileRequest;
pub use mapped::MappedFile;
pub use pinned::{Changed, PinnedFile};
pub use root::{Links, Root};
pub use table::{FILE_GONE, FILE_TIMEOUT, Files};

use std::fs::File;
use std::io;

/// A file that lives in memory and has no name.
pub fn memory_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("phaseprof-copy", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}
