//! From a walk's addresses to a stack of frames, with the files that are open already.

use std::sync::{Arc, OnceLock};

use profiler_common::runtime::Gap;
use profiler_common::stack_end::StackEnd;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::shared::SharedStacks;
use super::walked::Walked;
use super::weave::{Weaver, with_twin};
use crate::host::files::FILE_TIMEOUT;
use crate::kernel::{RawSample, UserStack};
use crate::model::Stack;
use crate::names::{JitProcess, Namer};
use crate::processes::{AddressSpace, Content, Range};
use crate::runtimes::jit::{Found, Named};

/// For each process and window.
const MAX_KNOWN_STACKS: usize = 4096;

/// One process's.
#[derive(Default)]
pub struct Frames {
    /// By the [`key_of`] samples whose walks the kernel finished.
    known: FxHashMap<[u64; 2], Arc<Stack>>,
    /// A worker makes it, once the process has run generated code.
    pub jit: Arc<OnceLock<Arc<JitProcess>>>,
    /// How many stacks have lacked a file because its server did not answer.
    pub timeouts: u64,
}

/// What a sample's runtime adds to its native frames.
pub enum InRuntime<'a> {
    Nothing,
    Interpreter(Weaver<'a>),
    /// `expects_map` says that the process may yet write a perf map.
    Jit {
        named: Named,
        expects_map: bool,
    },
}

impl Frames {
    pub fn forget_stacks(&mut self) {
        self.known = FxHashMap::default();
    }

    /// `None` if a worker has to open something first.
    pub fn stack(
        &mut self,
        raw: &RawSample,
        time_ns: u64,
        walked: &Walked<'_>,
        space: &AddressSpace,
        (namer, shared): (&mut Namer, &mut SharedStacks),
        in_runtime: InRuntime<'_>,
    ) -> Option<Arc<Stack>> {
        let (mut weaver, named, expects_map) = match in_runtime {
            InRuntime::Nothing => (None, None, false),
            InRuntime::Interpreter(weaver) => (Some(weaver), None, false),
            InRuntime::Jit { named, expects_map } => (None, Some(named), expects_map),
        };
        let Named { frames: found, gap } =
            named.unwrap_or(Named { frames: Vec::new(), gap: Gap::None });
        let has_map =
            expects_map || (!found.is_empty() && self.jit.get().is_some_and(|it| it.has_names()));
        let mut lasts = matches!(raw.user_stack, UserStack::Walked(end) if end == walked.end)
            && time_ns >= space.replaced_ns
            && found.iter().all(Option::is_none);
        let key = if lasts { key_of(raw) } else { [0; 2] };
        if lasts && let Some(stack) = self.known.get(&key).filter(|it| it.end == walked.end) {
            return Some(stack.clone());
        }

        let (mut frames, mut end) =
            (Vec::with_capacity(raw.kernel_frames + walked.addresses.len()), walked.end);
        // Below the interrupted address are return addresses, which may lie just past their function.
        for (depth, address) in raw.kernel().iter().enumerate() {
            frames.push(namer.kernel_frame(address.wrapping_sub((depth > 0).into())));
        }
        let (mut has_timed_out, mut last_range) = (false, None::<&Range>);
        for (depth, &address) in walked.addresses.iter().enumerate() {
            // A caller is usually in its callee's mapping.
            let same = last_range.filter(|range| (range.start..range.end).contains(&address));
            last_range = same.or_else(|| space.find_at(address, time_ns));
            let Some(range) = last_range else {
                if depth == 0 {
                    frames.push(namer.unknown_frame(address));
                    weaver.iter_mut().for_each(|weaver| weaver.note(None, false, 0));
                }
                end = StackEnd::UnknownCode;
                break;
            };
            let in_file = match &range.backing {
                Some(backing) => {
                    Some((backing, backing.offset_of(address), backing.outcome(time_ns)?))
                }
                None => None,
            };
            let is_generated = matches!(in_file, None | Some((_, _, Ok(Content::Generated))));
            let found = found.get(depth).and_then(Option::as_ref);
            if let Some(weaver) = &mut weaver {
                let place = match in_file {
                    Some((_, offset, Ok(Content::File(file)))) => Some((&**file, offset)),
                    _ => None,
                };
                weaver.note(place, is_generated, walked.stack_pointer(raw, depth));
            }
            if let Some(Found { frame, owns_code, caller }) = found
                && is_generated
                && !(has_map && *owns_code)
            {
                frames.extend([frame].into_iter().chain(caller).cloned());
                continue;
            }
            let native = match in_file {
                Some((_, offset, Ok(Content::File(file)))) => namer.file_frame(file, offset),
                Some((backing, offset, Err(reason))) => {
                    has_timed_out |= reason == FILE_TIMEOUT;
                    namer.unavailable_frame(backing.path(), offset, reason)
                }
                // What an address in generated code stands for can change with no event.
                Some((_, _, Ok(Content::Generated))) | None => {
                    lasts = false;
                    let jit = self.jit.get()?;
                    let has_dumps = space
                        .jitdumps
                        .first()
                        .is_none_or(|newest| jit.has_dump(newest.mapping.inode));
                    let file =
                        in_file.filter(|(it, ..)| it.copy_of.is_none() && !it.mapping.is_scratch());
                    let file = file.map(|(backing, offset, _)| (backing.path(), offset));
                    has_dumps.then(|| namer.jit_frame(jit, address, time_ns, file))?
                }
            };
            match found.map(|found| &found.frame) {
                Some(frame) if !is_generated => frames.extend([native, frame.clone()]),
                Some(frame) if frame.naming.get().is_some_and(|it| it.lines.is_ok()) => {
                    frames.push(with_twin(frame, &native))
                }
                _ => frames.push(native),
            }
            frames.extend(found.and_then(|found| found.caller.clone()));
        }
        self.timeouts += u64::from(has_timed_out);
        let mut stack = Stack { frames: frames.into(), end, runtime_gap: gap };
        if let Some(weaver) = weaver {
            stack = weaver.weave(stack, raw.kernel_frames);
        }
        let stack = shared.share(stack);
        if lasts && stack.runtime_gap == Gap::None && self.known.len() < MAX_KNOWN_STACKS {
            self.known.insert(key, stack.clone());
        }
        Some(stack)
    }
}

/// A hash of all that its stack depends on. A process that makes two collide spoils only its own stacks.
fn key_of(raw: &RawSample) -> [u64; 2] {
    let hash = |words: &[u64], seed| xxh3_128_with_seed(bytemuck::cast_slice(words), seed);
    let native = hash(&raw.frames, raw.kernel_frames as u64);
    let creator = raw.creator.map_or(0, |address| hash(&[address], 1 << 32));
    let in_runtime = raw.runtime.as_ref().map_or(0, |it| {
        let seed = hash(&[it.head.gap.into(), it.head.thread_state], 0) as u64;
        hash(bytemuck::cast_slice(&it.frames), seed)
    });
    bytemuck::cast(native ^ creator ^ in_runtime)
}
