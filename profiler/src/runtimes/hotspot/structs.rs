//! The tables in which HotSpot describes its own structures for debuggers.

use rustc_hash::FxHashMap;

use crate::runtimes::Pages;
use crate::runtimes::symbols::Symbols;

pub const SYMBOL_START: &str = "gHotSpotVM";
pub const FIELDS: &str = "gHotSpotVMStructs";
const MOST_ENTRIES: u64 = 8192;
const LONGEST_NAME: u64 = 256;

/// The errors name what this VM does not have.
pub type Lookup<T> = Result<T, String>;

#[derive(Default)]
pub struct Structs {
    /// By `Type::member`: its offset, or a static member's address.
    members: FxHashMap<String, u64>,
    sizes: FxHashMap<String, u64>,
    /// With this, every member is there but those that its bits leave out, at an offset made of its name.
    #[cfg(feature = "fuzz")]
    made_up: Option<u8>,
}

struct Tables<'a, 'b> {
    symbols: &'a Symbols,
    bias: u64,
    memory: &'a mut Pages<'b>,
}

impl Tables<'_, '_> {
    fn variable(&mut self, name: &str) -> Option<u64> {
        let address = self.symbols.address(&format!("{SYMBOL_START}{name}"))?;
        self.memory.value(address.wrapping_add(self.bias))
    }

    /// Each entry's first two `columns` as text, and the others as numbers.
    fn rows<const N: usize>(
        &mut self,
        table: &str,
        columns: [&str; N],
    ) -> Option<Vec<(String, [u64; N])>> {
        let (first, stride) = (
            self.variable(&format!("{table}s"))?,
            self.variable(&format!("{table}EntryArrayStride"))?,
        );
        let offsets = columns.map(|column| self.variable(&format!("{table}Entry{column}Offset")));
        let mut rows = Vec::new();
        for entry in (0..MOST_ENTRIES).map(|at| first.wrapping_add(at.wrapping_mul(stride))) {
            let (mut values, mut names) = ([0; N], Vec::new());
            for (value, offset) in values.iter_mut().zip(offsets) {
                *value = self.memory.value(entry.wrapping_add(offset?))?;
            }
            if values[0] == 0 {
                return Some(rows);
            }
            for (address, _) in values.iter().zip(columns).filter(|(_, it)| it.ends_with("Name")) {
                names.push(String::from_utf8(self.memory.c_string(*address, LONGEST_NAME)?).ok()?);
            }
            rows.push((names.join("::"), values));
        }
        None
    }
}

impl Structs {
    /// `bias` is what was added to the file's addresses.
    pub fn read(symbols: &Symbols, bias: u64, memory: &mut Pages) -> Option<Self> {
        let mut tables = Tables { symbols, bias, memory };
        let members =
            tables.rows("Struct", ["TypeName", "FieldName", "IsStatic", "Offset", "Address"])?;
        let place = |[_, _, is_static, offset, address]: [u64; 5]| {
            if is_static as u32 == 0 { offset } else { address }
        };
        let sizes = tables.rows("Type", ["TypeName", "Size"])?;
        Some(Self {
            members: members.into_iter().map(|(name, values)| (name, place(values))).collect(),
            sizes: sizes.into_iter().map(|(name, [_, size])| (name, size)).collect(),
            #[cfg(feature = "fuzz")]
            made_up: None,
        })
    }

    #[cfg(feature = "fuzz")]
    pub fn made_up(left_out: u8) -> Self {
        let sizes = [
            ("ConstMethod", 56),
            ("ConstantPool", 8),
            ("PcDesc", 64),
            ("HeapBlock", 16),
            ("JVMFlag", 24),
        ];
        let members = FxHashMap::from_iter([("::Object_klass_knum".into(), 8)]);
        Self {
            members,
            sizes: sizes.map(|(name, size)| (name.into(), size)).into_iter().collect(),
            made_up: Some(left_out),
        }
    }

    /// Members move and are renamed between versions, so `names` may have several, between spaces.
    pub fn at(&self, names: &str) -> Lookup<u64> {
        #[cfg(feature = "fuzz")]
        if let Some(left_out) = self.made_up {
            return super::fuzz::offset_of(names, left_out).ok_or_else(|| lacks(names));
        }
        let found = names.split(' ').find_map(|name| self.members.get(name));
        found.copied().ok_or_else(|| lacks(names))
    }

    pub fn size(&self, name: &str) -> Lookup<u64> {
        self.sizes.get(name).copied().ok_or_else(|| lacks(name))
    }

    /// Where the address of one of the classes that the VM itself needs is kept.
    pub fn class(&self, name: &str) -> Lookup<u64> {
        let name = format!("::{name}_klass_knum");
        let found = self.members.iter().find(|(member, _)| member.contains(&name));
        found.map(|(_, address)| *address).ok_or_else(|| lacks(&name))
    }

    /// Which of the VM's options of these names are on. `None` for one that it does not have.
    pub fn flags<const N: usize>(
        &self,
        names: [&str; N],
        memory: &mut Pages,
    ) -> Option<[Option<bool>; N]> {
        let first: u64 = memory.value(self.at("JVMFlag::flags").ok()?)?;
        let count: u64 = memory.value(self.at("JVMFlag::numFlags").ok()?)?;
        let (name_at, value_at) =
            (self.at("JVMFlag::_name").ok()?, self.at("JVMFlag::_addr").ok()?);
        let (stride, mut values) = (self.size("JVMFlag").ok()?, [None; N]);
        for flag in
            (0..count.min(MOST_ENTRIES)).map(|at| first.wrapping_add(at.wrapping_mul(stride)))
        {
            let name = memory.value(flag.wrapping_add(name_at))?;
            let name = memory.c_string(name, LONGEST_NAME).unwrap_or_default();
            if let Some(at) = names.iter().position(|it| it.as_bytes() == name) {
                let address = memory.value(flag.wrapping_add(value_at))?;
                values[at] = Some(memory.value::<u8>(address)? != 0);
            }
        }
        Some(values)
    }
}

fn lacks(names: &str) -> String {
    format!("its tables do not describe {}", names.split(' ').next().unwrap_or_default())
}
