//! From the frames of one process's samples to their names, with what has been read before.

use std::sync::Arc;

use profiler_common::runtime::v8::{DIGESTED_BYTES, Walk};
use profiler_common::runtime::{jit, mix};

use super::code::{Code, Located};
use super::functions::Function;
use super::heap::Heap;
use super::positions::Position;
use super::scripts::Script;
use crate::model::{Frame, Line};
use crate::runtimes::jit::Framer;
use crate::runtimes::memory::Pinning;
use crate::runtimes::recent::Recent;

/// How many compilations of one function are remembered.
const MOST_CODES: usize = 4;

/// A thread's id and an identity. Each worker thread numbers its own scripts.
type Key = (u32, u64);
/// No other code has its number.
type Numbered = (u64, Arc<Code>);

pub struct Names {
    pub framer: Framer,
    pub walk: Walk,
    scripts: Recent<Key, Arc<Script>>,
    functions: Recent<Key, Arc<Function>>,
    /// The newest first.
    codes: Recent<Key, Arc<[Numbered]>>,
    /// By function, the number of its code or 0, and position.
    frames: Recent<(Key, u64, u64), Arc<Frame>>,
    /// By a hash of a function and a place where it was looked for in vain, which is slow.
    lacking: Recent<Key, Lack>,
    code_count: u64,
}

/// Why an address has no compiled function.
#[derive(Clone, Copy)]
pub enum Lack {
    /// The code is no function's own.
    Stub,
    Unreadable,
}

impl Names {
    pub fn new(walk: Walk) -> Self {
        Self {
            framer: Framer::of_functions(super::RUNTIME),
            walk,
            scripts: Recent::new(2 << 20),
            functions: Recent::new(1 << 20),
            codes: Recent::new(3 << 19),
            frames: Recent::new(1 << 20),
            lacking: Recent::new(1 << 17),
            code_count: 0,
        }
    }

    pub fn settle(&mut self, is_steady: bool) {
        self.scripts.settle(is_steady);
        self.functions.settle(is_steady);
        self.codes.settle(is_steady);
        self.frames.settle(is_steady);
        self.lacking.settle(is_steady);
    }

    /// With `must_have_bytecode`, one that was read while it had none is read again.
    fn function(
        &mut self,
        key: Key,
        shared: u64,
        must_have_bytecode: bool,
        heap: &mut Heap,
    ) -> Option<Arc<Function>> {
        let known =
            self.functions.get(key).filter(|it| it.positions.is_some() || !must_have_bytecode);
        known.or_else(|| {
            let place = (key.0, mix(key.1, shared));
            let function = self
                .lacking
                .get(place)
                .is_none()
                .then(|| heap.unless_moved(|heap| self.read_function(key, shared, heap)))??;
            if function.is_none() {
                self.lacking.insert(place, Lack::Unreadable, 0);
            }
            function
        })
    }

    fn read_function(&mut self, key: Key, shared: u64, heap: &mut Heap) -> Option<Arc<Function>> {
        let layout = heap.layout;
        (heap.is(shared, layout.types.shared)
            && self.walk.identify(shared, &mut Pinning(heap.memory)) == key.1)
            .then_some(())?;
        let witness = heap.witnesses.get(&key);
        witness
            .is_none_or(|it| *it == self.walk.fingerprint(shared, &mut Pinning(heap.memory)))
            .then_some(())?;
        let object = heap.member(shared, layout.shared_script, layout.types.script)?;
        let script_key = (key.0, key.1 >> 32);
        let script = self.scripts.get(script_key).or_else(|| {
            let script = heap.unless_moved(|heap| Script::read(object, heap))??;
            let bytes = script.bytes();
            Some(self.scripts.insert(script_key, script.into(), bytes))
        })?;
        let function =
            heap.unless_moved(|heap| Function::read(shared, key.1 as u32 == 0, script, heap))??;
        // The first to keep a script alive pays for it.
        let is_alone = Arc::strong_count(&function.script) == 1;
        let bytes = function.bytes() + if is_alone { function.script.bytes() } else { 0 };
        Some(self.functions.insert(key, function.into(), bytes))
    }

    pub fn interpreted(
        &mut self,
        tid: u32,
        frame: &jit::Frame,
        heap: &mut Heap,
    ) -> Option<Arc<Frame>> {
        let key = (tid, frame.identity);
        // The frame counts from the bytecode's reference, which is one more than its address.
        let offset =
            (u64::try_from(frame.position).ok()? + 1).saturating_sub(heap.layout.bytecode_data);
        self.frames.get((key, 0, offset)).or_else(|| {
            let function = self.function(key, frame.object, true, heap)?;
            let position = function.positions.as_ref().map(|it| it.at(offset as u32));
            let (frame, bytes) =
                self.framer.with_lines(vec![function.line_at(position.unwrap_or_default())]);
            Some(self.frames.insert((key, 0, offset), frame, bytes))
        })
    }

    /// For one whose code has gone: its name and file, with no line and no inlined calls.
    pub fn bare(&mut self, tid: u32, frame: &jit::Frame, heap: &mut Heap) -> Option<Arc<Frame>> {
        let line = self
            .function((tid, frame.identity), frame.object, false, heap)?
            .line_at(Position::default());
        Some(self.framer.with_lines(vec![Line { line: 0, column: 0, ..line }]).0)
    }

    /// For generated code that is of one of `frames`, which is not empty. Also gives that one's identity.
    pub fn compiled(
        &mut self,
        tid: u32,
        address: u64,
        frames: &[jit::Frame],
        heap: &mut Heap,
    ) -> Result<(Arc<Frame>, u64), Lack> {
        let known = frames.iter().find_map(|frame| {
            let codes = self.codes.get((tid, frame.identity))?;
            let (number, code) =
                codes.iter().find(|(_, code)| code.has_run(address, frame.check))?;
            Some(((tid, frame.identity), *number, code.clone()))
        });
        let (key, number, code) = match known {
            Some(known) => known,
            None => {
                let place = (
                    tid,
                    frames.iter().fold(address / DIGESTED_BYTES, |hash, it| {
                        mix(mix(hash, it.identity), it.check.into())
                    }),
                );
                let moved = heap.moved;
                let lack = match self.lacking.get(place).ok_or_else(|| Located::find(address, heap))
                {
                    Ok(lack) => Err(lack),
                    Err(None) => Err(Lack::Unreadable),
                    Err(Some(located)) if located.is_stub(heap) => Err(Lack::Stub),
                    Err(Some(located)) => {
                        // The same function may have been compiled anew there, with other calls inlined.
                        let has_run = |(key, _, code): &(Key, u64, Arc<Code>)| {
                            let mut own = frames.iter().filter(|it| it.identity == key.1);
                            own.any(|it| code.has_run(address, it.check))
                        };
                        let code = self.read_code(tid, located, frames, heap);
                        code.filter(has_run).ok_or(Lack::Unreadable)
                    }
                };
                lack.map_err(|lack| {
                    if heap.moved == moved { self.lacking.insert(place, lack, 0) } else { lack }
                })?
            }
        };
        let position = code.position_at(address);
        let frame = self.frames.get((key, number, position.key())).unwrap_or_else(|| {
            let (frame, bytes) = self.framer.with_lines(code.lines(position));
            self.frames.insert((key, number, position.key()), frame, bytes)
        });
        Ok((frame, key.1))
    }

    /// What lies there now may be newer than the sample, so it must be of the sample's function.
    fn read_code(
        &mut self,
        tid: u32,
        located: Located,
        frames: &[jit::Frame],
        heap: &mut Heap,
    ) -> Option<(Key, u64, Arc<Code>)> {
        let (shared, key) = frames.iter().find_map(|frame| {
            let shared = located.shared(frame.object, heap).filter(|_| frame.identity != 0)?;
            (self.walk.identify(shared, &mut Pinning(heap.memory)) == frame.identity)
                .then_some((shared, (tid, frame.identity)))
        })?;
        let function = self.function(key, shared, true, heap)?;
        let callee = |shared, heap: &mut Heap| {
            let identity = self.walk.identify(shared, &mut Pinning(heap.memory));
            self.function((tid, identity), shared, false, heap)
        };
        let code =
            heap.unless_moved(|heap| Code::read(located, (shared, function), heap, callee))??;
        self.code_count += 1;
        let (range, new) = (code.range.clone(), (self.code_count, Arc::new(code)));
        let older = self.codes.get(key).unwrap_or_default();
        let older = older
            .iter()
            .filter(|(_, it)| it.range.end <= range.start || range.end <= it.range.start);
        let codes: Arc<[_]> = [&new].into_iter().chain(older).take(MOST_CODES).cloned().collect();
        let bytes = codes.iter().map(|(_, code)| code.bytes()).sum();
        self.codes.insert(key, codes, bytes);
        Some((key, new.0, new.1))
    }
}
