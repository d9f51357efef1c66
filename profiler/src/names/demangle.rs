//! From a linker's name to the one in the source.

use std::fmt::{self, Write};
use std::sync::Arc;

use crate::model::text_of;

/// A short mangled name can expand to gigabytes.
const LONGEST: usize = 4096;

/// What compilers append to the pieces and copies of a function. They differ from build to build.
const CLONE_SUFFIXES: [&str; 9] = [
    "cold",
    "constprop",
    "isra",
    "part",
    "lto_priv",
    "llvm",
    "localalias",
    "__uniq",
    "specialized",
];

pub fn demangle(symbol: &[u8]) -> Arc<str> {
    let symbol = text_of(symbol);
    // `memcpy@@GLIBC_2.14`
    let symbol =
        symbol.split_once("@@").or_else(|| symbol.split_once("@GLIBC")).map_or(&*symbol, |it| it.0);
    let symbol = without_clone_suffix(symbol);
    let mut name = Bounded(String::new());
    let written = if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        write!(name, "{rust:#}")
    } else if let Some(cpp) =
        symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten()
    {
        let options = cpp_demangle::DemangleOptions::new().no_return_type().no_params();
        cpp.structured_demangle(&mut name, &options)
    } else {
        return symbol.into();
    };
    if written.is_ok() { name.0.into() } else { symbol.into() }
}

fn without_clone_suffix(symbol: &str) -> &str {
    let mut rest = symbol;
    let mut plain = symbol;
    while let Some((before, last)) = rest.rsplit_once('.') {
        // Go's `main.part` is a whole name. A compiler numbers every suffix but `cold`.
        let numbered = rest.len() < plain.len();
        if CLONE_SUFFIXES.contains(&last) && (numbered || (last == "cold" && before != "main")) {
            plain = before;
        } else if last.is_empty() || !last.bytes().all(|byte| byte.is_ascii_digit()) {
            break;
        }
        rest = before;
    }
    if plain.is_empty() { symbol } else { plain }
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > LONGEST {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn gives_the_names_in_the_source() {
        for (symbol, name) in [
            ("_ZN4shop4Cart5totalEi", "shop::Cart::total"),
            ("_ZN4shop4Cart5totalEi.isra.0.cold", "shop::Cart::total"),
            ("_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.77", "core::ptr::drop_in_place"),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("ServerLoop.isra.0", "ServerLoop"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("main.part", "main.part"),
            ("main.run.func1.2", "main.run.func1.2"),
            ("i", "i"),
            ("_Znonsense", "_Znonsense"),
        ] {
            assert_eq!(&*super::demangle(symbol.as_bytes()), name);
        }
    }
}
