//! What sums are kept apart by (labels), and what they are found by (tags).
//!
//! Both reach a store as hashes, so no name or filter is ever part of an SQL statement.

use std::borrow::Cow;
use std::str::FromStr;

use anyhow::{Context as _, Result};
use prost::encoding::{decode_varint, encode_varint};
use sha2::{Digest as _, Sha256};

use super::symbols::Id;

/// One kind of label. A label is a list of names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    /// The trigger, and the number of the profile's kind.
    Source,
    Host,
    /// The type. In a query by ids, the PID follows.
    Type,
    /// Its name, its type, and any name that its runtime has for it. In a query by ids, its id follows.
    Thread,
    /// All that were reached, in order.
    Phase,
    ParentPhase,
    /// [`UNKNOWN`] or an empty name, and then the activities.
    Activity,
    /// Keys and values in turn.
    Attribute,
    /// The waker and the class.
    Wait,
}

pub const UNKNOWN: &str = "unknown";

impl Dimension {
    pub const ALL: [Self; 9] = [
        Self::Source,
        Self::Host,
        Self::Type,
        Self::Thread,
        Self::Phase,
        Self::ParentPhase,
        Self::Activity,
        Self::Attribute,
        Self::Wait,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "trigger",
            Self::Host => "host",
            Self::Type => "type",
            Self::Thread => "thread",
            Self::Phase => "phase",
            Self::ParentPhase => "parent-phase",
            Self::Activity => "activity",
            Self::Attribute => "attribute",
            Self::Wait => "wait",
        }
    }

    /// What filters can find a label of this dimension by.
    pub fn facets<'a>(self, names: &[&'a str]) -> Vec<(Facet, Cow<'a, str>)> {
        let some = |facet, skip, take| {
            names.iter().skip(skip).take(take).map(move |&name| (facet, Cow::from(name)))
        };
        let (all, last) = (names.len(), names.len().saturating_sub(1));
        let pair = |pair: &[&str; 2]| (Facet::Attribute, pair.join("=").into());
        match self {
            Self::Source => some(Facet::Trigger, 0, 1).collect(),
            Self::Host => some(Facet::Host, 0, 1).collect(),
            Self::Type => some(Facet::Type, 0, 1).collect(),
            Self::Thread => {
                let has_runtime_name = names.get(2).is_some_and(|name| !name.is_empty());
                some(Facet::Thread, 0, 2 + usize::from(has_runtime_name)).collect()
            }
            Self::Phase => some(Facet::CurrentPhase, last, 1)
                .chain(some(Facet::ReachedPhase, 0, all))
                .collect(),
            Self::ParentPhase => some(Facet::CurrentParentPhase, last, 1)
                .chain(some(Facet::ReachedParentPhase, 0, all))
                .collect(),
            Self::Activity => some(Facet::Activity, 1, all).collect(),
            Self::Attribute => names.as_chunks().0.iter().map(pair).collect(),
            Self::Wait => vec![],
        }
    }
}

impl FromStr for Dimension {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|it| it.name() == name).ok_or_else(|| {
            format!(
                "cannot keep `{name}`: choose from stack, {}",
                Self::ALL.map(Self::name).join(", ")
            )
        })
    }
}

/// The id of one label of each [`Dimension`], or [`ABSENT`].
pub type Labels = [Id; Dimension::ALL.len()];
pub const ABSENT: Id = 0;

pub fn encode(names: &[&str]) -> Vec<u8> {
    let mut body = Vec::new();
    for name in names {
        encode_varint(name.len() as u64, &mut body);
        body.extend_from_slice(name.as_bytes());
    }
    body
}

pub fn decode(mut body: &[u8]) -> Result<Vec<&str>> {
    let mut names = Vec::new();
    while !body.is_empty() {
        let length = decode_varint(&mut body)? as usize;
        let name = body.split_off(..length).context("a label in the store is damaged")?;
        names.push(str::from_utf8(name)?);
    }
    Ok(names)
}

/// The hash of a [`Facet`] and a name.
pub type Tag = u64;

/// What a filter can ask about. The numbers are part of the stored format.
#[derive(Clone, Copy, Debug)]
pub enum Facet {
    Trigger = 1,
    Host = 2,
    Type = 3,
    Thread = 4,
    CurrentPhase = 5,
    ReachedPhase = 6,
    CurrentParentPhase = 7,
    ReachedParentPhase = 8,
    Activity = 9,
    Attribute = 10,
    Trace = 11,
    Value = 12,
    Label = 13,
    Interval = 14,
}

impl Facet {
    /// `None` for those of the [index](super::index).
    pub fn dimension(self) -> Option<Dimension> {
        Some(match self {
            Self::Trigger => Dimension::Source,
            Self::Host => Dimension::Host,
            Self::Type => Dimension::Type,
            Self::Thread => Dimension::Thread,
            Self::CurrentPhase | Self::ReachedPhase => Dimension::Phase,
            Self::CurrentParentPhase | Self::ReachedParentPhase => Dimension::ParentPhase,
            Self::Activity => Dimension::Activity,
            Self::Attribute => Dimension::Attribute,
            Self::Trace | Self::Value | Self::Label | Self::Interval => return None,
        })
    }

    pub fn tag(self, name: &str) -> Tag {
        finish(Sha256::new_with_prefix([self as u8]).chain_update(name))
    }

    /// The tags of `a`, `a/` and `a/b`, since a filter also selects what lies under its name.
    pub fn tags(self, name: &str) -> impl Iterator<Item = Tag> {
        let mut hash = Sha256::new_with_prefix([self as u8]);
        let pieces = name.split('/').flat_map(|segment| ["/", segment]).skip(1);
        pieces.map(move |piece| {
            hash.update(piece);
            finish(hash.clone())
        })
    }
}

fn finish(hash: Sha256) -> Tag {
    let digest: [u8; 32] = hash.finalize().into();
    Tag::from_le_bytes(digest.as_chunks().0[0])
}

/// Stores sort by this, so that a query for one type reads no other's rows. It comes from the
/// type's first segment, which a type and any filter that selects it have in common.
pub type Family = u64;

/// The family of the rows that hold batches' books instead of samples.
pub const BOOKS: Family = 0;

pub fn family_of(process_type: &str) -> Family {
    Facet::Type.tags(process_type).next().unwrap_or_default().max(BOOKS + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_the_tags_of_its_whole_segments() {
        let tags: Vec<_> = Facet::CurrentPhase.tags("startup/config").collect();
        assert_eq!(
            tags,
            ["startup", "startup/", "startup/config"].map(|it| Facet::CurrentPhase.tag(it))
        );
        assert!(!tags.contains(&Facet::CurrentPhase.tag("start")));
        assert!(!tags.contains(&Facet::ReachedPhase.tag("startup")));
        assert_eq!(family_of("pg/backend"), family_of("pg"));
    }
}
