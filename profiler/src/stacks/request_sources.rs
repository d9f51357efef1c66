//! Looks through a sampled process's files for where it keeps the ids and labels of requests.
//!
//! No sample need ever be in the library that has them, so all files are looked at, each once a minute at most.

use std::hash::BuildHasher as _;
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result, anyhow};
use profiler_common::request::Source;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::context::Context;
use crate::host::Host;
use crate::host::files::elf::Elf;
use crate::host::files::{FILE_TIMEOUT, FileRequest};
use crate::kernel::{GoroutineProbes, Probes};
use crate::model::{CodeMapping, ImageId, Request};
use crate::runtimes::goroutines::places_of_waits;
use crate::runtimes::requests::{Finding, examine};
use crate::workers::{Errands, Wake, Workers, aside};

/// How soon a process may be looked at again. The pause doubles each time, up to the second.
const PAUSES_NS: (u64, u64) = (5_000_000, 2_000_000_000);
const MOST_FILES: usize = 1024;
/// An inode's number can be used again.
const KNOWN_FOR_NS: u64 = 60_000_000_000;

pub struct RequestSources {
    /// By the [`key_of`] each file.
    known: FxHashMap<u64, Option<Finding>>,
    known_since_ns: u64,
    errands: Errands<(ImageId, Answer)>,
    /// Only where tasks are followed.
    pub goroutines: Option<Arc<Mutex<GoroutineProbes>>>,
}

/// One process's.
#[derive(Default)]
pub struct Search {
    /// It has a source, or none of its present files has.
    is_settled: bool,
    is_found: bool,
    pause_ns: u64,
    paused_until_ns: u64,
    probes: Option<Probes>,
}

#[derive(Default)]
pub struct Answer {
    examined: Vec<(u64, Option<Finding>)>,
    source: Option<Source>,
    /// A file has a source that could not be placed yet.
    is_pending: bool,
    probes: Option<Probes>,
}

impl Search {
    pub fn mapped_file(&mut self) {
        self.is_settled = self.is_found;
    }

    /// Gives the source, if one was found.
    pub fn take(&mut self, Answer { source, is_pending, probes, .. }: Answer) -> Option<Source> {
        self.probes = self.probes.take().or(probes);
        self.is_found |= source.is_some();
        self.is_settled = self.is_found || (self.is_settled && !is_pending);
        source
    }

    fn takes_turn(&mut self, now_ns: u64) -> bool {
        let is_due = now_ns >= self.paused_until_ns;
        if is_due {
            self.pause_ns = (self.pause_ns * 2).clamp(PAUSES_NS.0, PAUSES_NS.1);
            self.paused_until_ns = now_ns + self.pause_ns;
        }
        is_due
    }
}

fn key_of(CodeMapping { start, end, device, inode, path, .. }: &CodeMapping) -> u64 {
    FxBuildHasher.hash_one((end - start, device, inode, path))
}

impl RequestSources {
    pub fn new(workers: &Workers) -> Self {
        Self {
            known: FxHashMap::default(),
            known_since_ns: 0,
            errands: Errands::new(workers),
            goroutines: None,
        }
    }

    /// Call it for each of the process's samples. Where tasks are followed, call it sooner too.
    pub fn sampled(
        &mut self,
        cx: &Context,
        id: ImageId,
        search: &mut Search,
        request: Option<&Request>,
    ) -> Option<()> {
        let unread = request.map_or(0, |request| request.unread_label);
        if (search.is_settled && unread == 0) || !search.takes_turn(cx.now_ns) {
            return None;
        }
        let image = cx.processes.get(id).filter(|image| image.is_alive())?;
        let (host, pids) = (cx.host.clone(), image.lineage.clone());
        if unread != 0 {
            // The kernel programs cannot bring a page in, but this does.
            cx.workers
                .run(aside(image.pid), Wake::No, move || drop(host.memory(pids[0], unread, 1)));
            return Some(());
        }
        let space = image.space.as_ref()?;
        search.is_settled = true;
        let files = space
            .backings()
            .filter(|it| it.mapping.inode != 0 && it.copy_of.is_none())
            .take(MOST_FILES);
        let files = files.filter_map(|it| match self.known.get(&key_of(&it.mapping)) {
            Some(None) => None,
            known => Some((it.mapping.clone(), it.mapped_ns, known.copied().flatten())),
        });
        let files = Some(Vec::from_iter(files)).filter(|files| !files.is_empty())?;
        let has_musl =
            space.backings().any(|it| memchr::memmem::find(it.path(), b"/ld-musl-").is_some());
        let goroutines = self.goroutines.clone();
        self.errands.send(aside(image.pid), Wake::AtOnce, move || {
            (id, look(&host, &pids, files, has_musl, goroutines.as_deref()))
        });
        Some(())
    }

    pub fn next_answer(&mut self) -> Option<(ImageId, Answer)> {
        let (id, mut answer) = self.errands.next_answer()?;
        self.known.extend(answer.examined.drain(..));
        Some((id, answer))
    }

    pub fn sweep(&mut self, now_ns: u64) {
        if now_ns >= self.known_since_ns + KNOWN_FOR_NS {
            (self.known, self.known_since_ns) = (FxHashMap::default(), now_ns);
        }
    }
}

/// For a worker. Each file comes with when it was mapped, and with its finding if that is known.
fn look(
    host: &Arc<dyn Host>,
    pids: &[u32],
    files: Vec<(CodeMapping, u64, Option<Finding>)>,
    has_musl: bool,
    goroutines: Option<&Mutex<GoroutineProbes>>,
) -> Answer {
    let mut answer = Answer::default();
    let read =
        |address| Some(bytemuck::pod_read_unaligned(host.memory(pids[0], address, 16)?.get(..16)?));
    for (mapping, time_ns, mut finding) in files {
        if finding.is_none() {
            match host.file(FileRequest { pids, mapping: &mapping, time_ns }) {
                Ok(file) => {
                    finding = file
                        .pinned
                        .read(|open| Ok(examine(&Elf::parse(open)?, goroutines.is_some())))
                        .ok()
                        .flatten()
                }
                Err(FILE_TIMEOUT) => break,
                Err(_) => continue,
            }
            answer.examined.push((key_of(&mapping), finding));
        }
        if let Some(finding) = finding {
            answer.source =
                finding.source(mapping.start.wrapping_sub(mapping.offset), has_musl, read);
            answer.is_pending = answer.source.is_none();
            if let Some(goroutines) =
                goroutines.filter(|_| answer.source.is_some_and(|it| it.creator != 0))
            {
                let warn = |error: &_| {
                    log::warn!(
                        "the waits of process {}'s goroutines are not seen: {error:#}",
                        pids[0]
                    )
                };
                let request = FileRequest { pids, mapping: &mapping, time_ns };
                answer.probes =
                    probe_waits(&**host, request, goroutines).inspect_err(warn).ok().flatten();
            }
            if !answer.is_pending {
                break;
            }
        }
    }
    answer
}

/// `None` for a process that has ended.
fn probe_waits(
    host: &dyn Host,
    request: FileRequest,
    goroutines: &Mutex<GoroutineProbes>,
) -> Result<Option<Probes>> {
    let pid = request.pids[0];
    let file = host.file(request).map_err(|reason| anyhow!(reason))?;
    anyhow::ensure!(file.on_server.is_none(), "its program is not on a local disk");
    let places = file.pinned.read(|open| Ok(places_of_waits(&Elf::parse(open)?)))?;
    let places = places.context("this version of Go is not known")?;
    let probes =
        goroutines.lock().unwrap().attach(pid.try_into()?, &file.pinned.open_as_it_is()?, &places);
    let has_ended = || host.code_mappings(pid).unwrap_or_default().is_empty();
    if probes.is_err() && has_ended() { Ok(None) } else { probes.map(Some) }
}
