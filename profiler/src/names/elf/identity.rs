use std::fs::File;
use std::io;

use sha2::{Digest as _, Sha256};

use crate::host::files::elf::{Elf, read_bytes};
use crate::model::{Module, text_of};
use crate::names::hex;

/// What a recording says about a file, so that it can be recognized and named later.
pub fn identify(elf: &Elf<'_>, path: &[u8]) -> io::Result<Module> {
    let build_id = elf.build_id();
    Ok(Module {
        runtime: "",
        path: text_of(path),
        content_hash: if build_id.is_some() { String::new() } else { content_hash(elf.file)? },
        build_id: hex(&build_id.unwrap_or_default()),
        segments: elf.executable_segments(),
        base_address: elf.base_address(),
    })
}

/// OpenTelemetry's file id: a hash of the head, the tail and the length.
fn content_hash(file: &File) -> io::Result<String> {
    let length = file.metadata()?.len();
    let size = length.min(4096);
    let hash = Sha256::new()
        .chain_update(read_bytes(file, 0, size as usize)?)
        .chain_update(read_bytes(file, length - size, size as usize)?)
        .chain_update(length.to_be_bytes());
    Ok(hex(&hash.finalize()[..16]))
}

/// Where the file's own address space has the code at `offset`.
pub fn address_of(module: &Module, offset: u64) -> Option<u64> {
    module.segments.iter().find_map(|segment| {
        let within = offset.checked_sub(segment.offset).filter(|&within| within < segment.size)?;
        segment.address.checked_add(within)
    })
}
