//! The names of JavaScript's anonymous functions, which are told apart by their place.

/// `file` is without its folder. The place is a line and a column, counted from 1.
pub fn name(file: &str, (line, column): (u32, u32)) -> String {
    format!("(anonymous {file}:{line}:{column})")
}

pub fn place_in(name: &str) -> Option<(u32, u32)> {
    let mut parts = name.strip_prefix("(anonymous ")?.strip_suffix(')')?.rsplit(':');
    let (column, line) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    Some((line, column))
}
