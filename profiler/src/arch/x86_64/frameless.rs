//! Finds the places that have no frame, in code that otherwise keeps frame pointers.
//!
//! Compilers put off a prologue until a path needs it, and undo it before a tail call. In those places
//! the frame pointer is the caller's, so a walk by it would skip the caller. Only they are decoded,
//! which makes this cheap enough for the largest programs.

use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind, Register};
use profiler_common::unwind::x86_64::Rule;

use super::instruction::{Effect, effect_of, ends_with_call};

const FUNCTION_ALIGNMENT: usize = 16;
/// A jump that leads further from its function's start is taken for a tail call.
const LONGEST_FUNCTION: usize = 16 << 10;
const PADDING: u8 = 0xcc;
/// `push rbp; mov rbp, rsp`
const PROLOGUE: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Byte {
    Unseen,
    Seen,
    Frameless,
}

/// Whether this may be code that keeps frame pointers. Hand-written kernels are long, and make no frames.
pub fn may_keep_frames(code: &[u8]) -> bool {
    let prologues = code.windows(PROLOGUE.len()).filter(|it| *it == PROLOGUE).count();
    code.len() < 512 || prologues > code.len() / (8 << 10)
}

/// Each rule with the offset in `code` from which it holds. `address` is that of `code`.
pub fn frameless_rules(code: &[u8], address: u64) -> Vec<(u64, Rule)> {
    let mut bytes = vec![Byte::Unseen; code.len()];
    let first = FUNCTION_ALIGNMENT - address as usize % FUNCTION_ALIGNMENT;
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    for start in (first..code.len()).step_by(FUNCTION_ALIGNMENT) {
        // int3, ret, ud2, or a call or jump with a 32-bit distance
        let follows_an_end = matches!(
            code[..start],
            [.., PADDING | 0xc3] | [.., 0x0f, 0x0b] | [.., 0xe8 | 0xe9, _, _, _, _]
        );
        if follows_an_end && !code[start..].starts_with(&PROLOGUE) {
            mark_from(start, code, &mut decoder, &mut bytes);
        }
    }
    for at in (1..code.len()).filter(|at| code[at - 1] == 0x5d) {
        if is_jump(&code[at..]) && !ends_with_call(&code[..=at]) {
            // It follows `pop rbp`.
            bytes[at] = Byte::Frameless;
        }
    }
    let (mut rules, mut at) = (Vec::new(), 0);
    for run in bytes.chunk_by(|a, b| (*a == Byte::Frameless) == (*b == Byte::Frameless)) {
        rules.push((at, if run[0] == Byte::Frameless { Rule::FRAMELESS } else { Rule::UNCOVERED }));
        at += run.len() as u64;
    }
    rules
}

fn is_jump(code: &[u8]) -> bool {
    match code {
        [0xe9 | 0xeb, ..] => true,
        [0xff, operand, ..] | [0x41, 0xff, operand, ..] => operand >> 3 & 7 == 4,
        _ => false,
    }
}

/// Follows each path from what may be a function's start, until it touches the stack.
fn mark_from(start: usize, code: &[u8], decoder: &mut Decoder, bytes: &mut [Byte]) {
    let near = start..code.len().min(start + LONGEST_FUNCTION);
    let (mut waiting, mut passed) = (vec![start], Vec::new());
    // A path that returns or builds a frame shows that there was none. One that only jumps on does not.
    let (mut is_proven, mut is_refuted, mut is_thunk) = (false, false, code[start - 1] == PADDING);
    while let Some(at) = waiting.pop() {
        if bytes[at] != Byte::Unseen || decoder.set_position(at).is_err() {
            continue;
        }
        decoder.set_ip(at as u64);
        let instruction = decoder.decode();
        let (end, effect) =
            (at + instruction.len(), effect_of(&instruction, &Instruction::default()));
        let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
        let target = is_direct.then(|| instruction.near_branch64() as usize);
        is_thunk &= instruction.memory_base() != Register::RBP;
        match effect {
            Effect::None | Effect::Padding | Effect::Branches | Effect::Jumps => {
                is_thunk &= target
                    .is_none_or(|to| near.contains(&to) || to.abs_diff(start) > LONGEST_FUNCTION);
                let next = (effect != Effect::Jumps).then_some(end);
                waiting.extend(next.into_iter().chain(target).filter(|to| near.contains(to)));
            }
            Effect::Returns => is_proven = true,
            Effect::PushesBp => is_proven |= code[at..].starts_with(&PROLOGUE),
            Effect::Stops | Effect::Grows(1..) => is_thunk = false,
            _ => is_refuted = true,
        }
        bytes[at] = Byte::Seen;
        passed.push(at..end.min(code.len()));
    }
    if (is_proven || is_thunk) && !is_refuted {
        passed.into_iter().for_each(|instruction| bytes[instruction].fill(Byte::Frameless));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frameless_bytes(function: &[u8]) -> Vec<u64> {
        let rules = frameless_rules(&[&[PADDING; 16], function].concat(), 0);
        let rule_at = |at: u64| rules[rules.partition_point(|(from, _)| *from <= 16 + at) - 1].1;
        (0..function.len() as u64).filter(|at| rule_at(*at) == Rule::FRAMELESS).collect()
    }

    #[test]
    fn a_late_prologue_and_a_tail_call() {
        // test edi, edi; jnz +1; ret; push rbp; mov rbp, rsp; call rax; pop rbp; jmp rcx
        let code =
            [0x85, 0xff, 0x75, 1, 0xc3, 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd0, 0x5d, 0xff, 0xe1];
        assert_eq!(frameless_bytes(&code), [0, 1, 2, 3, 4, 5, 12]);
    }

    #[test]
    fn a_block_inside_a_frame_is_no_function() {
        // xor eax, eax; pop rbp; ret
        assert_eq!(frameless_bytes(&[0x31, 0xc0, 0x5d, 0xc3]), [0; 0]);
    }
}
