//! How much memory a message would take once decoded, found without decoding it.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use crate::*;

/// No byte of protobuf becomes more than this many in memory: an empty message takes two bytes,
/// and a `Sample` with its `Change` is the largest.
pub const MAX_GROWTH: usize = size_of::<Sample>() + size_of::<Change>();

/// prost refuses deeper messages too.
const MAX_NESTING: u32 = 100;

/// The messages that hold others.
#[derive(Clone, Copy)]
enum Parent {
    Batch,
    Memory,
    Module,
    Frame,
    Stack,
    Process,
    Profile,
    Sample,
    Change,
    Request,
    CounterGroup,
}

enum Field {
    Parent(Parent, usize),
    /// A message of this size that holds no other.
    Leaf(usize),
    /// A string, or packed numbers of this size.
    Items(usize),
}

fn field(parent: Parent, number: u32) -> Field {
    match (parent, number) {
        (Parent::Batch, 9) => Field::Leaf(size_of::<String>()),
        (Parent::Batch, 10) => Field::Parent(Parent::Module, size_of::<Module>()),
        (Parent::Batch, 11) => Field::Parent(Parent::Frame, size_of::<Frame>()),
        (Parent::Batch, 12) => Field::Parent(Parent::Stack, size_of::<Stack>()),
        (Parent::Batch, 13) => Field::Parent(Parent::Process, size_of::<Process>()),
        (Parent::Batch, 14) | (Parent::Memory, 1) => {
            Field::Parent(Parent::Profile, size_of::<Profile>())
        }
        (Parent::Batch, 20) => Field::Parent(Parent::Memory, 0),
        (Parent::Batch, 16) | (Parent::Memory, 3) => Field::Leaf(size_of::<Loss>()),
        (Parent::Batch, 19) | (Parent::CounterGroup, 8) => {
            Field::Parent(Parent::CounterGroup, size_of::<CounterGroup>())
        }
        (Parent::Module, 4) => Field::Leaf(size_of::<Segment>()),
        (Parent::Frame, 4) => Field::Leaf(size_of::<Line>()),
        (Parent::Process, 7..=9) => Field::Leaf(size_of::<Phase>()),
        (Parent::Profile, 8) => Field::Parent(Parent::Sample, size_of::<Sample>()),
        (Parent::Profile, 9) => Field::Leaf(size_of::<Marker>()),
        (Parent::Sample, 5) => Field::Parent(Parent::Change, size_of::<Change>()),
        (Parent::Change, 6) => Field::Leaf(size_of::<Value>()),
        (Parent::Change, 8) => Field::Parent(Parent::Request, 0),
        (Parent::Request, 4) => Field::Leaf(size_of::<Attribute>()),
        (Parent::Request, 5) => Field::Leaf(size_of::<Within>()),
        (Parent::Stack, 1 | 5) | (Parent::Change, 3..=5) => Field::Items(size_of::<u32>()),
        (Parent::CounterGroup, 5) => Field::Items(size_of::<u64>()),
        (Parent::CounterGroup, 7) => Field::Leaf(size_of::<Wait>()),
        _ => Field::Items(1),
    }
}

pub fn of_batch(message: &[u8]) -> Result<usize, BodyError> {
    measure(message, Parent::Batch, 0)
}

fn measure(mut message: &[u8], parent: Parent, depth: u32) -> Result<usize, BodyError> {
    if depth > MAX_NESTING {
        return Err(BodyError::Invalid("its messages are nested too deeply".into()));
    }
    let mut bytes = 0;
    while !message.is_empty() {
        let (number, wire_type) = decode_key(&mut message)?;
        let mut content = message;
        skip_field(wire_type, number, &mut message, DecodeContext::default())?;
        let length = match wire_type {
            WireType::LengthDelimited => decode_varint(&mut content)? as usize,
            _ => 0,
        };
        bytes += match field(parent, number) {
            Field::Parent(inner, size) => size + measure(&content[..length], inner, depth + 1)?,
            Field::Leaf(size) => size + length,
            Field::Items(size) => size * length.max(1),
        };
    }
    Ok(bytes)
}
