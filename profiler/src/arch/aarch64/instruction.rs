//! What an instruction does to the stack and to the flow of control.

pub const BYTES: u64 = 4;
pub const LONGEST_CALL: usize = BYTES as usize;
pub const BP: u8 = 29;
pub const LINK: u8 = 30;
/// In most other places, this number is a register that is always 0.
pub const SP: u8 = 31;

/// Distances count bytes from the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    Padding,
    /// It signs the return address, or marks the place as one that may be called.
    Begins,
    /// `to = from + by`
    Adds {
        to: u8,
        from: u8,
        by: i32,
    },
    /// `to = value`
    Sets {
        to: u8,
        value: i32,
    },
    /// `sp += sign * by`, where `by` is a register.
    MovesSp {
        by: u8,
        sign: i32,
    },
    /// `to` is given the address of a page of 4 KiB, this many from the instruction's.
    TakesPage {
        to: u8,
        pages: i32,
    },
    Moves(Transfer),
    /// In any other way.
    Writes(u8),
    Calls(Option<i32>),
    Branches(i32),
    Jumps(Option<i32>),
    Returns,
    /// Control does not go on.
    Stops,
}

/// A load or a store, at a fixed distance from a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub is_load: bool,
    /// Those that are whole general registers. The second lies a word above the first.
    pub registers: [Option<u8>; 2],
    pub base: u8,
    pub at: i32,
    /// Is then added to the base.
    pub advance: i32,
}

impl Effect {
    pub fn falls_through(self) -> bool {
        !matches!(self, Self::Jumps(_) | Self::Returns | Self::Stops)
    }

    /// The registers that it overwrites, other than by moving a base or by calling.
    pub fn written(self) -> [Option<u8>; 2] {
        match self {
            Self::MovesSp { .. } => [Some(SP), None],
            Self::Adds { to, .. }
            | Self::Sets { to, .. }
            | Self::TakesPage { to, .. }
            | Self::Writes(to) => [Some(to), None],
            Self::Moves(Transfer { is_load: true, registers, .. }) => registers,
            _ => [None; 2],
        }
    }
}

pub fn words(code: &[u8]) -> impl Iterator<Item = u32> {
    code.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes))
}

pub fn decode(code: &[u8]) -> Vec<Effect> {
    words(code).map(effect_of).collect()
}

/// Each effect with its address.
pub fn located(code: &[u8], address: u64) -> impl Iterator<Item = (u64, Effect)> {
    (0..).map(move |nth| address.wrapping_add(nth * BYTES)).zip(words(code).map(effect_of))
}

fn field(word: u32, lowest: u32, bits: u32) -> u32 {
    word >> lowest & ((1 << bits) - 1)
}

fn signed(word: u32, lowest: u32, bits: u32) -> i32 {
    (word << (32 - lowest - bits)) as i32 >> (32 - bits)
}

pub fn effect_of(word: u32) -> Effect {
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let (to, from) = (field(word, 0, 5) as u8, field(word, 5, 5) as u8);
    let distance = |lowest, bits| signed(word, lowest, bits) * BYTES as i32;
    match word {
        0xd503_201f => Effect::Padding,
        // V8 fills the room between its built-in functions with this.
        0xcccc_cccc => Effect::Stops,
        // paciasp | pacibsp | bti c
        0xd503_233f | 0xd503_237f | 0xd503_245f => Effect::Begins,
        // udf | brk | hlt
        _ if word >> 16 == 0 || matches!(word & 0xffe0_001f, 0xd420_0000 | 0xd440_0000) => {
            Effect::Stops
        }
        _ if word >> 26 == 0x05 => Effect::Jumps(Some(distance(0, 26))),
        _ if word >> 26 == 0x25 => Effect::Calls(Some(distance(0, 26))),
        // b.cond | cbz, cbnz
        _ if word >> 24 == 0x54 || is(0x7e00_0000, 0x3400_0000) => {
            Effect::Branches(distance(5, 19))
        }
        // tbz, tbnz
        _ if is(0x7e00_0000, 0x3600_0000) => Effect::Branches(distance(5, 14)),
        // br, blr, ret, and those of them that check a signature
        _ if is(0xfe9f_f000, 0xd61f_0000) => {
            [Effect::Jumps(None), Effect::Calls(None), Effect::Returns, Effect::Stops]
                [field(word, 21, 2) as usize]
        }
        // add, sub: a number
        _ if is(0xbf80_0000, 0x9100_0000) => {
            let amount = (field(word, 10, 12) << (12 * field(word, 22, 1))) as i32;
            Effect::Adds { to, from, by: if field(word, 30, 1) == 1 { -amount } else { amount } }
        }
        _ if is(0x9f00_0000, 0x9000_0000) => {
            Effect::TakesPage { to, pages: signed(word, 5, 19) << 2 | field(word, 29, 2) as i32 }
        }
        _ if is(0x3a00_0000, 0x2800_0000) => Effect::Moves(pair(word)),
        _ if is(0x3b00_0000, 0x3900_0000) || is(0x3b20_0000, 0x3800_0000) => {
            Effect::Moves(single(word))
        }
        // movz
        _ if is(0xffc0_0000, 0xd280_0000) && to != SP => {
            Effect::Sets { to, value: (field(word, 5, 16) << (16 * field(word, 21, 1))) as i32 }
        }
        _ if is(0xbfe0_ffff, 0x8b20_63ff) => Effect::MovesSp {
            by: field(word, 16, 5) as u8,
            sign: 1 - 2 * field(word, 30, 1) as i32,
        },
        // add, sub: a register | and | addvl. Only these can write the stack pointer.
        _ if is(0xbfe0_0000, 0x8b20_0000)
            || is(0xff80_0000, 0x9200_0000)
            || is(0xffe0_f800, 0x0420_5000) =>
        {
            Effect::Writes(to)
        }
        _ if to == SP => Effect::None,
        // ccmp, ccmn
        _ if is(0x3fe0_0000, 0x3a40_0000) => Effect::None,
        // Any other arithmetic | ldr: by two registers, and of a constant
        _ if is(0x1c00_0000, 0x1000_0000)
            || is(0x0e00_0000, 0x0a00_0000)
            || is(0x3fe0_0c00, 0x3860_0800)
            || is(0xbf00_0000, 0x1800_0000) =>
        {
            Effect::Writes(to)
        }
        _ => Effect::None,
    }
}

/// `mode` is 1 where the base moves afterwards, and 3 where it moves first.
fn transfer(
    word: u32,
    is_load: bool,
    registers: [Option<u8>; 2],
    offset: i32,
    mode: u32,
) -> Transfer {
    Transfer {
        is_load,
        registers: registers.map(|it| it.filter(|register| *register != SP)),
        base: field(word, 5, 5) as u8,
        at: if mode == 1 { 0 } else { offset },
        advance: if mode % 2 == 1 { offset } else { 0 },
    }
}

fn pair(word: u32) -> Transfer {
    let (width, is_vector) = (word >> 30, field(word, 26, 1) == 1);
    let scale = if is_vector { 4 << width } else { 4 << (width / 2) };
    let registers =
        [0, 10].map(|at| (!is_vector && width == 2).then_some(field(word, at, 5) as u8));
    transfer(
        word,
        field(word, 22, 1) == 1,
        registers,
        signed(word, 15, 7) * scale,
        field(word, 23, 2),
    )
}

fn single(word: u32) -> Transfer {
    let (width, is_vector, operation) = (word >> 30, field(word, 26, 1) == 1, field(word, 22, 2));
    let is_wide_vector = is_vector && operation >= 2;
    let register = (!is_vector && width == 3 && operation < 2).then_some(field(word, 0, 5) as u8);
    let (offset, mode) = match field(word, 24, 1) {
        1 => ((field(word, 10, 12) << if is_wide_vector { 4 } else { width }) as i32, 0),
        _ => (signed(word, 12, 9), field(word, 10, 2)),
    };
    let is_load = if is_vector { operation % 2 == 1 } else { operation != 0 };
    transfer(word, is_load, [register, None], offset, mode)
}

/// Whether a call is the last instruction of `code`.
pub fn ends_with_call(code: &[u8]) -> bool {
    let last = code.last_chunk().map(|bytes| effect_of(u32::from_le_bytes(*bytes)));
    matches!(last, Some(Effect::Calls(_)))
}

/// Where each direct jump or branch of the code at `address` ends, and where it leads.
pub fn jumps(code: &[u8], address: u64) -> Vec<(u64, u64)> {
    let jump = |(at, effect): (u64, Effect)| match effect {
        Effect::Jumps(Some(distance)) | Effect::Branches(distance) => {
            Some((at.wrapping_add(BYTES), at.wrapping_add_signed(distance.into())))
        }
        _ => None,
    };
    located(code, address).filter_map(jump).collect()
}

/// The variables that the code at `address` uses. Each address is put together by several instructions.
pub fn globals_used(code: &[u8], address: u64) -> Vec<u64> {
    let (mut values, mut used) = ([None::<u64>; 32], Vec::new());
    for (at, effect) in located(code, address) {
        let plus = |register: u8, by: i32| {
            Some(values[usize::from(register)]?.wrapping_add_signed(by.into()))
        };
        let (value, place) = match effect {
            Effect::TakesPage { pages, .. } => {
                (Some((at & !0xfff).wrapping_add_signed(i64::from(pages) << 12)), None)
            }
            Effect::Adds { from, by, .. } => (plus(from, by), plus(from, by)),
            Effect::Moves(Transfer { base, at, .. }) => (None, plus(base, at)),
            _ => (None, None),
        };
        used.extend(place);
        effect
            .written()
            .into_iter()
            .flatten()
            .for_each(|register| values[usize::from(register)] = value);
    }
    used
}
