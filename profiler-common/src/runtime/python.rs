//! The step over CPython's frames, for every version. What differs is in the table of offsets.

mod awaiters;

use self::awaiters::Awaiters;
use super::{
    ABSENT, Frame, Heap, Interpreter, Parts, Span, Step, Table, Thread, digest, mark, member, mix,
    part,
};
use crate::arch::is_id_of_thread;

/// The entries of [`Table::offsets`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    ThreadId,
    ThreadFrame,
    /// 3.11 and 3.12 keep the frame in a struct on the native stack, to which `ThreadFrame` points.
    CallFrame,
    FrameLen,
    FramePrevious,
    FrameCode,
    /// A frame has this or the next.
    FrameIndex,
    FrameInstruction,
    FrameIsEntry,
    FrameOwner,
    /// Which thread's copy of the bytecode the frame runs.
    FrameCopy,
    /// From 3.11, the bytecode begins here.
    CodeLen,
    CodeName,
    CodeFile,
    CodeFirstLine,
    CodeLines,
    CodeVersion,
    CodeCopies,
    ObjectType,
    TypeFlags,
    TextLength,
    TextHash,
    TextState,
    /// No offset: where a string's state has its kind, which `compact` and `ascii` follow.
    TextKindBit,
    AsciiData,
    CompactData,
    BytesLength,
    BytesData,
    /// This and the rest are only for tasks.
    ThreadTask,
    CodeFlags,
    FunctionClosure,
    TupleItems,
    /// Before 3.11, a frame and its generator point to each other. Later ones lie in their generator.
    FrameGenerator,
    GeneratorFrame,
    FrameLocals,
    /// A frame has the address of its stack's top, or else a depth above `FrameStack` or its locals.
    FrameTop,
    FrameDepth,
    FrameStack,
    /// An instance has its attributes' values in itself, or their address this far before it.
    InlineValues,
    ValuesBefore,
}

/// The bits of a type's flags that say what its objects are.
pub mod flag {
    pub const MANAGED_DICT: u64 = 1 << 4;
    pub const BYTES: u64 = 1 << 27;
    pub const TEXT: u64 = 1 << 28;
    pub const DICT: u64 = 1 << 29;
}

/// From this owner on, a frame lies on the native stack and only marks an entry to the loop.
const OWNED_BY_LOOP: u8 = 3;
/// 3.14 keeps flags in the low bits of a reference.
const REFERENCE_FLAGS: u64 = 3;
const HEAD_WORDS: usize = 8;

#[repr(C)]
#[derive(Default)]
pub struct Walk {
    pub table: Table,
    unread: Span,
    salt: u64,
    next: u64,
    /// A frame that was passed. If the walk comes to it again, the list is a circle.
    landmark: u64,
    steps: u64,
    /// The code object that `code` holds, and its identity.
    code_address: u64,
    identity: u64,
    /// Callers are often in their callee's file. This is the last one's name, and its digest.
    file: [u64; 2],
    frame: [u64; 16],
    code: [u64; 32],
    head: [u64; HEAD_WORDS],
    tail: [u64; 16],
    awaiters: Awaiters,
}

impl Walk {
    #[inline(always)]
    fn at(&self, at: At) -> u64 {
        self.table.offsets[at as usize].into()
    }

    #[inline(always)]
    fn has(&self, at: At) -> bool {
        self.table.offsets[at as usize] != ABSENT
    }

    #[inline(always)]
    pub fn word(&self, object: u64, at: At, heap: &mut impl Heap) -> u64 {
        heap.word(object.wrapping_add(self.at(at)))
    }

    #[inline(always)]
    fn in_frame(&self, at: At) -> u64 {
        member(&self.frame, self.at(at))
    }

    #[inline(always)]
    fn in_code(&self, at: At) -> u64 {
        member(&self.code, self.at(at))
    }

    #[inline(always)]
    fn position(&self, heap: &mut impl Heap) -> i32 {
        if self.has(At::FrameIndex) {
            return self.in_frame(At::FrameIndex) as i32;
        }
        let mut bytecode = self.code_address.wrapping_add(self.at(At::CodeLen));
        let copy = u64::from(self.in_frame(At::FrameCopy) as u32);
        if self.has(At::FrameCopy) && copy != 0 {
            // The array of copies begins with its length.
            bytecode = heap.word(self.in_code(At::CodeCopies).wrapping_add(8 + copy * 8));
        }
        self.in_frame(At::FrameInstruction).wrapping_sub(bytecode) as i32
    }

    /// A freed code object's place is soon taken by another, and so are those of its strings. From
    /// 3.12 each has a serial number. Before that, only the content tells them apart.
    #[inline(always)]
    fn identify(&mut self, heap: &mut impl Heap) -> u64 {
        let (name, file) = (self.in_code(At::CodeName), self.in_code(At::CodeFile));
        let lines = self.in_code(At::CodeLines);
        let place = mix(mix(mix(mix(self.salt, self.code_address), name), file), lines);
        let hash = mix(place, (self.in_code(At::CodeFirstLine) as u32).into());
        let version = self.in_code(At::CodeVersion) as u32;
        if self.has(At::CodeVersion) && version != 0 {
            return mix(hash, version.into());
        }
        let hash = mix(hash, self.digest_text(name, heap));
        if file != self.file[0] {
            self.file = [file, self.digest_text(file, heap)];
        }
        let hash = mix(hash, self.file[1]);
        let len = self.word(lines, At::BytesLength, heap);
        let table = lines.wrapping_add(self.at(At::BytesData));
        mix(hash, digest(&mut self.tail, table, len, heap))
    }

    #[inline(never)]
    fn digest_text(&mut self, text: u64, heap: &mut impl Heap) -> u64 {
        let mut span = Span::default();
        self.locate_text(text, &mut span, heap);
        match member(&self.head, self.at(At::TextHash)) {
            u64::MAX => digest(&mut self.tail, span.address, span.len, heap),
            hash => hash,
        }
    }

    /// Finds a string's characters, and gives the bytes of each, or 0 for what is no string.
    #[inline(never)]
    pub fn locate_text(&mut self, text: u64, span: &mut Span, heap: &mut impl Heap) -> u8 {
        let len = self.at(At::AsciiData);
        if !heap.read(&mut self.head, text, len as usize) {
            self.unread = Span { address: text, len };
            return 0;
        }
        let state = member(&self.head, self.at(At::TextState)) >> (self.at(At::TextKindBit) % 32);
        let (width, is_compact, is_ascii) = (state & 7, state & 8 != 0, state & 16 != 0);
        span.len = member(&self.head, self.at(At::TextLength)).wrapping_mul(width);
        span.address = match (is_compact, is_ascii) {
            (true, true) => text.wrapping_add(len),
            (true, false) => text.wrapping_add(self.at(At::CompactData)),
            (false, _) => self.word(text, At::CompactData, heap),
        };
        if matches!(width, 1 | 2 | 4) { width as u8 } else { 0 }
    }

    #[inline(always)]
    fn read_frame(&mut self, out: &mut Frame, heap: &mut impl Heap) -> Step {
        let (address, len) = (self.next, self.at(At::FrameLen));
        if address == self.landmark {
            return Step::Damaged;
        }
        if !heap.read(&mut self.frame, address, len as usize) {
            self.unread = Span { address, len };
            return Step::Damaged;
        }
        self.steps += 1;
        if self.steps & (self.steps - 1) == 0 {
            self.landmark = address;
        }
        self.next = self.in_frame(At::FramePrevious);
        if self.has(At::FrameOwner) && self.in_frame(At::FrameOwner) as u8 >= OWNED_BY_LOOP {
            *out = Frame { identity: address, position: 0, mark: mark::ANCHOR };
            return Step::Frame;
        }

        let code = self.in_frame(At::FrameCode) & !REFERENCE_FLAGS;
        if code != self.code_address || code == 0 {
            let len = self.at(At::CodeLen);
            if !heap.read(&mut self.code, code, len as usize) {
                self.unread = Span { address: code, len };
                return Step::Damaged;
            }
            self.code_address = code;
            self.identity = self.identify(heap);
        }
        self.watch_for_task(address);
        let enters = self.has(At::FrameIndex)
            || (self.has(At::FrameIsEntry) && self.in_frame(At::FrameIsEntry) as u8 != 0);
        let mark = if enters { mark::ENTERS } else { mark::CALL };
        *out = Frame { identity: self.identity, position: self.position(heap), mark };
        Step::Frame
    }

    /// Whether an object's type has one of the bits of [`flag`].
    #[inline(never)]
    pub fn is(&mut self, object: u64, flag: u64, heap: &mut impl Heap) -> bool {
        let of_type = self.word(object, At::ObjectType, heap);
        if of_type == 0 {
            self.unread = Span { address: object, len: self.at(At::BytesData) };
        }
        self.word(of_type, At::TypeFlags, heap) & flag != 0
    }
}

impl Interpreter for Walk {
    #[inline(always)]
    fn table(&mut self) -> &mut Table {
        &mut self.table
    }

    #[inline(always)]
    fn unread(&self) -> Span {
        self.unread
    }

    #[inline(always)]
    fn start(&mut self, thread: &Thread, heap: &mut impl Heap) -> u64 {
        (self.salt, self.next, self.landmark, self.steps) = (thread.salt, 0, 0, 0);
        (self.code_address, self.file, self.unread.len) = (0, [0, 0], 0);
        let state = self.table.thread_slot.read(thread.pointer, heap);
        self.awaiters.start(state, thread.wants_tasks);
        if state == 0 || !is_id_of_thread(self.word(state, At::ThreadId, heap), thread.pointer) {
            return 0;
        }
        self.next = self.word(state, At::ThreadFrame, heap);
        if self.has(At::CallFrame) {
            self.next = self.word(self.next, At::CallFrame, heap);
        }
        state
    }

    #[inline(always)]
    fn is_at_end(&self) -> bool {
        self.next == 0
    }

    #[inline(always)]
    fn step(&mut self, out: &mut Frame, heap: &mut impl Heap) -> Step {
        if self.next == 0 {
            return self.step_to_awaiter(out, heap);
        }
        let step = self.read_frame(out, heap);
        if !self.awaiters.has_begun() {
            return step;
        }
        (self.next, out.mark) = (0, mark::CALL);
        if step == Step::Frame { step } else { Step::End }
    }

    #[inline(always)]
    fn locate(&mut self, parts: &mut Parts, heap: &mut impl Heap) -> bool {
        let (name, file) = (self.in_code(At::CodeName), self.in_code(At::CodeFile));
        let lines = self.in_code(At::CodeLines);
        if !self.is(name, flag::TEXT, heap)
            || !self.is(file, flag::TEXT, heap)
            || !self.is(lines, flag::BYTES, heap)
        {
            return false;
        }
        parts.first_line = self.in_code(At::CodeFirstLine) as i32;
        parts.spans[part::LINES].address = lines.wrapping_add(self.at(At::BytesData));
        parts.spans[part::LINES].len = self.word(lines, At::BytesLength, heap);
        parts.name_width = self.locate_text(name, &mut parts.spans[part::NAME], heap);
        parts.file_width = self.locate_text(file, &mut parts.spans[part::FILE], heap);
        parts.name_width != 0 && parts.file_width != 0
    }
}
