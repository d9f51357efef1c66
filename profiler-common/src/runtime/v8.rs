//! What a frame on V8's stack says of itself. Every such frame has a frame pointer, with its function
//! or a marker of its type just below.

use super::jit::Frame;
use super::{Heap, Table, member, mix};
use crate::arch::USER_ADDRESS_BITS;
use crate::unwind::RETURN_BYTES;

/// The entries of [`Table::offsets`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    /// Closures of one function share this part, which holds all but their variables.
    FunctionShared,
    SharedScript,
    /// The function's number in its script.
    SharedLiteral,
    ScriptId,
    SharedScope,
    /// No offset: 1 where a scope has its place in the script before its variables.
    IsScopeReordered,
}

/// The values of [`Frame::kind`]. `place` is the low half of the caller's stack pointer.
pub mod kind {
    /// `object` is the shared part, `identity` the script's and the function's numbers, `position` what
    /// would be the offset in the bytecode if it were interpreted, and `check` a [`super::digest`].
    pub const FUNCTION: u32 = 0;
    /// `position` is the type.
    pub const TYPED: u32 = 1;
    /// As a function, but it may be any that was lying about.
    pub const GUESS: u32 = 2;
    /// `object` is what would name the caller if a guess were right, and `check` is of the code there.
    pub const RETURN: u32 = 3;
}

/// The words of a frame that matter, from the lowest. Above them lie the frame pointer and the return
/// address.
pub const SLOTS: usize = 5;
const OFFSET: usize = 0;
const BYTECODE: usize = 1;
const FUNCTION: usize = 3;
const CONTEXT_OR_TYPE: usize = 4;
/// From the caller's stack pointer.
pub const SLOTS_BELOW: u64 = (SLOTS as u64 + 2) * 8;
pub const DIGESTED_WORDS: usize = 4;
pub const DIGESTED_BYTES: u64 = DIGESTED_WORDS as u64 * 8;
// In a scope's flags: which of its parts are there.
const HAS_CLASS_VARIABLE: u32 = 1 << 10;
const HAS_NAME: u32 = 3 << 12;
const HAS_INFERRED_NAME: u32 = 1 << 14;
// In a scope.
const FLAGS: u64 = 8;
const VARIABLE_COUNT: u64 = 24;
const AFTER_COUNT: u64 = 32;
/// From this many variables on, their names lie in a table of their own.
const MANY_VARIABLES: u64 = 75;
/// In a string: its hash, and then its length.
const STRING_HASH: u64 = 8;
// In [`Walk::last`].
const SHARED: usize = 0;
const SCRIPT: usize = 1;
const PIECE: usize = 2;
const MOST_TYPES: u64 = 64;
/// They count from the start of the bytecode's header.
const OFFSETS: core::ops::Range<u64> = 48..1 << 24;

/// What a function's scope says of it.
pub struct Scope {
    /// Strings, or what is none.
    pub name: u64,
    pub inferred_name: u64,
    /// In the script.
    pub start: u32,
}

impl Scope {
    #[inline(always)]
    pub fn read(scope: u64, table: &Table, heap: &mut impl Heap) -> Self {
        let is_reordered = table.offsets[At::IsScopeReordered as usize] == 1;
        let mut word = |at: u64| heap.word(scope.wrapping_sub(1).wrapping_add(at));
        let flags = (word(FLAGS) >> if is_reordered { 0 } else { 32 }) as u32;
        let words_if = |flag: u32, words: u64| if flags & flag == 0 { 0 } else { words * 8 };
        let variables = word(VARIABLE_COUNT) >> 32;
        let names = if variables < MANY_VARIABLES { variables } else { 1 };
        let first = AFTER_COUNT + if is_reordered { 16 } else { 0 };
        let own = first + (names + variables) * 8 + words_if(HAS_CLASS_VARIABLE, 1);
        let inferred = own + words_if(HAS_NAME, 2);
        let start =
            if is_reordered { AFTER_COUNT } else { inferred + words_if(HAS_INFERRED_NAME, 1) };
        Self {
            name: if flags & HAS_NAME == 0 { 0 } else { word(own) },
            inferred_name: if flags & HAS_INFERRED_NAME == 0 { 0 } else { word(inferred) },
            start: (word(start) >> 32) as u32,
        }
    }
}

/// A native frame.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Native {
    pub address: u64,
    pub callers_sp: u64,
    /// With its return address.
    pub bytes: u64,
}

impl Native {
    #[inline(always)]
    fn holds(&self, slot: usize) -> bool {
        self.bytes >= SLOTS_BELOW - slot as u64 * 8
    }

    #[inline(always)]
    fn sp(&self) -> u64 {
        self.callers_sp.wrapping_sub(self.bytes)
    }

    #[inline(always)]
    pub fn may_be_of_v8(&self) -> bool {
        self.holds(CONTEXT_OR_TYPE)
    }

    #[inline(always)]
    pub fn has_room_to_interpret(&self) -> bool {
        self.holds(OFFSET)
    }
}

#[repr(C)]
#[derive(Default)]
pub struct Walk {
    pub table: Table,
    pub native: Native,
    pub slots: [u64; SLOTS],
    /// Neighbouring frames often have these in common: a function's shared part with its identity, a
    /// script with its id, and a piece of code with its digest.
    last: [[u64; 2]; 3],
    shared: [u64; 8],
    code: [u64; DIGESTED_WORDS],
}

/// Whether a word is the address of an object, plus one.
#[inline(always)]
pub fn is_object(word: u64) -> bool {
    word & (u64::MAX << USER_ADDRESS_BITS | 3) == 1
}

/// Of an aligned piece of machine code.
#[inline(always)]
pub fn digest(code: &[u64; DIGESTED_WORDS]) -> u32 {
    code.iter().fold(0, |hash, word| mix(hash, *word)) as u32
}

impl Walk {
    #[inline(always)]
    fn at(&self, at: At) -> u64 {
        self.table.offsets[at as usize].into()
    }

    /// Call it whenever the thread may have run on.
    #[inline(always)]
    pub fn forget(&mut self) {
        (self.last[SHARED][0], self.last[SCRIPT][0], self.last[PIECE][0]) = (0, 0, u64::MAX);
    }

    /// Set `native` and `slots` first. Says whether the frame looks like one of V8's, as a frame of C++
    /// may by chance.
    #[inline(always)]
    pub fn frame(&mut self, out: &mut Frame, heap: &mut impl Heap) -> bool {
        let context = self.slots[CONTEXT_OR_TYPE];
        if is_object(context) {
            return self.native.holds(FUNCTION) && self.function(self.slots[FUNCTION], out, heap);
        }
        let (position, place) = ((context / 2) as i32, self.native.callers_sp as u32);
        // Two zeros would become a call of `memset`, for which old verifiers count 32 bytes of stack.
        let identity = core::hint::black_box(0);
        *out = Frame { object: 0, identity, position, check: 0, place, kind: kind::TYPED };
        context.is_multiple_of(2) && (1..MOST_TYPES).contains(&(context / 2))
    }

    /// Of all that [`Self::frame`] starts from.
    #[inline(always)]
    pub fn hash(&self, salt: u64) -> u64 {
        let Native { address, callers_sp, bytes } = self.native;
        self.slots
            .iter()
            .fold(mix(mix(mix(salt, address), callers_sp), bytes), |hash, word| mix(hash, *word))
    }

    /// Of a function's name and place. It stays the same when the collector moves them.
    #[inline(always)]
    pub fn fingerprint(&self, shared: u64, heap: &mut impl Heap) -> u32 {
        let scope = heap.word(shared.wrapping_sub(1).wrapping_add(self.at(At::SharedScope)));
        let Scope { name, inferred_name, start } = Scope::read(scope, &self.table, heap);
        let mut head =
            |text: u64| if is_object(text) { heap.word(text - 1 + STRING_HASH) } else { 0 };
        // Only a name of its own is sure to have its hash already.
        mix(mix(start.into(), head(name)), head(inferred_name) >> 32) as u32
    }

    /// For the innermost frame, whose slot for the offset is written only before a call. These two are
    /// the interpreter's registers, if it is what was interrupted.
    #[inline(always)]
    pub fn catch_up(&mut self, bytecode: u64, offset: u64) {
        if self.may_be_interpreted()
            && self.slots[BYTECODE] == bytecode
            && OFFSETS.contains(&offset)
        {
            self.slots[OFFSET] = offset << 32;
        }
    }

    /// For a function that may have yet to make its frame, or have left it. In the first case a register
    /// holds it, and in the second its slot still does. Only the agent can tell whether either is so.
    #[inline(always)]
    pub fn guess(&mut self, register: Option<u64>, out: &mut Frame, heap: &mut impl Heap) -> bool {
        let callers_sp = self.native.sp().wrapping_add(RETURN_BYTES);
        let slot = callers_sp.wrapping_sub(SLOTS_BELOW - FUNCTION as u64 * 8);
        let function = match register {
            Some(function) => function,
            None if self.native.holds(FUNCTION) => heap.word(slot),
            None => self.slots[FUNCTION],
        };
        let is_found = self.function(function, out, heap);
        out.kind = kind::GUESS;
        is_found
    }

    /// If a guess is right, the frame is the caller's, and this is where that goes on. `link` is the
    /// innermost frame's register for it, where there is one.
    #[inline(always)]
    pub fn return_address(&mut self, link: Option<u64>, out: &mut Frame, heap: &mut impl Heap) {
        let address = link.unwrap_or_else(|| heap.word(self.native.sp())).wrapping_sub(1);
        let (check, place) = (self.digest_at(address, heap), self.native.callers_sp as u32);
        *out =
            Frame { object: address, identity: 0, position: -1, check, place, kind: kind::RETURN };
    }

    #[inline(always)]
    fn digest_at(&mut self, address: u64, heap: &mut impl Heap) -> u32 {
        let piece = address / DIGESTED_BYTES * DIGESTED_BYTES;
        if piece != self.last[PIECE][0] {
            heap.read(&mut self.code, piece, DIGESTED_BYTES as usize);
            self.last[PIECE] = [piece, digest(&self.code).into()];
        }
        self.last[PIECE][1] as u32
    }

    #[inline(always)]
    pub fn may_be_interpreted(&self) -> bool {
        let offset = self.slots[OFFSET];
        self.native.has_room_to_interpret()
            && [BYTECODE, FUNCTION, CONTEXT_OR_TYPE].iter().all(|slot| is_object(self.slots[*slot]))
            && offset as u32 == 0
            && OFFSETS.contains(&(offset >> 32))
    }

    #[inline(always)]
    fn function(&mut self, function: u64, out: &mut Frame, heap: &mut impl Heap) -> bool {
        if !is_object(function) {
            return false;
        }
        out.object = heap.word(function - 1 + self.at(At::FunctionShared));
        if out.object != self.last[SHARED][0] {
            self.last[SHARED] = [out.object, self.identify_anew(out.object, heap)];
        }
        out.identity = self.last[SHARED][1];
        if out.object == 0 || out.identity == 0 {
            return false;
        }
        out.position =
            if self.may_be_interpreted() { (self.slots[OFFSET] >> 32) as i32 } else { -1 };
        (out.check, out.place) =
            (self.digest_at(self.native.address, heap), self.native.callers_sp as u32);
        out.kind = kind::FUNCTION;
        true
    }

    /// It stays the same when the collector moves the function, and no later function of the thread
    /// has it. 0 for one with no script.
    #[inline(always)]
    pub fn identify(&mut self, shared: u64, heap: &mut impl Heap) -> u64 {
        self.forget();
        self.identify_anew(shared, heap)
    }

    #[inline(always)]
    fn identify_anew(&mut self, shared: u64, heap: &mut impl Heap) -> u64 {
        let len = self.at(At::SharedLiteral) as usize + 4;
        if !is_object(shared) || !heap.read(&mut self.shared, shared - 1, len) {
            return 0;
        }
        let script = member(&self.shared, self.at(At::SharedScript));
        if !is_object(script) {
            return 0;
        }
        if script != self.last[SCRIPT][0] {
            self.last[SCRIPT] = [script, heap.word(script - 1 + self.at(At::ScriptId))];
        }
        // A small integer is in the high half of its word.
        let id = self.last[SCRIPT][1];
        let literal = member(&self.shared, self.at(At::SharedLiteral)) as u32;
        if id == 0 || id as u32 != 0 { 0 } else { id | u64::from(literal) }
    }
}
