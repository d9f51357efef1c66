//! What a compiler has noted of the places in its code: which calls are inlined at each, and where in
//! their bytecode they are.

use rustc_hash::FxHashMap;

use super::layout::{Layout, Methods, Scopes};
use crate::runtimes::Pages;
use crate::runtimes::jit::MOST_INLINED;

const MOST_TABLE_BYTES: u64 = 2 << 20;
const MOST_SCOPES: usize = 1 << 16;

pub struct Compiled {
    /// The one that was compiled.
    pub method: u64,
    /// Offsets in the code, in order, each with the scope of the code that ends there.
    places: Box<[(i32, u32)]>,
    /// The first stands for none.
    scopes: Box<[Scope]>,
    methods: Box<[u64]>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Scope {
    caller: u16,
    /// Counted from 1.
    method: u16,
    position: i32,
}

struct Tables {
    pcs: Vec<u8>,
    scopes: Vec<u8>,
    methods: u64,
}

impl Compiled {
    /// Whether the blob still holds this compilation, and so its methods are loaded. That must be so
    /// until the task's end. What is freed keeps its bytes for a while.
    pub fn is_there(layout: &Layout, blob: u64, id: u32, memory: &mut Pages) -> bool {
        let is_used =
            memory.pin_half(blob.wrapping_sub(layout.used_before)).is_some_and(|it| it as u8 == 1);
        let has_method =
            memory.pin(blob.wrapping_add(layout.blob_method)).is_some_and(|it| it != 0);
        is_used && has_method && memory.pin_half(blob.wrapping_add(layout.compile_id)) == Some(id)
    }

    pub fn read(layout: &Layout, blob: u64, memory: &mut Pages) -> Option<Self> {
        let tables = Tables::read(layout, blob, memory)?;
        let mut decoder = Decoder::new(layout, &tables.scopes);
        let mut places: Vec<(i32, u32)> = Vec::new();
        for pc in tables.pcs.chunks_exact((layout.pc_len as usize).max(1)) {
            let number = |at: u64| Some(i32::from_le_bytes(*pc.get(at as usize..)?.first_chunk()?));
            let (offset, scope) = (number(layout.pc_offset)?, number(layout.pc_scope)?);
            // The table begins and ends with entries that stand for no code.
            if scope > 0 {
                let scope = decoder.scope(scope as u32, MOST_INLINED)?.into();
                places.pop_if(|(_, last)| *last == scope);
                places.push((offset, scope));
            }
        }
        let count = decoder.scopes.iter().map(|scope| scope.method).max().unwrap_or(0);
        let methods = memory.bytes(tables.methods, usize::from(count) * 8)?;
        Some(Self {
            method: memory.member(blob, layout.blob_method)?,
            places: places.into(),
            scopes: decoder.scopes.into(),
            methods: methods.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect(),
        })
    }

    pub fn bytes(&self) -> usize {
        2 * size_of::<Self>()
            + size_of_val(&*self.places)
            + size_of_val(&*self.scopes)
            + size_of_val(&*self.methods)
    }

    /// Of the code that ends at this offset, or else of the next that has one. 0 for none.
    pub fn scope_at(&self, offset: i32) -> u32 {
        let next = self.places.partition_point(|(end, _)| *end < offset);
        self.places.get(next).map_or(0, |(_, scope)| *scope)
    }

    /// Each method's address and position, the innermost first.
    pub fn calls(&self, scope: u32) -> Vec<(u64, i32)> {
        let callers =
            std::iter::successors(Some(scope as usize), |at| Some(self.scopes[*at].caller.into()));
        let call = |at: usize| {
            (self.methods[usize::from(self.scopes[at].method) - 1], self.scopes[at].position)
        };
        match scope {
            0 => vec![(self.method, -1)],
            _ => callers.take_while(|at| *at != 0).take(MOST_INLINED).map(call).collect(),
        }
    }
}

impl Tables {
    fn read(layout: &Layout, blob: u64, memory: &mut Pages) -> Option<Self> {
        let from = |base: u64, at: u64, memory: &mut Pages| {
            base.checked_add(memory.member::<u32>(blob, at)?.into())
        };
        let (pcs, scopes, methods) = match &layout.scopes {
            &Scopes::InBlob { pcs, pcs_end, data, methods } => {
                let pcs = from(blob, pcs, memory)?..from(blob, pcs_end, memory)?;
                (pcs.clone(), memory.member(blob, data)?..pcs.start, from(blob, methods, memory)?)
            }
            Scopes::Apart { block, block_len, pcs, data, methods } => {
                let methods = match *methods {
                    Methods::Apart(address, offset) => {
                        from(memory.member(blob, address)?, offset, memory)?
                    }
                    Methods::InBlob(data, offset) => from(blob, data, memory)?
                        .checked_add(memory.member::<u16>(blob, offset)?.into())?,
                };
                let block = memory.member(blob, *block)?;
                let data = from(block, *data, memory)?;
                (from(block, *pcs, memory)?..data, data..from(block, *block_len, memory)?, methods)
            }
        };
        let mut read = |range: std::ops::Range<u64>| {
            let len = range.end.checked_sub(range.start).filter(|len| *len <= MOST_TABLE_BYTES)?;
            memory.bytes(range.start, len as usize)
        };
        Some(Self { pcs: read(pcs)?, scopes: read(scopes)?, methods })
    }
}

/// Keeps each chain of calls once, however many places have it.
struct Decoder<'a> {
    layout: &'a Layout,
    bytes: &'a [u8],
    scopes: Vec<Scope>,
    by_offset: FxHashMap<u32, u16>,
    by_content: FxHashMap<Scope, u16>,
}

impl<'a> Decoder<'a> {
    fn new(layout: &'a Layout, bytes: &'a [u8]) -> Self {
        let (by_offset, by_content) = Default::default();
        Self { layout, bytes, scopes: vec![Scope::default()], by_offset, by_content }
    }

    fn scope(&mut self, offset: u32, room: usize) -> Option<u16> {
        if offset == 0 {
            return Some(0);
        }
        if let Some(known) = self.by_offset.get(&offset) {
            return Some(*known);
        }
        let mut rest = self.bytes.get(offset as usize..)?;
        let [caller, method, position] = [(); 3].map(|()| self.layout.take_number(&mut rest));
        let scope = Scope {
            caller: self.scope(caller?, room.checked_sub(1)?)?,
            method: u16::try_from(method?).ok().filter(|it| *it != 0)?,
            position: (position? as i32).wrapping_sub(1),
        };
        if !self.by_content.contains_key(&scope) {
            (self.scopes.len() < MOST_SCOPES).then_some(())?;
            self.by_content.insert(scope, self.scopes.len() as u16);
            self.scopes.push(scope);
        }
        self.by_offset.insert(offset, self.by_content[&scope]);
        Some(self.by_content[&scope])
    }
}
