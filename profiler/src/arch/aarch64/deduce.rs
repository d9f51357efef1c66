//! Rules for code that has no table (musl, assembly, the vDSO), deduced from its instructions.
//!
//! The frame is empty where a call leads. From there its shape is carried along every edge of the
//! control flow. Other code is tried as the start of a function, and then as a part of the one before
//! it. A guess that leads to a contradiction is dropped, and what no guess fits stays uncovered.

use profiler_common::unwind::aarch64::{RETURNS_FROM_SIGNAL, Rule, Saved};

use super::instruction::{BP, BYTES, Effect, LINK, SP, Transfer, decode};

/// How often the code may be gone through, by guesses that fail.
const MOST_PASSES: usize = 16;
/// Compilers put the size of a large frame in one of these.
const SIZE_REGISTERS: [u8; 4] = [12, 13, 16, 17];
/// `mov x0, #0`
const ZERO_ARGUMENT: u32 = 0xd280_0000;

/// A frame, just before an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Shape {
    /// How far the CFA is above `sp`, and above `x29`, where that is known.
    above_sp: Option<i32>,
    above_bp: Option<i32>,
    /// Where the caller's registers are, from the CFA.
    link: Option<i32>,
    bp: Option<i32>,
    /// The return address was overwritten, and not saved on the stack.
    has_lost_link: bool,
    /// One of [`SIZE_REGISTERS`], and the number that it was last given.
    size: Option<(u8, i32)>,
}

const EMPTY: Shape = Shape {
    above_sp: Some(0),
    above_bp: None,
    link: None,
    bp: None,
    has_lost_link: false,
    size: None,
};

impl Shape {
    fn above(self, register: u8) -> Option<i32> {
        match register {
            SP => self.above_sp,
            BP => self.above_bp,
            _ => None,
        }
    }

    /// `above` is how far the CFA is above the register's new value.
    fn with_written(mut self, register: u8, above: Option<i32>) -> Option<Self> {
        match register {
            SP => self.above_sp = above,
            BP => self.above_bp = above.filter(|_| self.bp.is_some()),
            LINK => self.has_lost_link |= self.link.is_none(),
            _ => self.size = self.size.filter(|(holder, _)| *holder != register),
        }
        self.above_sp.is_none_or(|size| size >= 0).then_some(self)
    }

    fn with_moved(mut self, moved: Transfer) -> Option<Self> {
        let Transfer { is_load, registers, base, at, advance } = moved;
        let is_record = registers == [Some(BP), Some(LINK)];
        if is_record && base == SP && is_load && self.above_sp.is_none() {
            self.above_sp = self.bp.map(|slot| at - slot);
        }
        // A second record is another function's.
        if is_record && base == SP && !is_load && self.link.is_some() {
            return None;
        }
        let above = self.above(base);
        for (nth, register) in (0..).zip(registers) {
            let slot = above.and_then(|above| (at + 8 * nth).checked_sub(above));
            let saved = match register {
                Some(LINK) if !self.has_lost_link => &mut self.link,
                Some(BP) => &mut self.bp,
                _ => continue,
            };
            match (is_load, *saved, slot) {
                (false, None, Some(..0)) => *saved = slot,
                (false, ..) => {}
                (true, Some(_), _) if *saved == slot => {
                    *saved = None;
                    self.above_bp = self.above_bp.filter(|_| register != Some(BP));
                }
                // It undoes a prologue that has not been seen.
                (true, None, Some(0..)) if register == Some(LINK) => return None,
                (true, ..) => self = self.with_written(register?, None)?,
            }
        }
        match advance {
            0 => Some(self),
            _ => self.with_written(base, above.and_then(|above| above.checked_sub(advance))),
        }
    }

    /// `None` if a function cannot have this shape there.
    fn after(self, effect: Effect, previous: Option<Effect>) -> Option<Self> {
        match effect {
            // It goes to the stack of another fiber, which has stopped at this same instruction.
            Effect::Adds { to: SP, from: ..BP, by: 0 }
                if self.above_bp.is_none()
                    && matches!(previous, Some(Effect::Adds { to: ..BP, from: SP, by: 0 })) =>
            {
                Some(self)
            }
            Effect::Adds { to, from, by } => {
                self.with_written(to, self.above(from).and_then(|above| above.checked_sub(by)))
            }
            Effect::Sets { to, value } if SIZE_REGISTERS.contains(&to) => {
                Some(Self { size: Some((to, value)), ..self })
            }
            Effect::MovesSp { by, sign } => {
                let size = self.size.filter(|(holder, _)| *holder == by);
                let above = self
                    .above_sp
                    .zip(size)
                    .and_then(|(above, (_, size))| above.checked_sub(size.checked_mul(sign)?));
                self.with_written(SP, above)
            }
            Effect::Writes(to) | Effect::Sets { to, .. } | Effect::TakesPage { to, .. } => {
                self.with_written(to, None)
            }
            Effect::Moves(moved) => self.with_moved(moved),
            Effect::Begins => self.link.is_none().then_some(self),
            Effect::Calls(_) => self.link.is_some().then_some(self),
            Effect::Returns => {
                (self.link.is_none() && self.above_sp.is_none_or(|size| size == 0)).then_some(self)
            }
            _ => Some(self),
        }
    }

    fn rule(self) -> Rule {
        let saved = Saved { link: self.link.map(i64::from), bp: self.bp.map(i64::from) };
        let rule = match (self.above_bp, self.above_sp) {
            _ if self.has_lost_link => Rule::ODD,
            (Some(offset), _) => Rule::from_bp(offset.into(), saved),
            (None, Some(offset)) => Rule::from_sp(offset.into(), saved),
            (None, None) => Rule::ODD,
        };
        if rule == Rule::ODD { Rule::UNCOVERED } else { rule }
    }

    /// Whether two paths can meet with these shapes.
    fn agrees_with(self, other: Self) -> bool {
        let may_be_same = |a: Option<i32>, b: Option<i32>| a.is_none() || b.is_none() || a == b;
        let has_same_bp = self.above_bp.is_some() && self.above_bp == other.above_bp;
        self.link == other.link && (has_same_bp || may_be_same(self.above_sp, other.above_sp))
    }
}

struct Flow {
    code: Vec<Effect>,
    shapes: Vec<Option<Shape>>,
    /// A call may never return, so what follows one is a guess of its own.
    after_calls: Vec<(usize, Shape)>,
    steps_left: usize,
}

/// Each rule with the offset in `code` from which it holds.
pub fn deduce_rules(code: &[u8]) -> Vec<(u64, Rule)> {
    rules_by(code, Shape::rule)
}

/// The same, but only for the places where the frame pointer is not the function's own.
pub fn rules_without_frames(code: &[u8]) -> Vec<(u64, Rule)> {
    rules_by(code, |shape| if shape.above_bp.is_some() { Rule::UNCOVERED } else { shape.rule() })
}

/// The rule at `offset` in one whole function, traced from its first instruction.
pub fn trace_rule(function: &[u8], offset: u64) -> Option<Rule> {
    let mut flow = Flow::new(function);
    flow.guess(0, EMPTY);
    flow.go_on_after_calls();
    let shape = (*flow.shapes.get((offset / BYTES) as usize)?)?;
    Some(shape.rule()).filter(|rule| *rule != Rule::UNCOVERED)
}

fn rules_by(code: &[u8], rule_of: impl Fn(Shape) -> Rule) -> Vec<(u64, Rule)> {
    let mut flow = Flow::new(code);
    flow.guess_all();
    let mut rules = Vec::new();
    let mut trampoline_end = 0;
    for (nth, shape) in flow.shapes.iter().enumerate() {
        let at = nth as u64 * BYTES;
        let next = code[at as usize..].first_chunk().map_or(0, |it| u64::from_le_bytes(*it));
        // No call comes before these, so the byte before stands for them alone.
        if next == RETURNS_FROM_SIGNAL {
            rules.push((at.saturating_sub(1), Rule::SIGNAL));
            trampoline_end = at + 2 * BYTES;
        } else if next as u32 == ZERO_ARGUMENT && flow.ends_fiber(nth) {
            rules.push((at - 1, Rule::ROOT));
        }
        // A thread that is in the system call stands just after it.
        if at > trampoline_end || (at == trampoline_end && (at == 0 || shape.is_some())) {
            rules.push((at, shape.map_or(Rule::UNCOVERED, &rule_of)));
        }
    }
    rules.dedup_by_key(|(_, rule)| *rule);
    rules
}

impl Flow {
    fn new(code: &[u8]) -> Self {
        let code = decode(code);
        let (shapes, steps_left) = (vec![None; code.len()], code.len() * MOST_PASSES);
        Self { code, shapes, after_calls: Vec::new(), steps_left }
    }

    /// `ret`, and then `_exit(0)`: Boost.Context, and the many libraries that took its code.
    fn ends_fiber(&self, at: usize) -> bool {
        let around = at.checked_sub(1).and_then(|before| self.code.get(before..at + 2));
        matches!(around, Some([Effect::Returns, _, Effect::Calls(_)])) && self.shapes[at].is_none()
    }

    fn target(&self, at: usize, distance: i32) -> Option<usize> {
        at.checked_add_signed(distance as isize / BYTES as isize).filter(|to| *to < self.code.len())
    }

    fn guess_all(&mut self) {
        for at in 0..self.code.len() {
            if let Effect::Calls(Some(distance)) = self.code[at]
                && let Some(callee) = self.target(at, distance)
            {
                self.guess(callee, EMPTY);
            }
        }
        self.go_on_after_calls();
        // A table of jumps or an exception leads into the middle of a function.
        let (mut body, mut has_table, mut follows_an_end) = (EMPTY, false, true);
        for at in 0..self.code.len() {
            let effect = self.code[at];
            if effect == Effect::Padding {
                continue;
            }
            if follows_an_end && self.shapes[at].is_none() && effect != Effect::Stops {
                // Code that only goes from one entry of a table to the next fits any shape.
                has_table = has_table && self.guess(at, body);
                let _ = has_table || self.guess(at, EMPTY) || self.guess(at, body);
                self.go_on_after_calls();
            }
            let leaves = matches!(effect, Effect::Calls(_) | Effect::Jumps(None));
            if let Some(shape) = self.shapes[at].filter(|it| leaves && it.above_sp != Some(0)) {
                body = Shape { size: None, ..shape };
                has_table |= effect == Effect::Jumps(None);
            }
            follows_an_end = leaves || !effect.falls_through();
        }
        // A function may begin with one, in the place of a landing pad.
        for at in (1..self.code.len()).rev().filter(|at| self.code[at - 1] == Effect::Padding) {
            self.shapes[at - 1] = self.shapes[at - 1].or(self.shapes[at]);
        }
    }

    fn go_on_after_calls(&mut self) {
        while let Some((at, shape)) = self.after_calls.pop() {
            self.guess(at, shape);
        }
    }

    /// Carries the shape as far as it goes without a call. Says whether it fits.
    fn guess(&mut self, start: usize, shape: Shape) -> bool {
        let (mut waiting, mut passed, calls) =
            (vec![(start, shape)], Vec::new(), self.after_calls.len());
        while let Some((at, shape)) = waiting.pop() {
            let Some(&effect) = self.code.get(at) else { continue };
            let previous = at.checked_sub(1).map(|before| self.code[before]);
            let after = match self.shapes[at] {
                Some(known) if known.agrees_with(shape) => continue,
                Some(_) => None,
                None => shape.after(effect, previous).filter(|_| self.steps_left > 0),
            };
            let Some(after) = after else {
                passed.into_iter().for_each(|at: usize| self.shapes[at] = None);
                self.after_calls.truncate(calls);
                return false;
            };
            (self.shapes[at], self.steps_left) = (Some(shape), self.steps_left - 1);
            passed.push(at);
            if let Effect::Branches(distance) | Effect::Jumps(Some(distance)) = effect {
                waiting.extend(self.target(at, distance).map(|to| (to, after)));
            }
            match effect {
                Effect::Calls(_) => self.after_calls.push((at + 1, after)),
                _ if effect.falls_through() => waiting.push((at + 1, after)),
                _ => {}
            }
        }
        true
    }
}
