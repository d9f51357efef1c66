//! One function of one frame, and its role.

use profiler_proto::frame::Kind;
use profiler_proto::{Batch, Frame};

use super::{Mine, Role, runtimes};

#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// Empty where unknown, as `file` is.
    pub name: &'a str,
    pub file: &'a str,
    /// 0 where unknown.
    pub line: u32,
    /// The whole path.
    pub module: &'a str,
    pub kind: Kind,
    /// The function that it is inlined into, or its own name.
    pub holder: &'a str,
    /// It is V8's interpreter, and the function that it runs has a frame of its own.
    pub is_beside_script: bool,
}

impl<'a> Place<'a> {
    /// Innermost first. A frame with no name has one place too.
    pub fn all_of(
        batch: &'a Batch,
        frame: &'a Frame,
    ) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        let module = batch.string(batch.modules[frame.module as usize].path);
        let holder = frame.lines.last().map_or("", |line| batch.string(line.function));
        let is_beside_script = holder == runtimes::V8_INTERPRETER
            && batch.modules.iter().any(|it| runtimes::of_module(batch, it) == "v8");
        (0..frame.lines.len().max(1)).map(move |depth| {
            let line = frame.lines.get(depth).copied().unwrap_or_default();
            let (name, file) = (batch.string(line.function), batch.string(line.file));
            Self {
                name,
                file,
                line: line.line,
                module,
                kind: frame.kind(),
                holder,
                is_beside_script,
            }
        })
    }

    pub fn has_line(&self) -> bool {
        self.line > 0 && !self.file.is_empty()
    }

    /// What tells it from functions of the same name and module. All of Python is one module.
    pub fn script_file(&self) -> &'a str {
        if runtimes::is_runtime_module(self.module) { self.file } else { "" }
    }

    /// Its role, but for whether it is the user's, which takes longer to tell.
    pub fn role_in_runtime(&self) -> Role {
        if runtimes::is_machinery(self) {
            return Role::MACHINERY;
        }
        Role::SCRIPT.when(runtimes::is_script(self))
    }

    pub fn role(&self, mine: &Mine) -> Role {
        self.role_in_runtime() | Role::MINE.when(mine.holds(self))
    }
}
