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

/// The advice for a value of the wrong shape, by what TOML or serde found and expected.
const SHAPES: [(&str, &str); 8] = [
    ("map, expected a sequence", "there can be several, so write two brackets, as in [[type]]"),
    ("expected a sequence", r#"write a list, as in ["a", "b"]"#),
    ("expected a boolean", "write true or false, with no quotes"),
    ("expected struct Periodic", r#"write `periodic = { every = "5m", duration = "30s" }`"#),
    ("KubernetesTable", "write `[kubernetes]`, on a line of its own"),
    ("Conditions", r#"write a table, as in `match = { comm = "nginx" }`"#),
    ("must be quoted", r#"write it as in "10s""#),
    ("escape", r"write backslashes inside single quotes: 'a\.b'"),
];

impl Mistake {
    /// `top_keys` are those of the file's top level.
    pub fn of_toml(error: &toml::de::Error, text: &str, top_keys: &[&str]) -> Self {
        let (span, said) = (error.span().unwrap_or(0..0), error.message());
        let marked = text.get(span.clone()).unwrap_or_default();
        if let Some((unknown, known)) = said.split_once(", expected ")
            && unknown.starts_with("unknown ")
        {
            let is_misplaced = unknown.starts_with("unknown field") && top_keys.contains(&marked);
            let help = match is_misplaced {
                true => "this is a top-level key: move it above the first [table]".to_owned(),
                false => suggestion(unknown, known),
            };
            let message = unknown.replacen("unknown field", "unknown key", 1);
            return Self::new(span, message.replacen("unknown variant", "unknown value", 1), help);
        }
        // The values' own messages end with their advice.
        if let Some((message, help)) = said.rsplit_once("; ") {
            return Self::new(span, message, help);
        }
        let pasted = marked.chars().find(|it| matches!(it, '\u{a0}' | '‘' | '’' | '“' | '”'));
        let help = match pasted {
            Some('\u{a0}') => Some("this holds a no-break space: type a plain one"),
            Some(_) => Some(r#"these quotes are curly: type " or '"#),
            None => SHAPES.iter().find(|(part, _)| said.contains(part)).map(|(_, help)| *help),
        };
        let message = said.replace("missing field", "missing key");
        Self { span, message, help: help.map(str::to_owned) }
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
