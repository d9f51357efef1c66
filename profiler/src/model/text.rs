use std::fmt::Write as _;

/// Names are bytes. Those that are not UTF-8 become `\xNN`, so that two names stay two.
pub fn text_of(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn keeps_text_and_escapes_the_rest() {
        assert_eq!(super::text_of(b"caf\xc3\xa9 \xff\xfe!"), "café \\xff\\xfe!");
    }
}
