//! A step with every register, for the rules that do not fit a row.

use gimli::{
    CfaRule, EvaluationResult, Location, Register, RegisterRule, UnwindExpression, UnwindSection,
    UnwindTableRow, Value,
};
use profiler_common::unwind::Memory;

use crate::arch::{self, Registers};
use crate::host::files::eh_frame::{Bytes, Fde};

/// An expression can loop.
const MAX_OPERATIONS: u32 = 256;

pub struct Caller {
    pub registers: Registers,
    /// It was found by a register that a callee may have changed.
    pub is_doubtful: bool,
}

/// Why there is no caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lacking {
    /// The rule says that there is none.
    Caller,
    /// The rule is damaged, or needs a register that is not known.
    Rule,
    Memory,
}

pub fn caller_of<'a>(
    registers: &Registers,
    section: &impl UnwindSection<Bytes<'a>>,
    entry: &Fde,
    row: &UnwindTableRow<usize>,
    memory: &mut impl Memory,
) -> Result<Caller, Lacking> {
    let encoding = entry.cie().encoding();
    let mut frame = Frame { registers, section, encoding, memory, is_doubtful: false };
    let return_register = entry.cie().return_address_register();
    let return_rule = row.register(return_register).unwrap_or(arch::UNSTATED_RETURN);
    if return_rule == RegisterRule::Undefined {
        return Err(Lacking::Caller);
    }
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            frame.value(*register)?.wrapping_add_signed(*offset)
        }
        CfaRule::Expression(expression) => frame.compute(expression, None)?,
    };
    let ip = arch::unsigned(frame.restore(return_register, &return_rule, cfa)?);
    let is_doubtful = frame.is_doubtful;
    let mut registers = registers.of_caller(cfa, ip, entry.is_signal_trampoline());
    for (register, rule) in row.registers() {
        registers.set(*register, frame.restore(*register, rule, cfa).ok());
    }
    Ok(Caller { registers, is_doubtful })
}

struct Frame<'a, S, M> {
    registers: &'a Registers,
    section: &'a S,
    encoding: gimli::Encoding,
    memory: &'a mut M,
    is_doubtful: bool,
}

impl<'a, S: UnwindSection<Bytes<'a>>, M: Memory> Frame<'_, S, M> {
    fn restore(
        &mut self,
        register: Register,
        rule: &RegisterRule<usize>,
        cfa: u64,
    ) -> Result<u64, Lacking> {
        let address = match rule {
            RegisterRule::Offset(offset) => cfa.wrapping_add_signed(*offset),
            RegisterRule::Expression(expression) => self.compute(expression, Some(cfa))?,
            RegisterRule::SameValue => return self.value(register),
            RegisterRule::Register(other) => return self.value(*other),
            RegisterRule::ValOffset(offset) => return Ok(cfa.wrapping_add_signed(*offset)),
            RegisterRule::ValExpression(expression) => return self.compute(expression, Some(cfa)),
            RegisterRule::Constant(value) => return Ok(*value),
            _ => return Err(Lacking::Rule),
        };
        self.memory.word(address).ok_or(Lacking::Memory)
    }

    fn value(&mut self, register: Register) -> Result<u64, Lacking> {
        let (value, is_assumed) = self.registers.get(register).ok_or(Lacking::Rule)?;
        self.is_doubtful |= is_assumed;
        Ok(value)
    }

    fn compute(
        &mut self,
        expression: &UnwindExpression<usize>,
        cfa: Option<u64>,
    ) -> Result<u64, Lacking> {
        let code = expression.get(self.section).map_err(|_| Lacking::Rule)?;
        let mut evaluation = code.evaluation(self.encoding);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(|_| Lacking::Rule)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.value(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    let word = self.memory.word(address).ok_or(Lacking::Memory)?;
                    evaluation
                        .resume_with_memory(Value::Generic(word & u64::MAX >> (64 - 8 * size)))
                }
                _ => return Err(Lacking::Rule),
            };
        }
        match evaluation.as_result() {
            [gimli::Piece { location: Location::Address { address }, .. }] => Ok(*address),
            _ => Err(Lacking::Rule),
        }
    }
}
