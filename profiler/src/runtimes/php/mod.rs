//! PHP 8, in a build for one thread.

#[rustfmt::skip]
mod layouts;

use profiler_common::runtime::php::{At, address};
use profiler_common::runtime::{Table, family, part};

use self::layouts::LAYOUTS;
use super::code::Code;
use super::symbols::Symbols;
use super::{Function, Kind, Reader, Reading, Runtime, code_bias, table_of, text_of_part};
use crate::arch;
use crate::host::files::MappedFile;
use crate::host::files::elf::{Elf, read_bytes};
use crate::kernel::RawFunction;

pub const KIND: Kind = Kind {
    symbols: &[LOOP, GLOBALS],
    recognize,
    is_hinted: |name| name.strip_prefix(b"lib").unwrap_or(name).starts_with(b"php"),
    reader_of: |tag| Some(LAYOUTS.iter().find(|layout| layout.table().tag == tag)?),
};

const LOOP: &str = "execute_ex";
const GLOBALS: &str = "executor_globals";
/// A build with threads has this instead.
const THREADS_GLOBALS: &str = "executor_globals_offset";
/// A build's id has the date of its interface before this.
const BUILD_END: &[u8] = b",NTS\0";
const DATE_LEN: usize = 8;
const PIECE_BYTES: usize = 256 << 10;
const MOST_CONSTANT_BYTES: u64 = 64 << 20;

/// One version's offsets, from its headers.
pub struct Layout {
    minor: u8,
    interface: u32,
    offsets: &'static [(At, u16)],
}

fn recognize(file: &MappedFile, elf: &Elf<'_>, symbols: &Symbols) -> Option<Runtime> {
    let (main, has_threads) = (symbols.0.get(LOOP)?, symbols.has(THREADS_GLOBALS));
    (has_threads || symbols.has(GLOBALS)).then_some(())?;
    let code = Code { file, elf, symbols };
    let runtime = |title: String, reading| Runtime {
        loops: code.parts_of(LOOP),
        ..Runtime::new(file, title, reading)
    };
    if has_threads {
        return Some(runtime("PHP with threads".into(), Err("use a build without them (NTS)")));
    }
    let interface = interface(elf);
    let Some(layout) = LAYOUTS.iter().find(|layout| Some(layout.interface) == interface) else {
        return Some(runtime(
            "PHP".into(),
            Err("use PHP 8.2 or 8.5, whose functions phaseprof can read"),
        ));
    };
    // A prologue and an epilogue have no jumps, so the frame is complete at any of them.
    let jumps = arch::jumps(&code.bytes(main.clone())?, main.start);
    let in_loop = jumps.get(jumps.len() / 2)?.0.checked_sub(1)?;
    let (bias, addresses) = (
        code_bias(elf)?,
        [(address::GLOBALS, symbols.address(GLOBALS)?), (address::IN_LOOP, in_loop)],
    );
    let addresses = addresses.map(|(at, address)| (at, address.wrapping_add(bias))).into();
    Some(Runtime {
        addresses,
        ..runtime(format!("PHP 8.{}", layout.minor), Ok(Reading::Interpreter(layout)))
    })
}

/// No variable has the version, and a function does only from 8.3.
fn interface(elf: &Elf<'_>) -> Option<u32> {
    let constants = elf.section(".rodata")?;
    (0..constants.size.min(MOST_CONSTANT_BYTES)).step_by(PIECE_BYTES).find_map(|start| {
        let len = (constants.size - start).min((PIECE_BYTES + DATE_LEN + BUILD_END.len()) as u64);
        let piece =
            read_bytes(elf.file, constants.offset.checked_add(start)?, len as usize).ok()?;
        let date =
            |end: usize| str::from_utf8(&piece[end.checked_sub(DATE_LEN)?..end]).ok()?.parse().ok();
        memchr::memmem::find_iter(&piece, BUILD_END).find_map(date)
    })
}

impl Reader for Layout {
    fn name(&self) -> &'static str {
        "php"
    }

    fn table(&self) -> Table {
        table_of(
            family::PHP | u16::from(self.minor),
            self.offsets.iter().map(|(at, it)| (*at as usize, *it)),
        )
    }

    fn function(&self, raw: &RawFunction) -> Option<Function> {
        let [name, class, file] =
            [part::NAME, part::OWNER, part::FILE].map(|at| text_of_part(raw, at));
        // An anonymous class has its place and a number after a NUL.
        let name = match (&*name, class.split('\0').next().unwrap_or_default()) {
            ("", _) => "{main}".into(),
            (_, "") => name,
            (_, class) => format!("{class}::{name}"),
        };
        Some(Function { name: name.into(), file: file.into(), first_line: 0, lines: None })
    }
}
