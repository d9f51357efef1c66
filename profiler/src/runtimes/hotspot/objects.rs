//! The few Java objects that are read: threads, their names, and the chunks of virtual threads' stacks.

use profiler_common::runtime::hotspot::Reference;

use super::layout::Layout;
use super::structs::Structs;
use crate::runtimes::Pages;

/// The VM keeps the classes that it needs itself in one array, of about 120.
const MOST_CLASSES: u64 = 200;
const MOST_FIELD_BYTES: u32 = 64 << 10;
const LONGEST_THREAD_NAME: usize = 256;
/// In a field's own flags: an initial value, a generic signature, or a group follows.
const OPTIONAL_PARTS: u32 = 0b10101;
const INJECTED: u32 = 0b10;

/// Reads the VM's descriptions of its classes.
pub struct Classes<'a> {
    pub structs: &'a Structs,
    pub layout: &'a Layout,
}

impl Classes<'_> {
    /// `None` until it is loaded.
    pub fn find(&self, name: &str, memory: &mut Pages) -> Option<u64> {
        let first = self.structs.class("Object").ok()?;
        (0..MOST_CLASSES).find_map(|at| {
            let class = memory.member(first, at * 8)?;
            (self.layout.name_of_class(class, memory)? == name.as_bytes()).then_some(class)
        })
    }

    pub fn instance_bytes(&self, class: u64, memory: &mut Pages) -> Option<u64> {
        let helper: u32 = memory.member(class, self.structs.at("Klass::_layout_helper").ok()?)?;
        Some((helper & !7).into())
    }

    /// Its offset in an object.
    pub fn field(&self, class: u64, name: &str, memory: &mut Pages) -> Option<u64> {
        let pool = memory.member(class, self.structs.at("InstanceKlass::_constants").ok()?)?;
        let fields = self.fields(class, memory)?;
        let is_meant = |(index, _): &(u16, u32)| {
            self.layout.symbol_in_pool(pool, *index, memory).is_some_and(|it| it == name.as_bytes())
        };
        fields.into_iter().find(is_meant).map(|(_, offset)| offset.into())
    }

    /// Each with its name's index in the pool, and its offset.
    fn fields(&self, class: u64, memory: &mut Pages) -> Option<Vec<(u16, u32)>> {
        let array = |at: u64, width: u32, memory: &mut Pages| {
            let array: u64 = memory.member(class, at)?;
            let len = memory
                .value::<u32>(array)?
                .checked_mul(width)
                .filter(|it| *it <= MOST_FIELD_BYTES)?;
            memory.bytes(array.checked_add(4)?, len as usize)
        };
        let Ok(stream) = self.structs.at("InstanceKlass::_fieldinfo_stream") else {
            // Until 20: six short numbers each, of which the last two have the offset above two bits.
            let count: u16 =
                memory.member(class, self.structs.at("InstanceKlass::_java_fields_count").ok()?)?;
            let bytes = array(self.structs.at("InstanceKlass::_fields").ok()?, 2, memory)?;
            let field = |it: &[u8; 12]| {
                (
                    u16::from_le_bytes([it[2], it[3]]),
                    u32::from_le_bytes([it[8], it[9], it[10], it[11]]) >> 2,
                )
            };
            return Some(bytes.as_chunks().0.iter().take(count.into()).map(field).collect());
        };
        let bytes = array(stream, 1, memory)?;
        let mut rest = &bytes[..];
        let mut next = || self.layout.take_number(&mut rest);
        let (count, _injected, mut fields) = (next()?, next()?, Vec::new());
        for _ in 0..count {
            let (name, _signature, offset, _access, flags) =
                (next()?, next()?, next()?, next()?, next()?);
            (0..(flags & OPTIONAL_PARTS).count_ones()).try_for_each(|_| next().map(drop))?;
            fields.extend((flags & INJECTED == 0).then_some((name as u16, offset)));
        }
        Some(fields)
    }
}

/// How to get from the VM's state for a thread to its name.
pub struct ThreadNames {
    pub reference: Reference,
    pub base: u64,
    /// Where an array has its length, which its elements follow.
    pub array_len: u64,
    pub object: u64,
    /// The object has the state's address.
    pub state: u64,
    pub name: u64,
    pub characters: u64,
    pub coder: u64,
}

impl ThreadNames {
    pub fn of(&self, state: u64, memory: &mut Pages) -> Option<String> {
        // What holds an object for the VM is never compressed.
        let outside =
            if self.reference == Reference::COLOURED { self.reference } else { Reference::PLAIN };
        let handle = memory.member(state, self.object)?;
        let thread = self.follow(outside, handle, memory)?;
        (memory.member(thread, self.state) == Some(state)).then_some(())?;
        let name = self.follow(self.reference, thread.checked_add(self.name)?, memory)?;
        let array = self.follow(self.reference, name.checked_add(self.characters)?, memory)?;
        let len = memory.member::<u32>(array, self.array_len)? as usize;
        let width = match memory.member::<u8>(name, self.coder)? {
            0 => 1,
            1 => 2,
            _ => return None,
        };
        // Only after a compact header do the elements begin in the middle of a word.
        let start = if self.array_len == 8 { 12 } else { (self.array_len + 4).next_multiple_of(8) };
        let bytes = memory.bytes(array.checked_add(start)?, len.min(LONGEST_THREAD_NAME))?;
        memory.is_steady().then(|| crate::runtimes::text_of_units(&bytes, width))
    }

    fn follow(&self, reference: Reference, field: u64, memory: &mut Pages) -> Option<u64> {
        memory.pin_half(field)?;
        Some(reference.follow(field, self.base, memory)).filter(|object| *object != 0)
    }
}
