//! Finds in a file where its processes keep the ids and labels of requests: OpenTelemetry's thread
//! context, or Go's pprof labels.

use object::LittleEndian as Le;
use object::elf::{self, Dyn64, Rela64, Sym64};
use profiler_common::request::{Source, source};

use super::symbols::Symbols;
use super::{code_bias, goroutines};
use crate::arch::{self, LocalRelocation};
use crate::host::files::elf::{Elf, read_bytes, records};

const THREAD_CONTEXT: &str = "otel_thread_ctx_v1";
const MOST_RELOCATION_BYTES: u64 = 64 << 20;
/// A larger number is no loader's number for a file.
const MOST_FILES: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub enum Finding {
    Fixed(Source),
    /// A library's variable lies where the loader has put it. It writes that down at `entry`, which is
    /// counted from where the file would begin by its code's mapping.
    Relocated {
        kind: LocalRelocation,
        entry: u64,
        offset: u64,
    },
}

pub fn examine(elf: &Elf<'_>, wants_tasks: bool) -> Option<Finding> {
    thread_context(elf).or_else(|| goroutines::source(elf, wants_tasks).map(Finding::Fixed))
}

fn thread_context(elf: &Elf<'_>) -> Option<Finding> {
    let block = elf.programs(elf::PT_TLS).next()?;
    let offset =
        Symbols::read(elf, elf::SHT_DYNSYM, &[THREAD_CONTEXT]).ok()?.address(THREAD_CONTEXT)?;
    if let Some((kind, address)) = relocation_for(elf, offset) {
        return Some(Finding::Relocated {
            kind,
            entry: address.wrapping_add(code_bias(elf)?),
            offset,
        });
    }
    let offset = arch::first_block_offset(offset, block.p_memsz.get(Le), block.p_align.get(Le))?;
    is_program(elf).then_some(Finding::Fixed(local(offset.into())?))
}

fn is_program(elf: &Elf<'_>) -> bool {
    let dynamic =
        elf.section(".dynamic").and_then(|it| elf.read(&it, 1 << 16).ok()).unwrap_or_default();
    let says_so = |it: &Dyn64<Le>| {
        it.d_tag.get(Le) as u64 == elf::DT_FLAGS_1 as u64
            && it.d_val.get(Le) & u64::from(elf::DF_1_PIE) != 0
    };
    elf.header.e_type.get(Le) == elf::ET_EXEC || records(&dynamic).iter().any(says_so)
}

/// The one by which the file's code finds its thread-local variable at `offset`, and its address.
fn relocation_for(elf: &Elf<'_>, offset: u64) -> Option<(LocalRelocation, u64)> {
    let symbols = elf.sections().find(|section| section.kind == elf::SHT_DYNSYM)?;
    let is_for_it = |relocation: &Rela64<Le>, kind| match relocation.r_sym(Le, false) {
        0 => kind == LocalRelocation::File || relocation.r_addend.get(Le) as u64 == offset,
        index => {
            let at = symbols.offset.wrapping_add(u64::from(index) * size_of::<Sym64<Le>>() as u64);
            let bytes = read_bytes(elf.file, at, size_of::<Sym64<Le>>()).unwrap_or_default();
            records::<Sym64<Le>>(&bytes)
                .iter()
                .any(|it| it.st_shndx.get(Le) != 0 && it.st_value.get(Le) == offset)
        }
    };
    elf.sections().filter(|section| section.kind == elf::SHT_RELA).take(8).find_map(|section| {
        let bytes = elf.read(&section, MOST_RELOCATION_BYTES).ok()?;
        let of_locals = records::<Rela64<Le>>(&bytes)
            .iter()
            .filter_map(|it| Some((it, arch::local_relocation(it.r_type(Le, false))?)));
        of_locals
            .take(4096)
            .find(|(it, kind)| is_for_it(it, *kind))
            .map(|(it, kind)| (kind, it.r_offset.get(Le)))
    })
}

fn local(offset: i64) -> Option<Source> {
    let offset =
        i32::try_from(offset).ok().filter(|offset| arch::LOCAL_OFFSETS.contains(offset))?;
    Some(Source { kind: source::LOCAL, offset, ..Source::default() })
}

impl Finding {
    /// `None` until the loader has filled the entry in. `read` gives two words of the process's memory.
    pub fn source(
        self,
        code_start: u64,
        has_musl: bool,
        read: impl Fn(u64) -> Option<[u64; 2]>,
    ) -> Option<Source> {
        let (kind, entry, offset) = match self {
            Self::Fixed(source) => return Some(source),
            Self::Relocated { kind, entry, offset } => (kind, entry, offset),
        };
        let in_block = |file: u64| {
            // glibc keeps two words for each block, and musl one.
            let block_entry = file.wrapping_mul(if has_musl { 8 } else { 16 });
            let source = Source {
                kind: if has_musl { source::IN_MUSL_BLOCK } else { source::IN_BLOCK },
                offset: offset.try_into().ok()?,
                block_entry,
                creator: 0,
            };
            (1..MOST_FILES).contains(&file).then_some(source)
        };
        match (kind, read(code_start.wrapping_add(entry))?) {
            (LocalRelocation::Offset, [offset, _]) => local(offset as i64),
            (LocalRelocation::File, [file, _]) => in_block(file),
            (LocalRelocation::Descriptor, [_, argument]) => local(argument as i64)
                .or_else(|| in_block(read(argument).filter(|[_, its]| *its == offset)?[0])),
        }
    }
}
