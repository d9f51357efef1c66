//! Ruby 3.1, 3.4 and 4.0, as its reference implementation has them.

mod lines;

use object::LittleEndian as Le;
use object::elf::{PT_TLS, SHT_SYMTAB};
use profiler_common::runtime::ruby::{At, Walk, address, flag};
use profiler_common::runtime::{Table, ThreadSlot, family, part};

use super::code::Code;
use super::symbols::Symbols;
use super::{
    Function, Kind, Pages, Reader, Reading, Runtime, code_bias, slot_with_state, table_of,
    text_of_part,
};
use crate::arch;
use crate::host::files::MappedFile;
use crate::host::files::elf::Elf;
use crate::kernel::RawFunction;

pub const KIND: Kind = Kind {
    symbols: &[VERSION, LOOP, EVALUATE, NAME_OF_ID, CONTEXT],
    recognize,
    is_hinted: |name| name.strip_prefix(b"lib").unwrap_or(name).starts_with(b"ruby"),
    reader_of: |tag| Some(LAYOUTS.iter().find(|layout| layout.table().tag == tag)?),
};

const VERSION: &str = "ruby_api_version";
const LOOP: &str = "rb_vm_exec";
/// It ends by jumping to the loop.
const EVALUATE: &str = "rb_iseq_eval";
/// It ends by jumping to a function that reads the table of symbols.
const NAME_OF_ID: &str = "rb_id2str";
const CONTEXT: &str = "ruby_current_ec";
/// In the table of symbols, from the last id to the array of names.
const NAMES: u64 = 16;

pub struct Layout {
    version: [u32; 2],
    offsets: &'static [(At, u16)],
}

/// Ruby installs no headers of its insides. These are read off its own functions that use them, and the
/// tests hold them against its own backtraces.
#[rustfmt::skip]
const LAYOUTS: &[Layout] = &[
    Layout { version: [3, 1], offsets: &[
        (At::FrameLen, 64), (At::ThreadContext, 40), (At::BodyLines, 120), (At::SingletonBit, 12), (At::LastOperator, 169),
    ] },
    Layout { version: [3, 4], offsets: &[
        (At::FrameLen, 56), (At::ThreadContext, 48), (At::BodyLines, 112), (At::SingletonBit, 13), (At::LastOperator, 170),
        (At::ClassName, 152), (At::ClassAttached, 128),
    ] },
    Layout { version: [4, 0], offsets: &[
        (At::FrameLen, 56), (At::ThreadContext, 48), (At::BodyLines, 112), (At::SingletonBit, 13), (At::LastOperator, 171),
        (At::ClassName, 152), (At::ClassAttached, 136),
    ] },
];

fn recognize(file: &MappedFile, elf: &Elf<'_>, exported: &Symbols) -> Option<Runtime> {
    let version: [u32; 2] = exported.value(elf, VERSION).filter(|_| exported.has(EVALUATE))?;
    let mut symbols = Symbols::read(elf, SHT_SYMTAB, &[LOOP, CONTEXT]).unwrap_or_default();
    symbols.0.extend(exported.0.clone());
    let code = Code { file, elf, symbols: &symbols };
    let loops = if symbols.has(LOOP) {
        code.parts_of(LOOP)
    } else {
        code.offsets(code.tail_callees(EVALUATE))
    };
    let reading = match LAYOUTS.iter().find(|layout| layout.version == version) {
        Some(layout) => Ok(Reading::Interpreter(layout)),
        None => Err("use Ruby 3.1, 3.4 or 4.0, whose methods phaseprof can read"),
    };
    let locals = elf.programs(PT_TLS).next().zip(symbols.address(CONTEXT));
    let slot = locals.and_then(|(block, at)| {
        arch::first_local_slot(at, block.p_memsz.get(Le), block.p_align.get(Le))
    });
    let (text, bias) = (*elf.executable_segments().first()?, code_bias(elf)?);
    let table = table_of_symbols(&code).map(|table| (address::SYMBOLS, table.wrapping_add(bias)));
    Some(Runtime {
        loops,
        thread_slot: slot,
        addresses: [(address::CODE, text.offset)].into_iter().chain(table).collect(),
        lengths: vec![(address::CODE + 1, text.size)],
        ..Runtime::new(file, format!("Ruby {}.{}", version[0], version[1]), reading)
    })
}

/// It is not exported.
fn table_of_symbols(code: &Code) -> Option<u64> {
    let mut readers =
        code.tail_callees(NAME_OF_ID).into_iter().chain(code.symbols.0.get(NAME_OF_ID).cloned());
    readers.find_map(|reader| {
        let used = arch::globals_used(&code.bytes(reader.clone())?, reader.start);
        used.iter().take(64).copied().find(|first| used.contains(&first.wrapping_add(NAMES)))
    })
}

impl Reader for Layout {
    fn name(&self) -> &'static str {
        "ruby"
    }

    fn table(&self) -> Table {
        let tag = family::RUBY | (self.version[0] * 16 + self.version[1]) as u16;
        table_of(tag, self.offsets.iter().map(|(at, it)| (*at as usize, *it)))
    }

    fn function(&self, raw: &RawFunction) -> Option<Function> {
        let [label, class, file] =
            [part::NAME, part::OWNER, part::FILE].map(|at| text_of_part(raw, at));
        // As in `block (2 levels) in checkout`. A class's body has a label such as `<class:Cart>`.
        let (place, method) = label.split_at(label.rfind(" in ").map_or(0, |at| at + 4));
        let is_method = raw.flags & flag::NATIVE != 0
            || !(method.starts_with('<') && method.ends_with('>') && method != "<=>");
        let name = match raw.flags & flag::SINGLETON {
            // A class that no constant holds has a name with its address.
            _ if class.is_empty() || class.starts_with('#') || !is_method => label.clone(),
            0 => format!("{place}{class}#{method}"),
            _ => format!("{place}{class}.{method}"),
        };
        let lines = lines::decode(&raw.parts[part::LINES], &raw.parts[part::INDEX]);
        let first_line = lines.first().map_or(0, |(_, line)| *line);
        Some(Function {
            name: name.into(),
            file: file.into(),
            first_line,
            lines: Some(lines.into()),
        })
    }

    fn find_thread_slot(
        &self,
        table: &Table,
        pointer: u64,
        memory: &mut Pages,
    ) -> Option<ThreadSlot> {
        slot_with_state(Walk::default(), table, arch::local_slots(), pointer, memory)
    }
}
