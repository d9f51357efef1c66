//! What the readers of generated code have in common. Whatever they read may be garbage.

use std::sync::Arc;

use profiler_common::runtime::hotspot::LeafRegisters;
use profiler_common::runtime::{Gap, Table, jit};
use profiler_common::unwind::{Cursor, Memory, Step};
use rustc_hash::FxHashMap;

use super::Pages;
use crate::model::{Frame, FrameKind, Line, Module, Naming};

/// How many calls may be inlined into each other. The runtimes' own limits are far lower.
pub(super) const MOST_INLINED: usize = 128;
const UNREADABLE: &str = "function_unreadable";

/// One build of a runtime that generates code.
pub trait Machine: Send + Sync {
    fn table(&self) -> Table;
    fn jit(&self, code_start: u64) -> Box<dyn Jit>;
}

/// One process's. Only its workers use it.
pub trait Jit: Send {
    /// Reads what can be known by now of how the process is set up. The error says what is wrong.
    fn look(&mut self, memory: &mut Pages) -> Result<SetUp, String>;

    /// `None` where native rules hold.
    fn step(
        &mut self,
        _: &mut Cursor,
        _: LeafRegisters,
        _stack: &mut dyn Memory,
        _: &mut Pages,
    ) -> Option<(Step, jit::Frame)> {
        None
    }

    fn name(&mut self, stack: Sampled, memory: &mut Pages) -> Named;

    /// Ends each call of `name`. What that has read is dropped if some of it changed meanwhile.
    fn settle(&mut self, is_steady: bool);

    fn thread_name(&mut self, _state: u64, _: &mut Pages) -> Option<String> {
        None
    }
}

#[derive(Clone, Debug, Default)]
pub struct SetUp {
    pub title: Option<String>,
    pub table: Table,
    /// Another look would find nothing more.
    pub is_final: bool,
    /// It is likely to write a perf map, if only at its end.
    pub expects_map: bool,
}

/// The check of each [`jit::WITNESS`], by its thread's id and its identity.
pub type Witnesses = FxHashMap<(u32, u64), u32>;

/// A sample's user frames.
pub struct Sampled<'a> {
    pub tid: u32,
    pub time_ns: u64,
    /// How many of the frames the kernel walked. The agent walked the others, later.
    pub by_kernel: usize,
    /// Leaf first.
    pub native: &'a [Native],
    pub seen: &'a [jit::Frame],
    /// Those of all the job's samples, since only a function's first sample has one.
    pub witnesses: &'a Witnesses,
    /// The stack's copy, if it has one, and the address of its top.
    pub copy: Option<(&'a mut dyn Memory, u64)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Native {
    pub address: u64,
    pub is_generated: bool,
    /// Its low half.
    pub stack_pointer: u32,
}

pub struct Named {
    /// For each native frame. It takes the place of generated code, and stands outside any other.
    pub frames: Vec<Option<Found>>,
    pub gap: Gap,
}

#[derive(Clone)]
pub struct Found {
    pub frame: Arc<Frame>,
    /// The code is this function's alone, so a perf map's name for it is one for the function.
    pub owns_code: bool,
    /// A function that called it, and that the native walk has missed.
    pub caller: Option<Arc<Frame>>,
}

impl Found {
    pub(super) fn new(frame: Arc<Frame>, owns_code: bool) -> Self {
        Self { frame, owns_code, caller: None }
    }
}

/// Makes the frames of one module.
pub(super) struct Framer(Arc<Module>);

impl Framer {
    pub fn of_functions(runtime: &'static str) -> Self {
        Self(Module { path: format!("[{runtime}]"), runtime, ..Module::default() }.into())
    }

    /// For the code that a runtime generates for itself.
    pub fn of_stubs(runtime: &str) -> Self {
        Self(Module { path: format!("[{runtime} stubs]"), ..Module::default() }.into())
    }

    fn frame(&self, lines: Result<Box<[Line]>, &'static str>) -> Arc<Frame> {
        Arc::new(Frame::named(FrameKind::Jit, Naming { module: self.0.clone(), offset: 0, lines }))
    }

    /// With the bytes that it takes. Inlined calls come first.
    pub fn with_lines(&self, lines: Vec<Line>) -> (Arc<Frame>, usize) {
        let bytes = 2 * size_of::<Frame>() + size_of_val(&*lines);
        (self.frame(Ok(lines.into())), bytes)
    }

    pub fn called(&self, name: &str) -> Arc<Frame> {
        self.frame(Ok([Line::of(name.into())].into()))
    }

    pub fn unnamed(&self) -> Arc<Frame> {
        self.frame(Err(UNREADABLE))
    }
}
