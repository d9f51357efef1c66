/// How to find a frame's caller, in 23 bits. The CFA is the stack pointer before the call.
///
/// | Low 2 bits | The rest, from low to high |
/// |---|---|
/// | 0 | 4 bits for which special kind it is, 17 for the size of a frame of Go's |
/// | 1 and 2: from `sp`, and from `x29` | 2 bits for what is saved, 6 for where, 13 of offset |
/// | 3: a frame of up to 8 MiB, from `sp` | 2 bits for one of four layouts, 19 of offset |
///
/// Offsets count 16 bytes, but from `x29` they count 8. Compilers save registers at either end of a
/// frame, so the place counts words down from the CFA, or with its highest bit, up from the base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(u32);

/// Where the caller's registers are, counted from the CFA. `None` while they are still in place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Saved {
    pub link: Option<i64>,
    pub bp: Option<i64>,
}

pub(super) mod kind {
    pub const FROM_SP: u32 = 1;
    pub const FROM_BP: u32 = 2;
    pub const FAR: u32 = 3;
    // The special ones have their number above two zeros.
    pub const UNCOVERED: u32 = 0;
    pub const ROOT: u32 = 4;
    pub const SIGNAL: u32 = 8;
    pub const ODD: u32 = 12;
    pub const RECORD_ON_TOP: u32 = 16;
    pub const INJECTED: u32 = 20;
    pub const GO_CALLED: u32 = 24;
    pub const GO_RESUMES: u32 = 28;
    pub const GO_BY_BP: u32 = 32;
    pub const GO_BY_SAVED_SP: u32 = 36;
    pub const GO_BY_DEPTH: u32 = 40;
}

const UP_FROM_BASE: u32 = 32;
const NOTHING: Saved = Saved { link: None, bp: None };

/// A rule's parts, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    /// From the base to the CFA.
    pub size: u64,
    /// From the base to the higher of the saved registers.
    pub slot: u64,
    /// How far `x29` lies below that.
    pub below: u64,
    pub has_link: bool,
    pub has_bp: bool,
}

impl Layout {
    /// A Go function has its return address on top, and its caller's frame pointer beyond the top.
    pub const fn of_go(size: u64) -> Self {
        Self { size, slot: 0, below: 8, has_link: true, has_bp: true }
    }
}

impl Rule {
    pub const BITS: u32 = 23;

    /// No table covers the code: it is stepped by frame pointer.
    pub const UNCOVERED: Self = Self(kind::UNCOVERED);
    /// There is no caller.
    pub const ROOT: Self = Self(kind::ROOT);
    /// The signal trampoline: the stack holds the interrupted registers.
    pub const SIGNAL: Self = Self(kind::SIGNAL);
    /// Only the agent can evaluate it.
    pub const ODD: Self = Self(kind::ODD);
    /// A record has been pushed, and `x29` does not point at it yet.
    pub const RECORD_ON_TOP: Self = Self(kind::RECORD_ON_TOP);
    /// On Go's system stack: the caller is where the thread's goroutine saved its registers. Once
    /// the scheduler has let the goroutine go, there is no caller.
    pub const GO_CALLED: Self = Self(kind::GO_CALLED);
    /// The goroutine is about to go on from its saved registers, which may follow no call.
    pub const GO_RESUMES: Self = Self(kind::GO_RESUMES);
    /// As at a function's first instruction.
    pub const FRAMELESS: Self = Self(kind::FROM_SP);

    /// The CFA is `sp + offset`.
    pub const fn from_sp(offset: i64, saved: Saved) -> Self {
        match offset {
            _ if offset % 16 != 0 => Self::ODD,
            0..0x2_0000 => Self::near(kind::FROM_SP, offset, offset / 16, saved),
            0x2_0000..0x80_0000 => Self::far(offset, saved),
            _ => Self::ODD,
        }
    }

    /// The CFA is `x29 + offset`.
    pub const fn from_bp(offset: i64, saved: Saved) -> Self {
        match offset {
            0..0x1_0000 if offset % 8 == 0 => Self::near(kind::FROM_BP, offset, offset / 8, saved),
            _ => Self::ODD,
        }
    }

    /// For a Go function whose frame has this size.
    pub const fn of_go(size: i64) -> Self {
        let saved = Saved { link: Some(-size), bp: Some(-size - 8) };
        match size {
            0 => Self::FRAMELESS,
            // Its frame pointer is not needed.
            0x2_0000.. => Self::from_sp(size, Saved { bp: None, ..saved }),
            _ => Self::from_sp(size, saved),
        }
    }

    /// The same, for a call that a signal handler has made up, so that its caller was interrupted.
    pub const fn injected(size: i64) -> Self {
        Self::sized(kind::INJECTED, size)
    }

    /// The same, for a function that may have left for another stack. Its frame pointer leads back.
    pub const fn go_by_bp(size: i64) -> Self {
        Self::sized(kind::GO_BY_BP, size)
    }

    /// The same, where the goroutine's saved stack pointer leads back.
    pub const fn go_by_saved_sp(size: i64) -> Self {
        Self::sized(kind::GO_BY_SAVED_SP, size)
    }

    /// The same, where the stack's top has a `g`, and how deep in the stack of that the frame lies.
    pub const fn go_by_depth(size: i64) -> Self {
        Self::sized(kind::GO_BY_DEPTH, size)
    }

    const fn sized(kind: u32, size: i64) -> Self {
        match size {
            0..0x20_0000 if size % 16 == 0 => Self((size as u32 / 16) << 6 | kind),
            _ => Self::ODD,
        }
    }

    const fn near(kind: u32, offset: i64, units: i64, saved: Saved) -> Self {
        let (what, at) = match (saved.link, saved.bp) {
            (None, None) => return Self((units as u32) << 10 | kind),
            (None, Some(bp)) => (0, bp),
            (Some(link), None) => (1, link),
            (Some(link), Some(bp)) if link.wrapping_sub(8) == bp => (2, link),
            (Some(link), Some(bp)) if link.wrapping_sub(16) == bp => (3, link),
            _ => return Self::ODD,
        };
        let place = match (at, at.wrapping_add(offset)) {
            _ if at % 8 != 0 => return Self::ODD,
            (-248..0, _) => (-at / 8) as u32,
            (_, above @ 0..=248) => UP_FROM_BASE | (above / 8) as u32,
            _ => return Self::ODD,
        };
        Self((units as u32) << 10 | place << 4 | what << 2 | kind)
    }

    const fn far(offset: i64, saved: Saved) -> Self {
        let layout = match saved {
            NOTHING => 0,
            Saved { link: Some(link), bp: None } if link == -offset => 1,
            Saved { link: Some(link), bp: Some(bp) } if bp == -offset && link == bp + 8 => 2,
            Saved { link: Some(-8), bp: Some(-16) } => 3,
            _ => return Self::ODD,
        };
        Self((offset as u32 / 16) << 4 | layout << 2 | kind::FAR)
    }

    /// Whether it follows a frame pointer that may lead to another stack.
    pub const fn switches_stack(self) -> bool {
        self.kind() == kind::GO_BY_BP
    }

    pub const fn bits(self) -> u32 {
        self.0
    }

    pub const fn from_bits(bits: u32) -> Self {
        Self(bits % (1 << Self::BITS))
    }

    pub(super) const fn kind(self) -> u32 {
        if self.0.is_multiple_of(4) { self.0 % 64 } else { self.0 % 4 }
    }

    pub(super) const fn go_size(self) -> u64 {
        (self.0 as u64 >> 6) * 16
    }

    #[inline(always)]
    pub(super) const fn near_layout(self) -> Layout {
        let (what, place) = (self.0 as u64 >> 2 & 3, self.0 >> 4 & 63);
        let size = (self.0 as u64 >> 10) << (5 - self.0 % 4);
        let distance = (place % UP_FROM_BASE) as u64 * 8;
        Layout {
            size,
            slot: if place >= UP_FROM_BASE { distance } else { size.wrapping_sub(distance) },
            below: what.saturating_sub(1) * 8,
            has_link: what != 0,
            has_bp: what != 1 && place != 0,
        }
    }

    #[inline(always)]
    pub(super) const fn far_layout(self) -> Layout {
        let (layout, size) = (self.0 as u64 >> 2 & 3, (self.0 as u64 >> 4) * 16);
        let below = layout / 2 * 8;
        let slot = if layout == 3 { size.wrapping_sub(8) } else { below };
        Layout { size, slot, below, has_link: layout != 0, has_bp: below != 0 }
    }
}
