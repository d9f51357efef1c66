//! `attributes = { … }`.

use serde::de::{Deserialize, Deserializer, Error as _};
use toml::{Table, Value};

use crate::model::{Attributes, MAX_ATTRIBUTES, check_attribute};

pub(super) struct AttributeTable(pub Attributes);

impl<'de> Deserialize<'de> for AttributeTable {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let pairs = pairs(Value::deserialize(from)?, r#"attributes = { env = "prod" }"#);
        let pairs = pairs.map_err(D::Error::custom)?;
        if pairs.len() > MAX_ATTRIBUTES {
            let message = format!("there are too many attributes; give at most {MAX_ATTRIBUTES}");
            return Err(D::Error::custom(message));
        }
        let checked = pairs.iter().try_for_each(|(key, value)| check_attribute(key, value));
        checked.map(|()| Self(pairs.into())).map_err(D::Error::custom)
    }
}

/// A table of texts. TOML takes `service.version` for a table in a table, and here it is one key.
pub(super) fn pairs(written: Value, example: &str) -> Result<Vec<(String, String)>, String> {
    let Value::Table(table) = written else {
        return Err(format!("this is not a table; write it as in `{example}`"));
    };
    let mut pairs = Vec::new();
    flatten("", table, &mut pairs).map(|()| pairs)
}

fn flatten(prefix: &str, table: Table, pairs: &mut Vec<(String, String)>) -> Result<(), String> {
    for (key, value) in table {
        let key = format!("{prefix}{key}");
        match value {
            _ if pairs.iter().any(|(known, _)| *known == key) => {
                return Err(format!("{key:?} is given twice; remove one"));
            }
            Value::Table(inner) => flatten(&format!("{key}."), inner, pairs)?,
            Value::String(text) => pairs.push((key, text)),
            Value::Integer(number) => pairs.push((key, number.to_string())),
            Value::Boolean(truth) => pairs.push((key, truth.to_string())),
            // The version 1.10 would become 1.1.
            _ => return Err(format!("the value of {key:?} is not text; put it in quotes")),
        }
    }
    Ok(())
}
