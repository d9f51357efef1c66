//! Stacks of functions, stored once however many batches and builds of a program hold them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use profiler_proto::frame::Kind;
use profiler_proto::{Batch, Frame};
use rustc_hash::FxHashMap;

use crate::frames::{Place, runtimes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Where it is unknown, a [`placeholder`].
    pub name: String,
    /// The file's name without its folder.
    pub module: Arc<str>,
    pub kind: Kind,
    /// Why the name is unknown, if it is.
    pub unnamed_reason: Option<String>,
    /// Its source file and its module's whole path, as they were first seen.
    pub file: Box<str>,
    pub path: Arc<str>,
}

impl Function {
    pub fn place(&self) -> Place<'_> {
        let name = if self.unnamed_reason.is_some() { "" } else { &self.name };
        Place {
            name,
            file: &self.file,
            line: 0,
            module: &self.path,
            kind: self.kind,
            holder: name,
            is_beside_script: false,
        }
    }
}

/// One entry of a stack: a function, which may be inlined here and called elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Call(u32);

impl Call {
    const NONE: Self = Self(u32::MAX);

    fn new(function: FunctionId, is_inlined: bool) -> Self {
        Self(function.0 << 1 | u32::from(is_inlined))
    }

    pub fn function(self) -> FunctionId {
        FunctionId(self.0 >> 1)
    }

    pub fn is_inlined(self) -> bool {
        self.0 & 1 == 1
    }
}

/// Two functions are the same if their names, files' names and kinds are. A runtime is one module, so
/// its functions must also have the same source file.
#[derive(Default)]
pub struct Stacks {
    functions: Vec<Function>,
    modules: Vec<Module>,
    module_indexes: FxHashMap<(Arc<str>, Kind), usize>,
    stacks: Vec<Arc<[Call]>>,
    stack_ids: FxHashMap<Arc<[Call]>, StackId>,
    current: CurrentBatch,
}

struct Module {
    name: Arc<str>,
    path: Arc<str>,
    kind: Kind,
    is_runtime: bool,
    functions: FxHashMap<Box<str>, FunctionId>,
}

/// What the entries of one batch's tables have been found to be.
#[derive(Default)]
struct CurrentBatch {
    modules: Vec<Option<usize>>,
    /// For the frames that are known to be one call, as most are. The others have [`Call::NONE`].
    only_calls: Vec<Call>,
    /// Ranges of `calls`. A frame has at least one, so an empty range is one not seen yet.
    frames: Vec<Range<u32>>,
    calls: Vec<Call>,
    /// By the index of a name: the module in which it was last seen, and its function there.
    names: Vec<Option<(u32, FunctionId)>>,
    stacks: Vec<Option<StackId>>,
    scratch: Vec<Call>,
}

impl Stacks {
    /// Must come before [`Stacks::add`] is given the batch.
    pub fn begin_batch(&mut self, batch: &Batch) {
        let current = &mut self.current;
        current.modules = vec![None; batch.modules.len()];
        current.only_calls = vec![Call::NONE; batch.frames.len()];
        current.frames = vec![0..0; batch.frames.len()];
        current.stacks = vec![None; batch.stacks.len()];
        current.names = vec![None; batch.strings.len()];
        current.calls.clear();
    }

    /// `stack` is an index into the current batch's stacks.
    pub fn add(&mut self, batch: &Batch, stack: u32) -> StackId {
        if let Some(id) = self.current.stacks[stack as usize] {
            return id;
        }
        let id = self.add_frames(batch, &batch.stacks[stack as usize].frames);
        *self.current.stacks[stack as usize].insert(id)
    }

    /// The stack of whoever ended that wait, if it is known.
    pub fn add_waker(&mut self, batch: &Batch, stack: u32) -> Option<StackId> {
        let frames = &batch.stacks[stack as usize].waker_frames;
        (!frames.is_empty()).then(|| self.add_frames(batch, frames))
    }

    fn add_frames(&mut self, batch: &Batch, frames: &[u32]) -> StackId {
        let mut calls = std::mem::take(&mut self.current.scratch);
        calls.clear();
        for &frame in frames {
            match self.current.only_calls[frame as usize] {
                Call::NONE => calls.extend_from_slice(self.calls_of(batch, frame)),
                call => calls.push(call),
            }
        }
        if calls.is_empty() {
            let module = self.add_module("", Kind::User);
            calls.push(Call::new(self.add_function(module, "[no stack]", "", None), false));
        }
        let id = self.stack_ids.get(&calls[..]).copied().unwrap_or_else(|| {
            let (id, calls) = (StackId(self.stacks.len() as u32), Arc::<[Call]>::from(&calls[..]));
            self.stacks.push(calls.clone());
            self.stack_ids.insert(calls, id);
            id
        });
        self.current.scratch = calls;
        id
    }

    /// Leaf first, and never empty.
    pub fn calls(&self, stack: StackId) -> &[Call] {
        &self.stacks[stack.0 as usize]
    }

    /// Breaks ties between functions in the same way, whichever was met first.
    pub fn sort_key(&self, id: FunctionId) -> (&str, &str, &str, FunctionId) {
        let Function { name, module, file, .. } = self.function(id);
        (name, module, file, id)
    }

    pub fn leaf(&self, stack: StackId) -> FunctionId {
        self.calls(stack)[0].function()
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0 as usize]
    }

    /// Indexed by [`FunctionId`].
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    #[inline(never)]
    fn calls_of(&mut self, batch: &Batch, frame: u32) -> &[Call] {
        if self.current.frames[frame as usize].is_empty() {
            self.current.frames[frame as usize] = self.add_frame(batch, frame);
        }
        let Range { start, end } = self.current.frames[frame as usize];
        let calls = &self.current.calls[start as usize..end as usize];
        if let [call] = *calls {
            self.current.only_calls[frame as usize] = call;
        }
        calls
    }

    fn add_frame(&mut self, batch: &Batch, frame: u32) -> Range<u32> {
        let frame = &batch.frames[frame as usize];
        let module = match self.current.modules[frame.module as usize] {
            Some(module) if self.modules[module].kind == frame.kind() => module,
            _ => self
                .add_module(batch.string(batch.modules[frame.module as usize].path), frame.kind()),
        };
        self.current.modules[frame.module as usize] = Some(module);
        let start = self.current.calls.len() as u32;
        for (depth, line) in frame.lines.iter().enumerate() {
            let function = match self.current.names[line.function as usize] {
                Some((seen_in, function))
                    if seen_in as usize == module && !self.modules[module].is_runtime =>
                {
                    function
                }
                _ => self.add_function(
                    module,
                    batch.string(line.function),
                    batch.string(line.file),
                    None,
                ),
            };
            self.current.names[line.function as usize] = Some((module as u32, function));
            self.current.calls.push(Call::new(function, depth + 1 < frame.lines.len()));
        }
        if frame.lines.is_empty() {
            let reason = Some(batch.string(frame.unnamed_reason));
            let function = self.add_function(module, &placeholder(batch, frame), "", reason);
            self.current.calls.push(Call::new(function, false));
        }
        start..self.current.calls.len() as u32
    }

    fn add_module(&mut self, path: &str, kind: Kind) -> usize {
        let name = Arc::<str>::from(file_name(path));
        *self.module_indexes.entry((name.clone(), kind)).or_insert_with(|| {
            let (is_runtime, functions) = (runtimes::is_runtime_module(path), FxHashMap::default());
            self.modules.push(Module { name, path: path.into(), kind, is_runtime, functions });
            self.modules.len() - 1
        })
    }

    fn add_function(
        &mut self,
        module: usize,
        name: &str,
        file: &str,
        unnamed: Option<&str>,
    ) -> FunctionId {
        let module = &mut self.modules[module];
        let key =
            if module.is_runtime { format!("{name}\0{file}").into() } else { Cow::from(name) };
        if let Some(&id) = module.functions.get(&*key) {
            return id;
        }
        let id = FunctionId(self.functions.len() as u32);
        module.functions.insert(key.into(), id);
        self.functions.push(Function {
            name: name.into(),
            module: module.name.clone(),
            kind: module.kind,
            unnamed_reason: unnamed.map(str::to_owned),
            file: file.into(),
            path: module.path.clone(),
        });
        id
    }
}

/// The name of the frame's file, without its folder.
pub fn module_name<'a>(batch: &'a Batch, frame: &Frame) -> &'a str {
    file_name(batch.string(batch.modules[frame.module as usize].path))
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// What stands for a frame with no name: `app+0x1f40`. An address outside any file means nothing
/// in another process, so there it is only `[jit]` or `[unknown]`.
pub fn placeholder<'a>(batch: &'a Batch, frame: &Frame) -> Cow<'a, str> {
    match module_name(batch, frame) {
        "" => "[unknown]".into(),
        module @ ("[jit]" | "[unknown]") => module.into(),
        module => format!("{module}+{:#x}", frame.offset).into(),
    }
}

/// `user`, `kernel` or `jit`.
pub fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::User => "user",
        Kind::Kernel => "kernel",
        Kind::Jit => "jit",
    }
}
