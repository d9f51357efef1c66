//! What an instruction does to the stack and to the flow of control.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind, Register};

const CALLEE_SAVED: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];
const SYS_RT_SIGRETURN: u64 = 15;
/// Without prefixes, which change nothing of where a call ends.
pub const LONGEST_CALL: usize = 7;
/// How many of the next instructions can tell what one is for.
const LOOK_AHEAD: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    Padding,
    /// The stack grows by this many bytes, or shrinks.
    Grows(i32),
    PushesBp,
    PopsBp,
    /// `rbp = rsp + N`
    BpFromSp(i32),
    /// The same, where `rsp` is about to change by an amount that is not known.
    AnchorsFrame(i32),
    /// `rsp = rbp + N`
    SpFromBp(i32),
    Leaves,
    /// `[rsp + N] = rbp`
    StoresBp(i32),
    /// `rbp = [rsp + N]`
    LoadsBp(i32),
    /// It goes to the stack of another fiber, which has stopped at this same instruction.
    SwapsStacks,
    WritesBp,
    WritesSp,
    Calls,
    Branches,
    Jumps,
    Returns,
    /// Control does not go on, or the bytes are no instruction.
    Stops,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    /// From the start of the decoded bytes, as `target` is.
    pub at: u32,
    pub effect: Effect,
    /// Of a direct call or jump, or the address that a `lea` takes.
    pub target: Option<u32>,
    /// It saves a register or makes room, as a prologue does.
    pub may_begin: bool,
    /// It undoes that.
    pub may_end: bool,
}

impl Instruction {
    pub fn falls_through(&self) -> bool {
        !matches!(self.effect, Effect::Jumps | Effect::Returns | Effect::Stops)
    }
}

pub fn decode(code: &[u8]) -> Vec<Instruction> {
    let mut previous = iced_x86::Instruction::default();
    let describe = |it: iced_x86::Instruction| {
        let effect = effect_of(&it, &std::mem::replace(&mut previous, it));
        let target = match it.mnemonic() {
            _ if it.op0_kind() == OpKind::NearBranch64 => Some(it.near_branch64()),
            Mnemonic::Lea if it.is_ip_rel_memory_operand() => Some(it.ip_rel_memory_address()),
            _ => None,
        };
        let is_kept = CALLEE_SAVED.contains(&it.op0_register());
        Instruction {
            at: it.ip() as u32,
            effect,
            target: target.filter(|&target| target < code.len() as u64).map(|it| it as u32),
            may_begin: match it.mnemonic() {
                Mnemonic::Push => is_kept,
                Mnemonic::Sub | Mnemonic::Lea => matches!(effect, Effect::Grows(1..)),
                other => other == Mnemonic::Endbr64,
            },
            may_end: match it.mnemonic() {
                Mnemonic::Pop => is_kept,
                Mnemonic::Add => matches!(effect, Effect::Grows(..0)),
                other => other == Mnemonic::Leave,
            },
        }
    };
    let mut code: Vec<_> =
        Decoder::new(64, code, DecoderOptions::NONE).into_iter().map(describe).collect();
    for at in (0..code.len()).rev() {
        let next = &code[at + 1..code.len().min(at + 1 + LOOK_AHEAD)];
        code[at].effect = match code[at].effect {
            Effect::SwapsStacks if !resumes_a_fiber(next) => Effect::WritesSp,
            Effect::BpFromSp(by) if loses_sp(next) => Effect::AnchorsFrame(by),
            effect => effect,
        };
    }
    code
}

/// Code that only borrows a stack also saves and loads `rsp`, but then calls something.
fn resumes_a_fiber(next: &[Instruction]) -> bool {
    let stays = |it: &Instruction| !matches!(it.effect, Effect::Calls | Effect::WritesSp);
    let Some(last) = next.iter().position(|it| !it.falls_through()) else { return false };
    next[..last].iter().all(stays)
        && next[..last].iter().any(|it| matches!(it.effect, Effect::LoadsBp(_) | Effect::PopsBp))
}

fn loses_sp(next: &[Instruction]) -> bool {
    let keeps_bp = |it: &&Instruction| {
        use Effect::{BpFromSp, LoadsBp, PopsBp, WritesBp};
        it.falls_through() && !matches!(it.effect, WritesBp | PopsBp | LoadsBp(_) | BpFromSp(_))
    };
    next.iter().take_while(keeps_bp).any(|it| it.effect == Effect::WritesSp)
}

/// Whether a call can be the last instruction of `code`.
pub fn ends_with_call(code: &[u8]) -> bool {
    (2..=LONGEST_CALL.min(code.len())).any(|len| {
        let last = Decoder::new(64, &code[code.len() - len..], DecoderOptions::NONE).decode();
        last.mnemonic() == Mnemonic::Call && last.len() == len
    })
}

/// Where each direct jump or branch of the code at `address` ends, and where it leads.
pub fn jumps(code: &[u8], address: u64) -> Vec<(u64, u64)> {
    let all = Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter();
    let jumps =
        all.filter(|it| it.op0_kind() == OpKind::NearBranch64 && it.mnemonic() != Mnemonic::Call);
    jumps.map(|it| (it.next_ip(), it.near_branch64())).collect()
}

/// The variables that the code at `address` uses.
pub fn globals_used(code: &[u8], address: u64) -> Vec<u64> {
    let all = Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter();
    all.filter(|it| it.is_ip_rel_memory_operand()).map(|it| it.ip_rel_memory_address()).collect()
}

pub fn effect_of(it: &iced_x86::Instruction, previous: &iced_x86::Instruction) -> Effect {
    use Mnemonic::*;
    let (first, second) = (it.op0_register(), it.op1_register());
    let is_sp = |register| matches!(register, Register::RSP | Register::ESP | Register::SP);
    let is_bp = |register| matches!(register, Register::RBP | Register::EBP | Register::BP);
    let immediate = it.try_immediate(1).ok().and_then(|value| i32::try_from(value as i64).ok());
    // The register that the value comes from, and what is added to it.
    let source = match it.mnemonic() {
        Mov => Some((second, 0)),
        Lea if it.memory_index() == Register::None => {
            Some((it.memory_base(), it.memory_displacement64() as i32))
        }
        Add => immediate.map(|value| (first, value)),
        Sub => immediate.and_then(|value| Some((first, value.checked_neg()?))),
        _ => None,
    };
    let ends_signal = || {
        previous.mnemonic() == Mov
            && matches!(previous.op0_register(), Register::RAX | Register::EAX)
            && previous.try_immediate(1).is_ok_and(|number| number == SYS_RT_SIGRETURN)
    };
    let in_frame = it.memory_base() == Register::RSP && it.memory_index() == Register::None;
    let slot = it.memory_displacement64() as i32;
    let has_saved_sp = previous.mnemonic() == Mov
        && previous.op1_register() == Register::RSP
        && previous.op0_register() != Register::RBP;
    match (it.mnemonic(), first, source) {
        (Nop, ..) => Effect::Padding,
        (Ret, ..) => Effect::Returns,
        (Call, ..) => Effect::Calls,
        (Jmp, ..) => Effect::Jumps,
        (Leave, ..) => Effect::Leaves,
        (Syscall, ..) if ends_signal() => Effect::Stops,
        (INVALID | Hlt | Int3 | Ud2 | Enter | Retf | Iretq, ..) => Effect::Stops,
        _ if it.op0_kind() == OpKind::NearBranch64 => Effect::Branches,
        (Push, Register::RBP, _) => Effect::PushesBp,
        (Pop, Register::RBP, _) => Effect::PopsBp,
        (Pop, Register::RSP, _) => Effect::WritesSp,
        (Push | Pushfq, ..) => Effect::Grows(8),
        (Pop | Popfq, ..) => Effect::Grows(-8),
        (Cmp | Test | Bt, ..) => Effect::None,
        (_, Register::RSP, Some((Register::RSP, by))) => Effect::Grows(by.saturating_neg()),
        (_, Register::RSP, Some((Register::RBP, by))) => Effect::SpFromBp(by),
        (_, Register::RBP, Some((Register::RSP, by))) => Effect::BpFromSp(by),
        (Mov, Register::None, _) if in_frame && second == Register::RBP => Effect::StoresBp(slot),
        (Mov, Register::RBP, _) if in_frame => Effect::LoadsBp(slot),
        (Mov, Register::RSP, _) if has_saved_sp => Effect::SwapsStacks,
        (mnemonic, ..) if is_sp(first) || (mnemonic == Xchg && is_sp(second)) => Effect::WritesSp,
        (mnemonic, ..) if is_bp(first) || (mnemonic == Xchg && is_bp(second)) => Effect::WritesBp,
        _ => Effect::None,
    }
}
