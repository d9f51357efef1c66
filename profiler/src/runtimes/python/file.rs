//! Tells from a file whether it holds CPython, which version, and where its loop is.

use object::elf::SHT_SYMTAB;

use super::LAYOUTS;
use crate::host::files::MappedFile;
use crate::host::files::elf::{Elf, read_bytes};
use crate::runtimes::code::Code;
use crate::runtimes::symbols::Symbols;
use crate::runtimes::{Reading, Runtime};

const LOOP: &str = "_PyEval_EvalFrameDefault";
/// Until 3.5.
const OLD_LOOP: &str = "PyEval_EvalFrameEx";
const PYPY: &str = "pypy_main_startup";
const VERSION: &str = "Py_Version";
/// Each of these is exported from that version on.
const FIRST_IN: [(&str, u8); 3] = [("Py_NewRef", 10), ("PyCMethod_New", 9), ("Py_RunMain", 8)];
const STATE_SECTION: &str = ".PyRuntime";
/// From 3.13 the state begins with this, its version, and whether it is free-threaded.
const COOKIE: &[u8; 8] = b"xdebugpy";
/// The low byte of a version's number is this from its first release candidate on.
const RELEASE_CANDIDATE: u64 = 0xc0;

const USE_PERF_MAP: &str = "upgrade phaseprof, or start it with -X perf for names from a perf map";
const USE_LATER: &str = "use CPython 3.9 or later, whose functions phaseprof can read";

pub const SYMBOLS: &[&str] =
    &[LOOP, OLD_LOOP, PYPY, VERSION, FIRST_IN[0].0, FIRST_IN[1].0, FIRST_IN[2].0];

pub fn recognize(file: &MappedFile, elf: &Elf<'_>, exported: &Symbols) -> Option<Runtime> {
    let state = elf.section(STATE_SECTION);
    if state.is_none() && ![LOOP, OLD_LOOP, PYPY].iter().any(|name| exported.has(name)) {
        return None;
    }
    let mut symbols = Symbols::read(elf, SHT_SYMTAB, SYMBOLS).unwrap_or_default();
    symbols.0.extend(exported.0.clone());
    let words = |offset: u64| -> Option<[u64; 3]> {
        Some(bytemuck::pod_read_unaligned(&read_bytes(elf.file, offset, 24).ok()?))
    };
    let stated =
        state.and_then(|state| words(state.offset)).filter(|it| it[0].to_le_bytes() == *COOKIE);
    let number = stated.map(|it| it[1]).or_else(|| symbols.value(elf, VERSION));
    let by_names = FIRST_IN.iter().find(|(name, _)| symbols.has(name)).map(|(_, minor)| *minor);
    let minor = number.map(|number| (number >> 16) as u8).or(by_names);
    let is_free_threaded = stated.is_some_and(|it| it[2] != 0);
    let is_final = number.is_none_or(|number| number & 0xffff >= RELEASE_CANDIDATE);

    let layout = LAYOUTS
        .iter()
        .find(|it| Some(it.minor) == minor && it.is_free_threaded == is_free_threaded);
    let reading = match layout.filter(|_| is_final) {
        Some(layout) => Ok(Reading::Interpreter(layout)),
        None if minor >= Some(12) => Err(USE_PERF_MAP),
        None => Err(USE_LATER),
    };
    let title = match minor {
        Some(minor) => {
            let build = if is_free_threaded { ", free-threaded" } else { "" };
            format!(
                "CPython 3.{minor}{build}{}",
                if is_final { "" } else { ", before its release" }
            )
        }
        None if symbols.has(PYPY) => "PyPy".into(),
        None => "CPython, older than 3.8 or without symbols".into(),
    };
    let main = [LOOP, OLD_LOOP, PYPY].into_iter().find(|name| symbols.has(name));
    let loops = Code { file, elf, symbols: &symbols }.parts_of(main.unwrap_or(LOOP));
    Some(Runtime { loops, ..Runtime::new(file, title, reading) })
}
