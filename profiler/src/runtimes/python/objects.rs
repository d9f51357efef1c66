//! Dictionaries and attributes, read from outside while the program runs.

use profiler_common::runtime::python::{At, Walk, flag};
use profiler_common::runtime::{Heap as _, Span};

use super::Layout;
use crate::runtimes::Pages;

const MOST_ENTRIES: u64 = 1 << 16;
const LONGEST_TEXT: u64 = 256;
/// The bits of a type's flags that say where its objects keep their attributes.
const INLINE_VALUES: u64 = 1 << 2;

/// Offsets, each named by its struct and its member.
pub struct Objects {
    pub thread_interpreter: u64,
    pub interpreter_modules: u64,
    pub type_size: u64,
    pub type_dict_offset: u64,
    pub type_keys: u64,
    pub dict_keys: u64,
    pub dict_values: u64,
    /// Of the number of slots. From 3.11, of the logarithm of the bytes that they take.
    pub keys_size: u64,
    pub keys_kind: u64,
    pub keys_count: u64,
    pub keys_indices: u64,
    pub values_array: u64,
    /// How far before an object its dictionary's address lies, from 3.11.
    pub before_object: u64,
}

pub struct Heap<'a, 'b> {
    minor: u8,
    at: &'a Objects,
    walk: Walk,
    memory: &'a mut Pages<'b>,
}

/// A dictionary, or the attributes of an object that has none yet.
#[derive(Clone, Copy)]
struct Entries {
    keys: u64,
    /// 0 where each value lies beside its key.
    values: u64,
}

impl<'a, 'b> Heap<'a, 'b> {
    pub fn new(layout: &'a Layout, memory: &'a mut Pages<'b>) -> Self {
        Self { minor: layout.minor, at: &layout.objects, walk: layout.walk(), memory }
    }

    fn word(&mut self, object: u64, offset: u64) -> u64 {
        self.memory.word(object.wrapping_add(offset))
    }

    /// `sys.modules`
    pub fn modules(&mut self, thread_state: u64) -> Option<u64> {
        let interpreter = self.word(thread_state, self.at.thread_interpreter);
        let modules = self.word(interpreter, self.at.interpreter_modules);
        self.entries(modules).map(|_| modules)
    }

    pub fn text(&mut self, text: u64) -> Option<String> {
        let mut span = Span::default();
        let width = self.walk.locate_text(text, &mut span, self.memory);
        if width == 0 || !self.walk.is(text, flag::TEXT, self.memory) {
            return None;
        }
        let mut bytes = vec![0; span.len.min(LONGEST_TEXT) as usize];
        self.memory.fill(&mut bytes, span.address)?;
        Some(super::text(&bytes, width))
    }

    /// Those that were deleted count too, until the dictionary is next rebuilt.
    pub fn entries_used(&mut self, dict: u64) -> Option<u64> {
        let keys = self.entries(dict)?.keys;
        Some(self.word(keys, self.at.keys_count))
    }

    pub fn item(&mut self, dict: u64, key: &str) -> Option<u64> {
        let entries = self.entries(dict)?;
        self.named(entries, key)
    }

    pub fn item_by_hash(&mut self, dict: u64, hash: u64) -> Option<u64> {
        let entries = self.entries(dict)?;
        self.find(entries, |heap, key_at| heap.memory.word(key_at.wrapping_sub(8)) == hash)
    }

    /// Only the object's own, and not its class's.
    pub fn attribute(&mut self, object: u64, name: &str) -> Option<u64> {
        let entries = self.attributes(object)?;
        self.named(entries, name)
    }

    fn entries(&mut self, dict: u64) -> Option<Entries> {
        self.walk.is(dict, flag::DICT, self.memory).then(|| Entries {
            keys: self.word(dict, self.at.dict_keys),
            values: self.word(dict, self.at.dict_values),
        })
    }

    fn attributes(&mut self, object: u64) -> Option<Entries> {
        let class = self.walk.word(object, At::ObjectType, self.memory);
        let flags = self.walk.word(class, At::TypeFlags, self.memory);
        if self.minor < 11 || flags & flag::MANAGED_DICT == 0 {
            let offset = self.word(class, self.at.type_dict_offset);
            let dict = self.word(object, offset);
            return self.entries(dict);
        }
        let place = object.wrapping_sub(self.at.before_object);
        let dict = self.memory.word(place);
        let values = match self.minor {
            11 if dict == 0 => self.memory.word(place.wrapping_sub(8)),
            12 if dict & 1 != 0 => dict.wrapping_add(1),
            13.. if dict == 0 && flags & INLINE_VALUES != 0 => {
                object.wrapping_add(self.word(class, self.at.type_size))
            }
            _ => return self.entries(dict),
        };
        Some(Entries { keys: self.word(class, self.at.type_keys), values }).filter(|_| values != 0)
    }

    fn named(&mut self, entries: Entries, name: &str) -> Option<u64> {
        self.find(entries, |heap, key_at| {
            let key = heap.memory.word(key_at);
            heap.walk.word(key, At::TextLength, heap.memory) == name.len() as u64
                && heap.text(key).is_some_and(|text| text == name)
        })
    }

    /// `is_wanted` is given the place of each entry's key. An entry is a hash, a key and a value. From
    /// 3.11 it has no hash where every key is a string.
    fn find(
        &mut self,
        Entries { keys, values }: Entries,
        is_wanted: impl Fn(&mut Self, u64) -> bool,
    ) -> Option<u64> {
        let size = self.word(keys, self.at.keys_size);
        let (index_bytes, entry_bytes) = match self.minor {
            ..=10 => (
                size.checked_mul([1, 2, 4][usize::from(size > 0xff) + usize::from(size > 0xffff)])?,
                24,
            ),
            _ => (
                1u64.checked_shl((size as u8).into())?,
                if self.word(keys, self.at.keys_kind) as u8 == 0 { 24 } else { 16 },
            ),
        };
        let first = keys.wrapping_add(self.at.keys_indices).wrapping_add(index_bytes);
        (0..self.word(keys, self.at.keys_count).min(MOST_ENTRIES)).find_map(|index| {
            let key_at = first.wrapping_add((index + 1) * entry_bytes - 16);
            let value = match values {
                0 => self.word(key_at, 8),
                _ => self.word(values, self.at.values_array + index * 8),
            };
            (value != 0 && is_wanted(self, key_at)).then_some(value)
        })
    }
}
