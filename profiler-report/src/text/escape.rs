//! Names come from the programs that were profiled, and must not steer the reader's terminal.

use std::borrow::Cow;
use std::fmt::Write as _;

/// Spells out control characters, and those that reorder text, as `\x1b` or `\u{202e}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let _ = match character {
            _ if !is_unsafe(character) => safe.write_char(character),
            '\0'..='\x7f' => write!(safe, "\\x{:02x}", character as u32),
            _ => write!(safe, "{}", character.escape_unicode()),
        };
    }
    safe.into()
}

fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
