use std::sync::{Arc, OnceLock};

use profiler_common::runtime::Gap;
use profiler_common::stack_end::StackEnd;
use profiler_proto::Segment;
pub use profiler_proto::frame::Kind as FrameKind;

/// What the schema's `Module` says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Module {
    pub path: String,
    pub build_id: String,
    pub content_hash: String,
    pub segments: Vec<Segment>,
    pub base_address: u64,
    pub runtime: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub function: Arc<str>,
    pub file: Option<Arc<str>>,
    pub line: u32,
    pub column: u32,
}

impl Line {
    /// With no place.
    pub fn of(function: Arc<str>) -> Self {
        Self { function, file: None, line: 0, column: 0 }
    }
}

/// What the schema's `Frame` says, beside its kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Naming {
    pub module: Arc<Module>,
    pub offset: u64,
    /// Inlined calls first; or why the name is unknown.
    pub lines: Result<Box<[Line]>, &'static str>,
}

/// One place in code. It is made when the place first appears, and named soon after, on the naming
/// thread. That thread names every frame, if only with a reason, so it is safe to wait for.
#[derive(Debug)]
pub struct Frame {
    pub kind: FrameKind,
    pub naming: OnceLock<Naming>,
    /// For a runtime's frame: the generated code that a perf map has for the same call.
    pub twin: Option<Arc<Frame>>,
}

impl Frame {
    pub fn to_be_named(kind: FrameKind) -> Self {
        Self { kind, naming: OnceLock::new(), twin: None }
    }

    pub fn named(kind: FrameKind, naming: Naming) -> Self {
        Self { kind, naming: naming.into(), twin: None }
    }
}

/// Equal stacks of one window usually share one allocation, but not always.
#[derive(Debug)]
pub struct Stack {
    /// Leaf first.
    pub frames: Box<[Arc<Frame>]>,
    pub end: StackEnd,
    pub runtime_gap: Gap,
}

impl Stack {
    pub fn empty(end: StackEnd) -> Self {
        Self { frames: Box::default(), end, runtime_gap: Gap::None }
    }
}
