//! Where in a function a uprobe is best set.

use std::collections::BTreeSet;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

pub const LONGEST_INSTRUCTION: usize = 15;
const MOST_SKIPPED: usize = 8;
const MOST_FOLLOWED: usize = 4096;
const MOST_RETURNS: usize = 16;

fn decode_at(address: u64, read: &impl Fn(u64) -> Option<Vec<u8>>) -> Option<Instruction> {
    let instruction = Decoder::with_ip(64, &read(address)?, address, DecoderOptions::NONE).decode();
    (!instruction.is_invalid()).then_some(instruction)
}

/// The kernel does a push or a branch in the thread's place. Any other instruction is stepped through,
/// which takes a second trap. So this gives the first of those, if the stack pointer and the arguments
/// are there as at the entry. `read` gives [`LONGEST_INSTRUCTION`] bytes.
pub fn cheapest_entry(entry: u64, read: impl Fn(u64) -> Option<Vec<u8>>) -> u64 {
    use Mnemonic::*;
    use Register::{EAX, ECX, R8, R8D, R9, R9D, RAX, RCX};
    let next = |it: &Instruction| decode_at(it.next_ip(), &read);
    for it in std::iter::successors(decode_at(entry, &read), next).take(MOST_SKIPPED) {
        let writes_spare = matches!(it.op0_register(), RAX | EAX | RCX | ECX | R8 | R8D | R9 | R9D);
        match (it.mnemonic(), it.op0_kind()) {
            (Push, OpKind::Register) | (_, OpKind::NearBranch64) => return it.ip(),
            (Endbr64 | Test | Cmp, _) => {}
            (Mov | Lea | Xor | Add | And | Shr, _) if writes_spare => {}
            _ => break,
        }
    }
    entry
}

/// The instructions by which a function returns, also in those that it jumps to.
/// `linked` gives the function whose address the loader puts in a slot.
pub fn returns_of(
    entry: u64,
    read: impl Fn(u64) -> Option<Vec<u8>>,
    linked: impl Fn(u64) -> Option<u64>,
) -> Vec<u64> {
    let (mut pending, mut seen, mut returns) = (vec![entry], BTreeSet::new(), Vec::new());
    while let Some(address) = pending.pop() {
        if seen.len() == MOST_FOLLOWED || returns.len() == MOST_RETURNS {
            break;
        }
        let Some(it) = seen.insert(address).then(|| decode_at(address, &read)).flatten() else {
            continue;
        };
        let target = (it.op0_kind() == OpKind::NearBranch64).then(|| it.near_branch64());
        match it.mnemonic() {
            Mnemonic::Ret => returns.push(address),
            Mnemonic::Jmp if it.is_ip_rel_memory_operand() => {
                pending.extend(linked(it.ip_rel_memory_address()))
            }
            Mnemonic::Jmp => pending.extend(target),
            Mnemonic::Call => pending.push(it.next_ip()),
            Mnemonic::Hlt | Mnemonic::Int3 | Mnemonic::Ud2 => {}
            _ => pending.extend(target.into_iter().chain([it.next_ip()])),
        }
    }
    returns
}
