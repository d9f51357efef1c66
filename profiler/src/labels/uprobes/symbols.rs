//! Finds where a function is entered. A probe anywhere else could break the program.

use std::fs::File;
use std::io;

use object::LittleEndian as Le;
use object::elf::{self, Sym64};

use crate::host::files::elf::{Elf, records};
use crate::kernel::until_nul;
use crate::names::{demangle, first_spelling};

const MOST_TABLE_BYTES: u64 = 128 << 20;
const LONGEST_SYMBOL: usize = 4096;
/// Overloads and specialized copies of one function.
pub const MOST_ENTRIES: usize = 16;

/// For each function, the file offsets of its entries; one more than [`MOST_ENTRIES`] at most.
pub fn entries(file: &File, functions: &[&str]) -> io::Result<Vec<Vec<u64>>> {
    let elf = Elf::parse(file)?;
    let mut found = vec![Vec::new(); functions.len()];
    let table = |kind| elf.sections().find(|section| section.kind == kind);
    let Some(table) = table(elf::SHT_SYMTAB).or_else(|| table(elf::SHT_DYNSYM)) else {
        return Ok(found);
    };
    let Some(strings) = elf.section_at(table.link) else { return Ok(found) };
    let (table, strings) =
        (elf.read(&table, MOST_TABLE_BYTES)?, elf.read(&strings, MOST_TABLE_BYTES)?);
    let entry_of = |symbol: &Sym64<Le>| {
        let section = elf.section_at(symbol.st_shndx.get(Le).into())?;
        let address = symbol.st_value.get(Le);
        let is_code = section.flags & u64::from(elf::SHF_EXECINSTR) != 0
            && address.checked_sub(section.address)? < section.size;
        elf.offset_of(address).filter(|_| is_code)
    };
    let symbols = records::<Sym64<Le>>(&table).iter();
    for symbol in symbols.filter(|symbol| symbol.st_type() == elf::STT_FUNC) {
        let name = strings.get(symbol.st_name.get(Le) as usize..).unwrap_or_default();
        let name = &name[..name.len().min(LONGEST_SYMBOL)];
        for (function, entries) in functions.iter().zip(&mut found) {
            if entries.len() <= MOST_ENTRIES
                && is_entry_of(name, function)
                && let Some(entry) = entry_of(symbol).filter(|entry| !entries.contains(entry))
            {
                entries.push(entry);
            }
        }
    }
    Ok(found)
}

/// `symbol` ends at its first NUL. `function` is the linker's name, or the one that reports show.
fn is_entry_of(symbol: &[u8], function: &str) -> bool {
    let is_mangled = symbol.starts_with(b"_Z") || symbol.starts_with(b"_R");
    if !is_mangled && !symbol.starts_with(function.as_bytes()) {
        return false;
    }
    let Ok(symbol) = str::from_utf8(until_nul(symbol)) else { return false };
    let last_segment = function.rsplit("::").next().unwrap_or(function);
    let is_spelt = |name: &str| unspaced(name).eq(unspaced(function));
    let is_named = || {
        symbol == function
            || (symbol.contains(last_segment)
                && (is_spelt(&demangle(symbol.as_bytes()))
                    || first_spelling(symbol).is_some_and(|it| is_spelt(&it))))
    };
    // A cold part is jumped to from the middle of the function, if at all.
    !symbol.split('.').skip(1).any(|suffix| suffix == "cold") && is_named()
}

/// Demanglers differ in where they put spaces.
fn unspaced(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|character| *character != ' ')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_finds_renamed_copies_but_no_cold_part_or_other_function() {
        let finds = |symbol: &str| is_entry_of(symbol.as_bytes(), "serve");
        for symbol in ["serve\0next", "serve.isra.0", "serve.constprop.1.isra.0", "_Z5servei"] {
            assert!(finds(symbol), "{symbol}");
        }
        for symbol in ["serve.cold", "serve.isra.0.cold", "serve.cold.3", "_Z5servei.cold"] {
            assert!(!finds(symbol), "{symbol}");
        }
        for symbol in ["server", "observe", "serve.Run", "serve.resolver", "_ZN3app5serveEv"] {
            assert!(!finds(symbol), "{symbol}");
        }
        assert!(is_entry_of(b"_ZN3app5serveEv", "app::serve"));
        assert!(is_entry_of(b"_ZN3BoxIFviEE3runEv", "Box<void(int)>::run"));
        assert!(is_entry_of(b"_ZN3app5serveEv", "_ZN3app5serveEv"));
    }

    #[test]
    fn a_rule_with_the_first_releases_spelling_still_finds_its_function() {
        for name in ["Box<int, >::run", "Box<int>::run"] {
            assert!(is_entry_of(b"_ZN3BoxIiJEE3runEv", name), "{name}");
        }
    }
}
