//! Finds the few symbols that tell of a runtime. The tables can have many megabytes, so they are read
//! in pieces.

use std::collections::BTreeMap;
use std::io::{self, Read as _};
use std::ops::Range;

use object::LittleEndian as Le;
use object::elf::Sym64;

use crate::host::files::elf::{Elf, read_bytes, records};
use crate::kernel::until_nul;

const MOST_TABLE_BYTES: u64 = 256 << 20;
const PIECE_BYTES: usize = 2048 * size_of::<Sym64<Le>>();
const LONGEST_NAME: usize = 128;
const MOST_FOUND: usize = 4096;

/// The addresses that each covers, as the file counts them.
#[derive(Default)]
pub struct Symbols(pub BTreeMap<String, Range<u64>>);

impl Symbols {
    /// Those that are defined in the table of this kind, and begin with one of `starts`.
    pub fn read(elf: &Elf<'_>, kind: u32, starts: &[&str]) -> io::Result<Self> {
        let table = elf.sections().find(|section| section.kind == kind);
        let Some((table, strings)) = table.and_then(|it| Some((it, elf.section_at(it.link)?)))
        else {
            return Ok(Self::default());
        };
        if table.size.max(strings.size) > MOST_TABLE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut names = BTreeMap::new();
        for start in (0..strings.size).step_by(PIECE_BYTES) {
            let len = (strings.size - start).min((PIECE_BYTES + LONGEST_NAME) as u64);
            let piece = read_bytes(elf.file, strings.offset.wrapping_add(start), len as usize)?;
            let found =
                starts.iter().flat_map(|it| memchr::memmem::find_iter(&piece, it.as_bytes()));
            for at in found.filter(|at| *at < PIECE_BYTES).take(MOST_FOUND - names.len()) {
                let name = until_nul(&piece[at..piece.len().min(at + LONGEST_NAME)]);
                names.insert(start + at as u64, String::from_utf8_lossy(name).into_owned());
            }
        }

        let (mut symbols, mut content) = (Self::default(), elf.content(&table)?.1);
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        while !names.is_empty()
            && content.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece)? > 0
        {
            let entry = |symbol: &Sym64<Le>| {
                let (name, start) =
                    (names.get(&symbol.st_name.get(Le).into())?, symbol.st_value.get(Le));
                Some((name.clone(), start..start.checked_add(symbol.st_size.get(Le))?))
            };
            let defined = records::<Sym64<Le>>(&piece).iter().filter(|it| it.st_shndx.get(Le) != 0);
            symbols.0.extend(defined.filter_map(entry));
            piece.clear();
        }
        Ok(symbols)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn address(&self, name: &str) -> Option<u64> {
        Some(self.0.get(name)?.start)
    }

    /// A variable's first bytes, as the file sets them.
    pub fn value<T: bytemuck::Pod>(&self, elf: &Elf<'_>, name: &str) -> Option<T> {
        let bytes =
            read_bytes(elf.file, elf.offset_of(self.address(name)?)?, size_of::<T>()).ok()?;
        Some(bytemuck::pod_read_unaligned(&bytes))
    }
}
