//! The kernel's functions, from `/proc/kallsyms`.

use std::io::{self, BufRead};

use crate::host::kernel_symbols::KernelSymbol;

/// The list gives no sizes. A module's last function is taken to end within this many bytes.
const LAST_FUNCTION: u64 = 4096;

#[derive(Default)]
pub struct Kallsyms {
    /// In order of address.
    symbols: Vec<Symbol>,
    /// Each ends with a newline.
    names: Vec<u8>,
    /// The first is the kernel itself.
    owners: Vec<Owner>,
    text_end: u64,
}

#[derive(Clone, Copy)]
struct Symbol {
    address: u64,
    name: u32,
    owner: u16,
    is_function: bool,
}

pub struct Owner {
    /// In brackets.
    pub name: String,
    pub start: u64,
}

impl Kallsyms {
    pub fn parse(mut input: impl BufRead) -> io::Result<Self> {
        let core = Owner { name: super::CORE.into(), start: u64::MAX };
        let mut table = Self { owners: vec![core], ..Self::default() };
        let mut line = String::new();
        while input.read_line(&mut line)? > 0 {
            table.add(&line);
            line.clear();
        }
        // Stable, since the list has the best of several aliases first.
        table.symbols.sort_by_key(|symbol| (symbol.address, !symbol.is_function));
        table.symbols.dedup_by_key(|symbol| symbol.address);
        table.symbols.shrink_to_fit();
        table.names.shrink_to_fit();
        Ok(table)
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let symbol = KernelSymbol::parse(line)?;
        let KernelSymbol { address, name, owner, .. } = symbol;
        // On arm64 it counts as data.
        let is_code = symbol.is_code() || name == "_etext";
        // Padding before a function, the kernel's own data, and programs that may be gone by now.
        if name.starts_with(super::PADDING)
            || (!is_code && owner.is_none())
            || owner == Some("[bpf]")
        {
            return None;
        }
        let owner = owner.map_or(0, |name| {
            self.owners.iter().rposition(|owner| owner.name == name).unwrap_or_else(|| {
                self.owners.push(Owner { name: name.into(), start: u64::MAX });
                self.owners.len() - 1
            })
        });
        if name == "_etext" {
            self.text_end = address;
        }
        if is_code {
            self.owners[owner].start = self.owners[owner].start.min(address);
        }
        let is_border = matches!(name, "_text" | "_stext" | "_etext" | "_sinittext" | "_einittext")
            || name.ends_with("_text_start")
            || name.ends_with("_text_end");
        let is_function = is_code && !is_border;
        let (name_at, owner) = (self.names.len() as u32, owner as u16);
        self.symbols.push(Symbol { address, name: name_at, owner, is_function });
        if is_function {
            self.names.extend(name.bytes().chain([b'\n']));
        }
        Some(())
    }

    /// `kptr_restrict` shows every address as zero.
    pub fn is_hidden(&self) -> bool {
        self.symbols.is_empty()
    }

    pub fn text_start(&self) -> u64 {
        self.owners[0].start
    }

    pub fn is_core(&self, address: u64) -> bool {
        !self.is_hidden() && (self.text_start()..self.text_end).contains(&address)
    }

    pub fn find(&self, address: u64) -> Option<(&Owner, &[u8])> {
        let after = self.symbols.partition_point(|symbol| symbol.address <= address);
        let symbol = self.symbols[..after].last().filter(|symbol| symbol.is_function)?;
        let holds = if symbol.owner == 0 {
            self.is_core(address)
        } else {
            let next = self.symbols.get(after).filter(|next| next.owner == symbol.owner);
            next.is_some_and(|next| next.is_function) || address - symbol.address < LAST_FUNCTION
        };
        let name = self.names[symbol.name as usize..].split(|&byte| byte == b'\n').next()?;
        holds.then_some((&self.owners[usize::from(symbol.owner)], name))
    }
}

#[cfg(test)]
mod tests {
    use super::Kallsyms;

    #[test]
    fn names_the_kernel_and_modules_and_nothing_between_them() {
        let list = "ffffffff81000000 T _stext\nffffffff81000000 T startup\n\
            ffffffff810000f0 T __pfx_read\nffffffff81000100 T read\nffffffff81000200 T _etext\n\
            ffffffffc0001100 t loop_b\t[loop]\nffffffffc0001000 t loop_a\t[loop]\n\
            ffffffffc0009000 d loop_data\t[loop]\nffffffffc0020000 t bpf_prog_0_old\t[bpf]\n";
        let table = Kallsyms::parse(list.as_bytes()).unwrap();
        let find = |address| table.find(address).map(|(owner, name)| (&*owner.name, name));
        assert_eq!(find(0xffffffff81000001), Some(("[kernel]", &b"startup"[..])));
        assert_eq!(find(0xffffffff810001ff), Some(("[kernel]", &b"read"[..])));
        assert_eq!(find(0xffffffffc0001010), Some(("[loop]", &b"loop_a"[..])));
        assert_eq!(find(0xffffffffc0001110), Some(("[loop]", &b"loop_b"[..])));
        for address in [0xffffffff81000200, 0xffffffffc0005000, 0xffffffffc0020010, 1] {
            assert_eq!(find(address), None);
        }
    }

    #[test]
    fn the_end_of_the_code_may_count_as_data() {
        let list =
            "ffff800080010000 T read\nffff800080010200 D _etext\nffff800080010300 D jiffies\n";
        let table = Kallsyms::parse(list.as_bytes()).unwrap();
        assert!(
            table.find(0xffff800080010100).is_some() && table.find(0xffff800080010300).is_none()
        );
    }

    #[test]
    fn zeros_mean_hidden() {
        assert!(Kallsyms::parse(&b"0000000000000000 T read\n"[..]).unwrap().is_hidden());
    }
}
