//! V8, as Node 20, 22 and 24 have it. Its frames keep frame pointers, so native rules walk them.

mod code;
mod exits;
mod functions;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod heap;
mod isolates;
mod layout;
mod names;
mod positions;
mod scripts;

use std::sync::Arc;

use profiler_common::runtime::Table;

use self::isolates::Isolates;
use self::layout::Layout;
use super::jit::{Jit, Machine};
use super::symbols::Symbols;
use super::{Kind, Reading, Runtime};
use crate::host::files::MappedFile;
use crate::host::files::elf::Elf;

pub const KIND: Kind = Kind {
    symbols: layout::SYMBOLS,
    recognize,
    is_hinted: |name| name.strip_prefix(b"lib").unwrap_or(name).starts_with(b"node"),
    reader_of: |_| None,
};

const RUNTIME: &str = "v8";
const WEB_ASSEMBLY: &str = "(WebAssembly)";
const ADVICE: &str =
    "use Node 20, 22 or 24, or start it with --perf-basic-prof for names from a perf map";

fn recognize(file: &MappedFile, elf: &Elf<'_>, exported: &Symbols) -> Option<Runtime> {
    layout::is_v8(exported).then_some(())?;
    let title = match layout::version(elf, exported) {
        Some((major, minor)) => format!("V8 {major}.{minor}"),
        None => "V8".into(),
    };
    let reading = Layout::read(elf, exported).map(|it| Reading::Jit(Box::new(Arc::new(it))));
    Some(Runtime { generates_code: true, ..Runtime::new(file, title, reading.ok_or(ADVICE)) })
}

impl Machine for Arc<Layout> {
    fn table(&self) -> Table {
        self.table
    }

    fn jit(&self, _: u64) -> Box<dyn Jit> {
        Box::new(Isolates::new(self.clone()))
    }
}
