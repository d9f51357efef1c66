//! Tells from a file whether it holds CPython, which version, and where its loop is.

use std::ops::Range;

use object::elf::SHT_SYMTAB;

use super::LAYOUTS;
use crate::arch;
use crate::host::files::MappedFile;
use crate::host::files::eh_frame::EhFrame;
use crate::host::files::elf::{Elf, read_bytes};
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
const MOST_LOOP_BYTES: u64 = 2 << 20;
const MOST_PARTS: usize = 16;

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
    Some(Runtime { loops: loops(file, elf, &symbols), ..Runtime::new(file, title, reading) })
}

/// As offsets in the file.
fn loops(file: &MappedFile, elf: &Elf<'_>, symbols: &Symbols) -> Vec<Range<u64>> {
    let Some(main) = [LOOP, OLD_LOOP, PYPY].iter().find_map(|name| symbols.0.get(*name)) else {
        return Vec::new();
    };
    let is_part = |name: &str| name.strip_prefix(LOOP).is_some_and(|rest| rest.starts_with('.'));
    let named = symbols.0.iter().filter(|(name, _)| is_part(name)).map(|(_, part)| part.clone());
    let mut parts = Vec::from_iter([main.clone()].into_iter().chain(named.take(MOST_PARTS)));
    add_unnamed_parts(file, elf, &mut parts);
    let in_file = |part: &Range<u64>| {
        let start = elf.offset_of(part.start)?;
        Some(start..start.checked_add(part.end - part.start)?)
    };
    parts.iter().filter_map(in_file).collect()
}

/// A compiler moves the loop's rare paths far away, and a stripped file has no name for that part.
/// But it has unwind rules of its own, and the loop jumps into the middle of it.
fn add_unnamed_parts(file: &MappedFile, elf: &Elf<'_>, parts: &mut Vec<Range<u64>>) -> Option<()> {
    let Range { start, end } = parts[0];
    let code =
        read_bytes(elf.file, elf.offset_of(start)?, (end - start).min(MOST_LOOP_BYTES) as usize);
    let mut frames = EhFrame::open(elf).ok()??;
    let stubs = Vec::from_iter(
        [".plt", ".plt.sec", ".plt.got"].into_iter().filter_map(|it| elf.section(it)),
    );
    let is_stub = |at: u64| stubs.iter().any(|it| at.wrapping_sub(it.address) < it.size);
    let mut targets =
        Vec::from_iter(arch::jumps(&code.ok()?, start).into_iter().map(|(_, target)| target));
    targets.retain(|target| !(start..end).contains(target) && !is_stub(*target));
    for target in targets.into_iter().take(256 * MOST_PARTS) {
        if parts.len() < MOST_PARTS && !parts.iter().any(|part| part.contains(&target)) {
            let at = target..target.checked_add(1)?;
            let visited = frames.visit(&file.pinned, at, |_, _, entry| {
                let part = entry.initial_address()..entry.end_address();
                parts.extend((part.start < target && target < part.end).then_some(part));
            });
            visited.ok()?;
        }
    }
    Some(())
}
