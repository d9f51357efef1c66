//! Asks the kernel for the name of one of its addresses, which spares reading and keeping all its symbols.

use std::os::fd::{AsFd as _, OwnedFd};
use std::sync::Mutex;

use anyhow::Result;
use aya::maps::{Array, MapData};
use aya::programs::RawTracePoint;
use profiler_common::control::SymbolText;

use super::decode::until_nul;
use super::features::Feature;
use super::programs::Programs;
use super::syscall;
use crate::model::text_of;

const PROGRAM: &str = "name_address";

pub struct SymbolLookup {
    program: OwnedFd,
    answer: Mutex<Array<MapData, SymbolText>>,
}

impl std::fmt::Debug for SymbolLookup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SymbolLookup")
    }
}

impl SymbolLookup {
    /// `None` where the kernel cannot be asked.
    pub fn load(programs: &mut Programs) -> Result<Option<Self>> {
        if !programs.features().has(Feature::SymbolLookup) {
            return Ok(None);
        }
        programs.verify(PROGRAM, RawTracePoint::load)?;
        let program = programs.program::<RawTracePoint>(PROGRAM)?.fd()?.as_fd();
        let program = program.try_clone_to_owned()?;
        let answer = Mutex::new(programs.take_map("SYMBOL")?);
        // A kernel without networking runs no program on request.
        let can_run = syscall::run_program(program.as_fd(), 0).is_ok();
        Ok(can_run.then_some(Self { program, answer }))
    }

    /// The symbol that holds `address`, and its module in brackets if it has one.
    pub fn find(&self, address: u64) -> Option<(String, Option<String>)> {
        let answer = self.answer.lock().unwrap();
        syscall::run_program(self.program.as_fd(), address).ok()?;
        let text = text_of(until_nul(&answer.get(&0, 0).ok()?));
        let mut words = text.split_ascii_whitespace().map(String::from);
        // Without a symbol, the kernel prints the address.
        Some((words.next().filter(|name| !name.starts_with("0x"))?, words.next()))
    }
}
