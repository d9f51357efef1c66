//! A function's name, script and places, from the part that its closures share.

use std::sync::Arc;

use profiler_common::runtime::MAX_NAME;
use profiler_common::runtime::v8::Scope;

use super::heap::Heap;
use super::layout::SHARED_DATA;
use super::positions::{Position, Positions};
use super::scripts::Script;
use crate::model::Line;
use crate::runtimes::memory::Pinning;

pub struct Function {
    name: Arc<str>,
    pub script: Arc<Script>,
    /// In the script.
    start: u32,
    /// Of its bytecode. V8 drops that when it has not run for long.
    pub positions: Option<Positions>,
}

impl Function {
    pub fn read(
        shared: u64,
        is_top_level: bool,
        script: Arc<Script>,
        heap: &mut Heap,
    ) -> Option<Self> {
        let scope = heap.word(shared, heap.layout.shared_scope)?;
        // Only JavaScript has a scope, but WebAssembly is inlined into it too.
        if !heap.is(scope, heap.layout.types.scope) {
            heap.text(scope, 0)?;
            return Some(Self {
                name: super::WEB_ASSEMBLY.into(),
                script,
                start: 0,
                positions: None,
            });
        }
        let (name, start) =
            if is_top_level { Default::default() } else { name_and_start(scope, heap) };
        let name = if name.is_empty() {
            let file = script.file.as_deref().and_then(|file| file.rsplit('/').next());
            profiler_proto::anonymous::name(file.unwrap_or("eval"), script.place(start))
        } else {
            name
        };
        // V8 makes the table only when it is needed, in code that it has not parsed itself.
        let positions = bytecode_of(shared, heap).map(|bytecode| {
            let table = heap.word(bytecode, heap.layout.bytecode_positions);
            Positions::decode(&table.and_then(|table| heap.bytes(table)).unwrap_or_default())
        });
        Some(Self { name: name.into(), script, start, positions })
    }

    pub fn bytes(&self) -> usize {
        2 * size_of::<Self>()
            + self.name.len()
            + self.positions.as_ref().map_or(0, Positions::bytes)
    }

    /// Where the position is not known, it is the function's start.
    pub fn line_at(&self, position: Position) -> Line {
        let (line, column) = self.script.place(position.offset().unwrap_or(self.start));
        Line { function: self.name.clone(), file: self.script.file.clone(), line, column }
    }
}

/// Baseline code stands between the two, and so does a copy of the interpreter's entry.
pub fn bytecode_of(shared: u64, heap: &mut Heap) -> Option<u64> {
    let (mut data, types) = (heap.word(shared, SHARED_DATA)?, &heap.layout.types);
    if heap.is(data, types.code) {
        data = heap.word(data, heap.layout.code.data)?;
    }
    if heap.is(data, types.interpreter_data) {
        data = heap.word(data, SHARED_DATA)?;
    }
    heap.is(data, types.bytecode).then_some(data)
}

fn name_and_start(scope: u64, heap: &mut Heap) -> (String, u32) {
    let Scope { name, inferred_name, start } =
        Scope::read(scope, &heap.layout.table, &mut Pinning(heap.memory));
    let mut text = |string| heap.text(string, MAX_NAME).filter(|name| !name.is_empty());
    (text(name).or_else(|| text(inferred_name)).unwrap_or_default(), start)
}
