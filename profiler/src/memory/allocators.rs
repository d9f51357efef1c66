//! Finds an allocator's functions in a file, and the places for their probes.

use std::collections::BTreeMap;

use object::LittleEndian as Le;
use object::elf::{Rela64, SHT_DYNSYM, SHT_SYMTAB, Sym64};
use profiler_common::memory::call;

use super::samplers::Sampler;
use crate::arch;
use crate::host::files::elf::{Elf, read_bytes, records};
use crate::kernel::AllocatorEvent;
use crate::runtimes::symbols::Symbols;

const MOST_BYTES: u64 = 16 << 20;
/// jemalloc's, as C and Rust programs link it, and mimalloc's and tcmalloc's own.
const PREFIXES: [&str; 5] = ["", "je_", "_rjem_", "mi_", "tc_"];
#[rustfmt::skip]
const FUNCTIONS: [(u32, &[&str]); 6] = [
    (call::OLD, &["free", "dallocx", "sdallocx", "free_sized", "free_aligned_sized", "free_size", "delete_sized", "deletearray_sized"]),
    (call::OLD_SIZE, &["realloc", "rallocx", "realloc_aligned"]),
    (call::SIZE, &["malloc", "mallocx", "zalloc", "malloc_aligned", "zalloc_aligned"]),
    (call::COUNT_SIZE, &["calloc"]),
    (call::ALIGNMENT_SIZE, &["memalign", "aligned_alloc"]),
    (call::RESULT_ALIGNMENT_SIZE, &["posix_memalign"]),
];
/// C++'s `new` and `delete`, each with what may follow in its symbol. Those of an allocator do not call
/// its `malloc`.
#[rustfmt::skip]
const OPERATORS: [(u32, [&str; 2], [&str; 4]); 2] = [
    (call::OLD, ["_ZdlPv", "_ZdaPv"], ["", "m", "St11align_val_t", "mSt11align_val_t"]),
    (call::SIZE, ["_Znwm", "_Znam"], ["", "RKSt9nothrow_t", "St11align_val_t", "St11align_val_tRKSt9nothrow_t"]),
];

/// Places are offsets in the file.
struct Function {
    call: u32,
    entry: u64,
    returns: Vec<u64>,
    /// A return probe hides the caller's address, and an exception would find no way past it.
    may_throw: bool,
}

pub struct Allocator {
    functions: Vec<Function>,
    /// With its function that samples, and the place at which its samples are freed.
    sampler: Option<(Sampler, Function, u64)>,
}

/// Each with what it does, and whether it may throw.
fn names() -> Vec<(String, u32, bool)> {
    let operators = OPERATORS.into_iter().flat_map(|(call, starts, ends)| {
        starts
            .into_iter()
            .flat_map(move |start| ends.map(|end| (format!("{start}{end}"), call, true)))
    });
    let functions = FUNCTIONS.into_iter().flat_map(|(call, names)| {
        names.iter().flat_map(move |name| PREFIXES.map(|it| (format!("{it}{name}"), call, false)))
    });
    operators.chain(functions).collect()
}

/// By their slots: the file's own functions that it calls through the loader.
fn own_links(elf: &Elf<'_>) -> Option<BTreeMap<u64, u64>> {
    let symbols = elf.sections().find(|section| section.kind == SHT_DYNSYM)?;
    let (symbols, links) = (
        elf.read(&symbols, MOST_BYTES).ok()?,
        elf.read(&elf.section(".rela.plt")?, MOST_BYTES).ok()?,
    );
    let link = |link: &Rela64<Le>| {
        let symbol = records::<Sym64<Le>>(&symbols).get(link.r_sym(Le, false) as usize)?;
        (symbol.st_shndx.get(Le) != 0).then(|| (link.r_offset.get(Le), symbol.st_value.get(Le)))
    };
    Some(records(&links).iter().filter_map(link).collect())
}

impl Allocator {
    pub fn find(elf: &Elf<'_>) -> Option<Self> {
        let read = |table, names: &[String]| {
            let ended = Vec::from_iter(names.iter().map(|name| format!("{name}\0")));
            Symbols::read(elf, table, &Vec::from_iter(ended.iter().map(String::as_str))).ok()
        };
        let frees = PREFIXES.map(|prefix| format!("{prefix}free"));
        let has_free = |table: &u32| read(*table, &frees).is_some_and(|it| !it.0.is_empty());
        let (table, names) = ([SHT_SYMTAB, SHT_DYNSYM].into_iter().find(has_free)?, names());
        let symbols = read(table, &Vec::from_iter(names.iter().map(|it| it.0.clone())))?;
        let segments = elf.executable_segments();
        let is_code = |at: &u64| segments.iter().any(|it| at.wrapping_sub(it.offset) < it.size);
        let offset_of = |address| elf.offset_of(address).filter(is_code);
        let code =
            |address| read_bytes(elf.file, offset_of(address)?, arch::LONGEST_INSTRUCTION).ok();
        let linked = own_links(elf).unwrap_or_default();
        let returns_of = |start| {
            let returns = arch::returns_of(start, code, |it| linked.get(&it).copied());
            returns.into_iter().filter_map(offset_of).collect()
        };
        let mut functions: Vec<Function> = Vec::new();
        for (name, call, may_throw) in names {
            let Some(start) = symbols.address(&name) else { continue };
            let Some(entry) = offset_of(arch::cheapest_entry(start, code)) else { continue };
            if functions.iter().all(|it| it.entry != entry) {
                let returns = if call == call::OLD { vec![] } else { returns_of(start) };
                functions.push(Function { call, entry, returns, may_throw });
            }
        }
        functions.iter().any(|it| it.call == call::SIZE).then_some(())?;
        let sampler = Sampler::find(elf).and_then(|sampler| {
            let ((call, start), frees) = (sampler.samples, offset_of(sampler.frees.1)?);
            let samples = Function {
                call,
                entry: offset_of(start)?,
                returns: returns_of(start),
                may_throw: false,
            };
            Some((sampler, samples, frees))
        });
        Some(Self { functions, sampler })
    }

    pub fn sampler(&self) -> Option<&Sampler> {
        self.sampler.as_ref().map(|(sampler, ..)| sampler)
    }

    /// In the order to set them in, so that no block is begun whose end could be missed. With the number
    /// of its sampler's `period`, they are only that sampler's.
    pub fn places(
        &self,
        period: Option<u32>,
        may_divert_returns: bool,
    ) -> Vec<(AllocatorEvent, u64)> {
        let (mut ends, mut entries, mut functions) = (Vec::new(), Vec::new(), &self.functions[..]);
        if let Some((sampler, samples, frees)) = self.sampler.as_ref().filter(|_| period.is_some())
        {
            ends.push((AllocatorEvent::Call(sampler.frees.0), *frees));
            functions = std::slice::from_ref(samples);
        }
        for &Function { call, entry, ref returns, may_throw } in functions {
            if may_divert_returns && !may_throw && call != call::OLD {
                ends.push((AllocatorEvent::Return, entry));
            } else {
                for place in returns.iter().map(|it| (AllocatorEvent::Call(call::RETURNS), *it)) {
                    ends.extend((!ends.contains(&place)).then_some(place));
                }
            }
            entries.push((call + period.unwrap_or(0), entry));
        }
        entries.sort_by_key(|(call, _)| (*call != call::OLD, *call != call::OLD_SIZE));
        ends.extend(entries.into_iter().map(|(call, entry)| (AllocatorEvent::Call(call), entry)));
        ends
    }
}
