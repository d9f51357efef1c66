//! The step over a frame in HotSpot's code cache, for every version.
//!
//! The cache's segment map leads from an address to its *blob*, which knows its frame's size. So
//! compiled code needs no frame pointer. The interpreter is one blob, and keeps one.

#[cfg_attr(any(target_arch = "aarch64", bpf_target_arch = "aarch64"), path = "aarch64.rs")]
#[cfg_attr(not(any(target_arch = "aarch64", bpf_target_arch = "aarch64")), path = "x86_64.rs")]
mod arch;
mod frames;
mod frozen;

pub use self::arch::{LeafRegisters, thread_entry_in};
pub use self::frozen::Reference;
use super::jit::Frame;
use super::{ABSENT, Heap, Table, member, mix};
use crate::stack_end::StackEnd;
use crate::unwind::{Cursor, Memory, Step};

/// The entries of [`Table::offsets`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    /// No offset: the size of the segments that the maps count, as a power of two.
    SegmentBits,
    /// What lies before each blob.
    BlockLen,
    /// As much of a blob as holds the members below.
    BlobLen,
    BlobName,
    BlobSize,
    FrameWords,
    FrameComplete,
    CodeBegin,
    /// No offset: it is there if `CodeBegin` and `DeoptHandlers` count from the blob, as from 23.
    AreRelative,
    CompileId,
    StubsBegin,
    DeoptHandlers,
    /// Where in its frame a deoptimized method keeps its true return address.
    OriginalPc,
    /// A method's constant part, which its bytecode follows.
    MethodConst,
    ConstLen,
    ConstPool,
    ConstCodeLen,
    ConstName,
    PoolClass,
    ClassName,
    /// The rest are for virtual threads.
    ThreadEntry,
    ContinuationTail,
    ChunkParent,
    ChunkTop,
    ChunkBottom,
    /// Until 22. `ChunkBottom` is then the chunk's size, which counts these too.
    ChunkArguments,
    ChunkStack,
    /// No offset: a [`Reference`].
    Reference,
}

/// The entries of [`Table::addresses`]. All are 0 until the VM has started.
pub mod address {
    pub const HEAPS: usize = 3;
    /// Each code heap's start, its end, and its segment map.
    pub const HEAP_WORDS: usize = 3;
    /// These two are a start, and then an end.
    pub const INTERPRETER: usize = HEAPS * HEAP_WORDS;
    pub const CONTINUATION_STUBS: usize = INTERPRETER + 2;
    pub const REFERENCE_BASE: usize = CONTINUATION_STUBS + 2;
}

/// The values of [`Frame::kind`]. `place` is the native frame's depth.
pub mod kind {
    /// `object` is the address of its name, or 0.
    pub const STUB: u32 = 0;
    /// `object` is the method, and `position` the offset in its bytecode.
    pub const INTERPRETED: u32 = 1;
    /// `object` is the blob, `check` its compilation's number, and `position` the offset in its code of
    /// the byte after the one that names the frame.
    pub const COMPILED: u32 = 2;
}

const BLOB_WORDS: usize = 64;
/// Each goes back by up to 254 segments.
const MOST_HOPS: usize = 32;
const FREE_SEGMENT: u8 = 0xff;
const COMPILED_NAMES: [u64; 2] =
    [u64::from_le_bytes(*b"nmethod\0"), u64::from_le_bytes(*b"native n")];

/// A walk's state. In the kernel it lies in a map, since the stack may not be indexed.
#[repr(C)]
pub struct Walk {
    pub table: Table,
    pub leaf: LeafRegisters,
    /// The VM's own state for the thread, or 0.
    thread: u64,
    /// The piece of a virtual thread's stack in the heap that the walk is in, and its end; or 0.
    chunk: u64,
    chunk_end: u64,
    blob: u64,
    /// That of the method that was last identified.
    bytecode: u64,
    /// The last blob's name, and its first bytes.
    name_address: u64,
    name: u64,
    header: [u64; BLOB_WORDS],
    constant: [u64; 8],
    code: [u64; arch::CODE_WORDS],
}

impl Walk {
    pub fn new(table: Table) -> Self {
        Self {
            table,
            leaf: LeafRegisters::default(),
            thread: 0,
            chunk: 0,
            chunk_end: 0,
            blob: 0,
            bytecode: 0,
            name_address: 0,
            name: 0,
            header: [0; _],
            constant: [0; _],
            code: [0; _],
        }
    }

    /// Set `table` and `leaf` first. Without `thread`, a virtual thread's stack may end early.
    #[inline(always)]
    pub fn start(&mut self, thread: u64) {
        (self.thread, self.chunk, self.name_address, self.name) = (thread, 0, 0, 0);
    }

    #[inline(always)]
    fn at(&self, at: At) -> u64 {
        self.table.offsets[at as usize].into()
    }

    #[inline(always)]
    fn has(&self, at: At) -> bool {
        self.table.offsets[at as usize] != ABSENT
    }

    #[inline(always)]
    fn in_blob(&self, at: At) -> u64 {
        member(&self.header, self.at(at))
    }

    #[inline(always)]
    fn is_in(&self, range: usize, address: u64) -> bool {
        self.table.addresses[range] <= address && address < self.table.addresses[range + 1]
    }

    /// Whether the address is in the code cache.
    #[inline(always)]
    pub fn holds(&self, address: u64) -> bool {
        (0..address::HEAPS).any(|heap| self.is_in(heap * address::HEAP_WORDS, address))
    }

    /// For a cursor that it [holds](Self::holds). `out` is filled in, whatever comes of the step.
    #[inline(always)]
    pub fn step(
        &mut self,
        cursor: &mut Cursor,
        out: &mut Frame,
        stack: &mut (impl Memory + ?Sized),
        heap: &mut impl Heap,
    ) -> Step {
        *out = Frame::default();
        let (address, sp) = (cursor.address(), cursor.sp);
        let is_at_barrier = self.is_in(address::CONTINUATION_STUBS, address);
        let moved = if is_at_barrier {
            Some(true)
        } else if self.is_in(address::INTERPRETER, address) {
            self.leave_interpreter(cursor, out, stack, heap)
        } else if self.read_blob(address, heap) {
            self.describe_blob(cursor, out, stack);
            self.leave_blob(cursor, out.kind == kind::COMPILED, stack, heap)
        } else {
            Some(false)
        };
        let moved = match moved {
            Some(true) if is_at_barrier || self.is_past_chunk(cursor) => {
                Some(self.enter_next_chunk(cursor, heap))
            }
            Some(true) => Some(cursor.sp >= sp || self.is_in(address::INTERPRETER, cursor.ip)),
            other => other,
        };
        match moved {
            Some(true) => {
                cursor.returns = 1;
                Step::Caller
            }
            Some(false) => Step::End(StackEnd::BadRule),
            None => Step::End(StackEnd::Unreadable),
        }
    }

    #[inline(always)]
    fn find_blob(&self, address: u64, heap: &mut impl Heap) -> Option<u64> {
        let [mut start, mut map] = [0, 0];
        for first in (0..address::HEAPS).map(|heap| heap * address::HEAP_WORDS) {
            if self.is_in(first, address) {
                (start, map) = (self.table.addresses[first], self.table.addresses[first + 2]);
            }
        }
        let bits = self.at(At::SegmentBits) % 16;
        let mut segment = address.wrapping_sub(start) >> bits;
        for _ in 0..MOST_HOPS {
            let word = heap.word(map.wrapping_add(segment & !7));
            match (word >> (segment % 8 * 8)) as u8 {
                0 => {
                    return Some(
                        start.wrapping_add(segment << bits).wrapping_add(self.at(At::BlockLen)),
                    );
                }
                FREE_SEGMENT => return None,
                back => segment = segment.wrapping_sub(back.into()),
            }
        }
        None
    }

    #[inline(always)]
    fn read_blob(&mut self, address: u64, heap: &mut impl Heap) -> bool {
        let Some(blob) = self.find_blob(address, heap) else { return false };
        let len = self.at(At::BlobLen) as usize;
        self.blob = blob;
        if !heap.read(&mut self.header, blob, len) || !self.is_in_blob(address) {
            return false;
        }
        let name = self.in_blob(At::BlobName);
        if name != self.name_address {
            (self.name_address, self.name) = (name, heap.word(name));
        }
        true
    }

    #[inline(always)]
    fn is_in_blob(&self, address: u64) -> bool {
        address.wrapping_sub(self.blob) < u64::from(self.in_blob(At::BlobSize) as u32)
    }

    /// One of the addresses at `at`, however the version keeps them.
    #[inline(always)]
    fn address_in_blob(&self, at: At, nth: u64) -> u64 {
        if self.has(At::AreRelative) {
            self.blob.wrapping_add((member(&self.header, self.at(at) + nth * 4) as u32).into())
        } else {
            member(&self.header, self.at(at) + nth * 8)
        }
    }

    #[inline(always)]
    fn describe_blob(&self, cursor: &Cursor, out: &mut Frame, stack: &mut (impl Memory + ?Sized)) {
        if self.name != COMPILED_NAMES[0] && self.name != COMPILED_NAMES[1] {
            out.object = self.name_address;
            return;
        }
        let mut next = cursor.address().wrapping_add(1);
        if (0..2).any(|nth| cursor.ip == self.address_in_blob(At::DeoptHandlers, nth)) {
            let slot = cursor.sp.wrapping_add((self.in_blob(At::OriginalPc) as u32).into());
            next = stack.word(slot).unwrap_or(next);
        }
        (out.object, out.check) = (self.blob, self.in_blob(At::CompileId) as u32);
        (out.identity, out.kind) = (mix(self.blob, out.check.into()), kind::COMPILED);
        out.position = next.wrapping_sub(self.address_in_blob(At::CodeBegin, 0)) as i32;
    }

    /// An unloaded class's place is soon taken by another of the same shape. But each name has a
    /// random hash of its own. 0 for what is no method.
    #[inline(always)]
    pub fn identify(&mut self, method: u64, heap: &mut impl Heap) -> u64 {
        let constant = heap.word(method.wrapping_add(self.at(At::MethodConst)));
        let len = self.at(At::ConstLen) as usize;
        if !heap.read(&mut self.constant, constant, len) {
            return 0;
        }
        let pool = member(&self.constant, self.at(At::ConstPool));
        let class = heap.word(pool.wrapping_add(self.at(At::PoolClass)));
        let name = heap.word(class.wrapping_add(self.at(At::ClassName)));
        // Its low bytes count its users.
        let hash_and_text = heap.word(name) >> 16;
        if hash_and_text == 0 {
            return 0;
        }
        self.bytecode = constant.wrapping_add(len as u64);
        let own_name = member(&self.constant, self.at(At::ConstName)) as u16;
        mix(mix(mix(mix(method, constant), name), hash_and_text), own_name.into())
    }

    /// The offset of an address in the bytecode of the method that was last identified.
    #[inline(always)]
    fn in_bytecode(&self, address: u64) -> Option<i32> {
        let offset = address.wrapping_sub(self.bytecode);
        let len = member(&self.constant, self.at(At::ConstCodeLen)) as u16;
        (offset < len.into()).then_some(offset as i32)
    }
}
