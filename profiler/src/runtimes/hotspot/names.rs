//! From the frames of one VM's samples to their names, with what has been read before.

use std::sync::Arc;

use profiler_common::runtime::hotspot::{Walk, kind};
use profiler_common::runtime::jit;

use super::compiled::Compiled;
use super::layout::Layout;
use super::methods::Method;
use crate::model::{Frame, Line, text_of};
use crate::runtimes::Pages;
use crate::runtimes::jit::{Found, Framer};
use crate::runtimes::memory::Pinning;
use crate::runtimes::recent::Recent;

const RUNTIME: &str = "jvm";
const LONGEST_STUB_NAME: u64 = 256;

pub struct Names {
    functions: Framer,
    stubs: Framer,
    /// These two by identity.
    methods: Recent<u64, Arc<Method>>,
    compiled: Recent<u64, Arc<Compiled>>,
    /// By a compilation's identity and a method's address, which cannot be freed before the code is.
    inlined: Recent<(u64, u64), Arc<Method>>,
    /// By identity and position or scope; or by the address of a stub's name.
    frames: Recent<(u64, u32), Arc<Frame>>,
}

/// A method's or a compilation's memory, as one frame leads to it.
pub struct Source<'a, 'b> {
    pub layout: &'a Layout,
    pub walk: &'a mut Walk,
    pub memory: &'a mut Pages<'b>,
}

impl Names {
    pub fn new() -> Self {
        Self {
            functions: Framer::of_functions(RUNTIME),
            stubs: Framer::of_stubs(RUNTIME),
            methods: Recent::new(1 << 20),
            compiled: Recent::new(2 << 20),
            inlined: Recent::new(1 << 19),
            frames: Recent::new(3 << 19),
        }
    }

    pub fn settle(&mut self, is_steady: bool) {
        self.methods.settle(is_steady);
        self.compiled.settle(is_steady);
        self.inlined.settle(is_steady);
        self.frames.settle(is_steady);
    }

    /// The error has as much as could be read.
    pub fn of(&mut self, frame: &jit::Frame, source: &mut Source) -> Result<Found, Found> {
        let found = |named| Found::new(named, frame.kind != kind::INTERPRETED);
        let named = match frame.kind {
            kind::INTERPRETED => self.interpreted(frame, source).ok_or(None),
            kind::COMPILED => self.compiled(frame, source),
            _ => Ok(self.stub(frame.object, source.memory)),
        };
        named.map(found).map_err(|partly| found(partly.unwrap_or_else(|| self.functions.unnamed())))
    }

    pub fn unnamed(&self) -> Found {
        Found::new(self.functions.unnamed(), true)
    }

    fn stub(&mut self, name: u64, memory: &mut Pages) -> Arc<Frame> {
        self.frames.get((name, u32::MAX)).unwrap_or_else(|| {
            let text = memory.c_string(name, LONGEST_STUB_NAME).map(|it| text_of(&it));
            let text = text.filter(|it| !it.is_empty()).unwrap_or_else(|| "stub".into());
            self.frames.insert(
                (name, u32::MAX),
                self.stubs.called(&text),
                2 * size_of::<Frame>() + text.len(),
            )
        })
    }

    fn remember(&mut self, key: (u64, u32), lines: Vec<Line>) -> Arc<Frame> {
        let (frame, bytes) = self.functions.with_lines(lines);
        self.frames.insert(key, frame, bytes)
    }

    fn method(&mut self, address: u64, identity: u64, source: &mut Source) -> Option<Arc<Method>> {
        self.methods.get(identity).or_else(|| {
            (identity != 0
                && source.walk.identify(address, &mut Pinning(source.memory)) == identity)
                .then_some(())?;
            let method = Method::read(source.layout, address, source.memory)?;
            let bytes = method.bytes();
            Some(self.methods.insert(identity, method.into(), bytes))
        })
    }

    fn interpreted(&mut self, frame: &jit::Frame, source: &mut Source) -> Option<Arc<Frame>> {
        let key = (frame.identity, frame.position as u32);
        self.frames.get(key).or_else(|| {
            let method = self.method(frame.object, frame.identity, source)?;
            Some(self.remember(key, vec![method.line_at(frame.position)]))
        })
    }

    fn compiled(
        &mut self,
        frame: &jit::Frame,
        source: &mut Source,
    ) -> Result<Arc<Frame>, Option<Arc<Frame>>> {
        let code = self.compiled.get(frame.identity).or_else(|| {
            Compiled::is_there(source.layout, frame.object, frame.check, source.memory)
                .then_some(())?;
            let code = Compiled::read(source.layout, frame.object, source.memory)?;
            let bytes = code.bytes();
            Some(self.compiled.insert(frame.identity, code.into(), bytes))
        });
        let code = code.ok_or(None)?;
        let key = (frame.identity, code.scope_at(frame.position));
        if let Some(known) = self.frames.get(key) {
            return Ok(known);
        }
        let calls = code.calls(key.1);
        let line = |&(method, position): &(u64, i32)| {
            Some(self.inlined(frame, method, source)?.line_at(position))
        };
        let mut lines = Vec::from_iter(calls.iter().rev().map_while(line));
        lines.reverse();
        match lines.len() {
            0 => Err(None),
            len if len < calls.len() => Err(Some(self.functions.with_lines(lines).0)),
            _ => Ok(self.remember(key, lines)),
        }
    }

    fn inlined(
        &mut self,
        frame: &jit::Frame,
        address: u64,
        source: &mut Source,
    ) -> Option<Arc<Method>> {
        self.inlined.get((frame.identity, address)).or_else(|| {
            Compiled::is_there(source.layout, frame.object, frame.check, source.memory)
                .then_some(())?;
            let identity = source.walk.identify(address, source.memory);
            let method = self.method(address, identity, source)?;
            // It may outlast its entry among the methods.
            let bytes = method.bytes() / 4;
            Some(self.inlined.insert((frame.identity, address), method, bytes))
        })
    }
}
