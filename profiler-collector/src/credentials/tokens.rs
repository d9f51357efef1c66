//! One token a line. It may stand in quotes, and `#` begins a comment unless it is inside a word.

use std::path::Path;

use anyhow::{Result, anyhow, bail};

use super::{lines, read_text};

const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

/// It has no `Debug`, so that it cannot reach a log.
pub struct Token {
    pub line: usize,
    pub secret: String,
    /// The whole line, with its quotes and its comment.
    pub as_written: String,
}

pub fn read_all(path: &Path) -> Result<Vec<Token>> {
    let text = read_text(path, "token file")?;
    parse(lines(&text).filter(|(_, line)| !is_comment(line)), &path.display().to_string())
}

/// For a sender, which presents one token.
pub fn read_one(path: &Path) -> Result<Token> {
    parse_one(&read_text(path, "token file")?, &path.display().to_string())
}

/// A password may hold anything, so one line that cannot be read as a token is taken as it is.
pub fn read_password(path: &Path) -> Result<Token> {
    let text = read_text(path, "token file")?;
    parse_one(&text, &path.display().to_string()).or_else(|error| {
        let whole = text.trim();
        let is_damaged = |it: char| it.is_control() || it == char::REPLACEMENT_CHARACTER;
        if whole.is_empty() || whole.contains(is_damaged) {
            return Err(error);
        }
        Ok(Token { line: 1, secret: whole.into(), as_written: whole.into() })
    })
}

/// `source` names the text in messages.
pub fn parse_one(text: &str, source: &str) -> Result<Token> {
    // One word that is all of the text is a password, even if it begins with `#`.
    let is_one_word = text.split_whitespace().count() == 1;
    let lines = lines(text).filter(|(_, line)| is_one_word || !is_comment(line));
    let mut tokens = parse(lines, source)?.into_iter();
    match (tokens.next(), tokens.next()) {
        (Some(token), None) => Ok(token),
        (None, _) => bail!("{source} holds no token: it must hold the token alone, on one line"),
        (_, Some(Token { line, .. })) => {
            bail!("{source}, line {line}: this is a second token; keep one, on one line")
        }
    }
}

fn is_comment(line: &str) -> bool {
    line.starts_with('#')
}

fn parse<'a>(lines: impl Iterator<Item = (usize, &'a str)>, source: &str) -> Result<Vec<Token>> {
    let token = |(line, written): (usize, &str)| {
        let secret = secret_in(written).map_err(|why| anyhow!("{source}, line {line}: {why}"))?;
        Ok(Token { line, secret: secret.into(), as_written: written.into() })
    };
    lines.filter(|(_, line)| !line.is_empty()).map(token).collect()
}

fn secret_in(line: &str) -> Result<&str, &'static str> {
    let quoted = QUOTES.iter().find_map(|&(open, close)| Some((line.strip_prefix(open)?, close)));
    let secret = match quoted {
        Some((inside, close)) => {
            let (secret, after) = inside.split_once(close).ok_or("the quote is not closed")?;
            if !after.is_empty() && !after.trim_start().starts_with('#') {
                return Err("only a # comment may follow the closing quote");
            }
            secret
        }
        None => {
            let mut signs = line.match_indices('#').map(|(at, _)| &line[..at]);
            let secret = signs.find(|before| before.ends_with(char::is_whitespace));
            let secret = secret.unwrap_or(line).trim_end();
            if has_label(secret) {
                return Err("write the token alone, with no name or `Bearer` before it");
            }
            secret
        }
    };
    match secret {
        "" => Err("the token is empty"),
        _ if secret.contains(['\0', char::REPLACEMENT_CHARACTER]) => {
            Err("this is not UTF-8; save the file as UTF-8")
        }
        _ if secret.contains(char::is_control) => {
            Err("a token cannot hold a tab or another control character; begin a comment with #")
        }
        _ => Ok(secret),
    }
}

/// As when it was copied from a header, a shell script or a configuration.
fn has_label(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let name = text.split_once(['=', ':']).map_or("", |(name, _)| name.trim_end());
    text.starts_with("bearer ") || name.ends_with("token") || name == "authorization"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(text: &str) -> Result<String, String> {
        parse_one(text, "file").map(|token| token.secret).map_err(|error| error.to_string())
    }

    #[test]
    fn quotes_comments_and_line_endings_are_not_part_of_a_token() {
        for text in [
            "s3cret",
            " s3cret\u{a0}\r\n\r\n",
            "# shop\rs3cret\r",
            "s3cret\t# shop",
            "s3cret #shop # and more",
            "\"s3cret\"",
            "'s3cret' # it's the shop's",
            "“s3cret”",
            "# joined\n\u{feff}s3cret\u{200b}",
        ] {
            assert_eq!(one(text).as_deref(), Ok("s3cret"), "{text:?}");
        }
    }

    #[test]
    fn a_password_keeps_its_signs() {
        for password in ["#a1", "a#1", "two words", "it's", "YWJj==", "id:key", "pässword"] {
            assert_eq!(one(password).as_deref(), Ok(password));
        }
        assert_eq!(one("'a #1'").as_deref(), Ok("a #1"));
    }

    #[test]
    fn a_mistake_has_its_line_and_not_the_secret() {
        for (line, advice) in [
            ("\"s3cret", "not closed"),
            ("\"s3cret\",", "closing quote"),
            ("Bearer s3cret", "token alone"),
            ("export PHASEPROF_TOKEN=s3cret", "token alone"),
            ("token: s3cret", "token alone"),
            ("s3cret\tshop", "a tab"),
            ("s3cret\u{fffd}", "UTF-8"),
            ("''", "empty"),
        ] {
            let message = one(&format!("# shop\n{line}\n")).unwrap_err();
            assert!(message.starts_with("file, line 2: ") && message.contains(advice), "{message}");
            assert!(!message.contains("s3cret"), "{message}");
        }
        assert!(one("a\n\nb").unwrap_err().contains("line 3: this is a second token"));
        assert!(one("# none yet\n").unwrap_err().contains("holds no token"));
    }
}
