/// How to find a frame's caller, in 23 bits. The CFA is the stack pointer before the call, so the
/// return address lies 8 bytes below it.
///
/// | Low 3 bits | The rest, from low to high |
/// |---|---|
/// | 0 to 2: the kind | 4 bits for the saved `rbp`, 16 of offset in words |
/// | 3 | 4 bits for which of the kinds from 3 on it is, 16 of offset in words |
/// | 4 to 7: a frame of up to 8 MiB, from `rsp` | 3 for the saved `rbp`, 17 of offset. With the lowest two, it counts 16 bytes |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(u32);

pub(super) mod kind {
    pub const UNCOVERED: u32 = 0;
    pub const FROM_SP: u32 = 1;
    pub const FROM_BP: u32 = 2;
    pub const ROOT: u32 = 3;
    pub const PLT: u32 = 4;
    pub const SIGNAL: u32 = 5;
    pub const STACK_SWITCH: u32 = 6;
    pub const ODD: u32 = 7;
    pub const CLONED: u32 = 8;
    pub const INJECTED: u32 = 9;
    pub const GO_CALLED: u32 = 10;
    pub const GO_PARKS: u32 = 11;
    pub const GO_RESUMES: u32 = 12;
    pub const GO_RETURNS: u32 = 13;
    pub const REALIGNED: u32 = 14;
}

const FAR: u32 = 4;

impl Rule {
    pub const BITS: u32 = 23;

    /// No table covers the code: it is stepped by frame pointer.
    pub const UNCOVERED: Self = Self(kind::UNCOVERED);
    /// There is no caller.
    pub const ROOT: Self = Self::special(kind::ROOT);
    /// A 16-byte entry of a lazy PLT, which has pushed a word from its byte 11 on.
    pub const PLT: Self = Self::special(kind::PLT);
    /// The signal trampoline: the stack holds the interrupted registers.
    pub const SIGNAL: Self = Self::special(kind::SIGNAL);
    /// The frame pointer is known to be good, though it may lead to another stack.
    pub const STACK_SWITCH: Self = Self::special(kind::STACK_SWITCH);
    /// Only the agent can evaluate it.
    pub const ODD: Self = Self::special(kind::ODD);
    /// Just after the system call in `clone`. The parent has no frame, and the child no caller.
    pub const CLONED: Self = Self::special(kind::CLONED);
    /// On Go's system stack: the caller is where the thread's goroutine saved its registers. Once
    /// the scheduler has let the goroutine go, there is no caller.
    pub const GO_CALLED: Self = Self::special(kind::GO_CALLED);
    /// The same, but only for the goroutine whose address is on top of the stack.
    pub const GO_PARKS: Self = Self::special(kind::GO_PARKS);
    /// The goroutine is about to go on from its saved registers, which may follow no call.
    pub const GO_RESUMES: Self = Self::special(kind::GO_RESUMES);
    /// The goroutine's saved stack pointer points at the return address.
    pub const GO_RETURNS: Self = Self::special(kind::GO_RETURNS);
    /// As at a function's first instruction.
    pub const FRAMELESS: Self = Self::pack(kind::FROM_SP, 0, 1);

    /// The CFA is `rsp + offset`. `saved_bp` is where the caller's `rbp` is, counted from the CFA.
    pub const fn from_sp(offset: i64, saved_bp: Option<i64>) -> Self {
        Self::checked(kind::FROM_SP, offset, saved_bp)
    }

    /// The CFA is `rbp + offset`.
    pub const fn from_bp(offset: i64, saved_bp: Option<i64>) -> Self {
        Self::checked(kind::FROM_BP, offset, saved_bp)
    }

    /// For a call that a signal handler has made up, so that its caller was interrupted. The CFA is
    /// `rsp + offset`, and a frame starts with the caller's `rbp`.
    pub const fn injected(offset: i64) -> Self {
        match offset {
            8..0x8_0000 => Self(Self::special(kind::INJECTED).0 | (offset as u32 / 8) << 7),
            _ => Self::ODD,
        }
    }

    /// For a function that has aligned its stack and then made a frame. The CFA is stored this many
    /// bytes below where `rbp` points, and the caller's `rbp` just there.
    pub const fn realigned(below_bp: u64) -> Self {
        match below_bp {
            8..=120 if below_bp.is_multiple_of(8) => {
                Self(Self::special(kind::REALIGNED).0 | (below_bp as u32 / 8) << 7)
            }
            _ => Self::ODD,
        }
    }

    const fn checked(kind: u32, offset: i64, saved_bp: Option<i64>) -> Self {
        let bp_words = match saved_bp {
            None => 0,
            Some(at @ -128..=-16) if at % 8 == 0 => -at / 8 - 1,
            Some(_) => return Self::ODD,
        };
        match offset {
            8..0x8_0000 if offset % 8 == 0 => Self::pack(kind, bp_words as u32, offset as u32 / 8),
            0x8_0000..0x80_0000 if offset % 16 == 0 && bp_words < 8 && kind == kind::FROM_SP => {
                let units = offset as u32 / 16;
                Self((units >> 2) << 6 | (bp_words as u32) << 3 | FAR | (units % 4))
            }
            _ => Self::ODD,
        }
    }

    const fn special(kind: u32) -> Self {
        Self((kind - kind::ROOT) << 3 | kind::ROOT)
    }

    const fn pack(kind: u32, bp_words: u32, offset_words: u32) -> Self {
        Self(offset_words << 7 | bp_words << 3 | kind)
    }

    /// Whether it follows a frame pointer that may lead to another stack.
    pub fn switches_stack(self) -> bool {
        self == Self::STACK_SWITCH
    }

    pub const fn bits(self) -> u32 {
        self.0
    }

    pub const fn from_bits(bits: u32) -> Self {
        Self(bits % (1 << Self::BITS))
    }

    pub(super) const fn kind(self) -> u32 {
        match self.0 % 8 {
            FAR.. => kind::FROM_SP,
            kind::ROOT => kind::ROOT + (self.0 >> 3) % 16,
            kind => kind,
        }
    }

    /// How many bytes below the return address the caller's `rbp` is, or 0 if `rbp` still holds it.
    pub(super) const fn bp_distance(self) -> u64 {
        (self.0 as u64 >> 3 & if self.0 & FAR == 0 { 15 } else { 7 }) * 8
    }

    pub(super) const fn offset(self) -> u64 {
        let bits = self.0 as u64;
        if self.0 & FAR == 0 { (bits >> 7) * 8 } else { (bits >> 6) * 64 + bits % 4 * 16 }
    }
}
