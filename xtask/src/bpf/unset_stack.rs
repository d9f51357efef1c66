//! Refuses an object in which a function can read a byte of its stack that it has not written.
//!
//! The compiler copies unset values freely, such as the payload of a `None`, and whether one passes
//! through the stack changes with every edit. Recent verifiers let root do that, and older ones refuse
//! the program. So each byte that a function reads is followed here along every path on which it is
//! still unset. Constants are followed too, as the verifier does, to leave out paths that cannot be taken.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use object::{Object as _, ObjectSection as _, ObjectSymbol as _, SymbolKind};

const FRAME_POINTER: usize = 10;
const STACK: Range<i64> = -512..0;
/// A read by an index may be of any byte. This one stands for them, since no function has so large a frame.
const ANY_BYTE: Range<i64> = -512..-511;
/// `bpf_probe_read` and its kin fill their first argument, for the length in their second.
const FILLING_HELPERS: [i64; 6] = [4, 45, 112, 113, 114, 115];
const RING_OUTPUT_HELPER: i64 = 130;

/// `with_lines` is the same object before it was stripped.
pub fn check(object: &[u8], with_lines: &Path) -> Result<()> {
    let file = object::File::parse(object)?;
    let mut faults = Vec::new();
    for function in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
        let Some(section) = function.section_index() else { continue };
        let code = file.section_by_index(section)?.data()?;
        let code = &code[function.address() as usize..][..function.size() as usize];
        let code: Vec<_> = code.as_chunks().0.iter().map(Instruction::decode).collect();
        for (at, byte) in unset_reads(&code) {
            let at = function.address() as usize / 8 + at;
            faults.push(format!("  {}: instruction {at} reads r10{byte}", function.name()?));
        }
    }
    ensure!(
        faults.is_empty(),
        "older verifiers would refuse these reads of stack that may be unset:\n{}\n\
         Look for an `Option` or an enum that is kept across a branch or a call, and give it a value \
         that is always set. A read of r10-512 is of an array on the stack, by an index. `llvm-objdump -dl {}` shows the lines.",
        faults.join("\n"),
        with_lines.display()
    );
    Ok(())
}

/// The place of each such instruction, and the first unset byte that it reads.
fn unset_reads(code: &[Instruction]) -> BTreeMap<usize, i64> {
    let mut read = BTreeSet::new();
    follow(code, |_, access| {
        read.extend(access.reads.clone());
        true
    });
    let mut faults = BTreeMap::new();
    for byte in read.into_iter().filter(|byte| STACK.contains(byte)) {
        follow(code, |at, access| {
            if access.reads.contains(&byte) {
                faults.entry(at).or_insert(byte);
            }
            !access.writes.contains(&byte)
        });
    }
    faults
}

/// Visits instructions from the first on. A path ends where `visit` says no.
fn follow(code: &[Instruction], mut visit: impl FnMut(usize, &Access) -> bool) {
    let mut before: Vec<Option<Known>> = vec![None; code.len()];
    let mut entry = Known::default();
    entry.registers[FRAME_POINTER] = Value::Stack(0);
    before[0] = Some(entry);
    let mut pending = BTreeSet::from([0]);
    while let Some(at) = pending.pop_first() {
        let Some(mut known) = before[at].clone() else { continue };
        let (access, distances) = known.run(code[at]);
        if !visit(at, &access) {
            continue;
        }
        for next in distances.into_iter().map(|distance| at.wrapping_add_signed(distance)) {
            let Some(there) = before.get_mut(next) else { continue };
            let merged = there.as_ref().map_or_else(|| known.clone(), |it| it.shared_with(&known));
            if there.replace(merged) != *there {
                pending.insert(next);
            }
        }
    }
}

/// As in the kernel's `Documentation/bpf/standardization/instruction-set.rst`.
#[derive(Clone, Copy)]
struct Instruction {
    opcode: u8,
    destination: usize,
    source: usize,
    offset: i64,
    immediate: i64,
}

impl Instruction {
    fn decode(&[opcode, registers, low, high, immediate @ ..]: &[u8; 8]) -> Self {
        Self {
            opcode,
            destination: usize::from(registers & 15),
            source: usize::from(registers >> 4),
            offset: i16::from_le_bytes([low, high]).into(),
            immediate: i32::from_le_bytes(immediate).into(),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Value {
    #[default]
    Unknown,
    Number(i64),
    /// An offset from the frame pointer.
    Stack(i64),
    /// Somewhere in the stack, by an index that is not known.
    InStack,
}

/// Bytes of the stack.
#[derive(Default)]
struct Access {
    reads: Range<i64>,
    writes: Range<i64>,
}

/// What holds on every path to an instruction.
#[derive(Clone, Default, PartialEq)]
struct Known {
    registers: [Value; 11],
    spilled: BTreeMap<i64, Value>,
}

impl Known {
    fn shared_with(&self, other: &Self) -> Self {
        let mut shared = self.clone();
        for (ours, theirs) in shared.registers.iter_mut().zip(other.registers) {
            *ours = if *ours == theirs { theirs } else { Value::Unknown };
        }
        shared.spilled.retain(|at, value| other.spilled.get(at) == Some(value));
        shared
    }

    /// Gives what the instruction touches, and how far away those are that can come next.
    fn run(&mut self, instruction: Instruction) -> (Access, Vec<isize>) {
        let Instruction { opcode, destination, source, offset, immediate } = instruction;
        let (class, operation) = (opcode & 7, opcode >> 4);
        let size = [4, 2, 1, 8][usize::from(opcode >> 3 & 3)];
        let (old, given) = (self.registers[destination], self.registers[source]);
        let operand = if opcode & 8 == 0 { Value::Number(immediate) } else { given };
        let (mut access, mut next) = (Access::default(), vec![1]);
        match class {
            // A load of a constant of 64 bits, which takes two places.
            0 => (self.registers[destination], next) = (Value::Unknown, vec![2]),
            // A load from memory.
            1 => {
                access.reads = match given {
                    Value::InStack => ANY_BYTE,
                    _ => bytes(given, offset, Value::Number(size)),
                };
                let spilled = self.spilled.get(&access.reads.start).copied();
                self.registers[destination] = spilled.filter(|_| size == 8).unwrap_or_default();
            }
            // A store.
            2 | 3 => access.writes = bytes(old, offset, Value::Number(size)),
            // Arithmetic, of 32 and of 64 bits.
            4 | 7 => self.registers[destination] = calculate(operation, old, operand, class == 7),
            // The rest are jumps.
            _ => match (operation, old, operand) {
                (0x8, ..) => access = self.call(instruction),
                (0x9, ..) => next.clear(),
                (0x0, ..) => next = vec![1 + offset as isize],
                // If equal, and if not equal.
                (
                    0x1 | 0x5,
                    Value::Number(left @ 0..0x8000_0000),
                    Value::Number(right @ 0..0x8000_0000),
                ) => {
                    next[0] +=
                        if (left == right) == (operation == 0x1) { offset as isize } else { 0 };
                }
                _ => next.push(1 + offset as isize),
            },
        }
        let Range { start, end } = access.writes;
        self.spilled.retain(|at, _| start == end || at + 8 <= start || end <= *at);
        if class == 3 && end - start == 8 && given != Value::Unknown {
            self.spilled.insert(start, given);
        }
        (access, next)
    }

    fn call(&mut self, Instruction { source, immediate, .. }: Instruction) -> Access {
        let [_, first, second, third, ..] = self.registers;
        self.registers[..6].fill(Value::Unknown);
        match source {
            0 if FILLING_HELPERS.contains(&immediate) => {
                Access { reads: 0..0, writes: bytes(first, 0, second) }
            }
            0 if immediate == RING_OUTPUT_HELPER => {
                Access { reads: bytes(second, 0, third), writes: 0..0 }
            }
            0 => Access::default(),
            // Of our own functions, only `memcpy`, `memmove` and `memset` are given the stack.
            _ => Access { reads: bytes(second, 0, third), writes: bytes(first, 0, third) },
        }
    }
}

fn bytes(pointer: Value, offset: i64, len: Value) -> Range<i64> {
    match (pointer, len) {
        (Value::Stack(at), Value::Number(len)) => at + offset..at + offset + len,
        _ => 0..0,
    }
}

fn calculate(operation: u8, old: Value, operand: Value, is_wide: bool) -> Value {
    const ADD: u8 = 0x0;
    const AND: u8 = 0x5;
    const MOVE: u8 = 0xb;
    let result = match (operation, old, operand) {
        (MOVE, _, value) => value,
        (ADD, Value::Stack(at), Value::Number(more)) => Value::Stack(at + more),
        (ADD, Value::Stack(_) | Value::InStack, _) => Value::InStack,
        (AND, Value::Number(left), Value::Number(right)) => Value::Number(left & right),
        _ => Value::Unknown,
    };
    match result {
        _ if is_wide => result,
        Value::Number(number) => Value::Number((number as u32).into()),
        _ => Value::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instruction(opcode: u8, registers: [usize; 2], offset: i64, immediate: i64) -> Instruction {
        Instruction { opcode, destination: registers[0], source: registers[1], offset, immediate }
    }

    /// An `Option<u64>` whose tag is in r6, and whose payload is spilled only where it is set.
    fn option(then: &[Instruction]) -> Vec<(usize, i64)> {
        let start = [
            instruction(0xb7, [6, 0], 0, 0),   // r6 = 0
            instruction(0x15, [1, 0], 2, 0),   // if r1 == 0 goto +2
            instruction(0x7b, [10, 1], -8, 0), // *(u64 *)(r10 - 8) = r1
            instruction(0xb7, [6, 0], 0, 1),   // r6 = 1
        ];
        unset_reads(&[&start, then, &[instruction(0x95, [0, 0], 0, 0)]].concat())
            .into_iter()
            .collect()
    }

    #[test]
    fn a_payload_may_be_read_only_where_it_is_set() {
        let load = instruction(0x79, [0, 10], -8, 0);
        assert_eq!(option(&[load]), [(4, -8)]);
        let skip_if_none = instruction(0x15, [6, 0], 1, 0);
        assert_eq!(option(&[skip_if_none, load]), []);
    }

    #[test]
    fn an_array_on_the_stack_may_not_be_indexed() {
        let indexed = [
            instruction(0xbf, [2, 10], 0, 0), // r2 = r10
            instruction(0x0f, [2, 1], 0, 0),  // r2 += r1
            instruction(0x79, [0, 2], 8, 0),  // r0 = *(u64 *)(r2 + 8)
        ];
        assert_eq!(option(&indexed), [(6, -512)]);
    }

    #[test]
    fn a_helper_sets_only_the_bytes_that_it_is_given() {
        let filled_then_loaded = |len| {
            option(&[
                instruction(0xbf, [1, 10], 0, 0),  // r1 = r10
                instruction(0x07, [1, 0], 0, -8),  // r1 += -8
                instruction(0xb7, [2, 0], 0, len), // r2 = len
                instruction(0x85, [0, 0], 0, 113), // call bpf_probe_read_kernel
                instruction(0x79, [0, 10], -8, 0), // r0 = *(u64 *)(r10 - 8)
            ])
        };
        assert_eq!(filled_then_loaded(8), []);
        assert_eq!(filled_then_loaded(4), [(8, -4)]);
    }
}
