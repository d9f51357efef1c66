//! What the stream does not tell: the processes whose start was not seen, and what events leave out.
//!
//! Workers survey such processes. They enter the table in the order in which they were asked for, so
//! that a parent is there before its child. Their events wait meanwhile.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use profiler_common::control::{Process, YOUNG_NS};
use profiler_proto::loss::Unit;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::books::{PROCESS_LIMIT, PROCESS_UNKNOWN};
use crate::context::Context;
use crate::host::Survey;
use crate::host::region::Region;
use crate::kernel::{Event, EventKind};
use crate::model::{Facts, ImageId, Origin};
use crate::processes::{AddressSpace, Change, Image};
use crate::workers::{Errands, Wake, Workers};

/// Of one process. A survey ends within seconds, so this bounds only a flood.
const MOST_WAITING_EVENTS: usize = 1024;
const MOST_FAILED: usize = 1024;

pub struct Discovery {
    errands: Errands<(u32, Option<Survey>)>,
    order: VecDeque<u32>,
    awaited: FxHashMap<u32, Awaited>,
    /// The images, by the kernel's name for them, that could not be surveyed.
    failed: FxHashSet<(u32, u64)>,
    /// The regions of the processes that have just entered the table.
    regions: Vec<(ImageId, Region)>,
}

#[derive(Default)]
struct Awaited {
    answer: Option<Option<Survey>>,
    events: Vec<Event>,
}

impl Discovery {
    pub fn new(workers: &Workers) -> Self {
        let (order, awaited, failed, regions) = Default::default();
        Self { errands: Errands::new(workers), order, awaited, failed, regions }
    }

    /// Follows what this process starts from now on, but not this process.
    pub fn follow_children(&mut self, cx: &mut Context, changes: &mut Vec<Change>) {
        let pid = std::process::id();
        let Some(entry) = cx.kernel.follow(pid, Process { image: cx.now_ns, ..Process::default() })
        else {
            return cx.books.lose(PROCESS_LIMIT, Unit::Events, 1);
        };
        let facts = cx.host.facts(pid).unwrap_or_default();
        let mut image = Image::new(cx.processes.next_id(), pid, entry.image, facts);
        (image.is_launcher, image.space) = (true, Some(AddressSpace::complete_at(cx.now_ns)));
        cx.processes.begin(image, cx.now_ns, changes);
    }

    /// Asks for the running processes that `is_root` picks and for their descendants, but not for
    /// those in `seen`, to which it adds. Says whether there were any.
    pub fn look_for(
        &mut self,
        cx: &Context,
        seen: &mut FxHashSet<u32>,
        is_root: impl Fn(u32) -> bool,
    ) -> bool {
        let unseen = cx.host.pids().into_iter().filter(|pid| !seen.contains(pid));
        let parents: FxHashMap<u32, u32> =
            unseen.filter_map(|pid| Some((pid, cx.host.task(pid, pid)?.parent))).collect();
        let ancestors = |pid: u32| {
            std::iter::successors(Some(pid), |pid| parents.get(pid).copied())
                .take(parents.len() + 1)
        };
        let is_wanted = |pid: &&u32| ancestors(**pid).any(|it| is_root(it) || seen.contains(&it));
        let mut parents_first: Vec<_> =
            parents.keys().filter(is_wanted).map(|pid| (ancestors(*pid).count(), *pid)).collect();
        parents_first.sort_unstable();
        for &(_, pid) in &parents_first {
            seen.insert(pid);
            self.ask(cx, pid);
        }
        !parents_first.is_empty()
    }

    /// The kernel skips a program that was preempted on the same CPU, so it has made no entry for a
    /// fork or an exec, or not marked an exit.
    pub fn recover(&mut self, cx: &mut Context, follow_all: bool, changes: &mut Vec<Change>) {
        let is_untold = |image: &&Image| {
            let is_over = image.exec.is_some() || cx.host.task(image.pid, image.pid).is_none();
            let is_unmarked =
                |entry: Process| entry.image == image.kernel_image && entry.exited == 0;
            is_over && cx.kernel.entry(image.pid).is_some_and(is_unmarked)
        };
        let untold = cx.processes.iter_living().filter(is_untold);
        let untold: Vec<_> = untold.map(|it| (it.id, it.pid, it.kernel_image)).collect();
        for &(id, pid, kernel_image) in &untold {
            cx.processes.end(id, cx.now_ns, changes);
            cx.kernel.forget(pid, kernel_image);
        }
        let mut followed = cx.kernel.followed().into_iter().collect();
        let was_followed = |pid| untold.iter().any(|(_, other, _)| *other == pid);
        self.look_for(cx, &mut followed, |pid| follow_all || was_followed(pid));
    }

    /// After events were lost, makes the process table agree with the kernel's.
    pub fn reconcile(&mut self, cx: &mut Context, changes: &mut Vec<Change>) {
        let is_over = |image: &&Image| cx.kernel.entry(image.pid).is_none_or(|it| it.exited != 0);
        let over: Vec<_> = cx.processes.iter_living().filter(is_over).map(|it| it.id).collect();
        over.into_iter().for_each(|id| cx.processes.end(id, cx.now_ns, changes));
        for pid in cx.kernel.followed() {
            if cx.kernel.entry(pid).is_some_and(|it| it.image <= cx.now_ns) && is_missed(cx, pid) {
                self.ask(cx, pid);
            }
        }
    }

    /// Gives the event back, unless its process is being surveyed.
    pub fn pass(&mut self, cx: &mut Context, event: Event) -> Option<Event> {
        let Some(awaited) = self.awaited.get_mut(&event.pid) else { return Some(event) };
        if awaited.events.len() < MOST_WAITING_EVENTS || matches!(event.kind, EventKind::Exited) {
            awaited.events.push(event);
        } else if matches!(event.kind, EventKind::Sample(_)) {
            cx.books.lose(PROCESS_UNKNOWN, Unit::Samples, 1);
        } else {
            cx.books.lose(crate::books::EVENTS_LOST, Unit::Events, 1);
        }
        None
    }

    pub fn awaits(&self, pid: u32) -> bool {
        self.awaited.contains_key(&pid)
    }

    /// An exec tells all that a survey would, so the events since the fork wait no longer.
    pub fn stop_waiting(&mut self, event: &Event) -> Vec<Event> {
        let is_fork = |first: &&Event| matches!(first.kind, EventKind::Forked { .. });
        let awaited =
            matches!(event.kind, EventKind::ExecBegan).then(|| self.awaited.get(&event.pid));
        let Some(fork) = awaited.flatten().and_then(|it| it.events.first()).filter(is_fork) else {
            return Vec::new();
        };
        self.note_failure(fork.pid, fork.image);
        self.order.retain(|pid| *pid != event.pid);
        self.awaited.remove(&event.pid).unwrap_or_default().events
    }

    fn note_failure(&mut self, pid: u32, kernel_image: u64) {
        if self.failed.len() == MOST_FAILED {
            self.failed.clear();
        }
        self.failed.insert((pid, kernel_image));
    }

    /// Takes an event that the process table could not place.
    pub fn look_up(&mut self, cx: &mut Context, event: Event, changes: &mut Vec<Change>) {
        let is_current =
            cx.kernel.entry(event.pid).is_some_and(|it| it.image == event.image && it.exited == 0);
        if is_current
            && is_missed(cx, event.pid)
            && !self.failed.contains(&(event.pid, event.image))
        {
            self.ask(cx, event.pid);
            self.pass(cx, event);
            return;
        }
        match event.kind {
            // Nothing more can be learnt of this image, but its exec needs one to follow on from.
            EventKind::Forked { .. } => {
                let mut image =
                    Image::new(cx.processes.next_id(), event.pid, event.image, Facts::default());
                image.space = Some(AddressSpace::default());
                cx.processes.begin(image, event.time_ns, changes);
            }
            EventKind::Sample(_) => cx.books.lose(PROCESS_UNKNOWN, Unit::Samples, 1),
            EventKind::Exited => cx.kernel.forget(event.pid, event.image),
            _ => {}
        }
    }

    fn ask(&mut self, cx: &Context, pid: u32) {
        if let Entry::Vacant(place) = self.awaited.entry(pid) {
            place.insert(Awaited::default());
            self.order.push_back(pid);
            let host = cx.host.clone();
            self.errands.send(pid, Wake::AtOnce, move || (pid, host.survey(pid)));
        }
    }

    /// Enters the next process whose survey has come, and gives the events that waited for it.
    pub fn enter_next(
        &mut self,
        cx: &mut Context,
        changes: &mut Vec<Change>,
    ) -> Option<Vec<Event>> {
        while let Some((pid, survey)) = self.errands.next_answer() {
            self.awaited.entry(pid).and_modify(|awaited| awaited.answer = Some(survey));
        }
        let pid = self.order.pop_front_if(|pid| self.awaited[pid].answer.is_some())?;
        let Awaited { answer, events } = self.awaited.remove(&pid)?;
        // If it has called exec since its events began, the survey is of a later image than theirs.
        let (entry, first) = (cx.kernel.entry(pid), events.iter().find(|event| event.image != 0));
        let is_later = entry.zip(first).is_some_and(|(entry, first)| entry.image != first.image);
        if let Some(survey) = answer.flatten().filter(|_| !is_later) {
            self.enter(cx, pid, survey, changes);
        }
        if let Some(entry) = entry.filter(|_| !is_later && is_missed(cx, pid)) {
            self.note_failure(pid, entry.image);
            // No event will come that would have it removed.
            if events.is_empty() && entry.exited != 0 && entry.image <= cx.now_ns {
                cx.kernel.forget(pid, entry.image);
            }
        }
        Some(events)
    }

    fn enter(&mut self, cx: &mut Context, pid: u32, survey: Survey, changes: &mut Vec<Change>) {
        let Survey { stat, mut facts, environment, region } = survey;
        let process = Process {
            image: stat.start_ns,
            provisional_until_ns: stat.start_ns + YOUNG_NS,
            region: region.as_ref().map_or(0, |(address, _)| *address),
            ..Process::default()
        };
        // From here on, the kernel tells of its exec and its exit.
        let Some(entry) = cx.kernel.follow(pid, process) else {
            return cx.books.lose(PROCESS_LIMIT, Unit::Events, 1);
        };
        if cx.processes.by_pid(pid).is_some_and(|known| known.kernel_image >= entry.image) {
            return;
        }
        let program = match stat.is_kernel_thread {
            true => cx.host.task(pid, pid).map(|_| String::new()),
            false => cx.host.executable(pid),
        };
        match program {
            Some(program) => facts.exe = program,
            // It has ended since the survey, and the stream has that.
            None if entry.exited != 0 && entry.image != stat.start_ns => {}
            None => return cx.kernel.forget(pid, entry.image),
        }
        let mut image = Image::new(cx.processes.next_id(), pid, entry.image, facts);
        (image.is_kernel_thread, image.environment) = (stat.is_kernel_thread, environment);
        cx.processes.living(stat.parent).into_iter().for_each(|it| image.descend_from(it));
        self.regions.extend(region.map(|(_, region)| (image.id, region)));
        cx.processes.begin(image, cx.now_ns, changes);
    }

    pub fn take_region(&mut self, id: ImageId) -> Option<Region> {
        self.regions.pop_if(|(of, _)| *of == id).map(|(_, region)| region)
    }

    /// Whether any process has yet to enter the table.
    pub fn is_looking(&self) -> bool {
        !self.order.is_empty()
    }

    /// At the end: the samples that still wait are lost.
    pub fn give_up(&mut self, cx: &mut Context) {
        self.order.clear();
        let events = self.awaited.drain().flat_map(|(_, awaited)| awaited.events);
        let samples = events.filter(|event| matches!(event.kind, EventKind::Sample(_)));
        cx.books.lose(PROCESS_UNKNOWN, Unit::Samples, samples.count() as u64);
    }
}

/// Whether the kernel follows an image of this process that the table lacks.
fn is_missed(cx: &Context, pid: u32) -> bool {
    let known = cx.processes.by_pid(pid).map(|image| image.kernel_image);
    cx.kernel.entry(pid).is_some_and(|entry| known < Some(entry.image))
}

/// Fills in what the events of a new or changed image leave out, by quick looks at the host.
pub fn complete(cx: &mut Context, id: ImageId) -> Option<()> {
    let (host, image) = (&cx.host, cx.processes.get_mut(id)?);
    if std::mem::take(&mut image.has_moved)
        && let Some(path) = host.cgroup(image.pid, image.cgroup_id).filter(|it| !it.is_empty())
    {
        image.facts.cgroup = path;
    }
    if !image.facts.exe.is_empty() || image.is_kernel_thread {
        return None;
    }
    // The beginning of its exec was missed.
    let program = host.executable(image.pid)?;
    cx.processes.get(id).filter(|image| cx.is_current(image))?;
    let image = cx.processes.get_mut(id)?;
    image.facts.exe = program;
    if image.origin == (Origin::Found { parent: None }) {
        let parent = cx.host.task(image.pid, image.pid)?.parent;
        let parent = cx.processes.living(parent)?.id;
        cx.processes.adopt(id, parent);
    }
    Some(())
}
