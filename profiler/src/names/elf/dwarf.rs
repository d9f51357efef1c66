//! Inlined calls, files and lines.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd as _;
use std::os::unix::ffi::OsStrExt as _;
use std::panic::{AssertUnwindSafe, catch_unwind};

use blazesym::helper::ElfResolver;
use blazesym::symbolize::{CodeInfo, FindSymOpts, Symbolize as _};
use object::elf::{NT_GNU_BUILD_ID, SHT_NOTE, SHT_PROGBITS};

use super::debug_file::{Finder, is_the_systems};
use super::dwarf_check;
use super::dwarf_copy::{self, DwarfCopy};
use crate::files::MappedFile;
use crate::files::elf::{Elf, corrupt};
use crate::model::{Line, text_of};
use crate::names::demangle::demangle;
use crate::names::hex;

const MOST_INLINED: usize = 64;
const LONGEST_TEXT: usize = 4096;

pub struct Dwarf {
    resolver: ElfResolver,
    pub size: u64,
}

impl Dwarf {
    pub fn load(holder: &MappedFile, finder: &Finder, budget: u64) -> io::Result<Self> {
        let (mut copy, mut size, link) = holder.pinned.read(|open| {
            let elf = Elf::parse(open)?;
            let link = elf.section(".gnu_debugaltlink").map(|link| elf.read(&link, 4096));
            let (copy, size) = copy_within(&elf, budget)?;
            Ok((copy, size, link.transpose()?))
        })?;
        let mut _shared_copy = None;
        if let Some(link) = link {
            let end = link.iter().position(|&byte| byte == 0).ok_or_else(|| corrupt("bad link"))?;
            let (path, build_id) = (&link[..end], &link[end + 1..]);
            let shared = finder.find_shared(holder, path, &hex(build_id));
            let source = shared.map_err(|_| io::ErrorKind::NotFound)?.file;
            let (mut shared, shared_size) =
                source.pinned.read(|open| copy_within(&Elf::parse(open)?, budget - size))?;
            shared.add(".note.gnu.build-id", SHT_NOTE, &build_id_note(build_id)[..])?;
            let shared = _shared_copy.insert(finish(shared, &source)?);
            let link = [path_of(shared).as_bytes(), b"\0", build_id].concat();
            copy.add(".gnu_debugaltlink", SHT_PROGBITS, &link[..])?;
            size += shared_size;
        }
        let copy = finish(copy, holder)?;
        let open = || ElfResolver::open_with_debug_dirs(path_of(&copy), [""; 0]);
        let resolver = catch_unwind(open).map_err(|_| corrupt("damaged DWARF"))?;
        Ok(Self { resolver: resolver.map_err(io::Error::other)?, size })
    }

    /// Inlined calls first. A function's name may be empty.
    pub fn lines(&self, address: u64) -> Option<Vec<Line>> {
        let find = || self.resolver.find_sym(address, &FindSymOpts::CodeInfoAndInlined);
        let found = catch_unwind(AssertUnwindSafe(find)).ok()?.ok()?.ok()?;
        let inlined = found.inlined.iter().take(MOST_INLINED).rev();
        let inlined = inlined.map(|call| line(&call.name, call.code_info.as_ref()));
        Some(inlined.chain([line(found.name, found.code_info.as_deref())]).collect())
    }
}

fn line(function: &str, place: Option<&CodeInfo<'_>>) -> Line {
    let cut = |bytes: &[u8]| bytes[..bytes.len().min(LONGEST_TEXT)].to_vec();
    Line {
        function: demangle(&cut(function.as_bytes())),
        file: place.map(|place| text_of(&cut(place.to_path().as_os_str().as_bytes())).into()),
        line: place.and_then(|place| place.line).unwrap_or(0),
    }
}

fn copy_within(elf: &Elf<'_>, budget: u64) -> io::Result<(DwarfCopy, u64)> {
    match dwarf_copy::size(elf) {
        size if size <= budget => Ok((DwarfCopy::of(elf)?, size)),
        _ => Err(io::ErrorKind::FileTooLarge.into()),
    }
}

fn finish(copy: DwarfCopy, source: &MappedFile) -> io::Result<File> {
    let copy = copy.finish()?;
    if !is_the_systems(source) {
        dwarf_check::check(&copy, &path_of(&copy))?;
    }
    Ok(copy)
}

fn path_of(copy: &File) -> String {
    format!("/proc/self/fd/{}", copy.as_raw_fd())
}

fn build_id_note(build_id: &[u8]) -> Vec<u8> {
    let header = [4, build_id.len() as u32, NT_GNU_BUILD_ID].map(u32::to_le_bytes);
    [header.as_flattened(), b"GNU\0", build_id].concat()
}
