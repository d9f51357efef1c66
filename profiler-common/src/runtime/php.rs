//! The step over PHP's frames, in a build for one thread. A frame's position is its line.

use super::{
    Frame, Generated, Heap, Interpreter, Parts, Reader, Span, Step, Table, Thread, digest, mark,
    mix, part,
};

/// The entries of [`Table::offsets`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    CurrentFrame,
    FrameLen,
    FrameInstruction,
    FrameFunction,
    FrameFlags,
    FramePrevious,
    /// No offset: the bit of those flags that says that native code made the call.
    TopBit,
    /// As much as every function has, and as much as is needed of one that is written in PHP.
    CommonLen,
    ScriptedLen,
    FunctionName,
    FunctionClass,
    FunctionFile,
    FunctionLine,
    FunctionCode,
    FunctionCodeCount,
    InstructionLen,
    InstructionLine,
    ClassName,
    TextHash,
    TextLength,
    TextData,
}

/// The entries of [`Table::addresses`].
pub mod address {
    pub const GLOBALS: usize = 0;
    /// Some place in the body of the loop.
    pub const IN_LOOP: usize = 1;
}

/// The type of a function that is written in C.
const INTERNAL: u8 = 1;
/// Compiled code may have pushed frames that it has not told of.
const NEAR_FRAMES: u64 = 64 << 10;

#[repr(C)]
#[derive(Default)]
pub struct Walk {
    reader: Reader,
    next: u64,
    /// A frame that was passed. If the walk comes to it again, the list is a circle.
    landmark: u64,
    steps: u64,
    frame_register: u64,
    place_register: u64,
    /// The strings of the last frame's function, as [`part`] numbers them.
    texts: [u64; 3],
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

    /// A request's functions are freed at its end, so only their content tells them apart.
    #[inline(never)]
    fn digest_text(&mut self, text: u64, heap: &mut impl Heap) -> u64 {
        if text == 0 || !self.reader.read(text, self.at(At::TextData), heap) {
            return 0;
        }
        let (data, len) = (text.wrapping_add(self.at(At::TextData)), self.get(At::TextLength));
        match self.get(At::TextHash) {
            0 => digest(&mut self.reader.tail, data, len, heap),
            hash => hash,
        }
    }

    /// Of the function that was just read. `saved` is the instruction that its frame has.
    #[inline(always)]
    fn line(&self, saved: u64, is_innermost: bool, heap: &mut impl Heap) -> i32 {
        let len = u64::from(self.get(At::FunctionCodeCount) as u32) * self.at(At::InstructionLen);
        let is_own = |instruction: u64| instruction.wrapping_sub(self.get(At::FunctionCode)) < len;
        // The frame is written only before something that may throw.
        let instruction =
            if is_innermost && is_own(self.place_register) { self.place_register } else { saved };
        if is_own(instruction) {
            self.word(instruction, At::InstructionLine, heap) as i32
        } else {
            self.get(At::FunctionLine) as i32
        }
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
        let globals =
            if thread.is_main { self.reader.table.addresses[address::GLOBALS] } else { 0 };
        (self.reader.salt, self.reader.unread.len, self.landmark, self.steps) =
            (thread.salt, 0, 0, 0);
        (self.frame_register, self.place_register) = (thread.frame_register, thread.place_register);
        self.next = if globals == 0 { 0 } else { self.word(globals, At::CurrentFrame, heap) };
        globals
    }

    #[inline(always)]
    fn generated(&self) -> Generated {
        Generated {
            stand_in: if self.next == 0 {
                0
            } else {
                self.reader.table.addresses[address::IN_LOOP]
            },
            // PCRE generates code too, and has other things in that register.
            spares_leaf: (self.frame_register.abs_diff(self.next) >= NEAR_FRAMES).into(),
            callers: Span::default(),
        }
    }

    #[inline(always)]
    fn is_at_end(&self) -> bool {
        self.next == 0
    }

    #[inline(always)]
    fn step(&mut self, out: &mut Frame, heap: &mut impl Heap) -> Step {
        let address = self.next;
        if address == 0 {
            return Step::End;
        }
        if address == self.landmark || !self.reader.read(address, self.at(At::FrameLen), heap) {
            return Step::Damaged;
        }
        self.steps += 1;
        if self.steps & (self.steps - 1) == 0 {
            self.landmark = address;
        }
        self.next = self.get(At::FramePrevious);
        let (function, instruction) = (self.get(At::FrameFunction), self.get(At::FrameInstruction));
        let is_top = self.get(At::FrameFlags) >> (self.at(At::TopBit) % 32) & 1 == 1;
        if function == 0 {
            return Step::Again;
        }
        if !self.reader.read(function, self.at(At::CommonLen), heap) {
            return Step::Damaged;
        }
        let (is_internal, class) =
            (self.reader.get(0) as u8 == INTERNAL, self.get(At::FunctionClass));
        let class_name = if class == 0 { 0 } else { self.word(class, At::ClassName, heap) };
        self.texts = [self.get(At::FunctionName), class_name, 0];
        *out = Frame { identity: self.reader.salt, position: 0, mark: mark::CALL };
        if is_internal && self.texts[part::NAME] == 0 {
            // A fiber's first frame. The rest are on the stack of whoever resumed it.
            self.next = 0;
            return Step::End;
        }
        if !is_internal {
            if !self.reader.read(function, self.at(At::ScriptedLen), heap) {
                return Step::Damaged;
            }
            self.texts[part::FILE] = self.get(At::FunctionFile);
            out.position = self.line(instruction, address == self.frame_register, heap);
            out.mark = if is_top { mark::ENTERS } else { mark::CALL };
        }
        for at in 0..self.texts.len() {
            out.identity = mix(out.identity, self.digest_text(self.texts[at], heap));
        }
        Step::Frame
    }

    #[inline(always)]
    fn locate(&mut self, parts: &mut Parts, heap: &mut impl Heap) -> bool {
        for (at, text) in self.texts.into_iter().enumerate().filter(|(_, text)| *text != 0) {
            if !self.reader.read(text, self.at(At::TextData), heap) {
                return false;
            }
            parts.spans[at] = Span {
                address: text.wrapping_add(self.at(At::TextData)),
                len: self.get(At::TextLength),
            };
        }
        true
    }
}
