//! Perl 5, in a build with threads, as distributions make it.

#[rustfmt::skip]
mod layouts;

use profiler_common::runtime::perl::{At, Walk, flag};
use profiler_common::runtime::{Table, ThreadSlot, family, part};

use self::layouts::LAYOUTS;
use super::code::Code;
use super::symbols::Symbols;
use super::{
    Function, Kind, Pages, Reader, Reading, Runtime, slot_with_state, table_of, text_of_part,
};
use crate::arch;
use crate::host::files::MappedFile;
use crate::host::files::elf::Elf;
use crate::kernel::RawFunction;

pub const KIND: Kind = Kind {
    symbols: &[LOOP, TRY, VERSION, THREAD_KEY],
    recognize,
    is_hinted: |name| name.strip_prefix(b"lib").unwrap_or(name).starts_with(b"perl"),
    reader_of: |tag| Some(LAYOUTS.iter().find(|layout| layout.table().tag == tag)?),
};

const LOOP: &str = "Perl_runops_standard";
/// Inside a callback, this hands over to a function that catches exceptions, and runs a loop of its own.
const TRY: &str = "Perl_pp_entertry";
const VERSION: &str = "PL_version";
const THREAD_KEY: &str = "PL_thr_key";

/// One version's offsets, from its headers.
pub struct Layout {
    minor: u8,
    offsets: &'static [(At, u16)],
}

fn recognize(file: &MappedFile, elf: &Elf<'_>, symbols: &Symbols) -> Option<Runtime> {
    let minor: u8 = symbols.value(elf, VERSION).filter(|_| symbols.has(LOOP))?;
    let reading = match LAYOUTS.iter().find(|layout| layout.minor == minor) {
        _ if !symbols.has(THREAD_KEY) => {
            Err("use a build with threads (-Dusethreads), as distributions have")
        }
        Some(layout) => Ok(Reading::Interpreter(layout)),
        None => Err("use Perl 5.36 or 5.44, whose subs phaseprof can read"),
    };
    let code = Code { file, elf, symbols };
    let (loops, relays) = (code.parts_of(LOOP), code.offsets(code.tail_callees(TRY)));
    Some(Runtime { loops, relays, ..Runtime::new(file, format!("Perl 5.{minor}"), reading) })
}

impl Reader for Layout {
    fn name(&self) -> &'static str {
        "perl"
    }

    fn table(&self) -> Table {
        let table = table_of(
            family::PERL | u16::from(self.minor),
            self.offsets.iter().map(|(at, it)| (*at as usize, *it)),
        );
        Table { thread_slot: arch::thread_slots().next().unwrap_or_default(), ..table }
    }

    fn function(&self, raw: &RawFunction) -> Option<Function> {
        let [name, package, file] =
            [part::NAME, part::OWNER, part::FILE].map(|at| text_of_part(raw, at));
        let name = match raw.flags {
            flag::EVAL => "(eval)".into(),
            flag::MAIN => "(main)".into(),
            _ if package.is_empty() => name,
            _ => format!("{package}::{name}"),
        };
        Some(Function { name: name.into(), file: file.into(), first_line: 0, lines: None })
    }

    fn find_thread_slot(
        &self,
        table: &Table,
        pointer: u64,
        memory: &mut Pages,
    ) -> Option<ThreadSlot> {
        slot_with_state(Walk::default(), table, arch::thread_slots(), pointer, memory)
    }
}
