//! Regions that no library made.

use std::fs::File;
use std::os::unix::fs::FileExt as _;
use std::sync::LazyLock;

use profiler_common::region::layout::PAGE;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

/// What the library wrote for `format::SCRIPT` in version 1.
pub static VERSION_1: LazyLock<Vec<u8>> =
    LazyLock::new(|| zstd::decode_all(&include_bytes!("version-1.zst")[..]).unwrap());

/// A memfd with these contents, and holes where they are zero.
pub fn unsealed(contents: &[u8]) -> File {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = File::from(memfd_create("test", flags).unwrap());
    file.set_len(contents.len() as u64).unwrap();
    for (index, page) in contents.chunks(PAGE).enumerate().filter(|(_, page)| **page != [0; PAGE]) {
        file.write_all_at(page, (index * PAGE) as u64).unwrap();
    }
    file
}

pub fn seal(file: File) -> File {
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::FUTURE_WRITE).unwrap();
    file
}
