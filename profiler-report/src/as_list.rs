//! For `#[serde(with)]`: a collection as a list, since JSON's objects have only text for keys.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<'a, C, S: Serializer>(collection: &'a C, out: S) -> Result<S::Ok, S::Error>
where
    &'a C: IntoIterator<Item: Serialize>,
{
    out.collect_seq(collection)
}

pub fn deserialize<'de, C, D: Deserializer<'de>>(input: D) -> Result<C, D::Error>
where
    C: IntoIterator<Item: Deserialize<'de>> + FromIterator<<C as IntoIterator>::Item>,
{
    Ok(Vec::<C::Item>::deserialize(input)?.into_iter().collect())
}
