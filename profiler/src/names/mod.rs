//! Gives each place in code its function's name, or the reason why it has none.
//!
//! The pipeline gets frames from the [`Namer`] at once and empty. A thread of their own fills them
//! in, so that reading symbols never holds up the draining of samples. `docs/stacks.md` says where
//! names come from.

mod demangle;
mod elf;
mod jit;
mod kernel;
mod namer;
mod options;
pub mod reason;
mod recording;
mod worker;

pub use demangle::{demangle, first_spelling};
pub use elf::{Explanation, FileNames, FrameFileFinder};
#[cfg(feature = "fuzz")]
pub use jit::fuzz::{read_as_it_grows as fuzz_perf_map, read_dump as fuzz_jitdump};
pub use jit::{JitProcess, MOST_JITDUMPS, jitdump_pid};
pub use namer::Namer;
pub use options::Options;
pub use recording::Symbolizer;

use std::sync::Arc;

use crate::model::{Line, Module, hex};

/// The functions at one place, inlined calls first; or a [`reason`].
pub type Lines = Result<Box<[Line]>, &'static str>;

fn only(function: Arc<str>) -> Box<[Line]> {
    Box::new([Line::of(function)])
}

/// A module of which only the path is known.
fn module_at(path: impl Into<String>) -> Arc<Module> {
    Arc::new(Module { path: path.into(), ..Module::default() })
}
