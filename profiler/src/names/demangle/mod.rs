//! From a linker's name to the one in the source.

mod cpp;
#[cfg(test)]
mod tests;

use std::fmt::{self, Write};
use std::sync::Arc;

use crate::model::text_of;

/// Of a name as it is shown.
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
    let symbol = without_suffixes(&symbol);
    let name = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => {
            let mut name = Bounded(String::new());
            write!(name, "{rust:#}").ok().map(|()| name.0)
        }
        Err(_) => cpp::demangle(symbol, LONGEST),
    };
    name.as_deref().unwrap_or(&symbol[..symbol.floor_char_boundary(LONGEST)]).into()
}

/// A C++ name as release 0.1 spelt it, which rules can still have.
pub fn first_spelling(symbol: &str) -> Option<String> {
    let symbol = cpp_demangle::Symbol::new(without_suffixes(symbol)).ok()?;
    let options = cpp_demangle::DemangleOptions::new().no_return_type().no_params();
    let mut name = Bounded(String::new());
    symbol.structured_demangle(&mut name, &options).ok().map(|()| name.0)
}

fn without_suffixes(symbol: &str) -> &str {
    // `memcpy@@GLIBC_2.14`
    let symbol =
        symbol.split_once("@@").or_else(|| symbol.split_once("@GLIBC")).map_or(symbol, |it| it.0);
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
