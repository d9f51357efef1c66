//! Finishes a walk over a copy of the stack, with the step that the kernel uses.

use std::sync::Arc;

use profiler_common::record::{MAX_COPY, MAX_USER_FRAMES};
use profiler_common::runtime::{Generated, jit};
use profiler_common::stack_end::StackEnd;
use profiler_common::unwind::{self, Cursor, Rule, Step};

use super::RuleCache;
use super::copy::Copied;
use super::evaluate::Lacking;
use super::file_rules::FileRules;
use crate::arch::{self, Registers};
use crate::host::files::MappedFile;
use crate::kernel::StackCopy;

pub enum Code {
    File(Arc<MappedFile>, u64),
    /// Anonymous memory.
    Generated,
    /// A file that could not be opened.
    Unavailable,
    Unmapped,
}

/// A process's code, at the time of the sample.
pub trait CodeMap {
    fn code_at(&mut self, address: u64) -> Code;
    /// The first eight bytes of generated code, if the process still has them.
    fn instructions_at(&mut self, address: u64) -> Option<u64>;

    fn generated(&self) -> Generated {
        Generated::default()
    }

    /// Steps over generated code by the rules of its runtime, if that has its own.
    fn step_in_runtime(&mut self, _: &mut Cursor, _: &mut Copied) -> Option<(Step, jit::Frame)> {
        None
    }
}

#[derive(Default)]
pub struct Frames {
    /// Of all the user frames.
    pub addresses: Vec<u64>,
    /// These two cover only the last frames, which were found here. Stack pointers are low halves.
    pub stack_pointers: Vec<u32>,
    pub in_runtime: Vec<jit::Frame>,
}

/// `walked` are the frames that the kernel found.
pub fn finish(
    walked: &[u64],
    copy: &StackCopy,
    code: &mut impl CodeMap,
    rules: &RuleCache,
) -> (Frames, StackEnd) {
    let frames = Frames { addresses: walked.to_vec(), ..Frames::default() };
    let mut walk = Walk { memory: Copied::new(copy), code, rules, frames, pace: Pace::ByRows };
    let start = if walked.is_empty() { (&copy.registers).into() } else { copy.stopped_at.into() };
    let end = walk.run(start);
    let went_astray = [StackEnd::BadRule, StackEnd::UnknownCode, StackEnd::NoFramePointer];
    if !went_astray.contains(&end) || !rules.uses_tables() {
        return (walk.frames, end);
    }
    // A rule needs a register that rows do not restore, or one was wrong. So walk again, with care.
    let by_rows = (std::mem::take(&mut walk.frames), end);
    walk.pace = Pace::Careful { is_certain: true };
    let second_end = walk.run((&copy.registers).into());
    let is_better =
        second_end == StackEnd::Root || walk.frames.addresses.len() >= by_rows.0.addresses.len();
    if is_better { (walk.frames, second_end) } else { by_rows }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    ByRows,
    /// With every register, and with each return address held against the code before it.
    Careful {
        /// Every step so far was by a table, and the instructions bore it out.
        is_certain: bool,
    },
}

struct Walk<'a, C> {
    memory: Copied<'a>,
    code: &'a mut C,
    rules: &'a RuleCache,
    frames: Frames,
    pace: Pace,
}

impl<C: CodeMap> Walk<'_, C> {
    fn run(&mut self, mut registers: Registers) -> StackEnd {
        while self.frames.addresses.len() < MAX_USER_FRAMES {
            let Some(cursor) = self.without_probes(registers.cursor()) else {
                return StackEnd::UnknownCode;
            };
            if cursor != registers.cursor() {
                registers = registers.at(cursor);
            }
            let (mut cursor, mut code) = (cursor, self.code.code_at(cursor.address()));
            if matches!(code, Code::Generated) && self.code.generated().stand_in(&mut cursor) {
                (registers, code) = (registers.at(cursor), self.code.code_at(cursor.address()));
            }
            // What is no return address is not shown as a frame, but the sampled address always is.
            if !matches!(code, Code::Unmapped) || self.frames.addresses.is_empty() {
                self.frames.addresses.push(cursor.address());
                self.frames.stack_pointers.push(cursor.sp as u32);
            }
            match self.step(code, &mut registers) {
                Step::Caller => {}
                Step::Interrupted => {
                    self.frames.addresses.last_mut().into_iter().for_each(|it| *it = cursor.ip)
                }
                Step::Odd => return StackEnd::BadRule,
                Step::End(StackEnd::Unreadable) => return StackEnd::CopyLimit,
                // It may well have led on, had the copy been longer.
                Step::End(StackEnd::NoFramePointer) if cursor.may_have_frame(MAX_COPY as u64) => {
                    return StackEnd::CopyLimit;
                }
                Step::End(end) => return end,
            }
        }
        StackEnd::DepthLimit
    }

    fn without_probes(&mut self, cursor: Cursor) -> Option<Cursor> {
        let copy = self.memory.copy;
        arch::without_probes(cursor, &copy.probes, &mut self.memory)
    }

    fn step(&mut self, code: Code, registers: &mut Registers) -> Step {
        let cursor = registers.cursor();
        let (file, offset) = match code {
            Code::Unmapped => return Step::End(StackEnd::UnknownCode),
            Code::Unavailable => return Step::End(StackEnd::FileUnavailable),
            Code::File(file, offset) => (file, offset),
            Code::Generated => {
                let mut caller = cursor;
                if let Some((step, frame)) =
                    self.code.step_in_runtime(&mut caller, &mut self.memory)
                {
                    let place = self.frames.addresses.len() as u32 - 1;
                    self.frames.in_runtime.push(jit::Frame { place, ..frame });
                    *registers = caller.into();
                    self.doubt();
                    return step;
                }
                let generated = self.code.generated();
                let is_call = |ip: u64| {
                    self.code
                        .instructions_at(ip.wrapping_sub(8))
                        .is_some_and(unwind::ends_with_indirect_call)
                };
                if generated.leave(&mut caller, is_call, &mut self.memory) {
                    *registers = caller.into();
                    self.doubt();
                    return Step::Caller;
                }
                let code = self.code.instructions_at(cursor.ip).map(u64::to_ne_bytes);
                self.memory.code = (cursor.ip, code.into_iter().flatten().collect());
                return self.step_by_row(Rule::UNCOVERED, registers);
            }
        };
        let Some(place) = self.rules.place(&file, offset) else {
            return Step::End(StackEnd::FileUnavailable);
        };
        if (place.rule == Rule::ODD || self.pace != Pace::ByRows)
            && let Some(step) = self.step_by_entry(&file, offset, registers)
        {
            return step;
        }
        if place.rule == Rule::ODD
            && let Some(exit) =
                self.rules.with(&file, |rules| rules.exit(&file.pinned, offset + cursor.returns))
            && let Some(caller) = exit.caller(registers, &mut self.memory)
            && self.follows_call(caller)
        {
            *registers = registers.after_row(caller);
            self.doubt();
            return Step::Caller;
        }
        self.memory.code = (cursor.address(), place.code.into_iter().flatten().collect());
        self.step_by_row(place.rule, registers)
    }

    fn step_by_row(&mut self, rule: Rule, registers: &mut Registers) -> Step {
        let mut cursor = registers.cursor();
        let step = unwind::step(&mut cursor, rule, &mut self.memory);
        *registers = match self.pace {
            Pace::ByRows => cursor.into(),
            Pace::Careful { .. } => registers.after_row(cursor),
        };
        self.doubt();
        let leaves_copy =
            rule.switches_stack() && step != Step::Caller && cursor.has_frame_pointer();
        if leaves_copy { Step::End(StackEnd::CopyLimit) } else { step }
    }

    fn doubt(&mut self) {
        if let Pace::Careful { is_certain } = &mut self.pace {
            *is_certain = false;
        }
    }

    /// `None` if no entry covers the place.
    fn step_by_entry(
        &mut self,
        file: &MappedFile,
        offset: u64,
        registers: &mut Registers,
    ) -> Option<Step> {
        let memory = &mut self.memory;
        let evaluate =
            |rules: &mut FileRules| rules.evaluate(&file.pinned, offset, registers, memory);
        let stated = match self.rules.with(file, evaluate)? {
            Ok(caller) => caller,
            Err(Lacking::Caller) => return Some(Step::End(StackEnd::Root)),
            Err(Lacking::Memory) => return Some(Step::End(StackEnd::Unreadable)),
            Err(Lacking::Rule) => return Some(Step::Odd),
        };
        let (callee, caller) = (registers.cursor(), stated.registers.cursor());
        if caller.returns == 0 {
            *registers = stated.registers;
            return Some(Step::Interrupted);
        }
        let is_checked = stated.is_doubtful || self.pace != Pace::ByRows;
        let is_sound = !is_checked || self.follows_call(caller);
        // Assembly is where tables are wrong, and it is seldom anything but the innermost frame.
        if self.pace != Pace::ByRows && (!is_sound || callee.returns == 0) {
            let traced = self.traced_caller(file, offset, callee);
            if traced.is_none_or(|traced| traced.sp != caller.sp) {
                self.doubt();
            }
            if !is_sound && let Some(mended) = self.mended_caller(file, offset, callee, traced) {
                *registers = registers.after_row(mended);
                self.doubt();
                return Some(Step::Caller);
            }
        }
        // Whoever makes a stack for a coroutine may end it with a zero. A wrong rule finds many.
        if caller.ip == 0
            && self.pace == (Pace::Careful { is_certain: true })
            && self.memory.was_readable(caller.sp.wrapping_sub(1))
        {
            return Some(Step::End(StackEnd::Root));
        }
        if stated.is_doubtful && !is_sound {
            return Some(Step::Odd);
        }
        if !is_sound {
            self.doubt();
        }
        *registers = stated.registers;
        Some(Step::Caller)
    }

    fn traced_caller(&mut self, file: &MappedFile, offset: u64, callee: Cursor) -> Option<Cursor> {
        let rule = self.rules.with(file, |rules| rules.traced(&file.pinned, offset))?;
        let mut cursor = callee;
        (unwind::step(&mut cursor, rule, &mut self.memory) == Step::Caller).then_some(cursor)
    }

    /// For a frame whose entry has led to no call: the caller that its instructions lead to.
    fn mended_caller(
        &mut self,
        file: &MappedFile,
        offset: u64,
        callee: Cursor,
        traced: Option<Cursor>,
    ) -> Option<Cursor> {
        traced.filter(|caller| self.follows_call(*caller)).or_else(|| {
            // The instruction that a probe has taken the place of has yet to run.
            let may_have_trapped = callee.returns == 0 && self.memory.copy.probes.has_met_one != 0;
            let probed = offset.checked_sub(arch::BREAKPOINT_BYTES).filter(|_| may_have_trapped)?;
            self.traced_caller(file, probed, callee).filter(|caller| self.follows_call(*caller))
        })
    }

    /// Generated code gets the benefit of the doubt.
    fn follows_call(&mut self, caller: Cursor) -> bool {
        let Some(caller) = self.without_probes(caller) else { return false };
        match self.code.code_at(caller.address()) {
            Code::Unmapped => false,
            Code::Generated | Code::Unavailable => true,
            Code::File(file, offset) => {
                self.rules.with(&file, |it| Some(it.ends_call(&file.pinned, offset))) == Some(true)
            }
        }
    }
}
