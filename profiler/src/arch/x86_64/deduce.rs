//! Rules for code that has no table (musl, assembly), deduced from its instructions.
//!
//! The frame is empty at a `ret`, and where a call leads. From those places its shape is carried
//! along every edge of the control flow, both ways. What is not reached stays uncovered.

use std::collections::VecDeque;

use profiler_common::unwind::x86_64::{Rule, ends_stack};

use super::instruction::{Effect, Instruction, decode};

/// A frame, just before an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Shape {
    /// The CFA is counted from `rbp`, and not from `rsp`.
    by_bp: bool,
    cfa: i64,
    /// Where the caller's `rbp` is, from the CFA.
    saved_bp: Option<i64>,
}

const EMPTY: Shape = Shape { by_bp: false, cfa: 8, saved_bp: None };
const LINKED: Shape = Shape { by_bp: true, cfa: 16, saved_bp: Some(-16) };

impl Shape {
    fn grown(self, bytes: i32) -> Option<Self> {
        let cfa = if self.by_bp { self.cfa } else { self.cfa + i64::from(bytes) };
        (cfa >= 8).then_some(Self { cfa, ..self })
    }

    fn with_bp_pushed(self) -> Option<Self> {
        let grown = self.grown(8)?;
        Some(Self { saved_bp: self.saved_bp.or(Some(-grown.cfa)), ..grown })
    }

    fn with_bp_popped(self) -> Option<Self> {
        let saved_bp = self.saved_bp.filter(|&slot| self.by_bp || slot != -self.cfa);
        Self { saved_bp, ..self }.grown(-8)
    }

    /// With `rbp` saved at `rsp + offset`, unless it is saved already.
    fn with_bp_stored(self, offset: i32) -> Self {
        let slot = (!self.by_bp).then(|| i64::from(offset) - self.cfa);
        Self { saved_bp: self.saved_bp.or(slot), ..self }
    }

    fn with_bp_loaded(self, offset: i32) -> Option<Self> {
        let is_restored = !self.by_bp && self.saved_bp == Some(i64::from(offset) - self.cfa);
        is_restored.then_some(Self { saved_bp: None, ..self })
    }

    fn counted_from(self, by_bp: bool, distance: i32) -> Self {
        Self { by_bp, cfa: self.cfa + i64::from(distance), ..self }
    }

    /// Across an instruction that changes the shape in neither direction, if it can be crossed.
    fn kept(self, effect: Effect) -> Option<Self> {
        let holds = match effect {
            Effect::WritesBp
            | Effect::BpFromSp(_)
            | Effect::AnchorsFrame(_)
            | Effect::LoadsBp(_) => !self.by_bp && self.saved_bp.is_some(),
            Effect::SwapsStacks => !self.by_bp,
            Effect::WritesSp | Effect::SpFromBp(_) => self.by_bp,
            // The ABI aligns the stack for a call. If this shape does not, it is that of the next
            // function, and the call never returns.
            Effect::Calls => self.by_bp || self.cfa % 16 == 0,
            Effect::PopsBp | Effect::Leaves => false,
            _ => true,
        };
        holds.then_some(self)
    }

    fn after(self, effect: Effect) -> Option<Self> {
        match effect {
            Effect::Grows(bytes) => self.grown(bytes),
            Effect::PushesBp => self.with_bp_pushed(),
            Effect::PopsBp if !self.by_bp => self.with_bp_popped(),
            Effect::StoresBp(offset) => Some(self.with_bp_stored(offset)),
            Effect::LoadsBp(offset) => self.with_bp_loaded(offset).or(self.kept(effect)),
            Effect::PopsBp | Effect::Leaves if self == LINKED => Some(EMPTY),
            Effect::AnchorsFrame(by) if !self.by_bp && self.saved_bp.is_some() => {
                Some(self.counted_from(true, by.saturating_neg()))
            }
            Effect::BpFromSp(0) if self.counted_from(true, 0) == LINKED => Some(LINKED),
            _ => self.kept(effect),
        }
    }

    fn before(self, effect: Effect) -> Option<Self> {
        match effect {
            Effect::Grows(bytes) => self.grown(bytes.saturating_neg()),
            Effect::PushesBp => self.with_bp_popped(),
            Effect::PopsBp if !self.by_bp => self.with_bp_pushed(),
            Effect::StoresBp(offset) => self.with_bp_loaded(offset).or(Some(self)),
            Effect::LoadsBp(offset) if !self.by_bp => Some(self.with_bp_stored(offset)),
            Effect::Leaves => self.before(Effect::PopsBp)?.before(Effect::SpFromBp(0)),
            Effect::SpFromBp(by) if !self.by_bp => Some(self.counted_from(true, by)),
            Effect::BpFromSp(by) | Effect::AnchorsFrame(by) if self.by_bp => {
                Some(self.counted_from(false, by))
            }
            _ => self.kept(effect),
        }
    }

    fn rule(self) -> Rule {
        let rule = if self.by_bp { Rule::from_bp } else { Rule::from_sp }(self.cfa, self.saved_bp);
        if rule == Rule::ODD { Rule::UNCOVERED } else { rule }
    }
}

struct Flow {
    code: Vec<Instruction>,
    /// Direct jumps as (to, from), in order.
    jumps: Vec<(usize, usize)>,
    shapes: Vec<Option<Shape>>,
}

/// Each rule with the offset in `code` from which it holds.
pub fn deduce_rules(code: &[u8]) -> Vec<(u64, Rule)> {
    let mut flow = Flow::new(decode(code));
    let all = 0..flow.code.len();
    let returns = all.clone().filter(|&at| flow.code[at].effect == Effect::Returns);
    flow.spread(returns.chain(flow.targets_of(Effect::Calls)).collect());
    flow.spread(all.clone().filter(|&at| flow.is_tail_call(at)).collect());
    let taken = flow.targets_of(Effect::None).filter(|&at| flow.code[at].may_begin);
    flow.spread(all.filter(|&at| flow.follows_an_end(at)).chain(taken).collect());

    let word_at = |at: u64| Some(u64::from_le_bytes(*code.get(at as usize..)?.first_chunk()?));
    let mut rules = Vec::new();
    for (instruction, shape) in flow.code.iter().zip(flow.shapes) {
        let at = u64::from(instruction.at);
        if at > 0 && word_at(at).is_some_and(|word| ends_stack(word, |by| word_at(at + by))) {
            // The byte before stands for this place when it is returned to, and may also be an
            // instruction of its own. The step tells the two apart where there is no rule.
            rules.pop_if(|(from, _)| *from == at - 1);
            rules.extend([(at - 1, Rule::UNCOVERED), (at, Rule::ROOT)]);
        } else {
            rules.push((at, shape.map_or(Rule::UNCOVERED, Shape::rule)));
        }
    }
    rules.dedup_by_key(|(_, rule)| *rule);
    rules
}

/// The rule at `offset` in one whole function, traced from its first instruction.
pub fn trace_rule(function: &[u8], offset: u64) -> Option<Rule> {
    let mut flow = Flow::new(decode(function));
    let at = flow.code.partition_point(|it| u64::from(it.at) <= offset).checked_sub(1)?;
    flow.spread(vec![0]);
    flow.shapes[at].map(Shape::rule).filter(|rule| *rule != Rule::UNCOVERED)
}

impl Flow {
    fn new(code: Vec<Instruction>) -> Self {
        let mut flow = Self { shapes: vec![None; code.len()], code, jumps: Vec::new() };
        flow.jumps = (0..flow.code.len()).filter_map(|at| Some((flow.jump_at(at)?, at))).collect();
        flow.jumps.sort_unstable();
        flow
    }

    fn target_of(&self, instruction: &Instruction) -> Option<usize> {
        self.code.binary_search_by_key(&instruction.target?, |it| it.at).ok()
    }

    fn targets_of(&self, effect: Effect) -> impl Iterator<Item = usize> {
        self.code.iter().filter(move |it| it.effect == effect).filter_map(|it| self.target_of(it))
    }

    fn jump_at(&self, at: usize) -> Option<usize> {
        let is_jump = matches!(self.code[at].effect, Effect::Jumps | Effect::Branches);
        is_jump.then(|| self.target_of(&self.code[at]))?
    }

    fn jumps_to(&self, to: usize) -> impl Iterator<Item = usize> {
        let from_first = &self.jumps[self.jumps.partition_point(|jump| jump.0 < to)..];
        from_first.iter().take_while(move |jump| jump.0 == to).map(|jump| jump.1)
    }

    /// A jump out of sight, just after an epilogue.
    fn is_tail_call(&self, at: usize) -> bool {
        let Instruction { effect, target, .. } = self.code[at];
        effect == Effect::Jumps && target.is_none() && at > 0 && self.code[at - 1].may_end
    }

    /// A prologue that no code in sight leads to.
    fn follows_an_end(&self, at: usize) -> bool {
        let previous = || self.code[..at].iter().rfind(|it| it.effect != Effect::Padding);
        self.code[at].may_begin
            && previous().is_none_or(|it| !it.falls_through())
            && self.jumps_to(at).next().is_none()
    }

    /// Whether what comes after a call looks like another function.
    fn is_last_call(&self, at: usize) -> bool {
        let next = self.code[at + 1..].iter().find(|it| it.effect != Effect::Padding);
        next.is_none_or(|it| it.may_begin)
    }

    /// A call may never return, so edges that cross one are taken last.
    fn spread(&mut self, empty_at: Vec<usize>) {
        let mut queue: VecDeque<_> = empty_at.into_iter().map(|at| (at, EMPTY)).collect();
        let mut across_calls = VecDeque::new();
        while let Some((at, shape)) = queue.pop_front().or_else(|| across_calls.pop_front()) {
            if self.shapes[at].is_some() {
                continue;
            }
            self.shapes[at] = Some(shape);
            let mut add = |crossed: usize, to: usize, shape: Option<Shape>| {
                let is_call = self.code[crossed].effect == Effect::Calls;
                let queue = if is_call { &mut across_calls } else { &mut queue };
                queue.extend(shape.filter(|_| self.shapes[to].is_none()).map(|it| (to, it)));
            };
            let here = self.code[at];
            let goes_on = here.falls_through()
                && at + 1 < self.code.len()
                && !(here.effect == Effect::Calls && self.is_last_call(at));
            for to in goes_on.then_some(at + 1).into_iter().chain(self.jump_at(at)) {
                add(at, to, shape.after(here.effect));
            }
            let previous = at.checked_sub(1).filter(|&from| self.code[from].falls_through());
            for from in previous.into_iter().chain(self.jumps_to(at)) {
                add(from, from, shape.before(self.code[from].effect));
            }
        }
    }
}
