//! Decides when a process's allocator is probed, and when Go's profile is read.
//!
//! Probes that pass their budget come off, until the process has earned half of its burst again.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use profiler_common::memory::HEAP_BURST_NS;
use profiler_proto::loss::Unit;
use rustc_hash::{FxHashMap, FxHashSet};

use super::go_profile::{GoProfile, Reading};
use super::search::{FileKey, Found, Searcher};
use crate::agenda::Agenda;
use crate::context::Context;
use crate::kernel::{AllocatorProbes, Probes};
use crate::model::{ImageId, Origin, monotonic_ns};
use crate::processes::Image;
use crate::workers::{Errands, Wake, Workers, aside};

const BACKED_OFF: &str = "heap_backed_off";
const PROCESS_LIMIT: &str = "heap_process_limit";
const NO_ALLOCATOR: &str = "heap_no_allocator";
const GO_PROFILE_OFF: &str = "heap_go_profile_off";
const GO_UNREADABLE: &str = "heap_go_unreadable";
const GO_FULL: &str = "heap_go_stack_limit";
const MOST_PROCESSES: usize = 64;
const MOST_FILES: usize = 1024;
/// The kernel takes longer to set and remove probes than a younger process may live.
const LEAST_AGE_NS: u64 = 100_000_000;
/// Between readings of Go's profile: a twentieth of the process's age, within these.
const GO_PAUSES_NS: (u64, u64) = (20_000_000, 1_000_000_000);
/// And at least this many times as long as a reading takes.
const GO_REST: u64 = 50;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Chore {
    Search,
    Resume,
    ReadGo,
}

enum Answer {
    Found(Found),
    Go { profile: GoProfile, reading: Option<Reading>, took_ns: u64 },
}

/// By process, since probes stay through an exec.
#[derive(Default)]
struct Probed {
    probes: Vec<(FileKey, Probes)>,
    /// As mappings name them.
    seen: FxHashSet<FileKey>,
    /// The image whose profile is being read.
    go_image: Option<ImageId>,
    go: Option<GoProfile>,
    has_heap: bool,
    is_searching: bool,
    is_stale: bool,
    is_backed_off: bool,
    /// Frees may have been missed until then.
    whole_since_ns: u64,
    told: Vec<&'static str>,
}

pub struct Heaps {
    /// For the next stage.
    pub readings: Vec<(ImageId, Reading)>,
    searcher: Arc<Searcher>,
    budget: f64,
    by_pid: FxHashMap<u32, Probed>,
    due: FxHashSet<ImageId>,
    agenda: Agenda<Chore>,
    errands: Errands<(ImageId, Answer)>,
}

impl Probed {
    /// Counts it once for each process.
    fn tell(&mut self, cx: &mut Context, reason: &'static str) {
        if !self.told.contains(&reason) {
            self.told.push(reason);
            cx.books.lose(reason, Unit::Events, 1);
        }
    }

    fn has_nothing(&self) -> bool {
        !self.has_heap && !self.is_backed_off
    }

    fn keys(&self) -> Vec<FileKey> {
        self.probes.iter().map(|(key, _)| *key).collect()
    }
}

impl Heaps {
    pub fn new(workers: &Workers, probes: AllocatorProbes, budget: f64) -> Self {
        let (readings, by_pid, due, agenda) = Default::default();
        let (searcher, errands) = (Arc::new(Searcher::new(probes)), Errands::new(workers));
        Self { readings, searcher, budget, by_pid, due, agenda, errands }
    }

    /// For our own child, before its exec. Its first allocation is then seen.
    pub fn foresee(&mut self, pid: u32, paths: &[PathBuf]) {
        let probed = self.by_pid.entry(pid).or_default();
        for file in paths.iter().filter(|it| it.is_file()).flat_map(File::open) {
            probed.probes.extend(self.searcher.foresee(pid, &file, &probed.keys()));
        }
    }

    pub fn revisit(&mut self, image: &Image, now_ns: u64) {
        if self.due.insert(image.id) {
            let wait_ns = if self.by_pid.contains_key(&image.pid) { 0 } else { LEAST_AGE_NS };
            self.agenda.add(now_ns.max(image.start_ns + wait_ns), image.id, Chore::Search);
        }
    }

    pub fn end(&mut self, cx: &Context, image: &Image) {
        match (cx.processes.living(image.pid), self.by_pid.get_mut(&image.pid)) {
            (Some(next), Some(probed))
                if next.origin == (Origin::Execed { previous: image.id }) =>
            {
                (probed.seen, probed.go, probed.go_image, probed.has_heap) = Default::default();
                (probed.is_backed_off, probed.is_searching) = (false, false);
            }
            _ => drop(self.by_pid.remove(&image.pid)),
        }
    }

    /// Whether a block of that time can be followed to its end.
    pub fn follows(&self, pid: u32, time_ns: u64) -> bool {
        self.by_pid.get(&pid).is_some_and(|it| !it.is_backed_off && it.whole_since_ns <= time_ns)
    }

    pub fn back_off(&mut self, cx: &mut Context, id: ImageId) -> Option<()> {
        let image = cx.processes.get(id)?;
        let probed = self.by_pid.get_mut(&image.pid).filter(|it| !it.is_backed_off)?;
        if probed.whole_since_ns == 0 {
            log::warn!(
                "process {} allocates too often for the heap budget of {:.0}%, so its probes come off for a while",
                image.pid,
                self.budget * 100.0
            );
        }
        (probed.probes, probed.seen) = Default::default();
        (probed.is_backed_off, probed.whole_since_ns) = (true, u64::MAX);
        cx.books.limited.note(image.pid, &image.facts.comm, BACKED_OFF, 1);
        cx.books.lose(BACKED_OFF, Unit::Events, 1);
        self.agenda.add(cx.now_ns + LEAST_AGE_NS, id, Chore::Resume);
        Some(())
    }

    pub fn next_due_ns(&self) -> Option<u64> {
        self.agenda.first_ns()
    }

    pub fn run_agenda(&mut self, cx: &mut Context, is_wanted: impl Fn(ImageId) -> bool) {
        while let Some((id, answer)) = self.errands.next_answer() {
            self.take(cx, id, answer);
        }
        while let Some((_, id, chore)) = self.agenda.next_due(cx.now_ns) {
            self.due.remove(&id);
            let Some(image) = cx.processes.get(id).filter(|it| it.is_alive()) else { continue };
            match chore {
                _ if image.is_launcher || image.is_kernel_thread => None,
                _ if !is_wanted(id) => self.by_pid.remove(&image.pid).map(drop),
                Chore::Search => self.search(cx, id),
                Chore::Resume => self.resume(cx, id),
                Chore::ReadGo => self.read_go(cx, id),
            };
        }
    }

    fn resume(&mut self, cx: &mut Context, id: ImageId) -> Option<()> {
        let pid = cx.processes.get(id)?.pid;
        let half_ns = (HEAP_BURST_NS as f64 / self.budget / 2.0) as u64;
        let due_ns = cx.kernel.entry(pid)?.heap_paid_until_ns.saturating_sub(half_ns);
        if due_ns > cx.now_ns {
            self.agenda.add(due_ns, id, Chore::Resume);
            return None;
        }
        self.by_pid.get_mut(&pid)?.is_backed_off = false;
        self.search(cx, id)
    }

    fn search(&mut self, cx: &mut Context, id: ImageId) -> Option<()> {
        let image = cx.processes.get(id)?;
        let Some(space) = image.space.as_ref().filter(|it| it.range_count() > 0) else {
            // Its mappings are being read.
            self.agenda.add(cx.now_ns + LEAST_AGE_NS, id, Chore::Search);
            return None;
        };
        if self.by_pid.len() >= MOST_PROCESSES && !self.by_pid.contains_key(&image.pid) {
            cx.books.lose(PROCESS_LIMIT, Unit::Events, 1);
            return None;
        }
        let probed = self.by_pid.entry(image.pid).or_default();
        probed.is_stale = probed.is_searching;
        if probed.is_searching || probed.is_backed_off {
            return None;
        }
        let files = space.backings().filter(|it| it.mapping.inode != 0 && it.copy_of.is_none());
        let files = files.filter(|it| {
            probed.seen.len() < MOST_FILES
                && probed.seen.insert((it.mapping.device, it.mapping.inode))
        });
        let files = Vec::from_iter(files.map(|it| (it.mapping.clone(), it.mapped_ns)));
        probed.is_searching = !files.is_empty() || probed.has_nothing();
        let (host, searcher) = (cx.host.clone(), self.searcher.clone());
        let (pids, keys) = (image.lineage.clone(), probed.keys());
        let is_young = cx.now_ns < image.start_ns + LEAST_AGE_NS;
        let search =
            move || (id, Answer::Found(searcher.search(&*host, &pids, files, &keys, is_young)));
        probed.is_searching.then(|| self.errands.send(aside(image.pid), Wake::AtOnce, search))
    }

    fn read_go(&mut self, cx: &Context, id: ImageId) -> Option<()> {
        let (host, pid) = (cx.host.clone(), cx.processes.get(id)?.pid);
        let mut profile = self.by_pid.get_mut(&pid)?.go.take()?;
        self.errands.send(aside(pid), Wake::AtOnce, move || {
            let since_ns = monotonic_ns();
            let reading = profile.read(&*host, pid);
            (id, Answer::Go { profile, reading, took_ns: monotonic_ns() - since_ns })
        });
        Some(())
    }

    fn take(&mut self, cx: &mut Context, id: ImageId, answer: Answer) -> Option<()> {
        let image = cx.processes.get(id).filter(|it| it.is_alive())?;
        let (probed, age_ns) =
            (self.by_pid.get_mut(&image.pid)?, cx.now_ns.saturating_sub(image.start_ns));
        match answer {
            Answer::Found(Found { probes, go, has_heap, is_early }) => {
                (probed.is_searching, probed.has_heap) = (false, probed.has_heap || has_heap);
                if probed.is_backed_off {
                    probed.seen.clear();
                } else {
                    probed.probes.extend(probes);
                    if probed.whole_since_ns == u64::MAX {
                        probed.whole_since_ns = monotonic_ns();
                    }
                }
                if go.is_some() && probed.go_image.replace(id) != Some(id) {
                    probed.go = go;
                    self.agenda.add(cx.now_ns, id, Chore::ReadGo);
                }
                if is_early {
                    probed.seen.clear();
                    self.agenda.add(image.start_ns + LEAST_AGE_NS, id, Chore::Search);
                } else if probed.is_stale {
                    self.agenda.add(cx.now_ns, id, Chore::Search);
                } else if probed.has_nothing() && age_ns < LEAST_AGE_NS {
                    self.agenda.add(cx.now_ns + LEAST_AGE_NS, id, Chore::Search);
                } else if probed.has_nothing() {
                    probed.tell(cx, NO_ALLOCATOR);
                }
            }
            Answer::Go { profile, reading, took_ns } => {
                probed.go = Some(profile);
                let pause_ns = (age_ns / 20).clamp(GO_PAUSES_NS.0, GO_PAUSES_NS.1);
                // The first readings also go through the file, which the later ones need not do.
                let is_new = reading.as_ref().is_some_and(|it| !it.stacks.is_empty());
                let rest_ns = took_ns * if is_new { 2 } else { GO_REST };
                self.agenda.add(cx.now_ns + pause_ns.max(rest_ns), id, Chore::ReadGo);
                let reading = reading?;
                let is_unreadable =
                    reading.counts.len() > 4 && reading.counts.iter().all(Option::is_none);
                for (is_so, reason) in [
                    (reading.is_off, GO_PROFILE_OFF),
                    (is_unreadable, GO_UNREADABLE),
                    (reading.is_full, GO_FULL),
                ] {
                    is_so.then(|| probed.tell(cx, reason));
                }
                self.readings.push((id, reading));
            }
        }
        Some(())
    }
}
