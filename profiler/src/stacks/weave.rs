//! Makes one stack of a sample's native frames and its runtime's.

use std::sync::Arc;

use profiler_common::runtime::{Gap, mark};
use profiler_common::stack_end::StackEnd;

use super::interpreters::Interpreters;
use crate::host::files::MappedFile;
use crate::kernel::RuntimeStack;
use crate::model::{Frame, FrameKind, ImageId, Stack};
use crate::runtimes::{self, Functions, Native, Runtime, Slot, interleave};

pub struct Weaver<'a> {
    image: ImageId,
    runtime: Option<&'a Runtime>,
    functions: &'a mut Functions,
    seen: Option<&'a RuntimeStack>,
    native: Vec<Native>,
    /// The next loop has handed its functions over to the last one.
    is_relayed: bool,
}

impl<'a> Weaver<'a> {
    /// `None` for a process with no runtime.
    pub fn new(
        interpreters: &'a mut Interpreters,
        image: ImageId,
        seen: Option<&'a RuntimeStack>,
    ) -> Option<Self> {
        let (runtime, functions) = interpreters.of(image);
        (runtime.is_some() || seen.is_some()).then(|| Self {
            image,
            runtime,
            functions,
            seen,
            native: Vec::with_capacity(64),
            is_relayed: false,
        })
    }

    /// Call it for each user frame, leaf first.
    pub fn note(
        &mut self,
        place: Option<(&MappedFile, u64)>,
        is_generated: bool,
        stack_pointer: u32,
    ) {
        let is_loop = is_generated && self.runtime.is_some_and(|it| it.generates_code);
        let mut native = Native { stack_pointer, is_loop, ..Native::default() };
        if let Some((runtime, (file, offset))) = self.runtime.zip(place) {
            native.is_loop =
                runtime.is_loop(file.id, offset) && !std::mem::take(&mut self.is_relayed);
            self.is_relayed |=
                runtime.is_relay(file.id, offset) && self.native.iter().any(|it| it.is_loop);
            // The files of a runtime itself begin no stacks, and most frames are in those.
            native.begins_stack = file.id != runtime.file_id
                && runtime.reader().is_some_and(|it| it.begins_stacks(&file.path));
        }
        self.native.push(native);
    }

    /// The first `kernel_frames` of the stack are not the user's.
    pub fn weave(self, stack: Stack, kernel_frames: usize) -> Stack {
        let seen = self.seen.filter(|seen| seen.head.thread_state != 0);
        let Some((seen, reader)) =
            seen.and_then(|it| Some((it, runtimes::reader_of(it.head.tag)?)))
        else {
            let runtime_gap = match self.runtime.filter(|_| self.native.iter().any(|it| it.is_loop))
            {
                Some(Runtime { reading: Ok(_), .. }) => Gap::NotYetKnown,
                Some(_) => Gap::UnknownVersion,
                None => Gap::None,
            };
            return Stack { runtime_gap, ..stack };
        };
        let woven = interleave(&self.native, &seen.frames);
        let end = if woven.is_cut { StackEnd::Root } else { stack.end };
        let (mut frames, mut lacks_function) =
            (Vec::with_capacity(kernel_frames + woven.slots.len()), false);
        // The slots have the native frames in their order.
        let mut native = stack.frames.into_iter().peekable();
        frames.extend(native.by_ref().take(kernel_frames));
        let is_generated = |frame: &Arc<Frame>| frame.kind == FrameKind::Jit;
        let has_compiler = seen.head.generated != Default::default();
        let mut slots = woven.slots.into_iter().peekable();
        while let Some(slot) = slots.next() {
            let Slot::Runtime(at) = slot else {
                // The runtime's frames say what runs in compiled code.
                frames.extend(native.next().map(|it| match has_compiler && is_generated(&it) {
                    true => self.functions.compiled_code(reader, &it),
                    false => it,
                }));
                continue;
            };
            match self.functions.frame(self.image, reader, &seen.frames[at]) {
                Ok(Some(frame)) => {
                    let has_stub = reader.calls_through_stubs()
                        && matches!(slots.peek(), Some(Slot::Native(_)))
                        && native.peek().is_some_and(is_generated)
                        && seen.frames[..at].iter().all(|it| it.mark != mark::AWAITED);
                    frames.push(match slots.next_if(|_| has_stub).and_then(|_| native.next()) {
                        Some(stub) => with_twin(&frame, &stub),
                        None => frame,
                    });
                }
                Ok(None) => {}
                Err(unnamed) => {
                    lacks_function = true;
                    frames.push(unnamed);
                }
            }
        }
        let runtime_gap = match Gap::ALL.get(seen.head.gap as usize) {
            // A function that the kernel could not describe again may be known from before.
            Some(Gap::None | Gap::CodeLimited | Gap::CodeUnreadable) if !lacks_function => {
                if woven.fits || end != StackEnd::Root { Gap::None } else { Gap::OutOfStep }
            }
            Some(Gap::None) | None => Gap::CodeLimited,
            Some(gap) => *gap,
        };
        Stack { frames: frames.into(), end, runtime_gap }
    }
}

/// A runtime's function, and the generated code that a perf map has for it, are one call.
pub(super) fn with_twin(frame: &Frame, stub: &Arc<Frame>) -> Arc<Frame> {
    Arc::new(Frame { kind: frame.kind, naming: frame.naming.clone(), twin: Some(stub.clone()) })
}
