//! Rules for a Go function, and for the few in the runtime whose callers are not where sizes say.

use std::ops::Range;

use profiler_common::unwind::aarch64::{Rule, Saved};

use super::instruction::{BP, BYTES, Effect, SP, Transfer, decode, located};

/// Go takes it for outermost, but it returns to the code that a signal interrupted.
const SIGNAL_HANDLER: &[u8] = b"runtime.sigtramp";
/// The signal handler makes the interrupted code call these.
const INJECTED: [&[u8]; 3] = [b"runtime.asyncPreempt", b"runtime.sigpanic", b"runtime.sigpanic0"];
/// C calls it, and it keeps its record at the top of its frame.
const CALLED_FROM_C: &[u8] = b"crosscall2";
/// A function with no frame loses its return address to a call, this many instructions before it switches.
const LEAD: usize = 7;
/// Assembly makes this room below its frame for a call into C. Its table counts that as part of the frame.
const ROOM: i32 = 16;
const MAKES_ROOM: Effect = Effect::Adds { to: SP, from: SP, by: -ROOM };
/// A `g` has what is looked for in it after its stack and its saved registers.
const MEMBERS: Range<i32> = 128..4096;

pub struct GoFunction<'a> {
    pub name: &'a [u8],
    pub start: u64,
    pub is_outermost: bool,
    /// Only of a function that sets the stack pointer.
    pub code: Option<&'a [u8]>,
}

fn switches(effect: &Effect) -> bool {
    matches!(effect, Effect::Adds { to: SP, from: ..SP, .. })
}

impl GoFunction<'_> {
    /// `frames` say how large the frame is, in order of address.
    pub fn rules(&self, frames: &[(Range<u64>, i32)]) -> Vec<(Range<u64>, Rule)> {
        if self.is_outermost && self.name != SIGNAL_HANDLER {
            return vec![(self.start..frames.last().map_or(self.start, |it| it.0.end), Rule::ROOT)];
        }
        let Some(code) = self.code.map(decode) else {
            return frames.iter().map(|(range, size)| (range.clone(), self.plain(*size))).collect();
        };
        let (mut rules, mut has_switched) = (Vec::new(), false);
        for (nth, effect) in code.iter().enumerate() {
            let at = self.start + nth as u64 * BYTES;
            let Some(&(_, size)) = frames.get(frames.partition_point(|(range, _)| range.end <= at))
            else {
                break;
            };
            let is_about_to = size == 0 && code[nth..].iter().take(LEAD).any(switches);
            let has_room = size > ROOM && code[nth.saturating_sub(2)..nth].contains(&MAKES_ROOM);
            let rule = match has_switched || is_about_to {
                true => self.switching(size, *effect),
                false if has_room => Rule::go_by_bp((size - ROOM).into()),
                false => self.plain(size),
            };
            rules.push((at..at + BYTES, rule));
            has_switched = switches(effect) || (has_switched && *effect != Effect::Returns);
        }
        rules
    }

    fn plain(&self, size: i32) -> Rule {
        if self.name == CALLED_FROM_C && size != 0 {
            return Rule::from_sp(size.into(), Saved { link: Some(-8), bp: Some(-16) });
        }
        let rule = if INJECTED.contains(&self.name) { Rule::injected } else { Rule::of_go };
        rule(size.into())
    }

    fn switching(&self, size: i32, effect: Effect) -> Rule {
        let is_in_epilogue = match effect {
            Effect::Adds { to, from, by } => (to, from, by) == (SP, SP, size),
            Effect::Moves(moved) => {
                moved.base == SP && (moved.advance > 0 || moved.registers[0] == Some(BP))
            }
            other => other == Effect::Returns,
        };
        match self.name {
            b"runtime.mcall" | b"runtime.morestack" => Rule::GO_CALLED,
            b"gogo" => Rule::GO_RESUMES,
            _ if is_in_epilogue || size == 0 => self.plain(size),
            // These two may overwrite the frame pointer. C may call back, and Go then saves other registers.
            b"runtime.asmcgocall" if matches!(effect, Effect::Calls(_)) => {
                Rule::go_by_depth(size.into())
            }
            b"runtime.asmcgocall" | b"runtime.systemstack" => Rule::go_by_saved_sp(size.into()),
            _ => Rule::go_by_bp(size.into()),
        }
    }
}

fn first_member(code: &[u8], is_meant: impl Fn(Transfer) -> bool) -> Option<u16> {
    decode(code).into_iter().find_map(|effect| match effect {
        Effect::Moves(moved) if is_meant(moved) && MEMBERS.contains(&moved.at) => {
            Some(moved.at as u16)
        }
        _ => None,
    })
}

/// Where in the goroutine's `g` a short function stores its first argument: `str x0, [g, #offset]`,
/// with `g` in `x28` or in a copy of that.
pub fn member_stored_to(code: &[u8]) -> Option<u16> {
    first_member(code, |it| !it.is_load && it.registers == [Some(0), None] && it.base != SP)
}

/// The first member that a function reads of its first argument: `ldr register, [x0, #offset]`.
pub fn member_loaded_from(code: &[u8]) -> Option<u16> {
    first_member(code, |it| it.is_load && it.registers[0].is_some() && it.base == 0)
}

/// The instructions that call `target`, in `code` that lies at `start`.
pub fn calls_to(target: u64, code: &[u8], start: u64) -> impl Iterator<Item = Range<u64>> {
    located(code, start).filter_map(move |(at, effect)| match effect {
        Effect::Calls(Some(distance)) if at.wrapping_add_signed(distance.into()) == target => {
            Some(at..at + BYTES)
        }
        _ => None,
    })
}
