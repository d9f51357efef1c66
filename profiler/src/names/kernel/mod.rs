//! Names in the kernel, its modules and BPF programs.
//!
//! Offsets count from the start of the code's owner, so a recording does not tell where the kernel is.

mod bpf;
mod kallsyms;
mod source;

use std::cell::LazyCell;
use std::fs;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::source::{Source, Symbol};
use super::{hex, module_at, only, reason};
use crate::host::files::elf::build_id_in;
use crate::kernel::SymbolLookup;
use crate::model::{Module, Naming};

pub const CORE: &str = "[kernel]";
/// Before a function's name, it marks the padding in front of that function.
const PADDING: &str = "__pfx_";

pub struct KernelNames {
    source: Source,
    /// By name and start, since another build of a module can be loaded in its place.
    modules: FxHashMap<(String, u64), Arc<Module>>,
}

impl KernelNames {
    pub fn new(lookup: Option<Arc<SymbolLookup>>) -> Self {
        Self { source: Source::new(lookup), modules: FxHashMap::default() }
    }

    pub fn name(&mut self, addresses: &[u64]) -> Vec<Naming> {
        let mut naming = |owner: &str, start, offset, lines| {
            let module = self.modules.entry((owner.into(), start));
            Naming { module: module.or_insert_with(|| module_of(owner)).clone(), offset, lines }
        };
        let Some((text_start, symbols)) = self.source.find(addresses) else {
            let hidden = |_| naming(CORE, 0, 0, Err(reason::KERNEL_ADDRESSES_HIDDEN));
            return addresses.iter().map(hidden).collect();
        };
        let programs = LazyCell::new(bpf::loaded_functions);
        let name = |(&address, symbol): (&u64, Option<Symbol>)| {
            let holds = |it: &&bpf::Function| address.wrapping_sub(it.start) < it.size;
            if symbol.as_ref().is_none_or(|it| it.owner != CORE)
                && let Some(function) = programs.iter().find(holds)
            {
                let lines = only(function.name.as_str().into());
                naming("[bpf]", 0, address - function.start, Ok(lines))
            } else if let Some(Symbol { owner, owner_start, name }) = symbol {
                naming(&owner, owner_start, address.wrapping_sub(owner_start), Ok(only(name)))
            } else {
                naming("[unknown]", 0, address.wrapping_sub(text_start), Err(reason::NO_SYMBOLS))
            }
        };
        addresses.iter().zip(symbols).map(name).collect()
    }
}

fn module_of(owner: &str) -> Arc<Module> {
    let notes = match owner {
        CORE => "/sys/kernel/notes".into(),
        _ => format!("/sys/module/{}/notes/.note.gnu.build-id", owner.trim_matches(['[', ']'])),
    };
    match fs::read(notes).ok().and_then(|notes| build_id_in(&notes)) {
        Some(id) => {
            Arc::new(Module { path: owner.into(), build_id: hex(&id), ..Module::default() })
        }
        None => module_at(owner),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::kernel_symbols::{self, KernelSymbol};
    use crate::kernel::{Options, Programs};

    #[test]
    fn the_kernels_answers_are_those_of_its_list() {
        let mut programs = Programs::load(&Options::SMALLEST).unwrap();
        let lookup = SymbolLookup::load(&mut programs).unwrap().expect("Linux 5.13 or later");
        let [start, end] = kernel_symbols::addresses_of(["_stext", "_etext"]).unwrap();
        let list = fs::read_to_string(kernel_symbols::PATH).unwrap();
        let functions = list.lines().filter_map(KernelSymbol::parse).filter(|it| {
            it.is_code() && (start..end).contains(&it.address) && !it.name.starts_with("__")
        });
        let mut addresses = vec![1];
        addresses.extend(functions.map(|it| it.address).step_by(7));

        let asked = KernelNames::new(Some(lookup.into())).name(&addresses);
        let listed = KernelNames::new(None).name(&addresses);
        assert_eq!(asked[0].lines, Err(reason::NO_SYMBOLS));
        assert!(asked.len() > 1000 && asked[1..].iter().all(|it| it.module.path == CORE));
        let differing: Vec<_> = asked.iter().zip(&listed).filter(|(a, b)| a != b).collect();
        assert_eq!(differing, []);
    }
}
