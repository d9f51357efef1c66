//! Values that are checked as they are read, so that a mistake has its place in the file.
//! A message is the fault, a semicolon, and the advice.

use std::fmt;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer};

/// The longest name of a type, a thread type or a phase.
pub const MAX_NAME_BYTES: usize = 64;
const MAX_FREQUENCY: u32 = 10_000;
const MAX_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);

/// Reads a string. A bare number is taken as its text, so that `parse` can ask for the unit.
pub(super) fn parsed<'de, D: Deserializer<'de>, T>(
    from: D,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    struct Text<F>(F);
    impl<T, F: FnOnce(&str) -> Result<T, String>> de::Visitor<'_> for Text<F> {
        type Value = T;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("a string")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            self.0(text).map_err(E::custom)
        }

        fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }

        fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
    }
    from.deserialize_any(Text(parse))
}

macro_rules! value {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident($inner:ty) = $parse:expr) => {
        $(#[$meta])*
        #[derive(Clone, Debug)]
        $visibility struct $name(pub(super) $inner);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                parsed(from, $parse).map(Self)
            }
        }
    };
}

value!(pub(super) struct Name(Arc<str>) = name);
value!(pub(super) struct FilePath(PathBuf) = file_path);
value!(pub(super) struct Frequency(u32) = frequency);
value!(pub(super) struct Span(Duration) = duration);
value!(pub(super) struct Size(u64) = parse_size);
value!(pub(super) struct Percent(f64) = percent);
value!(pub(super) struct Fraction(f64) = fraction);
value!(pub struct Regex(regex::Regex) = regex);
value! {
    /// `*` matches any text, slashes included.
    pub struct Glob(globset::GlobMatcher) = glob
}

impl Glob {
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }
}

impl Deref for Regex {
    type Target = regex::Regex;

    fn deref(&self) -> &regex::Regex {
        &self.0
    }
}

fn name(text: &str) -> Result<Arc<str>, String> {
    if text.is_empty() || text.len() > MAX_NAME_BYTES || text.contains(char::is_control) {
        return Err(format!("this cannot be a name; use 1 to {MAX_NAME_BYTES} printable bytes"));
    }
    if text.trim() != text {
        return Err("the name starts or ends with a space; remove the space".to_owned());
    }
    Ok(text.into())
}

fn file_path(text: &str) -> Result<PathBuf, String> {
    match text.chars().next() {
        None => Err("this path is empty; remove the line, or give a path".to_owned()),
        Some('~' | '$') => Err("`~` and variables are not expanded; write the whole path".into()),
        Some(_) => Ok(text.into()),
    }
}

fn frequency(text: &str) -> Result<u32, String> {
    text.parse().ok().filter(|hertz| (1..=MAX_FREQUENCY).contains(hertz)).ok_or_else(|| {
        format!("this is not a frequency; use a whole number from 1 to {MAX_FREQUENCY}, such as 99")
    })
}

fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(span) if !span.is_zero() && span <= MAX_DURATION => Ok(span),
        Ok(_) => Err("this duration is out of range; use more than 0 and at most a year".into()),
        Err(_) => {
            Err(r#"this is not a duration; give a unit, as in "200ms", "10s" or "5m""#.into())
        }
    }
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit: Option<u64> = match unit.trim().to_lowercase().as_str() {
        "b" => Some(1),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "k" | "kib" => Some(1 << 10),
        "m" | "mib" => Some(1 << 20),
        "g" | "gib" => Some(1 << 30),
        _ => None,
    };
    match (number.trim().parse::<f64>(), unit) {
        (Ok(number), Some(unit)) if number * unit as f64 >= 1.0 => {
            Ok((number * unit as f64) as u64)
        }
        _ => Err(r#"this is not a size; give a unit, as in "256MiB" or "1GB""#.to_owned()),
    }
}

pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let number = number.filter(|number| number.is_finite() && *number > 0.0);
    let advice = r#"this is not a percentage above 0; write it as in "2%" or "0.5%""#;
    number.map(|number| number / 100.0).ok_or_else(|| advice.to_owned())
}

fn fraction(text: &str) -> Result<f64, String> {
    let share = text.parse().ok().or_else(|| percent(text).ok());
    let advice = "this is not a fraction; use more than 0 and at most 1, such as 0.1";
    share.filter(|share| *share > 0.0 && *share <= 1.0).ok_or_else(|| advice.to_owned())
}

fn regex(text: &str) -> Result<regex::Regex, String> {
    regex::Regex::new(text).map_err(|error| {
        let error = error.to_string();
        let fault = error.rsplit("error: ").next().unwrap_or_default();
        format!("bad regular expression: {fault}; a literal ( [ {{ . * + or ? needs a \\ before it")
    })
}

pub(super) fn glob(text: &str) -> Result<globset::GlobMatcher, String> {
    globset::Glob::new(text).map(|glob| glob.compile_matcher()).map_err(|error| {
        format!("bad glob: {}; globs have *, ?, [abc] and {{a,b}}, and \\ escapes", error.kind())
    })
}
