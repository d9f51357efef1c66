//! Finds where one VM has put its code, and makes the kernel's table. The VM may still be starting, so
//! each part is left out until it is there.

use profiler_common::runtime::hotspot::{At, Reference, address, thread_entry_in};
use profiler_common::runtime::{ABSENT, MAX_OFFSETS, Table, ThreadSlot};

use super::TAG;
use super::layout::Layout;
use super::objects::{Classes, ThreadNames};
use super::structs::{Lookup, Structs};
use crate::arch;
use crate::runtimes::Pages;

/// The kernel reads no more of a blob's header.
const MOST_BLOB_BYTES: u64 = 512;
/// The stubs for virtual threads are among the first blobs.
const EARLY_BLOBS: usize = 512;
const MOST_STUB_BYTES: u64 = 64 << 10;
const HAS_VIRTUAL_THREADS: u32 = 19;

pub struct Survey<'a, 'b> {
    pub structs: &'a Structs,
    pub layout: &'a Layout,
    pub major: u32,
    pub memory: &'a mut Pages<'b>,
    pub table: Table,
}

/// The offsets that the VM's own tables give.
pub fn table(structs: &Structs, layout: &Layout) -> Lookup<Table> {
    let at = |names| structs.at(names);
    let relative = at("CodeBlob::_code_offset").ok();
    let in_blob = [
        (At::BlobName, at("CodeBlob::_name")?),
        (At::BlobSize, at("CodeBlob::_size")?),
        (At::FrameWords, at("CodeBlob::_frame_size")?),
        (At::FrameComplete, at("CodeBlob::_frame_complete_offset")?),
        (At::CodeBegin, at("CodeBlob::_code_offset CodeBlob::_code_begin")?),
        (At::CompileId, layout.compile_id),
        (At::StubsBegin, at("nmethod::_stub_offset")?),
        (At::OriginalPc, at("nmethod::_orig_pc_offset")?),
        (
            At::DeoptHandlers,
            at(
                "nmethod::_deopt_handler_offset nmethod::_deopt_handler_entry_offset CompiledMethod::_deopt_handler_begin",
            )?,
        ),
    ];
    let len = in_blob.iter().map(|(_, offset)| offset.saturating_add(16)).max().unwrap_or(0);
    let others = [
        (At::BlobLen, len),
        (At::BlockLen, structs.size("HeapBlock")?),
        (At::MethodConst, layout.method_const),
        (At::ConstLen, layout.const_len),
        (At::ConstPool, layout.const_pool),
        (At::ConstCodeLen, layout.const_code_len),
        (At::ConstName, layout.const_name),
        (At::PoolClass, layout.pool_class),
        (At::ClassName, layout.class_name),
    ];
    let mut offsets = [ABSENT; MAX_OFFSETS];
    for (at, offset) in
        in_blob.into_iter().chain(others).chain(relative.map(|_| (At::AreRelative, 1)))
    {
        if offset > MOST_BLOB_BYTES {
            return Err("its tables describe structures that are too large".into());
        }
        offsets[at as usize] = offset as u16;
    }
    Ok(Table { tag: TAG, offsets, ..Table::default() })
}

impl Survey<'_, '_> {
    fn get<T: bytemuck::Pod>(&mut self, object: u64, names: &str) -> Option<T> {
        self.memory.member(object, self.structs.at(names).ok()?)
    }

    fn global<T: bytemuck::Pod>(&mut self, names: &str) -> Option<T> {
        self.get(0, names)
    }

    fn set(&mut self, at: At, value: u64) -> Option<()> {
        self.table.offsets[at as usize] = value.try_into().ok()?;
        Some(())
    }

    pub fn find_code(&mut self) -> Option<()> {
        let mut addresses = self.table.addresses;
        let queue = self.global("AbstractInterpreter::_code")?;
        let start: u64 = self.get(queue, "StubQueue::_stub_buffer")?;
        let len: u32 = self.get(queue, "StubQueue::_buffer_limit")?;
        // The interpreter is given more room than it needs. Once it is made, the rest goes to other blobs.
        (self.get(queue, "StubQueue::_queue_end") == Some(len)).then_some(())?;
        addresses[address::INTERPRETER..][..2]
            .copy_from_slice(&[start, start.checked_add(len.into())?]);

        let heaps = self.global("CodeCache::_heaps")?;
        let count: u32 = self.get(heaps, "GrowableArrayBase::_len GenericGrowableArray::_len")?;
        let list = self.get(heaps, "GrowableArray<int>::_data")?;
        for at in 0..(count as usize).min(address::HEAPS) {
            let heap: u64 = self.memory.member(list, at as u64 * 8)?;
            let part = |name| heap.checked_add(self.structs.at(name).ok()?);
            let (code, map) = (part("CodeHeap::_memory")?, part("CodeHeap::_segmap")?);
            let words = [
                self.get(code, "VirtualSpace::_low_boundary")?,
                self.get(code, "VirtualSpace::_high_boundary")?,
                self.get(map, "VirtualSpace::_low_boundary")?,
            ];
            addresses[at * address::HEAP_WORDS..][..address::HEAP_WORDS].copy_from_slice(&words);
            let bits: u32 = self.get(heap, "CodeHeap::_log2_segment_size")?;
            self.set(At::SegmentBits, (bits % 16).into())?;
        }
        self.table.addresses = addresses;
        Some(())
    }

    /// Also says whether the VM is likely to write a perf map.
    pub fn find_threads(&mut self) -> Option<(ThreadNames, bool)> {
        let names = [
            "UseCompressedOops",
            "UseZGC",
            "ZGenerational",
            "UseCompressedClassPointers",
            "UseCompactObjectHeaders",
            "PreserveFramePointer",
            "DumpPerfMapAtExit",
        ];
        let [compressed, zgc, generational, short_classes, compact, keeps_bp, dumps] =
            self.structs.flags(names, self.memory)?;
        let (mut reference, mut base) = (Reference::PLAIN, 0);
        if compressed == Some(true) {
            base = self.global("CompressedOops::_base CompressedOops::_narrow_oop._base Universe::_narrow_oop._base")?;
            reference = Reference::compressed(self.global("CompressedOops::_shift CompressedOops::_narrow_oop._shift Universe::_narrow_oop._shift")?);
        } else if zgc == Some(true) && generational.unwrap_or(self.major > 23) {
            reference = Reference::COLOURED;
        }
        self.set(At::Reference, reference.0.into())?;
        self.table.addresses[address::REFERENCE_BASE] = base;
        self.table.thread_slot = self.thread_slot()?;

        let (classes, memory) =
            (Classes { structs: self.structs, layout: self.layout }, &mut *self.memory);
        let (thread, string) =
            (classes.find("java/lang/Thread", memory)?, classes.find("java/lang/String", memory)?);
        let names = ThreadNames {
            reference,
            base,
            array_len: match (compact, short_classes) {
                (Some(true), _) => 8,
                (_, Some(false)) => 16,
                _ => 12,
            },
            object: self.structs.at("JavaThread::_threadObj").ok()?,
            state: classes.field(thread, "eetop", memory)?,
            name: classes.field(thread, "name", memory)?,
            characters: classes.field(string, "value", memory)?,
            coder: classes.field(string, "coder", memory)?,
        };
        Some((names, keeps_bp == Some(true) || dumps == Some(true)))
    }

    /// The VM gives each thread's state to the C library too, for its handlers of signals.
    fn thread_slot(&mut self) -> Option<ThreadSlot> {
        let list = self.global("ThreadsSMRSupport::_java_thread_list")?;
        let threads = self.get(list, "ThreadsList::_threads")?;
        let state: u64 = self.memory.value(threads)?;
        let native = self.get(state, "Thread::_osthread JavaThread::_osthread")?;
        let id = self.get(native, "OSThread::_pthread_id")?;
        let pointer = arch::thread_pointer_of(id, |address| self.memory.value(address))?;
        arch::thread_slots().find(|slot| state != 0 && slot.read(pointer, self.memory) == state)
    }

    pub fn find_virtual_threads(&mut self) -> Option<()> {
        if self.major < HAS_VIRTUAL_THREADS {
            return Some(());
        }
        let (classes, memory) =
            (Classes { structs: self.structs, layout: self.layout }, &mut *self.memory);
        let continuation = classes.find("jdk/internal/vm/Continuation", memory)?;
        let chunk = classes.find("jdk/internal/vm/StackChunk", memory)?;
        let arguments = classes.field(chunk, "argsize", memory);
        let bottom = if arguments.is_some() { "size" } else { "bottom" };
        let offsets = [
            (At::ContinuationTail, classes.field(continuation, "tail", memory)?),
            (At::ChunkParent, classes.field(chunk, "parent", memory)?),
            (At::ChunkTop, classes.field(chunk, "sp", memory)?),
            (At::ChunkBottom, classes.field(chunk, bottom, memory)?),
            (At::ChunkStack, classes.instance_bytes(chunk, memory)?),
        ];
        for (at, offset) in offsets.into_iter().chain(arguments.map(|it| (At::ChunkArguments, it)))
        {
            self.set(at, offset)?;
        }

        // No table says where a thread keeps its carrier's record, but the barrier's first instruction does.
        let (start, len) = self.continuation_stubs()?;
        let code = self.memory.bytes(start, len.min(MOST_STUB_BYTES) as usize)?;
        self.set(At::ThreadEntry, thread_entry_in(&code)?.into())?;
        self.table.addresses[address::CONTINUATION_STUBS..][..2]
            .copy_from_slice(&[start, start.checked_add(len)?]);
        Some(())
    }

    /// Their blob's address and length.
    fn continuation_stubs(&mut self) -> Option<(u64, u64)> {
        let Table { addresses, offsets, .. } = self.table;
        let heaps = addresses[..address::INTERPRETER].chunks(address::HEAP_WORDS);
        let mut heaps =
            heaps.filter(|heap| (heap[0]..heap[1]).contains(&addresses[address::INTERPRETER]));
        let mut block = heaps.next()?[0];
        for _ in 0..EARLY_BLOBS {
            let blob = block.checked_add(offsets[At::BlockLen as usize].into())?;
            let name = self.get(blob, "CodeBlob::_name")?;
            let name = self.memory.c_string(name, 128).unwrap_or_default().to_ascii_lowercase();
            if memchr::memmem::find(&name, b"continuation").is_some() {
                return Some((blob, self.get::<u32>(blob, "CodeBlob::_size")?.into()));
            }
            let segments: u32 = self.get(block, "HeapBlock::Header::_length")?;
            block = block.checked_add(u64::from(segments) << offsets[At::SegmentBits as usize])?;
        }
        None
    }
}
