//! The linker's stubs for calls into other libraries. They have no symbols, and are named `f@plt`.

use std::fs::File;
use std::sync::Arc;

use object::LittleEndian as Le;
use object::elf::{Rela64, Sym64};

use crate::arch::{aarch64, x86_64};
use crate::host::files::elf::{Elf, Section, read_bytes, records, string_at};
use crate::names::demangle::demangle;

const MOST_RELOCATION_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Plt(Option<Box<Sections>>);

struct Sections {
    stubs: Vec<Section>,
    relocations: Section,
    symbols: Section,
    strings: Section,
    is_for_arm64: bool,
}

impl Plt {
    pub fn find(elf: &Elf<'_>) -> Self {
        let sections = || {
            Some(Box::new(Sections {
                stubs: [".plt", ".plt.sec"].iter().filter_map(|name| elf.section(name)).collect(),
                relocations: elf.section(".rela.plt")?,
                symbols: elf.section(".dynsym")?,
                strings: elf.section(".dynstr")?,
                is_for_arm64: elf.is_for_arm64(),
            }))
        };
        Self(sections())
    }

    pub fn name(&self, file: &File, address: u64) -> Option<Arc<str>> {
        let Sections { stubs, relocations, symbols, strings, is_for_arm64 } = self.0.as_deref()?;
        let read = |section: &Section, at: u64, size: u64| {
            read_bytes(file, section.offset.checked_add(at)?, size as usize).ok()
        };
        let stubs = stubs.iter().find(|stubs| address.wrapping_sub(stubs.address) < stubs.size)?;
        let code = |at: u64, len| read(stubs, at.checked_sub(stubs.address)?, len);
        let slot = match is_for_arm64 {
            true => aarch64::slot_of_stub(address, code)?,
            false => x86_64::slot_of_stub(address, code)?,
        };

        let relocations = read(relocations, 0, relocations.size.min(MOST_RELOCATION_BYTES))?;
        let relocations = records::<Rela64<Le>>(&relocations);
        let index = relocations.iter().find(|it| it.r_offset.get(Le) == slot)?.r_sym(Le, false);
        let size = size_of::<Sym64<Le>>() as u64;
        let symbol = records::<Sym64<Le>>(&read(symbols, u64::from(index) * size, size)?)[0];
        let at = u64::from(symbol.st_name.get(Le));
        let name = string_at(file, strings.offset.checked_add(at)?).ok()?;
        (!name.is_empty()).then(|| format!("{}@plt", demangle(&name)).into())
    }
}
