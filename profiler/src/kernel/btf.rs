//! Finds members of kernel structs in BTF.
//!
//! The libraries for this build all of the kernel's 100,000 types, or keep members private. This
//! only indexes them, which takes a millisecond of the agent's start.

use std::fs::{self, File};

use anyhow::{Context as _, Result, ensure};

use super::requirements::BTF_PATH;

const MAGIC: [u8; 2] = 0xeb9f_u16.to_ne_bytes();
const POINTER: u32 = 2;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const TYPEDEF: u32 = 8;
const FUNCTION: u32 = 12;
const SECTION: u32 = 15;
/// How deep anonymous structs and unions are searched.
const MAX_NESTING: u32 = 8;

pub struct Btf<'a> {
    types: &'a [u8],
    /// Where `types` starts in the whole.
    types_at: usize,
    strings: &'a [u8],
    /// Where type `n + 1` starts.
    starts: Vec<u32>,
}

/// A member of a map's definition. Its type is a pointer to an array, whose length is the number.
pub struct Number {
    pub number: u32,
    pub type_id: u32,
    /// In the whole of the BTF.
    pub type_id_at: usize,
}

/// Lends the running kernel's types to `find`.
pub fn with_kernel_types<T>(find: impl FnOnce(&Btf) -> Result<T>) -> Result<T> {
    let unreadable = || format!("cannot read {BTF_PATH}");
    let file = File::open(BTF_PATH).with_context(unreadable)?;
    // SAFETY: these pages are the kernel's own, and never change.
    match unsafe { memmap2::MmapOptions::new().map_copy_read_only(&file) } {
        Ok(mapped) => find(&Btf::parse(&mapped).with_context(unreadable)?),
        // Before Linux 6.16 they have to be copied.
        Err(_) => {
            let bytes = fs::read(BTF_PATH).with_context(unreadable)?;
            find(&Btf::parse(&bytes).with_context(unreadable)?)
        }
    }
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// The kind, and how many members or the like follow.
fn kind_and_count(info: u32) -> (u32, usize) {
    (info >> 24 & 0x7f, info as usize & 0xff_ffff)
}

impl<'a> Btf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        ensure!(bytes.starts_with(&MAGIC), "it is not BTF");
        let section = |at: usize| {
            let start = word(bytes, 4)? as usize + word(bytes, at)? as usize;
            bytes.get(start..start + word(bytes, at + 4)? as usize)
        };
        let (types, strings) = section(8).zip(section(16)).context("it is cut short")?;
        let (mut starts, mut at) = (Vec::new(), 0);
        while let Some(info) = word(types, at + 4) {
            starts.push(at as u32);
            let (kind, count) = kind_and_count(info);
            at += 12;
            at += match kind {
                // Integers, variables and declaration tags.
                1 | 14 | 17 => 4,
                ARRAY => 12,
                // Structs, unions, data sections and 64-bit enums.
                STRUCT | UNION | SECTION | 19 => 12 * count,
                // Enums and function prototypes.
                6 | 13 => 8 * count,
                POINTER | 7..=12 | 16 | 18 => 0,
                // What a later kernel has added lies after its structs, or a member will be missed.
                _ => break,
            };
        }
        let types_at = types.as_ptr().addr() - bytes.as_ptr().addr();
        Ok(Self { types, types_at, strings, starts })
    }

    /// In bytes. A member of an anonymous struct or union counts as its owner's.
    pub fn offset_of(&self, owner: &str, member: &str) -> Option<u32> {
        self.named(STRUCT, owner).find_map(|at| self.search(at, member, 0)).map(|bits| bits / 8)
    }

    /// Of a struct, in bytes.
    pub fn size_of(&self, name: &str) -> Option<u32> {
        word(self.types, self.named(STRUCT, name).next()? + 8)
    }

    pub fn has_function(&self, name: &str) -> bool {
        self.named(FUNCTION, name).next().is_some()
    }

    /// The members of this name, in the definitions of all maps.
    pub fn numbers_named(&self, name: &str) -> Vec<Number> {
        let members = self.of_kind(STRUCT).flat_map(|owner| {
            let count = word(self.types, owner + 4).map_or(0, |info| kind_and_count(info).1);
            (0..count).map(move |index| owner + 12 + index * 12)
        });
        let number = |member: usize| {
            let type_id = word(self.types, member + 4)?;
            let pointer = self.start_of(type_id).filter(|at| self.kind_at(*at) == Some(POINTER))?;
            let array = self.start_of(word(self.types, pointer + 8)?)?;
            let number =
                word(self.types, array + 20).filter(|_| self.kind_at(array) == Some(ARRAY))?;
            Some(Number { number, type_id, type_id_at: self.types_at + member + 4 })
        };
        members.filter(|at| self.is_named(*at, name)).filter_map(number).collect()
    }

    /// The bits of the preemption count that stand for hardware interrupts.
    pub fn hardware_interrupt_mask(&self) -> u64 {
        // Kernels that count how often interrupts are disabled do so in the count's third byte.
        let counts_disabling = self.per_cpu_offset("local_interrupt_disable_state").is_some();
        if counts_disabling { 0x7f00_0000 } else { 0x7fff_0000 }
    }

    /// Where a per-CPU variable lies in its section.
    pub fn per_cpu_offset(&self, variable: &str) -> Option<u32> {
        self.starts.iter().map(|at| *at as usize).find_map(|section| {
            let (SECTION, count) = kind_and_count(word(self.types, section + 4)?) else {
                return None;
            };
            let count = if self.is_named(section, ".data..percpu") { count } else { 0 };
            (0..count).map(|index| section + 12 + index * 12).find_map(|at| {
                let declared = self.start_of(word(self.types, at)?)?;
                word(self.types, at + 4).filter(|_| self.is_named(declared, variable))
            })
        })
    }

    /// All that aya needs to attach to these tracepoints: each one's type, at its own id. The types
    /// before are blanks, which are far cheaper to parse than the real ones.
    pub fn for_attaching(&self, tracepoints: &[&str]) -> Result<aya::Btf> {
        let (mut types, mut strings) = (Vec::<[u32; 3]>::new(), vec![0]);
        for tracepoint in tracepoints {
            let name = format!("btf_trace_{tracepoint}");
            let is_it = |&at: &u32| {
                self.kind_at(at as usize) == Some(TYPEDEF) && self.is_named(at as usize, &name)
            };
            let index = self.starts.iter().position(is_it);
            let index = index.with_context(|| format!("this kernel has no {tracepoint}"))?;
            types.resize(types.len().max(index + 1), [0, POINTER << 24, 0]);
            types[index] = [strings.len() as u32, TYPEDEF << 24, 0];
            strings.extend(name.bytes().chain([0]));
        }
        let types: &[u8] = bytemuck::cast_slice(&types);
        let sections = [24, 0, types.len(), types.len(), strings.len()].map(|it| it as u32);
        let parts = [&MAGIC, &[1, 0][..], bytemuck::cast_slice(&sections), types, &strings];
        Ok(aya::Btf::parse(&parts.concat(), aya::Endianness::default())?)
    }

    fn of_kind(&self, kind: u32) -> impl Iterator<Item = usize> {
        self.starts.iter().map(|at| *at as usize).filter(move |at| self.kind_at(*at) == Some(kind))
    }

    fn named(&self, kind: u32, name: &str) -> impl Iterator<Item = usize> {
        self.of_kind(kind).filter(move |at| self.is_named(*at, name))
    }

    fn start_of(&self, type_id: u32) -> Option<usize> {
        self.starts.get((type_id as usize).checked_sub(1)?).map(|at| *at as usize)
    }

    fn kind_at(&self, at: usize) -> Option<u32> {
        word(self.types, at + 4).map(|info| kind_and_count(info).0)
    }

    fn is_named(&self, at: usize, name: &str) -> bool {
        let string = word(self.types, at).and_then(|offset| self.strings.get(offset as usize..));
        string.and_then(|string| string.strip_prefix(name.as_bytes())?.first()) == Some(&0)
    }

    fn search(&self, owner: usize, member: &str, nesting: u32) -> Option<u32> {
        let info = word(self.types, owner + 4)?;
        let (STRUCT | UNION, count) = kind_and_count(info) else { return None };
        // With the top bit set, a member's offset shares its word with a bit field's size.
        let offset_mask = if info >> 31 == 1 { 0xff_ffff } else { u32::MAX };
        (0..count).map(|index| owner + 12 + index * 12).find_map(|at| {
            let bits = word(self.types, at + 8)? & offset_mask;
            if self.is_named(at, member) {
                return Some(bits);
            }
            if !self.is_named(at, "") || nesting == MAX_NESTING {
                return None;
            }
            let inner = self.start_of(word(self.types, at + 4)?)?;
            Some(bits + self.search(inner, member, nesting + 1)?)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_members_in_the_running_kernel() {
        let bytes = std::fs::read("/sys/kernel/btf/vmlinux").unwrap();
        let btf = Btf::parse(&bytes).unwrap();
        assert_eq!(btf.offset_of("list_head", "prev"), Some(8));
        assert_eq!(btf.offset_of("upid", "ns"), Some(8));
        // These are in an anonymous struct.
        let start = btf.offset_of("mm_struct", "arg_start").unwrap();
        assert_eq!(btf.offset_of("mm_struct", "arg_end"), Some(start + 8));
        assert_eq!(btf.offset_of("list_head", "pre"), None);
        assert_eq!(btf.size_of("list_head"), Some(16));
        assert!(btf.has_function("vfs_read") && !btf.has_function("list_head"));
    }
}
