//! Rules for a Go function, and for the few in the runtime whose callers are not where sizes say.

use std::ops::Range;

use profiler_common::unwind::x86_64::Rule;

use super::instruction::{Effect, decode};

/// Go takes it for outermost, but it returns to the code that a signal interrupted.
const SIGNAL_HANDLER: &[u8] = b"runtime.sigtramp";
const SIGNAL_TRAMPOLINES: [&[u8]; 2] = [b"runtime.sigreturn__sigaction", b"runtime.sigreturn"];
/// The signal handler makes the interrupted code call these.
const INJECTED: [&[u8]; 3] = [b"runtime.asyncPreempt", b"runtime.sigpanic", b"runtime.sigpanic0"];
const CLONE: &[u8] = b"runtime.clone";

pub struct GoFunction<'a> {
    pub name: &'a [u8],
    pub start: u64,
    pub is_outermost: bool,
    /// Only of a function that sets the stack pointer.
    pub code: Option<&'a [u8]>,
}

/// How far a function has come in switching stacks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Switch {
    NotYet,
    Made,
    /// On another path than the first, which has returned.
    NotYetAgain,
    MadeAgain,
}

impl GoFunction<'_> {
    /// `frames` say how far the stack pointer is below the return address, in order of address.
    pub fn rules(&self, frames: &[(Range<u64>, i32)]) -> Vec<(Range<u64>, Rule)> {
        let all = self.start..frames.last().map_or(self.start, |(range, _)| range.end);
        if self.is_outermost && self.name != SIGNAL_HANDLER {
            return vec![(all, Rule::ROOT)];
        }
        if SIGNAL_TRAMPOLINES.contains(&self.name) {
            // A handler returns to its first byte, and a caller is looked up by the byte before.
            return vec![(all.start.saturating_sub(1)..all.end, Rule::SIGNAL)];
        }
        let Some(code) = self.code else {
            return frames.iter().map(|(range, size)| (range.clone(), self.plain(*size))).collect();
        };
        let (mut rules, mut switch) = (Vec::new(), Switch::NotYet);
        for instruction in decode(code) {
            let at = self.start + u64::from(instruction.at);
            let Some((_, size)) = frames.get(frames.partition_point(|(range, _)| range.end <= at))
            else {
                break;
            };
            let rule = self.switching(*size, switch, instruction.effect);
            match rules.last_mut() {
                Some((_, last)) if *last == rule => {}
                last => {
                    last.into_iter().for_each(|(range, _): &mut (Range<u64>, _)| range.end = at);
                    rules.push((at..all.end, rule));
                }
            }
            switch = match (switch, instruction.effect) {
                (Switch::NotYet, Effect::WritesSp | Effect::SwapsStacks) => Switch::Made,
                (Switch::NotYetAgain, Effect::WritesSp | Effect::SwapsStacks) => Switch::MadeAgain,
                (Switch::Made | Switch::MadeAgain, Effect::Returns) => Switch::NotYetAgain,
                _ => switch,
            };
        }
        rules
    }

    fn plain(&self, size: i32) -> Rule {
        match i64::from(size) + 8 {
            offset if INJECTED.contains(&self.name) => Rule::injected(offset),
            8 => Rule::FRAMELESS,
            offset => Rule::from_sp(offset, Some(-16)),
        }
    }

    fn switching(&self, size: i32, switch: Switch, effect: Effect) -> Rule {
        match (self.name, switch) {
            (CLONE, Switch::NotYet) if size == 0 => Rule::CLONED,
            (CLONE, Switch::Made) => Rule::ROOT,
            (_, Switch::NotYet) => self.plain(size),
            // These clear the frame pointer, since the goroutine may go on in another thread.
            (b"runtime.mcall", _) if effect == Effect::Calls => Rule::GO_PARKS,
            (b"runtime.mcall" | b"runtime.morestack", _) => Rule::GO_CALLED,
            (b"gogo", _) => Rule::GO_RESUMES,
            _ if size > 0 => Rule::STACK_SWITCH,
            (_, Switch::NotYetAgain) => Rule::FRAMELESS,
            _ if matches!(effect, Effect::Returns) => Rule::FRAMELESS,
            // Before Go 1.21 they have no frames.
            (b"runtime.systemstack" | b"runtime.asmcgocall", Switch::Made) => Rule::GO_RETURNS,
            _ => Rule::ODD,
        }
    }
}

/// Where in the goroutine's `g` a short function stores its first argument: `mov [g + offset], rax`,
/// with `g` in r14 or in a copy of that.
pub fn member_stored_to(code: &[u8]) -> Option<u16> {
    code.array_windows().find_map(|bytes: &[u8; 7]| match *bytes {
        [0x48 | 0x49, 0x89, 0x80..=0x87, low, high @ 0..16, 0, 0] => {
            Some(u16::from_le_bytes([low, high]))
        }
        _ => None,
    })
}

/// The first member that a function reads of its first argument: `mov register, [rax + offset]`.
pub fn member_loaded_from(code: &[u8]) -> Option<u16> {
    code.array_windows().find_map(|bytes: &[u8; 7]| match *bytes {
        [0x48, 0x8b, mode, low, high @ 0..16, 0, 0] if mode & 0xc7 == 0x80 => {
            Some(u16::from_le_bytes([low, high]))
        }
        _ => None,
    })
}

/// The instructions that call `target`, in `code` that lies at `start`.
pub fn calls_to(
    target: u64,
    code: &[u8],
    start: u64,
) -> impl Iterator<Item = std::ops::Range<u64>> {
    (start..).zip(code.array_windows()).filter_map(move |(at, &[operation, a, b, c, d])| {
        let to = (at + 5).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
        (operation == 0xe8 && to == target).then_some(at..at + 5)
    })
}
