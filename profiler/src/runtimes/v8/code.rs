//! The machine code that V8 has generated for one function.

use std::ops::Range;
use std::sync::Arc;

use profiler_common::runtime::v8::{DIGESTED_BYTES, digest, is_object};

use super::exits;
use super::functions::{Function, bytecode_of};
use super::heap::Heap;
use super::layout::{SHARED_DATA, STREAM_CODE};
use super::positions::{Position, Positions};
use crate::model::Line;
use crate::runtimes::jit::MOST_INLINED;

/// Code begins at a multiple of this.
const ALIGNMENT: u64 = 32;
const BLOCK: u64 = 4096;
const MOST_CODE_BYTES: u64 = 1 << 20;
const KIND_BITS: u32 = 0xf;
const MOST_INLININGS: usize = 1024;

/// A code object, and the addresses of its instructions.
pub struct Located {
    object: u64,
    range: Range<u64>,
}

pub struct Code {
    pub range: Range<u64>,
    function: Arc<Function>,
    /// Of each piece of its instructions.
    digests: Box<[u32]>,
    positions: Positions,
    /// Each inlined call's function, and where it is called.
    inlinings: Box<[(Arc<Function>, Position)]>,
}

impl Located {
    /// Only V8 can look an address up. But a header stands before the instructions, and leads to an
    /// object that has their address.
    pub fn find(address: u64, heap: &mut Heap) -> Option<Self> {
        let (layout, last) =
            (heap.layout, (address / ALIGNMENT * ALIGNMENT).checked_sub(heap.layout.stream_start)?);
        for block in (0..MOST_CODE_BYTES / BLOCK).map_while(|back| (last / BLOCK).checked_sub(back))
        {
            let words: [u64; BLOCK as usize / 8] = heap.memory.value(block * BLOCK)?;
            // What was freed or never used is zeros, and no code has so many.
            words.iter().find(|word| **word != 0)?;
            let headers = (block * BLOCK
                ..=last.min(block * BLOCK + BLOCK - ALIGNMENT + last % ALIGNMENT))
                .rev();
            for header in headers.step_by(ALIGNMENT as usize) {
                let word = |offset: u64| words.get((header % BLOCK + offset) as usize / 8).copied();
                if let Some((map, object)) = word(0).zip(word(STREAM_CODE))
                    && is_object(map)
                    && is_object(object)
                    && heap.memory.member(map - 1, layout.map_type) == Some(layout.types.stream)
                {
                    return Self::at(header, heap).filter(|it| it.range.contains(&address));
                }
            }
        }
        None
    }

    fn at(header: u64, heap: &mut Heap) -> Option<Self> {
        let (layout, start) = (heap.layout, header.checked_add(heap.layout.stream_start)?);
        let object = heap.member(header + 1, STREAM_CODE, layout.types.code)?;
        let len = u64::from(heap.half(object, layout.code.len)?).min(MOST_CODE_BYTES);
        (heap.word(object, layout.code.start)? == start)
            .then_some(Self { object, range: start..start.checked_add(len)? })
    }

    fn kind(&self, heap: &mut Heap) -> Option<u32> {
        // The other flags change while the code lives.
        Some(heap.memory.member::<u32>(self.object - 1, heap.layout.code.flags)? & KIND_BITS)
    }

    /// Whether it runs any function but its own, as the interpreter's entry does.
    pub fn is_stub(&self, heap: &mut Heap) -> bool {
        self.kind(heap).is_some_and(|kind| kind < heap.layout.baseline_kind)
    }

    /// The shared part of the function that it was compiled from. Baseline code knows only its bytecode,
    /// so for that this is `guess`, if that is right.
    pub fn shared(&self, guess: u64, heap: &mut Heap) -> Option<u64> {
        if self.kind(heap)? == heap.layout.baseline_kind {
            return (heap.word(guess, SHARED_DATA)? == self.object).then_some(guess);
        }
        let data = heap.word(self.object, heap.layout.code.data)?;
        let shared = heap.element(data, heap.layout.optimized)?;
        // Later versions wrap it.
        if heap.is(shared, heap.layout.types.shared) {
            Some(shared)
        } else {
            heap.word(shared, SHARED_DATA)
        }
    }
}

impl Code {
    /// `function_of` is given the shared part of each function that is inlined.
    pub fn read(
        located: Located,
        (shared, function): (u64, Arc<Function>),
        heap: &mut Heap,
        mut function_of: impl FnMut(u64, &mut Heap) -> Option<Arc<Function>>,
    ) -> Option<Self> {
        let (layout, mut inlinings) = (heap.layout, Vec::new());
        let table = heap.word(located.object, layout.code.positions)?;
        let table = heap.bytes(table)?;
        let Range { start, end } = located.range;
        let len = (end - start) as usize;
        let instructions =
            heap.memory.bytes(start, len.next_multiple_of(DIGESTED_BYTES as usize))?;
        let positions = if located.kind(heap)? == layout.baseline_kind {
            let bytecode = bytecode_of(shared, heap)?;
            let bytecode = heap.content(bytecode, layout.bytecode_data)?;
            function.positions.as_ref()?.of_baseline(&table, &bytecode, &layout.bytecode_sizes)
        } else {
            let data = heap.word(located.object, layout.code.data)?;
            let (literals, calls) =
                (heap.element(data, layout.literals)?, heap.element(data, layout.inlinings)?);
            for call in heap.bytes(calls)?.as_chunks::<16>().0.iter().take(MOST_INLININGS) {
                let [position, index] = bytemuck::pod_read_unaligned::<[u64; 2]>(call);
                let callee = match u64::try_from(index as i32) {
                    Ok(index) => function_of(heap.element(literals, index)?, heap)?,
                    Err(_) => function.clone(),
                };
                inlinings.push((callee, Position::from_bits(position)));
            }
            let stream = start - layout.stream_start + 1;
            let by_exits = table
                .is_empty()
                .then(|| exits::positions(stream, &instructions[..len], data, heap));
            by_exits.flatten().unwrap_or_else(|| Positions::decode(&table))
        };
        let pieces = instructions.chunks_exact(DIGESTED_BYTES as usize);
        let digests = pieces.map(|piece| digest(&bytemuck::pod_read_unaligned(piece))).collect();
        Some(Self { range: start..end, function, digests, positions, inlinings: inlinings.into() })
    }

    pub fn bytes(&self) -> usize {
        2 * size_of::<Self>()
            + size_of_val(&*self.digests)
            + self.positions.bytes()
            + size_of_val(&*self.inlinings)
    }

    pub fn has_run(&self, address: u64, digest: u32) -> bool {
        let piece = address.checked_sub(self.range.start).map(|offset| offset / DIGESTED_BYTES);
        piece.and_then(|piece| self.digests.get(piece as usize)) == Some(&digest)
    }

    pub fn position_at(&self, address: u64) -> Position {
        self.positions.at(address.wrapping_sub(self.range.start) as u32)
    }

    /// Inlined calls first.
    pub fn lines(&self, mut position: Position) -> Vec<Line> {
        let mut lines = Vec::new();
        while let Some((callee, call)) = position.inlining().and_then(|it| self.inlinings.get(it))
            && lines.len() < MOST_INLINED
        {
            lines.push(callee.line_at(std::mem::replace(&mut position, *call)));
        }
        lines.push(self.function.line_at(position));
        lines
    }
}
