//! Finds out, once for each file, whether it holds a runtime.

use std::sync::{Arc, Mutex, Weak};

use object::elf::SHT_DYNSYM;
use rustc_hash::FxHashMap;

use super::symbols::Symbols;
use super::{KINDS, Runtime};
use crate::host::files::MappedFile;
use crate::host::files::elf::Elf;

#[derive(Default)]
pub struct Recognizer(Mutex<FxHashMap<u64, Verdict>>);

struct Verdict {
    file: Weak<MappedFile>,
    runtime: Option<Arc<Runtime>>,
}

impl Recognizer {
    /// For a worker: it reads the file.
    pub fn runtime_in(&self, file: &Arc<MappedFile>) -> Option<Arc<Runtime>> {
        if let Some(known) = self.0.lock().unwrap().get(&file.id) {
            return known.runtime.clone();
        }
        let found = file.pinned.read(|open| {
            let (elf, wanted) = (Elf::parse(open)?, KINDS.map(|kind| kind.symbols).concat());
            let exported = Symbols::read(&elf, SHT_DYNSYM, &wanted)?;
            Ok(KINDS.iter().find_map(|kind| (kind.recognize)(file, &elf, &exported)))
        });
        let runtime = found.ok().flatten().map(Arc::new);
        let verdict = Verdict { file: Arc::downgrade(file), runtime: runtime.clone() };
        self.0.lock().unwrap().insert(file.id, verdict);
        runtime
    }

    pub fn sweep(&self) {
        self.0.lock().unwrap().retain(|_, verdict| verdict.file.strong_count() > 0);
    }
}
