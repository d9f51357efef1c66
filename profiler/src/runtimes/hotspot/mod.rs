//! HotSpot, the JVM of OpenJDK. Every offset comes from the tables of the VM that runs.

mod compiled;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod layout;
mod methods;
mod names;
mod objects;
mod set_up;
mod structs;
mod unloading;

use std::sync::Arc;

use profiler_common::runtime::hotspot::{LeafRegisters, Walk, kind};
use profiler_common::runtime::{Gap, Table, family, jit};
use profiler_common::unwind::{Cursor, Memory, Step};

use self::layout::Layout;
use self::names::{Names, Source};
use self::objects::ThreadNames;
use self::set_up::Survey;
use self::structs::{Lookup, Structs};
use self::unloading::Unloading;
use super::jit::{Jit, Machine, Named, Sampled, SetUp};
use super::symbols::Symbols;
use super::{Kind, Pages, Reading, Runtime};
use crate::host::files::MappedFile;
use crate::host::files::elf::Elf;

pub const KIND: Kind = Kind {
    symbols: &[structs::SYMBOL_START],
    recognize,
    is_hinted: |name| name == b"libjvm.so",
    reader_of: |_| None,
};

const TAG: u16 = family::HOTSPOT;
const OLDEST: u32 = 11;

fn recognize(file: &MappedFile, elf: &Elf<'_>, exported: &Symbols) -> Option<Runtime> {
    exported.has(structs::FIELDS).then_some(())?;
    let symbols = Arc::new(Symbols(exported.0.clone()));
    let library = Library { symbols, code_bias: super::code_bias(elf)? };
    let reading = Ok(Reading::Jit(Box::new(library)));
    Some(Runtime { generates_code: true, ..Runtime::new(file, "HotSpot".into(), reading) })
}

struct Library {
    symbols: Arc<Symbols>,
    /// From the code's addresses in the file to its offsets.
    code_bias: u64,
}

impl Machine for Library {
    /// With no addresses, it has the kernel leave generated code to the agent.
    fn table(&self) -> Table {
        Table { tag: TAG, ..Table::default() }
    }

    fn jit(&self, code_start: u64) -> Box<dyn Jit> {
        Box::new(Vm {
            symbols: self.symbols.clone(),
            bias: code_start.wrapping_add(self.code_bias),
            described: None,
            walk: Walk::new(self.table()),
            threads: None,
            unloading: Unloading::default(),
            names: Names::new(),
        })
    }
}

struct Vm {
    symbols: Arc<Symbols>,
    bias: u64,
    described: Option<Described>,
    walk: Walk,
    threads: Option<ThreadNames>,
    unloading: Unloading,
    names: Names,
}

/// What the VM's tables say.
struct Described {
    major: u32,
    structs: Structs,
    layout: Layout,
}

impl Described {
    /// `None` while the VM has yet to fill its tables in.
    fn read(symbols: &Symbols, bias: u64, memory: &mut Pages) -> Lookup<Option<Self>> {
        let structs = Structs::read(symbols, bias, memory).ok_or("its tables cannot be read")?;
        let major =
            memory.value(structs.at("Abstract_VM_Version::_vm_major_version")?).unwrap_or(0);
        match major {
            0 => Ok(None),
            OLDEST.. => Ok(Some(Self { major, layout: Layout::new(&structs, major)?, structs })),
            _ => Err(format!("it is older than {OLDEST}")),
        }
    }
}

impl Jit for Vm {
    fn look(&mut self, memory: &mut Pages) -> Lookup<SetUp> {
        if self.described.is_none() {
            self.described = Described::read(&self.symbols, self.bias, memory)?;
        }
        let Some(Described { major, structs, layout }) = &mut self.described else {
            return Ok(SetUp { table: self.walk.table, ..SetUp::default() });
        };
        let (major, table) = (*major, set_up::table(structs, layout)?);
        self.unloading.find_counter(structs, memory);
        let mut survey = Survey { structs, layout, major, memory, table };
        let threads = survey.find_code().and_then(|()| survey.find_threads());
        let is_final = threads.is_some() && survey.find_virtual_threads().is_some();
        let (table, expects_map) = (survey.table, threads.as_ref().is_some_and(|(_, it)| *it));
        // A process that has ended has nothing more to say, but its samples are still to be named.
        if table.addresses[0] != 0 {
            (self.walk.table, self.threads) = (table, threads.map(|(names, _)| names));
        }
        if is_final {
            *structs = Structs::default();
        }
        Ok(SetUp {
            title: Some(format!("HotSpot {major}")),
            table: self.walk.table,
            is_final,
            expects_map,
        })
    }

    fn step(
        &mut self,
        cursor: &mut Cursor,
        leaf: LeafRegisters,
        stack: &mut dyn Memory,
        memory: &mut Pages,
    ) -> Option<(Step, jit::Frame)> {
        self.walk.holds(cursor.address()).then(|| {
            let mut frame = jit::Frame::default();
            self.walk.leaf = leaf;
            self.walk.start(0);
            (self.walk.step(cursor, &mut frame, stack, memory), frame)
        })
    }

    fn name(&mut self, stack: Sampled, memory: &mut Pages) -> Named {
        let mut named = Named { frames: vec![None; stack.native.len()], gap: Gap::None };
        if let Some(Described { layout, .. }) = &self.described {
            self.unloading.look(memory);
            let is_late = |frame: &jit::Frame| {
                frame.place as usize >= stack.by_kernel && frame.kind != kind::STUB
            };
            let is_stale = stack.seen.iter().any(is_late)
                && !self.unloading.is_none_since(stack.time_ns, memory);
            let mut source = Source { layout, walk: &mut self.walk, memory };
            for frame in stack.seen {
                let Some(slot) = named.frames.get_mut(frame.place as usize) else { continue };
                let found = match is_stale && is_late(frame) {
                    true => Err(self.names.unnamed()),
                    false => self.names.of(frame, &mut source),
                };
                *slot = Some(
                    found.inspect_err(|_| named.gap = Gap::CodeUnreadable).unwrap_or_else(|it| it),
                );
            }
        }
        // A library may generate code of its own.
        let is_ours = |address| self.walk.holds(address) || self.walk.table.addresses[0] == 0;
        let mut all = stack.native.iter().zip(&named.frames);
        if all.any(|(native, found)| {
            native.is_generated && found.is_none() && is_ours(native.address)
        }) {
            named.gap = Gap::NotYetKnown;
        }
        named
    }

    fn settle(&mut self, is_steady: bool) {
        self.names.settle(is_steady);
    }

    fn thread_name(&mut self, state: u64, memory: &mut Pages) -> Option<String> {
        self.threads.as_ref()?.of(state, memory)
    }
}
