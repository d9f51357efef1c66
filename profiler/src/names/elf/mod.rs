//! Names from files.

mod identity;
mod symbols;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::symbols::Symbols;
use super::{Options, demangle::demangle, module_at, only, reason};
use crate::files::MappedFile;
use crate::files::elf::Elf;
use crate::model::{Module, Naming, text_of};

pub struct FileNames {
    files: FxHashMap<u64, (Arc<Module>, Option<Symbols>)>,
}

impl FileNames {
    pub fn new(_: Options) -> Self {
        Self { files: FxHashMap::default() }
    }

    pub fn name(&mut self, file: &Arc<MappedFile>, offsets: &[u64]) -> Vec<Naming> {
        let (module, symbols) = self.files.entry(file.id).or_insert_with(|| {
            let read = file.pinned.read(|open| {
                let elf = Elf::parse(open)?;
                let full = Symbols::read(&elf, object::elf::SHT_SYMTAB)?;
                let symbols = full.or(Symbols::read(&elf, object::elf::SHT_DYNSYM)?);
                Ok((Arc::new(identity::identify(&elf, &file.path)?), symbols))
            });
            read.unwrap_or_else(|_| (module_at(text_of(&file.path)), None))
        });
        let lines = |offset| {
            let symbols = symbols.as_ref().ok_or(reason::NO_SYMBOLS)?;
            let address = identity::address_of(module, offset).ok_or(reason::NO_SYMBOLS)?;
            let name = match symbols.needs_file() {
                true => file.pinned.read(|open| symbols.find(Some(open), address)),
                false => symbols.find(None, address),
            };
            Ok(only(demangle(
                &name.map_err(|error| reason::of(&error))?.ok_or(reason::NO_SYMBOLS)?,
            )))
        };
        let naming = |&offset| Naming { module: module.clone(), offset, lines: lines(offset) };
        offsets.iter().map(naming).collect()
    }

    pub fn sweep(&mut self) {
        if self.files.values().flat_map(|it| &it.1).map(Symbols::bytes).sum::<usize>() > 16 << 20 {
            self.files.clear();
        }
    }
}
