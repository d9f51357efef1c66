//! The steps on any host: on Debian's C library for arm64, and at every instruction of a program in QEMU.

use std::fs::File;
use std::path::Path;

use gimli::{BaseAddresses, CieOrFde, LittleEndian, UnwindContext, UnwindSection as _};
use profiler_common::stack_end::StackEnd;
use profiler_common::unwind::aarch64::{Cursor, Rule, SavedRegisters, step};
use profiler_common::unwind::{Memory, Step};
use profiler_tests::architecture::Architecture;
use profiler_tests::stepper::Stepper;

use super::instruction::{Effect, effect_of, located};
use super::{VENDOR, compact, deduce_rules, linkage_rules};
use crate::host::files::elf::Elf;

/// By address.
type Rules = Vec<(u64, Rule)>;

fn rule_at(rules: &Rules, address: u64) -> Rule {
    let before = &rules[..rules.partition_point(|(from, _)| *from <= address)];
    before.last().map_or(Rule::UNCOVERED, |(_, rule)| *rule)
}

fn section(path: &Path, name: &str) -> (u64, Vec<u8>) {
    let file = File::open(path).unwrap();
    let elf = Elf::parse(&file).unwrap();
    let section = elf.section(name).unwrap();
    (section.address, elf.read(&section, u64::MAX).unwrap())
}

fn tabled(path: &Path) -> Rules {
    let (address, bytes) = section(path, ".eh_frame");
    let mut frames = gimli::EhFrame::new(&bytes, LittleEndian);
    frames.set_vendor(VENDOR);
    let (bases, mut context) =
        (BaseAddresses::default().set_eh_frame(address), UnwindContext::new());
    let (mut entries, mut ends, mut rules) = (frames.entries(&bases), Vec::new(), Vec::new());
    while let Some(entry) = entries.next().unwrap() {
        let CieOrFde::Fde(entry) = entry else { continue };
        let entry = entry.parse(gimli::EhFrame::cie_from_offset).unwrap();
        let mut table = entry.rows(&frames, &bases, &mut context).unwrap();
        while let Some(row) = table.next_row().unwrap() {
            rules.push((row.start_address(), compact(&frames, &entry, row)));
        }
        ends.push((entry.end_address(), Rule::UNCOVERED));
    }
    ends.extend(rules);
    ends.sort_by_key(|(from, _)| *from);
    ends
}

fn deduced(path: &Path) -> Rules {
    let (address, code) = section(path, ".text");
    deduce_rules(&code).into_iter().map(|(at, rule)| (address + at, rule)).collect()
}

/// Every word holds its own address.
struct Addresses;

impl Memory for Addresses {
    fn word(&mut self, address: u64) -> Option<u64> {
        Some(address)
    }

    fn code(&mut self, _: u64) -> Option<u64> {
        None
    }
}

#[test]
fn rows_hold_the_compilers_rules_and_deduced_ones_agree() {
    let start = Cursor { link: 8, ..Cursor::interrupted(4, 1 << 32, 1 << 40) };
    // Where the return address is, from the CFA; and the frame's size, if it is counted from `sp`.
    let frame_by = |rule: Rule| {
        let mut caller = start;
        let is_known =
            rule != Rule::UNCOVERED && step(&mut caller, rule, &mut Addresses) == Step::Caller;
        let link = (caller.ip != start.link).then(|| caller.sp - caller.ip);
        is_known.then(|| (link, (caller.sp < start.bp).then(|| caller.sp - start.sp)))
    };
    for library in ["libc.so.6", "libm.so.6"] {
        let path = Architecture::Arm64.libraries().join(library);
        let (tabled, deduced, (address, code)) =
            (tabled(&path), deduced(&path), section(&path, ".text"));
        let (mut same, mut wrong, mut unknown, mut odd) = (0, 0, 0, 0);
        for (at, _) in located(&code, address).filter(|(_, effect)| *effect != Effect::Padding) {
            odd += u32::from(rule_at(&tabled, at) == Rule::ODD);
            let Some((link, size)) = frame_by(rule_at(&tabled, at)) else { continue };
            match frame_by(rule_at(&deduced, at)) {
                None => unknown += 1,
                Some(ours) if ours.0 == link && ours.1.zip(size).is_none_or(|(a, b)| a == b) => {
                    same += 1
                }
                // After an epilogue's load, compilers still name the slot.
                Some((None, ours @ Some(1..))) if ours == size => same += 1,
                Some(_) => wrong += 1,
            }
        }
        let is_good = wrong * 100 < same && unknown * 20 < same && odd * 200 < same;
        assert!(is_good, "{library}: {same} same, {wrong} wrong, {unknown} unknown, {odd} odd");
    }
}

struct Live<'a>(&'a mut Stepper);

impl Memory for Live<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        self.0.read(address)
    }

    fn code(&mut self, address: u64) -> Option<u64> {
        self.0.read(address)
    }

    fn unsigned(&self, address: u64) -> u64 {
        address % (1 << 48)
    }
}

/// At each instruction from `main` to its end, the walk must give the calls that have been seen to
/// begin and not to end. Gives how many instructions that were, and how many return addresses were signed.
fn walk_at_every_instruction(program: &Path, rules: &Rules) -> (usize, usize) {
    let mut stepper = Stepper::start(program);
    let (mut calls, mut walked, mut signed) = (Vec::new(), 0, 0);
    loop {
        let leaf = SavedRegisters(stepper.registers()).cursor();
        let (mut cursor, mut found) = (leaf, Vec::new());
        while found.len() < calls.len() {
            let rule = rule_at(rules, cursor.address());
            match step(&mut cursor, rule, &mut Live(&mut stepper)) {
                Step::End(StackEnd::Root) => break,
                outcome => assert_eq!(outcome, Step::Caller, "at {:#x}: {cursor:x?}", leaf.ip),
            }
            found.insert(0, (cursor.ip, cursor.sp));
        }
        assert_eq!(found, calls, "at {:#x}", leaf.ip);
        (walked, signed) = (walked + 1, signed + usize::from(leaf.link >> 48 != 0));
        match effect_of(stepper.read(leaf.ip).unwrap() as u32) {
            Effect::Calls(_) => calls.push((leaf.ip + 4, leaf.sp)),
            Effect::Returns if calls.pop().is_none() => return (walked, signed),
            _ => {}
        }
        stepper.step();
    }
}

#[test]
fn every_instruction_has_its_true_callers() {
    let folder = tempfile::tempdir().unwrap();
    for flags in [
        "-O2",
        "-O0 -fno-omit-frame-pointer",
        "-Os -fno-omit-frame-pointer -fstack-protector-all -mbranch-protection=standard",
        "-O2 -mbranch-protection=pac-ret+leaf -march=armv8.3-a",
    ] {
        let flags = Vec::from_iter(flags.split(' ').chain(["-static"]));
        let program =
            Architecture::Arm64.compile("stacks/shapes.c", &folder.path().join("app"), &flags);
        let (start, stubs) = section(&program, ".plt");
        let stubs = linkage_rules(start..start + stubs.len() as u64, &stubs);
        for mut rules in [tabled(&program), deduced(&program)] {
            rules.extend(stubs.iter().map(|(range, rule)| (range.start, *rule)));
            rules.sort_by_key(|(from, _)| *from);
            let (walked, signed) = walk_at_every_instruction(&program, &rules);
            assert!(walked > 1000, "{flags:?}: {walked}");
            assert_eq!(signed > 0, flags.iter().any(|it| it.starts_with("-mbranch")), "{flags:?}");
        }
    }
}
