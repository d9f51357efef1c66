//! The kernel's list of its symbols.

use std::fs::File;
use std::io::{BufRead as _, BufReader};

pub const PATH: &str = "/proc/kallsyms";

pub struct KernelSymbol<'a> {
    pub address: u64,
    /// A letter, as `nm` has them.
    pub kind: &'a str,
    pub name: &'a str,
    /// Its module, in brackets.
    pub owner: Option<&'a str>,
}

impl<'a> KernelSymbol<'a> {
    /// `None` where the kernel hides the address.
    pub fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.split_ascii_whitespace();
        let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|&it| it != 0)?;
        Some(Self { address, kind: fields.next()?, name: fields.next()?, owner: fields.next() })
    }

    pub fn is_code(&self) -> bool {
        matches!(self.kind, "t" | "T" | "w" | "W")
    }
}

/// Where the kernel's own code starts. `None` if it hides its addresses.
pub fn text_start() -> Option<u64> {
    let mut lines = BufReader::new(File::open(PATH).ok()?).lines().map_while(Result::ok);
    lines.find_map(|line| Some(KernelSymbol::parse(&line).filter(KernelSymbol::is_code)?.address))
}

/// Reads no further than it must. `None` if one is missing, or if the kernel hides its addresses.
pub fn addresses_of<const N: usize>(names: [&str; N]) -> Option<[u64; N]> {
    let mut lines = BufReader::new(File::open(PATH).ok()?).lines();
    let mut addresses = [0; N];
    while addresses.contains(&0) {
        let line = lines.next()?.ok()?;
        if let Some(symbol) = KernelSymbol::parse(&line).filter(|symbol| symbol.owner.is_none())
            && let Some(index) = names.iter().position(|wanted| *wanted == symbol.name)
        {
            addresses[index] = symbol.address;
        }
    }
    Some(addresses)
}
