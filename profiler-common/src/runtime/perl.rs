//! The step over Perl's contexts, in a build with threads. A frame's position is its line.
//!
//! A context says which sub it runs, and which statement called it. So a frame has the statement of
//! the context before it. A callback such as `sort`'s has a stack of contexts of its own.

use super::{
    Frame, Heap, Interpreter, Parts, Reader, Span, Step, Table, Thread, digest, mark, mix, part,
};

/// The entries of [`Table::offsets`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    CurrentStatement,
    CurrentStack,
    CurrentValues,
    StackLen,
    StackValues,
    StackContexts,
    StackTop,
    StackPrevious,
    ContextLen,
    ContextStatement,
    ContextReturn,
    ContextSub,
    /// These two are no offsets, but the types of contexts.
    SubType,
    EvalType,
    StatementLine,
    StatementFile,
    CodeLen,
    CodePackage,
    CodeGlob,
    CodeFlags,
    /// No offset: the bit of those flags that says that it has its name itself.
    NamedBit,
    GlobName,
    GlobPackage,
    PackageName,
    PackageNameCount,
}

/// The values of [`Parts::flags`], for frames that have no name.
pub mod flag {
    pub const SUB: u8 = 0;
    pub const EVAL: u8 = 1;
    pub const MAIN: u8 = 2;
}

// In a context's first byte.
const TYPE: u8 = 0x0f;
const IS_BLOCK: u8 = 0x40;
const IS_TRY: u8 = 0x80;
/// A name has its hash and its length before it.
const NAME_DATA: u64 = 8;
/// So many loops and blocks are passed in one step.
const MOST_PASSED: usize = 16;

#[repr(C)]
#[derive(Default)]
pub struct Walk {
    reader: Reader,
    /// The next stack, once this one's contexts are done.
    stack: u64,
    contexts: u64,
    left: u64,
    statement: u64,
    /// The last frame was called by native code.
    has_entered: bool,
    /// The program's own context has been passed.
    is_in_program: bool,
    is_done: bool,
    /// Of the last frame.
    flags: u8,
    spans: [Span; 3],
    path: PathRoom,
}

#[repr(C)]
struct PathRoom([u64; 64]);

impl Default for PathRoom {
    fn default() -> Self {
        Self([0; 64])
    }
}

impl Walk {
    #[inline(always)]
    fn at(&self, at: At) -> u64 {
        self.reader.at(at as usize)
    }

    #[inline(always)]
    fn get(&self, at: At) -> u64 {
        self.reader.get(self.at(at))
    }

    #[inline(always)]
    fn word(&self, object: u64, at: At, heap: &mut impl Heap) -> u64 {
        heap.word(object.wrapping_add(self.at(at)))
    }

    #[inline(always)]
    fn enter_stack(&mut self, heap: &mut impl Heap) -> bool {
        let was_read = self.reader.read(self.stack, self.at(At::StackLen), heap);
        (self.stack, self.contexts) = (self.get(At::StackPrevious), self.get(At::StackContexts));
        self.left = (self.get(At::StackTop) as u32).wrapping_add(1).into();
        was_read
    }

    /// Gives its hash and its length.
    #[inline(always)]
    fn take_name(&mut self, at: usize, name: u64, heap: &mut impl Heap) -> u64 {
        let head = if name == 0 { 0 } else { heap.word(name) };
        self.spans[at] = Span { address: name.wrapping_add(NAME_DATA), len: head >> 32 };
        head
    }

    /// A value's first word leads to its body.
    #[inline(never)]
    fn take_sub(&mut self, sub: u64, heap: &mut impl Heap) -> u64 {
        if !self.reader.read(heap.word(sub), self.at(At::CodeLen), heap) {
            return 0;
        }
        let (mut name, mut package) = (self.get(At::CodeGlob), self.get(At::CodePackage));
        if self.get(At::CodeFlags) >> (self.at(At::NamedBit) % 32) & 1 == 0 {
            let glob = heap.word(name);
            (name, package) =
                (self.word(glob, At::GlobName, heap), self.word(glob, At::GlobPackage, heap));
        }
        let package = heap.word(package);
        let mut package_name = self.word(package, At::PackageName, heap);
        // A package that has had several names has an array of them.
        if self.word(package, At::PackageNameCount, heap) as u32 != 0 {
            package_name = heap.word(package_name);
        }
        mix(self.take_name(part::NAME, name, heap), self.take_name(part::OWNER, package_name, heap))
    }

    #[inline(always)]
    fn frame(&mut self, sub: u64, out: &mut Frame, heap: &mut impl Heap) -> Step {
        self.spans = Default::default();
        let name =
            if self.flags == flag::SUB { self.take_sub(sub, heap) } else { self.flags.into() };
        let address = self.word(self.statement, At::StatementFile, heap);
        let len = heap.text_len(&mut self.path.0, address);
        self.spans[part::FILE] = Span { address, len };
        let identity =
            mix(mix(self.reader.salt, name), digest(&mut self.reader.tail, address, len, heap));
        let mark = if self.has_entered { mark::ENTERS } else { mark::CALL };
        *out = Frame {
            identity,
            position: self.word(self.statement, At::StatementLine, heap) as i32,
            mark,
        };
        Step::Frame
    }
}

impl Interpreter for Walk {
    #[inline(always)]
    fn table(&mut self) -> &mut Table {
        &mut self.reader.table
    }

    #[inline(always)]
    fn unread(&self) -> Span {
        self.reader.unread
    }

    #[inline(always)]
    fn start(&mut self, thread: &Thread, heap: &mut impl Heap) -> u64 {
        (self.reader.salt, self.reader.unread.len) = (thread.salt, 0);
        (self.is_in_program, self.is_done) = (false, true);
        let state = self.reader.table.thread_slot.read(thread.pointer, heap);
        self.stack = self.word(state, At::CurrentStack, heap);
        if state == 0 || !self.enter_stack(heap) {
            return 0;
        }
        let values = self.get(At::StackValues);
        if values == 0 || values != self.word(state, At::CurrentValues, heap) {
            return 0;
        }
        (self.statement, self.is_done) = (self.word(state, At::CurrentStatement, heap), false);
        state
    }

    #[inline(always)]
    fn is_at_end(&self) -> bool {
        self.is_done
    }

    #[inline(always)]
    fn step(&mut self, out: &mut Frame, heap: &mut impl Heap) -> Step {
        if self.is_done {
            return Step::End;
        }
        let (sub, eval) = (self.at(At::SubType) as u8, self.at(At::EvalType) as u8);
        for _ in 0..MOST_PASSED {
            if self.left == 0 {
                break;
            }
            self.left -= 1;
            let len = self.at(At::ContextLen);
            if !self.reader.read(self.contexts.wrapping_add(self.left.wrapping_mul(len)), len, heap)
            {
                return Step::Damaged;
            }
            let (of_type, returns) = (self.reader.get(0) as u8, self.get(At::ContextReturn) != 0);
            // Native code puts a block that returns nowhere around a sub whose errors it wants to catch.
            let is_eval = of_type & TYPE == eval
                && of_type & IS_TRY == 0
                && (returns || of_type & IS_BLOCK == 0);
            if of_type & TYPE == sub || is_eval {
                let (called, caller) = (self.get(At::ContextSub), self.get(At::ContextStatement));
                self.has_entered = !returns;
                self.flags = if is_eval { flag::EVAL } else { flag::SUB };
                let step = self.frame(called, out, heap);
                self.statement = caller;
                return step;
            }
            // The program's own context is a block.
            self.is_in_program = self.left == 0 && self.stack == 0 && of_type & TYPE != eval;
            if self.left == 0 && self.stack != 0 && of_type & TYPE == 0 {
                // A block of `sort`'s has a loop of its own, and is no sub.
                *out = Frame { identity: 0, position: 0, mark: mark::BOUNDARY };
                return Step::Frame;
            }
        }
        if self.left != 0 {
            return Step::Again;
        }
        if self.stack != 0 {
            return if self.enter_stack(heap) { Step::Again } else { Step::Damaged };
        }
        // Before and after the program, and in a later thread, native code is all that calls.
        self.is_done = true;
        if !self.is_in_program {
            return Step::End;
        }
        (self.has_entered, self.flags) = (true, flag::MAIN);
        self.frame(0, out, heap)
    }

    #[inline(always)]
    fn locate(&mut self, parts: &mut Parts, _: &mut impl Heap) -> bool {
        parts.spans[..self.spans.len()].copy_from_slice(&self.spans);
        parts.flags = self.flags;
        self.flags != flag::SUB || self.spans[part::NAME].len != 0
    }
}
