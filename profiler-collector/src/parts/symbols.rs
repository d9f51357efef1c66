//! Names, modules, frames and stacks, each stored once under a hash of its content.
//!
//! Collectors share no state, yet agree on every id. A name's body is its text. The others are
//! little-endian 64-bit words, and refer to one another by id:
//!
//! ```text
//! stack    end, [0, runtime gap], frame…, [-1, wait reason, waker's frame…]
//! frame    module, offset, kind, unnamed reason, (function, file, line)…
//! module   path, build id, content hash, base address, (offset, address, size)…, [runtime]
//! ```
//!
//! What stands in brackets is left out where it is empty, so such a symbol has its id of release 0.1.

use anyhow::{Context as _, Result, bail};
use profiler_proto::{Batch, Frame, Line, Module, Segment, Stack};
use rustc_hash::{FxHashMap, FxHashSet};
use sha2::{Digest as _, Sha256};

/// The first 64 bits of the body's SHA-256.
pub type Id = u64;
pub type Bodies = FxHashMap<Id, Vec<u8>>;

/// No symbol has these as its id, or as its number in a store.
const GAP_FOLLOWS: u64 = 0;
const WAIT_FOLLOWS: u64 = u64::MAX;

/// How a body is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A name or a label. It refers to nothing.
    Text,
    Module,
    Frame,
    Stack,
}

impl Kind {
    /// What one of these words refers to, unless it is a plain number.
    pub fn referent(self, words: &[u64], position: usize) -> Option<Self> {
        match (self, position) {
            (Self::Stack, 0) | (Self::Frame, 3) | (Self::Module, 0..3) => Some(Self::Text),
            (Self::Stack, 1) if words[1] == GAP_FOLLOWS => None,
            (Self::Stack, 2) if words[1] == GAP_FOLLOWS => Some(Self::Text),
            (Self::Stack, _) if words[position] == WAIT_FOLLOWS => None,
            (Self::Stack, _) if words[position - 1] == WAIT_FOLLOWS => Some(Self::Text),
            (Self::Module, _) if position + 1 == words.len() && position % 3 == 1 => {
                Some(Self::Text)
            }
            (Self::Stack, _) => Some(Self::Frame),
            (Self::Frame, 0) => Some(Self::Module),
            (Self::Frame, 4..) if !position.is_multiple_of(3) => Some(Self::Text),
            _ => None,
        }
    }

    pub fn references(self, body: &[u8]) -> impl Iterator<Item = (Self, Id)> {
        let words = if self == Self::Text { vec![] } else { words(body) };
        (0..words.len()).filter_map(move |at| Some((self.referent(&words, at)?, words[at])))
    }
}

/// How many functions readers expand a frame to.
pub fn functions_in_frame(body: &[u8]) -> usize {
    ((body.len() / size_of::<Id>()).saturating_sub(4) / 3).max(1)
}

pub fn id_of(body: &[u8]) -> Id {
    let digest: [u8; 32] = Sha256::digest(body).into();
    Id::from_le_bytes(digest.as_chunks().0[0])
}

pub fn body_of(words: &[u64]) -> Vec<u8> {
    words.iter().map(|word| word.to_le_bytes()).collect::<Vec<_>>().into_flattened()
}

pub fn words(body: &[u8]) -> Vec<u64> {
    body.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

/// A batch's stacks, and all that they refer to.
#[derive(Default)]
pub struct Packed {
    /// One for each entry of `Batch.stacks`.
    pub stacks: Vec<Id>,
    /// Where each name stood in `Batch.strings`, in the order in which [`Unpacker`] meets them.
    pub name_places: Vec<u32>,
    pub bodies: Bodies,
}

/// The batch's indexes must be valid.
pub fn pack(batch: &Batch) -> Packed {
    let mut packer = Packer {
        batch,
        packed: Packed::default(),
        names: vec![None; batch.strings.len()],
        modules: vec![None; batch.modules.len()],
        frames: vec![None; batch.frames.len()],
        placed: FxHashSet::default(),
    };
    packer.packed.stacks = batch.stacks.iter().map(|stack| packer.stack(stack)).collect();
    packer.packed
}

struct Packer<'a> {
    batch: &'a Batch,
    packed: Packed,
    names: Vec<Option<Id>>,
    modules: Vec<Option<Id>>,
    frames: Vec<Option<Id>>,
    placed: FxHashSet<Id>,
}

impl Packer<'_> {
    fn stack(&mut self, stack: &Stack) -> Id {
        let Stack { frames, end, runtime_gap, wait_reason, waker_frames } = stack;
        let mut words = vec![self.name(*end)];
        if *runtime_gap != 0 {
            words.extend([GAP_FOLLOWS, self.name(*runtime_gap)]);
        }
        words.extend(frames.iter().map(|&frame| self.frame(frame)));
        if *wait_reason != 0 || !waker_frames.is_empty() {
            words.extend([WAIT_FOLLOWS, self.name(*wait_reason)]);
            words.extend(waker_frames.iter().map(|&frame| self.frame(frame)));
        }
        self.add_words(&words)
    }

    fn frame(&mut self, index: u32) -> Id {
        if let Some(id) = self.frames[index as usize] {
            return id;
        }
        let Frame { module, offset, kind, lines, unnamed_reason } =
            &self.batch.frames[index as usize];
        let mut words =
            vec![self.module(*module), *offset, *kind as u64, self.name(*unnamed_reason)];
        for &Line { function, file, line, column } in lines {
            let place = u64::from(column) << 32 | u64::from(line);
            words.extend([self.name(function), self.name(file), place]);
        }
        let id = self.add_words(&words);
        *self.frames[index as usize].insert(id)
    }

    fn module(&mut self, index: u32) -> Id {
        if let Some(id) = self.modules[index as usize] {
            return id;
        }
        let Module { path, build_id, content_hash, segments, base_address, runtime } =
            &self.batch.modules[index as usize];
        let mut words =
            vec![self.name(*path), self.name(*build_id), self.name(*content_hash), *base_address];
        words.extend(segments.iter().flat_map(|it| [it.offset, it.address, it.size]));
        words.extend((*runtime != 0).then(|| self.name(*runtime)));
        let id = self.add_words(&words);
        *self.modules[index as usize].insert(id)
    }

    fn name(&mut self, index: u32) -> Id {
        if let Some(id) = self.names[index as usize] {
            return id;
        }
        let id = self.add(self.batch.strings[index as usize].clone().into_bytes());
        if self.placed.insert(id) {
            self.packed.name_places.push(index);
        }
        *self.names[index as usize].insert(id)
    }

    fn add_words(&mut self, words: &[u64]) -> Id {
        self.add(body_of(words))
    }

    fn add(&mut self, body: Vec<u8>) -> Id {
        let id = id_of(&body);
        self.packed.bodies.insert(id, body);
        id
    }
}

/// Symbols that were read back from a store.
#[derive(Default)]
pub struct Symbols(Bodies);

/// Gives the bodies of these symbols, which are sorted.
pub type Fetch<'a> = dyn FnMut(&[Id]) -> Result<Bodies> + 'a;

impl Symbols {
    /// Fetches those that are not here yet and all that they refer to, one kind at a time.
    pub fn load(
        &mut self,
        kind: Kind,
        ids: impl IntoIterator<Item = Id>,
        fetch: &mut Fetch,
    ) -> Result<()> {
        let mut wanted: [FxHashSet<Id>; 4] = Default::default();
        wanted[kind as usize].extend(ids);
        for kind in [Kind::Stack, Kind::Frame, Kind::Module, Kind::Text] {
            let ids = std::mem::take(&mut wanted[kind as usize]).into_iter();
            let mut ids = Vec::from_iter(ids.filter(|id| !self.0.contains_key(id)));
            if ids.is_empty() {
                continue;
            }
            ids.sort_unstable();
            self.0.extend(fetch(&ids)?);
            for id in ids {
                for (kind, id) in kind.references(self.body(id)?) {
                    wanted[kind as usize].insert(id);
                }
            }
        }
        Ok(())
    }

    /// For a symbol that refers to nothing. It says whether that was new.
    pub fn insert(&mut self, id: Id, body: &[u8]) -> bool {
        !self.0.contains_key(&id) && self.0.insert(id, body.into()).is_none()
    }

    pub fn body(&self, id: Id) -> Result<&[u8]> {
        body_in(&self.0, id)
    }
}

pub fn body_in(bodies: &Bodies, id: Id) -> Result<&[u8]> {
    Ok(bodies.get(&id).with_context(|| format!("the store lacks symbol {id:016x}"))?)
}

/// Fills a batch's tables again. It must meet names in the order in which [`pack`] does.
pub struct Unpacker<'a> {
    symbols: &'a Symbols,
    pub batch: Batch,
    name_places: std::vec::IntoIter<u32>,
    names: FxHashMap<Id, u32>,
    modules: FxHashMap<Id, u32>,
    frames: FxHashMap<Id, u32>,
}

impl<'a> Unpacker<'a> {
    /// Names go to `name_places`, and to the end of `batch.strings` once those run out.
    pub fn new(symbols: &'a Symbols, batch: Batch, name_places: Vec<u32>) -> Self {
        let (names, modules, frames) = Default::default();
        Self { symbols, batch, name_places: name_places.into_iter(), names, modules, frames }
    }

    /// Appends a stack to the batch's table.
    pub fn push_stack(&mut self, id: Id) -> Result<u32> {
        let [end, frames @ ..] = &words(self.symbols.body(id)?)[..] else { bail!(damaged(id)) };
        let end = self.name(*end)?;
        let (runtime_gap, frames) = match frames {
            [GAP_FOLLOWS, gap, frames @ ..] => (self.name(*gap)?, frames),
            _ => (0, frames),
        };
        let (frames, wait) = frames
            .split_at(frames.iter().position(|&word| word == WAIT_FOLLOWS).unwrap_or(frames.len()));
        let mut stack =
            Stack { frames: self.frames_of(frames)?, end, runtime_gap, ..Stack::default() };
        if let [_, reason, waker @ ..] = wait {
            (stack.wait_reason, stack.waker_frames) = (self.name(*reason)?, self.frames_of(waker)?);
        }
        Ok(push(&mut self.batch.stacks, stack))
    }

    fn frames_of(&mut self, ids: &[Id]) -> Result<Vec<u32>> {
        ids.iter().map(|&frame| self.frame(frame)).collect()
    }

    /// The index of a string that is no symbol.
    pub fn string(&mut self, text: &str) -> u32 {
        if text.is_empty() {
            return 0;
        }
        let strings = &mut self.batch.strings;
        *self.names.entry(id_of(text.as_bytes())).or_insert_with(|| push(strings, text.into()))
    }

    fn frame(&mut self, id: Id) -> Result<u32> {
        if let Some(&index) = self.frames.get(&id) {
            return Ok(index);
        }
        let [module, offset, kind, reason, ref lines @ ..] = words(self.symbols.body(id)?)[..]
        else {
            bail!(damaged(id))
        };
        let (module, unnamed_reason) = (self.module(module)?, self.name(reason)?);
        let lines = lines.as_chunks().0.iter().map(|&[function, file, place]| {
            let (line, column) = (place as u32, (place >> 32) as u32);
            Ok(Line { function: self.name(function)?, file: self.name(file)?, line, column })
        });
        let lines = lines.collect::<Result<_>>()?;
        let frame = Frame { module, offset, kind: kind as i32, lines, unnamed_reason };
        Ok(*self.frames.entry(id).or_insert(push(&mut self.batch.frames, frame)))
    }

    fn module(&mut self, id: Id) -> Result<u32> {
        if let Some(&index) = self.modules.get(&id) {
            return Ok(index);
        }
        let [path, build_id, hash, base_address, ref segments @ ..] =
            words(self.symbols.body(id)?)[..]
        else {
            bail!(damaged(id))
        };
        let segment = |&[offset, address, size]: &[u64; 3]| Segment { offset, address, size };
        let (segments, runtime) = segments.as_chunks();
        let module = Module {
            path: self.name(path)?,
            build_id: self.name(build_id)?,
            content_hash: self.name(hash)?,
            segments: segments.iter().map(segment).collect(),
            base_address,
            runtime: runtime.first().map_or(Ok(0), |&name| self.name(name))?,
        };
        Ok(*self.modules.entry(id).or_insert(push(&mut self.batch.modules, module)))
    }

    fn name(&mut self, id: Id) -> Result<u32> {
        if let Some(&index) = self.names.get(&id) {
            return Ok(index);
        }
        let name = str::from_utf8(self.symbols.body(id)?).with_context(|| damaged(id))?;
        let strings = &mut self.batch.strings;
        let index = match self.name_places.next() {
            Some(place) => place,
            None if name.is_empty() => 0,
            None => push(strings, String::new()),
        };
        name.clone_into(strings.get_mut(index as usize).with_context(|| damaged(id))?);
        Ok(*self.names.entry(id).or_insert(index))
    }
}

pub fn push<T>(table: &mut Vec<T>, entry: T) -> u32 {
    table.push(entry);
    table.len() as u32 - 1
}

fn damaged(id: Id) -> String {
    format!("the store's symbol {id:016x} is damaged")
}
