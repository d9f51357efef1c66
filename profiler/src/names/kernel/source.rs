//! Where the symbols of the kernel and its modules come from: the kernel is asked, or its list is read.

use std::cell::LazyCell;
use std::fs::{self, File};
use std::io::BufReader;
use std::sync::Arc;

use super::kallsyms::Kallsyms;
use super::{CORE, PADDING};
use crate::host::kernel_symbols;
use crate::kernel::SymbolLookup;
use crate::names::demangle::demangle;

pub struct Symbol {
    /// In brackets.
    pub owner: String,
    pub owner_start: u64,
    pub name: Arc<str>,
}

pub enum Source {
    Asked {
        lookup: Arc<SymbolLookup>,
        text_start: LazyCell<Option<u64>>,
    },
    Listed {
        /// Read when the first kernel frame appears.
        table: Option<Kallsyms>,
        /// The modules that were loaded then.
        loaded: Vec<(String, u64)>,
    },
}

impl Source {
    pub fn new(lookup: Option<Arc<SymbolLookup>>) -> Self {
        match lookup {
            Some(lookup) => {
                Self::Asked { lookup, text_start: LazyCell::new(kernel_symbols::text_start) }
            }
            None => Self::Listed { table: None, loaded: Vec::new() },
        }
    }

    /// Where the kernel's code starts, and each address's symbol. `None` if the kernel hides its addresses.
    pub fn find(&mut self, addresses: &[u64]) -> Option<(u64, Vec<Option<Symbol>>)> {
        match self {
            Self::Asked { lookup, text_start } => {
                let (text_start, loaded) = ((**text_start)?, LazyCell::new(loaded_modules));
                let ask = |&address: &u64| {
                    let (name, module) = lookup.find(address).filter(|it| !is_of_bpf(&it.0))?;
                    let (owner, owner_start) = match module {
                        Some(module) => loaded.iter().find(|it| it.0 == module)?.clone(),
                        None => (CORE.into(), text_start),
                    };
                    let name = demangle(name.strip_prefix(PADDING).unwrap_or(&name).as_bytes());
                    Some(Symbol { owner, owner_start, name })
                };
                Some((text_start, addresses.iter().map(ask).collect()))
            }
            Self::Listed { table, loaded } => {
                table.take_if(|table| {
                    !addresses.iter().all(|&address| table.is_core(address) || table.is_hidden())
                        && *loaded != loaded_modules()
                });
                let table = table.get_or_insert_with(|| {
                    *loaded = loaded_modules();
                    let list = File::open(kernel_symbols::PATH);
                    let list = list.map(|it| BufReader::with_capacity(1 << 16, it));
                    list.and_then(Kallsyms::parse).unwrap_or_default()
                });
                let find = |&address: &u64| {
                    let (owner, name) = table.find(address)?;
                    let (owner_start, name) = (owner.start, demangle(name));
                    Some(Symbol { owner: owner.name.clone(), owner_start, name })
                };
                let symbols = addresses.iter().map(find).collect();
                (!table.is_hidden()).then(|| (table.text_start(), symbols))
            }
        }
    }
}

/// The kernel names the code that it generates for BPF as if that were its own, but with a number.
fn is_of_bpf(name: &str) -> bool {
    let number = ["bpf_prog_", "bpf_trampoline_"].iter().find_map(|it| name.strip_prefix(it));
    let number = number.and_then(|rest| rest.split('_').next()).unwrap_or_default();
    number.bytes().all(|it| it.is_ascii_hexdigit())
        && number.contains(|it: char| it.is_ascii_digit())
}

/// Each module's name, in brackets, and its address. A kernel without modules has no such file.
fn loaded_modules() -> Vec<(String, u64)> {
    let list = fs::read_to_string("/proc/modules").unwrap_or_default();
    let name_and_address = |line: &str| {
        let mut fields = line.split(' ');
        let (name, address) = (fields.next()?, fields.nth(4)?.strip_prefix("0x")?);
        Some((format!("[{name}]"), u64::from_str_radix(address, 16).ok()?))
    };
    list.lines().filter_map(name_and_address).collect()
}

#[cfg(test)]
mod tests {
    use super::is_of_bpf;

    #[test]
    fn generated_code_is_told_from_the_functions_that_handle_it() {
        let generated = ["bpf_prog_6deef7357e7b4530_on_timer", "bpf_trampoline_6442452381"];
        let written = ["bpf_prog_add", "bpf_prog_load", "bpf_trampoline_update", "read"];
        assert_eq!((generated.map(is_of_bpf), written.map(is_of_bpf)), ([true; 2], [false; 4]));
    }
}
