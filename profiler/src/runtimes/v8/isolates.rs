//! Tells for each native frame of a sample what V8 ran in it.

use std::sync::Arc;

use profiler_common::runtime::v8::{self, Walk, kind};
use profiler_common::runtime::{Gap, jit};
use profiler_common::unwind::Memory;

use super::heap::Heap;
use super::layout::Layout;
use super::names::{Lack, Names};
use crate::model::Frame;
use crate::runtimes::Pages;
use crate::runtimes::jit::{Found, Framer, Jit, Named, Native, Sampled, SetUp};

/// So many of the kernel's records may be of frames that the native walk does not have.
const MOST_STRAY: usize = 8;

/// A process has a V8 of its own in its main thread, and in each worker.
pub struct Isolates {
    layout: Arc<Layout>,
    names: Names,
    regular_expression: Arc<Frame>,
    web_assembly: Arc<Frame>,
    stub: Arc<Frame>,
    /// Of the sample that is being named.
    gap: Gap,
}

impl Jit for Isolates {
    fn look(&mut self, _: &mut Pages) -> Result<SetUp, String> {
        Ok(SetUp { table: self.layout.table, is_final: true, ..SetUp::default() })
    }

    fn name(
        &mut self,
        Sampled { tid, native, mut seen, mut copy, witnesses, .. }: Sampled,
        memory: &mut Pages,
    ) -> Named {
        memory.forget();
        let layout = self.layout.clone();
        let (mut heap, mut frames) = (
            Heap { layout: &layout, memory, witnesses, moved: 0 },
            Vec::with_capacity(native.len()),
        );
        self.gap = Gap::None;
        for (depth, frame) in native.iter().enumerate() {
            let callers_sp = native.get(depth + 1).map(|caller| caller.stack_pointer);
            let own = take_records(&mut seen, callers_sp);
            if let ([], Some(callers_sp), Some((stack, sp))) = (own, callers_sp, &mut copy)
                && !frame.is_generated
                && self.looks_interpreted(frame, callers_sp, *stack, *sp) == Some(true)
            {
                frames.push(Some(Found::new(self.lacking(Gap::NotYetKnown, None), false)));
                continue;
            }
            frames.push(if frame.is_generated {
                Some(self.in_generated(tid, frame.address, depth == 0, own, &mut heap))
            } else {
                let interpreted =
                    own.last().filter(|it| it.kind == kind::FUNCTION && it.position >= 0);
                interpreted.map(|it| Found::new(self.interpreted(tid, it, &mut heap), false))
            });
        }
        Named { frames, gap: self.gap }
    }

    fn settle(&mut self, is_steady: bool) {
        self.names.settle(is_steady);
    }
}

/// Those of the frame whose caller has this stack pointer. Both lists go up the stack.
fn take_records<'a>(seen: &mut &'a [jit::Frame], callers_sp: Option<u32>) -> &'a [jit::Frame] {
    let is_own = |it: &jit::Frame| Some(it.place) == callers_sp;
    let Some(first) = seen.iter().take(MOST_STRAY).position(is_own) else { return &[] };
    let (own, rest) =
        seen[first..].split_at(seen[first..].iter().take_while(|it| is_own(it)).count());
    *seen = rest;
    own
}

impl Isolates {
    pub fn new(layout: Arc<Layout>) -> Self {
        let mut walk = Walk::default();
        walk.table = layout.table;
        let names = Names::new(walk);
        Self {
            layout,
            regular_expression: names.framer.called("(regular expression)"),
            web_assembly: names.framer.called(super::WEB_ASSEMBLY),
            stub: Framer::of_stubs(super::RUNTIME).called("stub"),
            names,
            gap: Gap::None,
        }
    }

    fn lacking(&mut self, gap: Gap, partly: Option<Arc<Frame>>) -> Arc<Frame> {
        self.gap = gap;
        partly.unwrap_or_else(|| self.names.framer.unnamed())
    }

    fn interpreted(&mut self, tid: u32, frame: &jit::Frame, heap: &mut Heap) -> Arc<Frame> {
        self.names
            .interpreted(tid, frame, heap)
            .unwrap_or_else(|| self.lacking(Gap::CodeUnreadable, None))
    }

    fn in_generated(
        &mut self,
        tid: u32,
        address: u64,
        is_leaf: bool,
        own: &[jit::Frame],
        heap: &mut Heap,
    ) -> Found {
        let of_kind = |kind: u32| own.iter().find(|it| it.kind == kind);
        let (function, of_type) =
            (of_kind(kind::FUNCTION), of_kind(kind::TYPED).map(|it| it.position));
        let frame = match of_type {
            Some(it) if it == self.layout.regular_expression => self.regular_expression.clone(),
            Some(it) if self.layout.web_assembly.contains(&it) => self.web_assembly.clone(),
            _ if function.is_some() || of_kind(kind::GUESS).is_some() => {
                match self.names.compiled(tid, address, own, heap) {
                    Ok((frame, identity)) => {
                        let caller = function
                            .filter(|it| it.identity != identity)
                            .zip(of_kind(kind::RETURN));
                        let caller = caller.map(|(caller, to)| self.caller(tid, caller, to, heap));
                        return Found { caller, ..Found::new(frame, true) };
                    }
                    Err(lack) => self.uncompiled(tid, lack, function, heap),
                }
            }
            // Code that has no frame yet says nothing of itself, and its time is its caller's.
            _ if is_leaf || of_type.is_some() => self.stub.clone(),
            _ => self.lacking(Gap::NotYetKnown, None),
        };
        Found::new(frame, true)
    }

    /// For a frame's own function, where the native walk took a callee's prologue or epilogue for it.
    fn caller(
        &mut self,
        tid: u32,
        function: &jit::Frame,
        to: &jit::Frame,
        heap: &mut Heap,
    ) -> Arc<Frame> {
        let at_return = [jit::Frame { check: to.check, ..*function }];
        match self.names.compiled(tid, to.object, &at_return, heap) {
            Ok((frame, _)) => frame,
            // The interpreter's code is no function's.
            Err(_) if function.position >= 0 => self.interpreted(tid, function, heap),
            Err(lack) => self.uncompiled(tid, lack, Some(function), heap),
        }
    }

    fn uncompiled(
        &mut self,
        tid: u32,
        lack: Lack,
        function: Option<&jit::Frame>,
        heap: &mut Heap,
    ) -> Arc<Frame> {
        match (lack, function) {
            (Lack::Stub, Some(function)) if function.position >= 0 => {
                self.interpreted(tid, function, heap)
            }
            (Lack::Stub, _) | (_, None) => self.stub.clone(),
            (Lack::Unreadable, Some(function)) => {
                let bare = self.names.bare(tid, function, heap);
                self.lacking(Gap::CodeUnreadable, bare)
            }
        }
    }

    /// For a frame that the kernel did not get to. It cannot be named, since another function may have
    /// taken the place of its own by now.
    fn looks_interpreted(
        &mut self,
        frame: &Native,
        callers_sp: u32,
        stack: &mut dyn Memory,
        sp: u64,
    ) -> Option<bool> {
        let bytes = callers_sp.wrapping_sub(frame.stack_pointer).into();
        let callers_sp = sp.wrapping_add(callers_sp.wrapping_sub(sp as u32).into());
        let walk = &mut self.names.walk;
        walk.native = v8::Native { address: frame.address, callers_sp, bytes };
        for (slot, below) in walk.slots.iter_mut().zip((0..=v8::SLOTS_BELOW).rev().step_by(8)) {
            *slot = stack.word(callers_sp.wrapping_sub(below))?;
        }
        Some(walk.may_be_interpreted())
    }
}
