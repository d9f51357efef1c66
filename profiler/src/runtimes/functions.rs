//! The functions that the kernel has described, and the frames that are made of them.

use std::collections::HashSet;
use std::sync::Arc;

use profiler_common::runtime::{self, EPOCH_BITS};
use rustc_hash::FxHashMap;

use super::jit::Framer;
use super::{Function, Reader, reader_of};
use crate::kernel::RawFunction;
use crate::model::{Frame, FrameKind, ImageId, Line, Module, Naming};

pub const FUNCTIONS_LIMITED: &str = "functions_limited";
/// For the functions of all processes. One process leaves as much of it free as it takes.
const MAX_BYTES: usize = 64 << 20;
/// What one takes in the tables.
const ENTRY_BYTES: usize = 160;
/// One that still runs is described again in each epoch. The rest is for samples that wait.
const KEPT_NS: u64 = (1 << EPOCH_BITS) + 60_000_000_000;
const MOST_FRAMES: usize = 1 << 16;
const MOST_LATELY: usize = 1 << 10;
const UNDESCRIBED: &str = "function_unreadable";

#[derive(Default)]
pub struct Functions {
    by_image: FxHashMap<ImageId, OfImage>,
    /// A server's workers all run the same ones.
    by_content: HashSet<Arc<Function>>,
    /// By the function's address and the line. `by_content` keeps the function until this is cleared.
    frames: FxHashMap<(usize, u32), Arc<Frame>>,
    /// By identity and position. Most of a stack's frames were in the one before, and this is one look for four.
    lately: FxHashMap<(ImageId, u64, i32), Arc<Frame>>,
    modules: FxHashMap<&'static str, Arc<Module>>,
    compiled: FxHashMap<&'static str, Arc<Frame>>,
    bytes: usize,
}

#[derive(Default)]
struct OfImage {
    by_identity: FxHashMap<u64, Described>,
    bytes: usize,
}

struct Described {
    /// `None` if it is hidden.
    function: Option<Arc<Function>>,
    time_ns: u64,
}

fn bytes_of(function: &Function) -> usize {
    ENTRY_BYTES
        + function.name.len()
        + function.file.len()
        + function.lines.as_deref().map_or(0, size_of_val)
}

impl Functions {
    /// Says whether there was room.
    pub fn add(&mut self, id: ImageId, raw: &RawFunction, now_ns: u64) -> bool {
        let own = self.by_image.entry(id).or_default();
        if let Some(known) = own.by_identity.get_mut(&raw.identity) {
            known.time_ns = now_ns;
            return true;
        }
        if self.bytes + own.bytes > MAX_BYTES {
            return false;
        }
        let mut bytes = ENTRY_BYTES;
        let function = reader_of(raw.tag).and_then(|reader| reader.function(raw)).map(|function| {
            self.by_content.get(&function).cloned().unwrap_or_else(|| {
                bytes += bytes_of(&function);
                let function = Arc::new(function);
                self.by_content.insert(function.clone());
                function
            })
        });
        (self.bytes, own.bytes) = (self.bytes + bytes, own.bytes + bytes);
        own.by_identity.insert(raw.identity, Described { function, time_ns: now_ns });
        true
    }

    /// `Ok(None)` for one that is hidden. The error stands in for a function that was never described.
    pub fn frame(
        &mut self,
        id: ImageId,
        reader: &dyn Reader,
        frame: &runtime::Frame,
    ) -> Result<Option<Arc<Frame>>, Arc<Frame>> {
        let key = (id, frame.identity, frame.position);
        if let Some(frame) = self.lately.get(&key) {
            return Ok(Some(frame.clone()));
        }
        let mut new_frame = |lines| {
            let runtime = reader.name();
            let module = || Module { path: format!("[{runtime}]"), runtime, ..Module::default() };
            let module = self.modules.entry(runtime).or_insert_with(|| module().into()).clone();
            Arc::new(Frame::named(FrameKind::Jit, Naming { module, offset: 0, lines }))
        };
        let known = self.by_image.get(&id).and_then(|own| own.by_identity.get(&frame.identity));
        let Some(function) = &known.ok_or_else(|| new_frame(Err(UNDESCRIBED)))?.function else {
            return Ok(None);
        };
        if self.frames.len() == MOST_FRAMES {
            self.frames.clear();
        }
        let line = function.line_at(frame.position);
        let frame = self.frames.entry((Arc::as_ptr(function).addr(), line)).or_insert_with(|| {
            let (function, file) =
                (function.name.clone(), Some(function.file.clone()).filter(|it| !it.is_empty()));
            new_frame(Ok([Line { function, file, line, column: 0 }].into()))
        });
        if self.lately.len() == MOST_LATELY {
            self.lately.clear();
        }
        Ok(Some(self.lately.entry(key).or_insert(frame.clone()).clone()))
    }

    /// Stands for machine code that an interpreter has made of its functions. `code` is a perf map's frame for it.
    pub fn compiled_code(&mut self, reader: &dyn Reader, code: &Arc<Frame>) -> Arc<Frame> {
        let stub = self
            .compiled
            .entry(reader.name())
            .or_insert_with(|| Framer::of_stubs(reader.name()).called("compiled code"));
        Arc::new(Frame { kind: stub.kind, naming: stub.naming.clone(), twin: Some(code.clone()) })
    }

    pub fn forget(&mut self, id: ImageId) {
        self.by_image.remove(&id);
    }

    /// Call it once a batch.
    pub fn sweep(&mut self, now_ns: u64) {
        self.bytes = 0;
        for own in self.by_image.values_mut() {
            own.by_identity.retain(|_, it| now_ns < it.time_ns + KEPT_NS);
            own.by_identity.shrink_to(own.by_identity.len() * 2);
            let entries = own.by_identity.len() * ENTRY_BYTES;
            let functions = own.by_identity.values().filter_map(|it| it.function.as_ref());
            // Beside its users, only `by_content` holds a function.
            let share = |it: &Arc<Function>| bytes_of(it) / (Arc::strong_count(it) - 1);
            own.bytes = entries + functions.map(share).sum::<usize>();
            self.bytes += own.bytes;
        }
        self.frames.clear();
        self.lately.clear();
        self.by_content.retain(|function| Arc::strong_count(function) > 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn raw(identity: u64, name: String) -> RawFunction {
        let parts = [name.into(), Vec::new(), b"a.py".into(), Vec::new(), Vec::new()];
        RawFunction { identity, tag: 0x0100 | 12, parts, widths: (1, 1), first_line: 1, flags: 0 }
    }

    #[test]
    fn a_process_with_endless_functions_leaves_room_for_others_and_gets_its_own_back() {
        let (mut functions, flooder) = (Functions::default(), ImageId(1));
        let endless = |number: &u64| raw(*number, format!("{number:01000}"));
        let taken = (0..).take_while(|it| functions.add(flooder, &endless(it), 0)).count();
        assert!((20_000..34_000).contains(&taken), "{taken}");
        assert!((0..5000).all(|it| functions.add(ImageId(2), &raw(it, format!("f{it}")), KEPT_NS)));

        functions.sweep(KEPT_NS);
        assert_eq!(functions.by_content.len(), 5000);
        assert!(functions.add(flooder, &endless(&0), KEPT_NS));
    }
}
