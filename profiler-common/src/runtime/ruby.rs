//! The step over Ruby's control frames, which lie in an array. A frame's position is the index of its
//! instruction's last word.

use super::ahead::ReadAhead;
use super::{
    ABSENT, Frame, Generated, Heap, Interpreter, Parts, Reader, Span, Step, Table, Thread, digest,
    mark, mix, part,
};

/// The entries of [`Table::offsets`]: what differs between versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    FrameLen,
    /// Where a thread has its running fiber's context.
    ThreadContext,
    /// Where a body has its lines. Their count and their index follow.
    BodyLines,
    /// No offset: the bit of a class's flags that says that it is one object's alone.
    SingletonBit,
    /// Until 3.2, a class has these two among its variables, and an embedded string's flags have its length.
    ClassName,
    ClassAttached,
    /// No offset: the ids up to this one are their own numbers.
    LastOperator,
}

/// The entries of [`Table::addresses`].
pub mod address {
    /// The start of the interpreter's code, and its length.
    pub const CODE: usize = 0;
    pub const SYMBOLS: usize = 2;
}

/// The bits of [`Parts::flags`].
pub mod flag {
    pub const SINGLETON: u8 = 1;
    pub const NATIVE: u8 = 2;
}

// In a context.
const STACK: u64 = 0;
const STACK_WORDS: u64 = 8;
const CURRENT: u64 = 16;
const CONTEXT_THREAD: u64 = 48;
// In a frame.
const PC: u64 = 0;
const CODE: u64 = 16;
const ENVIRONMENT: u64 = 32;
// An environment's flags, and the two words below them.
const ENTRY: u64 = 0;
const OUTER: u64 = 8;
const FLAGS: u64 = 16;
const LOCAL: u64 = 0x02;
const FINISHES: u64 = 0x20;
const NOT_RUBY: u64 = 0x80;
const MAGIC: u64 = 0x7fff_0001;
const C_FUNCTION: u64 = 0x5555_0001;
const DUMMY: u64 = 0x7999_0001;
const MOST_NESTED: usize = 8;
// In code, and in its body.
const BODY: u64 = 16;
const WORDS: u64 = 4;
const INSTRUCTIONS: u64 = 8;
const PATH: u64 = 64;
const LABEL: u64 = 80;
const LINE_COUNT: u64 = 16;
const LINE_INDEX: u64 = 24;
pub const LINE_BYTES: u64 = 12;
// In a method's entry, and in its definition.
const DEFINITION: u64 = 16;
const CALLED_ID: u64 = 24;
const OWNER: u64 = 32;
const ORIGINAL_ID: u64 = 32;
const LEAST_OBJECT: u64 = 40;
// In any object's flags.
const TYPE: u64 = 0x1f;
const PROMOTED: u64 = 0x20;
/// Until 3.2, two bits count the collections that it has outlived.
const OLDEST_AGE: u64 = 0x60;
const CLASS: u64 = 0x02;
const MODULE: u64 = 0x03;
const STRING: u64 = 0x05;
const ARRAY: u64 = 0x07;
const INTERNAL: u64 = 0xf01f;
const METHOD_ENTRY: u64 = 0x601a;
const SPECIAL_VARIABLES: u64 = 0x201a;
/// It says that an array is embedded, or that a string is not.
const EMBEDDING: u64 = 0x2000;

/// The index of lines has this many positions in its first words, nine in each. The rest come in blocks.
pub const FIRST_POSITIONS: u64 = 54;
pub const BLOCK_POSITIONS: u64 = 512;
pub const BLOCK_BYTES: u64 = 80;

#[repr(C)]
#[derive(Default)]
pub struct Walk {
    reader: Reader,
    /// The environments lie upwards from the stack's start, and the frames downwards from its end.
    stack: u64,
    next: u64,
    end: u64,
    /// Of the last frame. The body is 0 for a C function.
    body: u64,
    definition: u64,
    owner: u64,
    /// The last file of this stack, and its name's digest. Callers are often in the same.
    file: [u64; 2],
    /// The same for the last owner.
    class: [u64; 2],
    span: Span,
    frames: ReadAhead,
    environments: ReadAhead,
}

impl Walk {
    #[inline(always)]
    fn at(&self, at: At) -> u64 {
        self.reader.at(at as usize)
    }

    #[inline(always)]
    fn is_old(&self) -> bool {
        self.at(At::ClassName) == ABSENT.into()
    }

    #[inline(always)]
    fn read_object(&mut self, object: u64, heap: &mut impl Heap) -> u64 {
        let is_read = object >= 4096 && self.reader.read(object, LEAST_OBJECT, heap);
        if is_read { self.reader.get(0) & TYPE } else { 0 }
    }

    /// Puts a string's bytes into `span`, or none. Of an array, such as a path can be, it takes the first.
    #[inline(never)]
    fn locate_text(&mut self, mut text: u64, heap: &mut impl Heap) -> bool {
        self.span.len = 0;
        let mut its_type = self.read_object(text, heap);
        if its_type == ARRAY {
            let is_embedded = self.reader.get(0) & EMBEDDING != 0;
            text = if is_embedded { self.reader.get(16) } else { heap.word(self.reader.get(32)) };
            its_type = self.read_object(text, heap);
        }
        if its_type != STRING {
            return false;
        }
        let (flags, len) = (self.reader.get(0), self.reader.get(16));
        self.span = match (flags & EMBEDDING != 0, self.is_old()) {
            (true, _) => Span { address: self.reader.get(24), len },
            (false, false) => Span { address: text.wrapping_add(24), len },
            (false, true) => Span { address: text.wrapping_add(16), len: flags >> 14 & 31 },
        };
        true
    }

    #[inline(never)]
    fn digest_text(&mut self, text: u64, heap: &mut impl Heap) -> u64 {
        if self.locate_text(text, heap) {
            digest(&mut self.reader.tail, self.span.address, self.span.len, heap)
        } else {
            0
        }
    }

    #[inline(never)]
    fn element(&mut self, array: u64, index: u64, heap: &mut impl Heap) -> u64 {
        let first = match heap.word(array) & (TYPE | EMBEDDING) {
            ARRAY => heap.word(array.wrapping_add(32)),
            flags if flags == ARRAY | EMBEDDING => array.wrapping_add(16),
            _ => return 0,
        };
        heap.word(first.wrapping_add(index.wrapping_mul(8)))
    }

    /// Its three last words become the last that were read. That of a block which outlives its frame is on the heap.
    #[inline(never)]
    fn read_environment(&mut self, address: u64, heap: &mut impl Heap) -> bool {
        let (start, end) = (address.wrapping_sub(FLAGS), address.wrapping_add(8));
        if !self.environments.holds(start, FLAGS + 8) {
            let below = end.wrapping_sub(self.stack);
            if below > self.end.wrapping_sub(self.stack) {
                let was_read = heap.read(&mut self.reader.head, start, FLAGS as usize + 8);
                if !was_read {
                    self.reader.unread = Span { address: start, len: FLAGS + 8 };
                }
                return was_read;
            }
            let len = below.min(ReadAhead::BYTES);
            self.environments.fill(end.wrapping_sub(len), len, &mut self.reader.unread, heap);
        }
        for at in 0..3 {
            self.reader.head[at] = self.environments.word(start.wrapping_add(at as u64 * 8));
        }
        self.environments.holds(start, FLAGS + 8)
    }

    /// The kind of one of the interpreter's own objects, which is then the last that was read.
    #[inline(always)]
    fn read_internal(&mut self, object: u64, heap: &mut impl Heap) -> u64 {
        let is_read = object != 0 && self.reader.read(object, OWNER + 8, heap);
        if is_read { self.reader.get(0) & INTERNAL } else { 0 }
    }

    /// Reads that of the environment that was just read, or of one around it. There is none outside any method.
    #[inline(never)]
    fn read_method_entry(&mut self, heap: &mut impl Heap) -> bool {
        for _ in 0..MOST_NESTED {
            let (outer, flags) = (self.reader.get(OUTER) & !3, self.reader.get(FLAGS));
            let mut kind = self.read_internal(self.reader.get(ENTRY), heap);
            if kind == SPECIAL_VARIABLES {
                kind = self.read_internal(self.reader.get(8), heap);
            }
            if kind == METHOD_ENTRY {
                return true;
            }
            if flags & LOCAL != 0 || !self.read_environment(outer, heap) {
                break;
            }
        }
        false
    }

    /// Among an old class's variables, those of the interpreter's own have names that begin with no `@`.
    /// Gives the first one of this type or the next.
    #[inline(never)]
    fn hidden_variable(&mut self, class: u64, of_type: u64, heap: &mut impl Heap) -> u64 {
        let extension = heap.word(class.wrapping_add(24));
        let table = heap.word(extension.wrapping_add(8));
        let (count, entries) =
            (heap.word(table.wrapping_add(40)), heap.word(table.wrapping_add(48)));
        for at in 0..MOST_NESTED as u64 {
            if at >= count || !self.reader.read(entries.wrapping_add(at * 24), 24, heap) {
                break;
            }
            let (id, value) = (self.reader.get(8), self.reader.get(16));
            if id & 15 == 1 && (heap.word(value) & TYPE).wrapping_sub(of_type) < 2 {
                return value;
            }
        }
        0
    }

    #[inline(always)]
    fn is_singleton(&self, heap: &mut impl Heap) -> bool {
        let flags = heap.word(self.owner);
        flags & TYPE == CLASS && flags >> (self.at(At::SingletonBit) % 32) & 1 == 1
    }

    /// A singleton has that of the class that it is attached to. 0 for none.
    #[inline(never)]
    fn name_of_owner(&mut self, heap: &mut impl Heap) -> u64 {
        let mut class = self.owner;
        if class != 0 && self.is_singleton(heap) {
            class = match self.is_old() {
                true => self.hidden_variable(class, CLASS, heap),
                false => heap.word(class.wrapping_add(self.at(At::ClassAttached))),
            };
        }
        match (class != 0 && matches!(heap.word(class) & TYPE, CLASS | MODULE), self.is_old()) {
            (false, _) => 0,
            (true, true) => self.hidden_variable(class, STRING, heap),
            (true, false) => heap.word(class.wrapping_add(self.at(At::ClassName))),
        }
    }

    /// Whether the last object that was read is of the collector's old generation. Such objects do not come
    /// and go in the same places, so their addresses tell them apart, and their texts need not be read.
    #[inline(always)]
    fn has_lasted(&self) -> bool {
        let bits = if self.is_old() { OLDEST_AGE } else { PROMOTED };
        self.reader.get(0) & bits == bits
    }

    /// An old class has a number of its own.
    #[inline(always)]
    fn digest_owner(&mut self, heap: &mut impl Heap) -> u64 {
        if self.owner != self.class[0] {
            self.class[0] = self.owner;
            self.class[1] = if self.is_old() {
                heap.word(self.owner.wrapping_add(32))
            } else {
                let name = self.name_of_owner(heap);
                self.digest_text(name, heap)
            };
        }
        self.class[1]
    }

    /// The table of symbols is an array of arrays, which have a string and a symbol for each of 512 ids.
    #[inline(always)]
    fn name_of_id(&mut self, heap: &mut impl Heap) -> u64 {
        let id = heap.word(self.definition.wrapping_add(ORIGINAL_ID));
        let number = if id > self.at(At::LastOperator) { id >> 4 } else { id };
        let table = heap.word(self.reader.table.addresses[address::SYMBOLS].wrapping_add(16));
        let part = self.element(table, number / 512, heap);
        self.element(part, number % 512 * 2, heap)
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
        (self.reader.salt, self.next, self.end, self.file[0]) = (thread.salt, 0, 0, 0);
        self.class = [0, 0];
        self.frames.clear();
        self.environments.clear();
        let context = self.reader.table.thread_slot.read(thread.pointer, heap);
        let is_read = self.reader.table.addresses[address::CODE] != 0
            && self.reader.read(context, CONTEXT_THREAD + 8, heap);
        self.reader.unread.len = 0;
        let running = self.reader.get(CONTEXT_THREAD).wrapping_add(self.at(At::ThreadContext));
        if !is_read || heap.word(running) != context {
            return 0;
        }
        let (stack, len) = (self.reader.get(STACK), self.reader.get(STACK_WORDS).wrapping_mul(8));
        if self.reader.get(CURRENT).wrapping_sub(stack) < len {
            (self.stack, self.end) = (stack, stack.wrapping_add(len));
            self.next = self.reader.get(CURRENT);
        }
        context
    }

    #[inline(always)]
    fn generated(&self) -> Generated {
        let addresses = &self.reader.table.addresses;
        let callers = Span { address: addresses[address::CODE], len: addresses[address::CODE + 1] };
        Generated { callers, ..Generated::default() }
    }

    #[inline(always)]
    fn is_at_end(&self) -> bool {
        self.next >= self.end
    }

    #[inline(always)]
    fn step(&mut self, out: &mut Frame, heap: &mut impl Heap) -> Step {
        if self.is_at_end() {
            return Step::End;
        }
        let frame = self.next;
        if !self.frames.holds(frame, ENVIRONMENT + 8) {
            self.frames.fill(frame, self.end - frame, &mut self.reader.unread, heap);
        }
        if !self.frames.holds(frame, ENVIRONMENT + 8) {
            return Step::Damaged;
        }
        self.next = frame.wrapping_add(self.at(At::FrameLen));
        let [pc, code, environment] = [
            self.frames.word(frame + PC),
            self.frames.word(frame + CODE),
            self.frames.word(frame + ENVIRONMENT),
        ];
        if !self.read_environment(environment, heap) {
            return Step::Damaged;
        }
        let flags = self.reader.get(FLAGS);
        let is_native = flags & MAGIC == C_FUNCTION;
        if !is_native && (flags & NOT_RUBY != 0 || flags & MAGIC == DUMMY || code == 0) {
            return Step::Again;
        }
        (self.definition, self.owner, self.body) = (0, 0, 0);
        let (has_entry, mut identity) = (self.read_method_entry(heap), self.reader.salt);
        if has_entry {
            (self.definition, self.owner) = (self.reader.get(DEFINITION), self.reader.get(OWNER));
            identity = mix(mix(identity, self.reader.get(CALLED_ID)), self.definition);
            identity = mix(identity, self.owner);
            // No id is used twice, but the places of classes and of code are.
            if !self.has_lasted() {
                identity = mix(identity, self.digest_owner(heap));
            }
        }
        *out = Frame { identity, position: 0, mark: mark::CALL };
        if is_native {
            return if has_entry { Step::Frame } else { Step::Again };
        }

        if !self.reader.read(code, BODY + 8, heap) {
            return Step::Damaged;
        }
        let has_lasted = self.has_lasted();
        self.body = self.reader.get(BODY);
        if !self.reader.read(self.body, LABEL + 16, heap) {
            return Step::Damaged;
        }
        let (instructions, words) = (self.reader.get(INSTRUCTIONS), self.reader.get(WORDS) as u32);
        // Compiled code writes its place only before it calls.
        let offset = pc.wrapping_sub(instructions) / 8;
        out.position = if offset <= words.into() { offset.saturating_sub(1) as i32 } else { 0 };
        out.mark = if flags & FINISHES != 0 { mark::ENTERS } else { mark::CALL };
        let (label, first_line) = (self.reader.get(LABEL), self.reader.get(LABEL + 8) as u32);
        let place = mix(
            mix(mix(identity, self.body), instructions),
            u64::from(words) << 32 | u64::from(first_line),
        );
        let file = self.reader.get(PATH);
        out.identity = mix(mix(place, label), file);
        if !has_lasted {
            if file != self.file[0] {
                self.file = [file, self.digest_text(file, heap)];
            }
            out.identity = mix(out.identity, self.file[1]);
        }
        Step::Frame
    }

    #[inline(always)]
    fn locate(&mut self, parts: &mut Parts, heap: &mut impl Heap) -> bool {
        let owner = self.name_of_owner(heap);
        self.locate_text(owner, heap);
        parts.spans[part::OWNER] = self.span;
        parts.flags = if self.is_singleton(heap) { flag::SINGLETON } else { 0 };
        let name = if self.body == 0 {
            self.name_of_id(heap)
        } else {
            heap.word(self.body.wrapping_add(LABEL))
        };
        let has_name = self.locate_text(name, heap);
        parts.spans[part::NAME] = self.span;
        if self.body == 0 {
            parts.flags |= flag::NATIVE;
            return has_name;
        }
        let has_path = self.locate_text(heap.word(self.body.wrapping_add(PATH)), heap);
        parts.spans[part::FILE] = self.span;
        let words = u64::from(heap.word(self.body.wrapping_add(WORDS)) as u32);
        if !self.reader.read(self.body.wrapping_add(self.at(At::BodyLines)), LINE_INDEX + 8, heap) {
            return false;
        }
        let (count, index) =
            (u64::from(self.reader.get(LINE_COUNT) as u32), self.reader.get(LINE_INDEX));
        parts.spans[part::LINES] = Span { address: self.reader.get(0), len: count * LINE_BYTES };
        let blocks = words.saturating_sub(FIRST_POSITIONS).div_ceil(BLOCK_POSITIONS);
        let len = words.min(FIRST_POSITIONS).div_ceil(9) * 8 + blocks * BLOCK_BYTES;
        parts.spans[part::INDEX] = Span { address: index, len: if index == 0 { 0 } else { len } };
        has_name && has_path
    }
}
