//! The pipeline's side of naming. Nothing here waits, or reads a file's content.

use std::hash::Hash;
use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::worker::{Job, Place, Worker};
use super::{JitProcess, Options, kernel, module_at, reason};
use crate::host::files::MappedFile;
use crate::model::{Frame, FrameKind, Module, Naming, text_of};

/// A frame that nothing else holds is forgotten after this many sweeps without use.
const IDLE_SWEEPS: u32 = 30;
/// With more frames than this, it is forgotten at the next sweep.
const ROOMY_FRAMES: usize = 20_000;

pub struct Namer {
    worker: Worker,
    frames: FxHashMap<Key, Known>,
    /// Modules of which only the path is known.
    paths: FxHashMap<Box<[u8]>, Arc<Module>>,
    sweeps: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    File {
        id: u64,
        offset: u64,
    },
    Kernel {
        address: u64,
    },
    Jit {
        process: u64,
        address: u64,
        version: u32,
    },
    /// The frame keeps its module alive, so the module's address identifies it.
    Unnamed {
        module: usize,
        offset: u64,
    },
}

struct Known {
    frame: Arc<Frame>,
    used_in_sweep: u32,
}

impl Namer {
    pub fn start(options: Options) -> io::Result<Self> {
        let (frames, paths) = Default::default();
        Ok(Self { worker: Worker::start(options)?, frames, paths, sweeps: 0 })
    }

    pub fn file_frame(&mut self, file: &Arc<MappedFile>, offset: u64) -> Arc<Frame> {
        let key = Key::File { id: file.id, offset };
        self.frame(key, FrameKind::User, || Place::File { file: file.clone(), offset })
    }

    pub fn kernel_frame(&mut self, address: u64) -> Arc<Frame> {
        self.frame(Key::Kernel { address }, FrameKind::Kernel, || Place::Kernel { address })
    }

    /// The same address gives another frame once the process has added to its perf map. `file` is
    /// the path and the offset of code that is in one, for a frame that gets no name.
    pub fn jit_frame(
        &mut self,
        process: &Arc<JitProcess>,
        address: u64,
        time_ns: u64,
        file: Option<(&[u8], u64)>,
    ) -> Arc<Frame> {
        let key = Key::Jit { process: process.id, address, version: process.version_at(time_ns) };
        self.frame(key, FrameKind::Jit, || Place::Jit {
            process: process.clone(),
            address,
            time_ns,
            file: file.map(|(path, offset)| (module_at(text_of(path)), offset)),
        })
    }

    /// A place in a file that could not be opened.
    pub fn unavailable_frame(
        &mut self,
        path: &[u8],
        offset: u64,
        reason: &'static str,
    ) -> Arc<Frame> {
        let module = match self.paths.get(path) {
            Some(module) => module,
            None => self.paths.entry(path.into()).or_insert_with(|| module_at(text_of(path))),
        };
        let key = Key::Unnamed { module: Arc::as_ptr(module) as usize, offset };
        let known = self.frames.entry(key).or_insert_with(|| {
            let naming = Naming { module: module.clone(), offset, lines: Err(reason) };
            let frame = Arc::new(Frame::named(FrameKind::User, naming));
            Known { frame, used_in_sweep: 0 }
        });
        known.frame.clone()
    }

    /// An address that no mapping holds.
    pub fn unknown_frame(&mut self, address: u64) -> Arc<Frame> {
        self.unavailable_frame(b"[unknown]", address, reason::NO_MAPPING)
    }

    fn frame(&mut self, key: Key, kind: FrameKind, place: impl FnOnce() -> Place) -> Arc<Frame> {
        if let Some(known) = self.frames.get_mut(&key) {
            known.used_in_sweep = self.sweeps;
            return known.frame.clone();
        }
        let frame = Arc::new(Frame::to_be_named(kind));
        if self.worker.submit(Job { frame: frame.clone(), place: place() }) {
            self.frames.insert(key, Known { frame: frame.clone(), used_in_sweep: self.sweeps });
        }
        frame
    }

    /// Has every frame so far named now. Call it before waiting for names: frames are otherwise
    /// named in bunches, and generated code waits for a perf map that may be written late.
    pub fn flush(&self) {
        self.worker.flush();
    }

    /// Flushes, and forgets what is not in use. Call it once a batch.
    pub fn sweep(&mut self) {
        self.sweeps += 1;
        let idle_sweeps = if self.frames.len() > ROOMY_FRAMES { 1 } else { IDLE_SWEEPS };
        self.frames.retain(|key, Known { frame, used_in_sweep }| {
            let idle = self.sweeps - *used_in_sweep;
            let naming = frame.naming.get();
            let named = naming.is_some_and(|naming| naming.lines.is_ok());
            let lacks_line = || {
                let lines = naming.and_then(|naming| naming.lines.as_ref().ok());
                lines.is_some_and(|lines| lines.iter().all(|line| line.file.is_none()))
            };
            match key {
                // A debug file or a perf map may have come since, or another BPF program.
                Key::File { .. } if self.sweeps.is_multiple_of(IDLE_SWEEPS) && lacks_line() => {
                    false
                }
                Key::File { .. } => named && (idle <= idle_sweeps || Arc::strong_count(frame) > 1),
                Key::Jit { .. } => named && idle <= 1,
                Key::Kernel { .. } => {
                    idle <= idle_sweeps && naming.is_some_and(|it| it.module.path == kernel::CORE)
                }
                Key::Unnamed { .. } => false,
            }
        });
        self.frames.shrink_to(self.frames.len() * 2);
        self.paths.clear();
        self.worker.sweep();
    }
}
