//! The table that Go's runtime keeps for its own tracebacks (`.gopclntab`), from Go 1.18 on.
//!
//! It survives stripping. Nothing of it is kept in memory: each question is a few reads.

use std::fs::File;
use std::ops::Range;

use super::elf::{Elf, read_bytes, string_at};

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;
const MOST_DATA_BYTES: u64 = 16 << 20;
const MOST_VALUE_BYTES: usize = 256 << 10;
const MOST_INLINED: usize = 64;
/// The runtime's functions come first, and take less than this of the functions and of their names.
const IN_RUNTIME: (u64, u64) = (8192, 512 << 10);

/// Words of the runtime's `moduledata`.
const TEXT: usize = 22;
const TYPES: usize = 37;
const GOFUNC: usize = 40;
const GOFUNC_1_27: usize = 43;

/// Places in the file, but for `text`.
pub struct GoTable {
    /// The address from which functions are counted.
    pub text: u64,
    count: u64,
    names: u64,
    units: u64,
    files: u64,
    values: u64,
    functions: u64,
    /// Where the trees of inlined calls are counted from. Known from Go 1.20 on.
    function_data: Option<u64>,
    /// Go 1.20 put another field before them.
    flags_field: usize,
    /// The tables count distances in code by the length of the shortest instruction.
    code_unit: u64,
}

/// The runtime's `_func`.
pub struct Function {
    pub start: u64,
    pub end: u64,
    offset: u64,
    fields: [u32; 11],
    flags: u8,
}

/// Its fields.
const NAME: usize = 1;
const SIZE_TABLE: usize = 4;
const FILE_TABLE: usize = 5;
const LINE_TABLE: usize = 6;
const TABLE_COUNT: usize = 7;
const UNIT: usize = 8;
const FLAGS: usize = 10;
/// The tables, and then the data, that follow the fields.
const INLINE_INDEX_TABLE: u64 = 2;
const INLINE_TREE_DATA: u64 = 3;

pub struct Call {
    /// For a caller, that of the mark which stands for the inlined call.
    pub address: u64,
    pub function: Vec<u8>,
    pub file: Option<Vec<u8>>,
    pub line: u32,
}

impl Function {
    pub fn is_outermost(&self) -> bool {
        self.flags & 1 != 0
    }

    pub fn switches_stack(&self) -> bool {
        self.flags & 2 != 0
    }
}

impl GoTable {
    /// An outside linker merges the table into another section, so it is found as the runtime
    /// finds it: by the `moduledata`, which starts with its address and a slice just past that.
    pub fn find(elf: &Elf<'_>) -> Option<Self> {
        let section = elf.section(".go.module").or_else(|| elf.section(".noptrdata"))?;
        let mut data = elf.read(&section, MOST_DATA_BYTES).ok()?;
        Self::search(elf, &data).or_else(|| {
            relocate(elf, section.address, &mut data)?;
            Self::search(elf, &data)
        })
    }

    fn search(elf: &Elf<'_>, data: &[u8]) -> Option<Self> {
        let word = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes);
        let modules = data.as_chunks().0.windows(GOFUNC_1_27 + 1).filter(|words| {
            let header_size = word(&words[1]).wrapping_sub(word(&words[0]));
            (64..=256).contains(&header_size) && words[2] == words[3]
        });
        modules
            .take(4096)
            .find_map(|words| Self::of(elf, &words.iter().map(word).collect::<Vec<_>>()))
    }

    fn of(elf: &Elf<'_>, module: &[u64]) -> Option<Self> {
        let start = elf.offset_of(module[0])?;
        let header = read_bytes(elf.file, start, 72).ok()?;
        let header: Vec<_> =
            header.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect();
        let magic = header[0] as u32;
        let is_table = matches!(magic, MAGIC_1_18 | MAGIC_1_20)
            && module[0].wrapping_add(header[4]) == module[1];
        let part = |index: usize| start.checked_add(header[index]).filter(|&at| at < 1 << 48);
        // What follows the types' start was their end, and from Go 1.27 on is a length.
        let gofunc = if module[TYPES + 1] < module[TYPES] { GOFUNC_1_27 } else { GOFUNC };
        is_table.then_some(Self {
            text: Some(module[TEXT]).filter(|&text| text < 1 << 48)?,
            code_unit: header[0] >> 48 & 0xff,
            count: u32::try_from(header[1]).ok()?.into(),
            names: part(4)?,
            units: part(5)?,
            files: part(6)?,
            values: part(7)?,
            functions: part(8)?,
            flags_field: if magic == MAGIC_1_20 { FLAGS } else { FLAGS - 1 },
            function_data: elf
                .offset_of(module[gofunc])
                .filter(|&at| magic == MAGIC_1_20 && at < 1 << 48),
        })
    }

    fn function(&self, file: &File, index: u64) -> Option<Function> {
        let [start, at, end] = words(file, self.functions + index * 8)?;
        let offset = self.functions + u64::from(at);
        let (start, end) = (self.text + u64::from(start), self.text + u64::from(end));
        let fields = words(file, offset)?;
        Some(Function { start, end, offset, fields, flags: (fields[self.flags_field] >> 8) as u8 })
    }

    /// Those that hold some of the addresses, in order.
    pub fn functions(&self, file: &File, addresses: Range<u64>) -> impl Iterator<Item = Function> {
        let wanted = addresses.start.saturating_sub(self.text);
        let (mut low, mut high) = (0, self.count);
        while high - low > 1 {
            let middle = low.midpoint(high);
            let start = words(file, self.functions + middle * 8).map(|[start]| u64::from(start));
            *(if start.is_some_and(|start| start <= wanted) { &mut low } else { &mut high }) =
                middle;
        }
        (low..self.count)
            .take((addresses.end - addresses.start) as usize)
            .map_while(|index| self.function(file, index))
            .take_while(move |function| function.start < addresses.end)
            .filter(move |function| addresses.start < function.end)
    }

    pub fn name(&self, file: &File, function: &Function) -> Option<Vec<u8>> {
        string_at(file, self.names + u64::from(function.fields[NAME])).ok()
    }

    /// Where the first of the runtime's names that begins so lies among the names.
    pub fn name_at(&self, file: &File, start: &str) -> Option<u32> {
        let len = self.units.checked_sub(self.names)?.min(IN_RUNTIME.1);
        let names = read_bytes(file, self.names, len as usize).ok()?;
        Some(memchr::memmem::find(&names, format!("\0{start}").as_bytes())? as u32 + 1)
    }

    pub fn runtime_function(&self, file: &File, name: &str) -> Option<Function> {
        let name = self.name_at(file, &format!("{name}\0"))?;
        let mut functions =
            (0..self.count.min(IN_RUNTIME.0)).map_while(|index| self.function(file, index));
        functions.find(|function| function.fields[NAME] == name)
    }

    /// How far the stack pointer is below the return address, each with where that stops holding.
    pub fn frame_sizes(
        &self,
        file: &File,
        function: &Function,
    ) -> impl Iterator<Item = (u64, i32)> {
        self.values(file, function, function.fields[SIZE_TABLE])
    }

    /// The calls at an address, inlined ones first.
    pub fn calls(&self, file: &File, mut address: u64) -> Option<Vec<Call>> {
        let function = self.functions(file, address..address.checked_add(1)?).next()?;
        let mut outermost = self.call(file, &function, function.fields[NAME], address)?;
        let mut calls = Vec::new();
        let Some((indexes, tree)) = self.inline_tree(file, &function) else {
            if self.function_data.is_none() {
                // The line may be an inlined function's.
                (outermost.file, outermost.line) = (None, 0);
            }
            return Some(vec![outermost]);
        };
        while let Some(index @ 0..) = self.value_at(file, &function, indexes, address) {
            let inlined = words(file, tree + index as u64 * 16).and_then(|[_, name, parent]| {
                Some((self.call(file, &function, name, address)?, parent))
            });
            let Some((call, parent)) = inlined.filter(|_| calls.len() < MOST_INLINED) else {
                return Some(vec![Call { file: None, line: 0, ..outermost }]);
            };
            calls.push(call);
            address = function.start + u64::from(parent);
        }
        calls.push(self.call(file, &function, function.fields[NAME], address)?);
        Some(calls)
    }

    /// The table of indexes into the tree, and the tree.
    fn inline_tree(&self, file: &File, function: &Function) -> Option<(u32, u64)> {
        let lists = function.offset + size_of_val(&function.fields) as u64;
        let (tables, data) =
            (u64::from(function.fields[TABLE_COUNT]), function.fields[FLAGS] >> 24);
        if tables <= INLINE_INDEX_TABLE || u64::from(data) <= INLINE_TREE_DATA {
            return None;
        }
        let [indexes] = words(file, lists + INLINE_INDEX_TABLE * 4)?;
        let [tree] = words(file, lists + (tables + INLINE_TREE_DATA) * 4)?;
        (tree != u32::MAX).then_some((indexes, self.function_data? + u64::from(tree)))
    }

    fn call(&self, file: &File, function: &Function, name: u32, address: u64) -> Option<Call> {
        // What points into the middle of a name was misread.
        let name = self.names + u64::from(name);
        if name != self.names && (name >= self.units || read_bytes(file, name - 1, 1).ok()? != [0])
        {
            return None;
        }
        let value = |table: usize| self.value_at(file, function, function.fields[table], address);
        let source = || {
            let index =
                u64::from(function.fields[UNIT]) + u64::try_from(value(FILE_TABLE)?).ok()?;
            let [at] = words(file, self.units + index * 4).filter(|&at| at != [u32::MAX])?;
            string_at(file, self.files + u64::from(at)).ok()
        };
        Some(Call {
            address,
            function: string_at(file, name).ok().filter(|name| !name.is_empty())?,
            file: source(),
            line: value(LINE_TABLE).and_then(|line| line.try_into().ok()).unwrap_or(0),
        })
    }

    fn value_at(&self, file: &File, function: &Function, table: u32, address: u64) -> Option<i32> {
        self.values(file, function, table).find(|&(end, _)| address < end).map(|(_, value)| value)
    }

    /// A table's values, each with the address at which it stops holding.
    fn values(
        &self,
        file: &File,
        function: &Function,
        table: u32,
    ) -> impl Iterator<Item = (u64, i32)> {
        let size = if table == 0 { 0 } else { MOST_VALUE_BYTES as u64 };
        let part = super::elf::Part::new(file, self.values + u64::from(table), size);
        let mut bytes = std::io::Read::bytes(std::io::BufReader::with_capacity(256, part));
        let mut number = move || {
            let mut number = 0;
            for shift in (0..32).step_by(7) {
                let byte = bytes.next()?.ok()?;
                number |= u32::from(byte & 0x7f) << shift;
                if byte < 0x80 {
                    return Some(number);
                }
            }
            None
        };
        let unit = self.code_unit.max(1);
        let (start, mut end, mut value) = (function.start, function.start, -1i32);
        std::iter::from_fn(move || {
            let change = number().filter(|&change| change != 0 || end == start)?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            end += u64::from(number().filter(|&length| length > 0)?) * unit;
            Some((end, value))
        })
    }
}

/// In a position-independent program, lld leaves pointers as zeros for the loader to fill in.
fn relocate(elf: &Elf<'_>, address: u64, data: &mut [u8]) -> Option<()> {
    let relocations = elf.read(&elf.section(".rela.dyn")?, MOST_DATA_BYTES).ok()?;
    let relative = match elf.is_for_arm64() {
        true => crate::arch::aarch64::RELATIVE_RELOCATION,
        false => crate::arch::x86_64::RELATIVE_RELOCATION,
    };
    for [place, kind, pointer] in relocations.as_chunks::<8>().0.as_chunks().0 {
        let at = u64::from_le_bytes(*place).wrapping_sub(address) as usize;
        if u64::from_le_bytes(*kind) == u64::from(relative)
            && let Some(word) = data.get_mut(at..).and_then(<[u8]>::first_chunk_mut)
        {
            *word = *pointer;
        }
    }
    Some(())
}

fn words<const N: usize>(file: &File, offset: u64) -> Option<[u32; N]> {
    let bytes = read_bytes(file, offset, N * 4).ok()?;
    Some(std::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index])))
}
