//! A mistake in the file, shown at its line.

use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

#[derive(Debug)]
pub(super) struct Mistake {
    span: Range<usize>,
    message: String,
    help: Option<String>,
}

impl Mistake {
    pub fn new(span: Range<usize>, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { span, message: message.into(), help: Some(help.into()) }
    }

    pub fn render(&self, text: &str, path: &Path) -> String {
        let path = path.display().to_string();
        let span =
            text.floor_char_boundary(self.span.start)..text.floor_char_boundary(self.span.end);
        let title = format!("{path}, line {}: {}", line_of(text, span.start), self.message);
        let shown = hide_passwords(text);
        let snippet = Snippet::source(&shown).annotation(AnnotationKind::Primary.span(span));
        let report = Level::ERROR.no_name().primary_title(title).element(snippet);
        let help = self.help.as_deref().map(|help| Level::HELP.message(help));
        Renderer::plain().render(&[report.elements(help)])
    }
}

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Self {
        let (message, help) = match error.message().split_once(", expected ") {
            Some((unknown, known)) if unknown.starts_with("unknown ") => {
                let message = unknown.replace("field", "key").replace("variant", "value");
                (message, Some(suggestion(unknown, known)))
            }
            _ if error.message().contains("escape") => {
                let help = "write backslashes inside single quotes: 'a\\.b'";
                (error.message().to_owned(), Some(help.to_owned()))
            }
            // The values' own messages end with their advice.
            _ => match error.message().rsplit_once("; ") {
                Some((message, help)) => (message.to_owned(), Some(help.to_owned())),
                None => (error.message().replace("missing field", "missing key"), None),
            },
        };
        Self { span: error.span().unwrap_or(0..0), message, help }
    }
}

/// Both texts have their names between backticks, as serde writes them.
fn suggestion(unknown: &str, known: &str) -> String {
    let written = unknown.split('`').nth(1).unwrap_or_default().to_lowercase();
    let names = known.split('`').skip(1).step_by(2);
    let scored = names.map(|name| (strsim::jaro_winkler(&written, name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.82 => format!("did you mean `{name}`?"),
        _ => format!("expected {known}"),
    }
}

/// Messages reach the log, and a line may hold a secret. Offsets stay as they are.
fn hide_passwords(text: &str) -> String {
    let in_url = r"://([^/\s]+)@";
    let in_value =
        r#"(?i:token|password|secret|authorization|key)["']?[ \t]*=[ \t]*["']?([^"'\n]+)"#;
    let secrets = regex::Regex::new(&format!("{in_url}|{in_value}")).expect("a valid expression");
    let mut shown = text.to_owned();
    for secret in secrets.captures_iter(text).filter_map(|it| it.get(1).or(it.get(2))) {
        shown.replace_range(secret.range(), &"*".repeat(secret.len()));
    }
    shown
}

pub(super) fn line_of(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}
