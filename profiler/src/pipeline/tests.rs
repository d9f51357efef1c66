//! The pipeline, fed with events and with no kernel or host behind it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use profiler_common::control::{Counters, MutedThread, Plan, Process};
use profiler_common::stack_end::StackEnd;
use profiler_common::unwind::table::{Page, Slot};
use profiler_proto::Batch;

use super::Pipeline;
use crate::config::Config;
use crate::context::Context;
use crate::host::fake::{FakeHost, FakeProcess};
use crate::kernel::{Description, Event, EventKind, MapWriter, RawSample, Unwind, UserStack};
use crate::labels::selection::Selector;
use crate::model::{Annotated, CodeMapping, Facts};
use crate::stacks::unwind::Tables;
use crate::window::Settings;
use crate::workers::Workers;

const PID: u32 = 100;
const PATIENCE: Duration = Duration::from_secs(120);
const MS: u64 = 1_000_000;

#[derive(Default)]
struct Told {
    images: BTreeMap<u32, u64>,
    plans: BTreeMap<u32, Plan>,
    muted: BTreeMap<u32, MutedThread>,
    has_types: bool,
}

impl MapWriter for Rc<RefCell<Told>> {
    fn follow(&mut self, pid: u32, _: Process) -> Option<Process> {
        self.entry(pid)
    }
    fn forget(&mut self, pid: u32, _: u64) {
        self.borrow_mut().images.remove(&pid);
        self.borrow_mut().plans.remove(&pid);
    }
    fn entry(&self, pid: u32) -> Option<Process> {
        Some(Process { image: *self.borrow().images.get(&pid)?, ..Process::default() })
    }
    fn followed(&self) -> Vec<u32> {
        self.borrow().images.keys().copied().collect()
    }
    fn set_plan(&mut self, pid: u32, plan: Option<&Plan>) -> bool {
        self.borrow_mut().plans.remove(&pid);
        self.borrow_mut().plans.extend(plan.map(|plan| (pid, *plan)));
        true
    }
    fn set_muted(&mut self, tid: u32, thread: Option<MutedThread>) {
        self.borrow_mut().muted.remove(&tid);
        self.borrow_mut().muted.extend(thread.map(|thread| (tid, thread)));
    }
    fn set_runtime(&mut self, _: u64, _: profiler_common::runtime::Table) {}
    fn runtime(&self, _: u64) -> Option<profiler_common::runtime::Table> {
        None
    }
    fn set_caught_up(&mut self, _: u64) {}
    fn set_has_types(&mut self, has_types: bool) {
        self.borrow_mut().has_types = has_types;
    }
    fn set_page(&mut self, _: u32, _: &Page) -> bool {
        true
    }
    fn set_slot(&mut self, _: u32, _: Slot) {}
}

struct Rig {
    pipeline: Pipeline,
    told: Rc<RefCell<Told>>,
    host: Arc<FakeHost>,
    /// Each event waits for the workers.
    is_patient: bool,
}

impl Rig {
    /// The process starts at 1 ms, with this title.
    fn new(config: &str, title: &str) -> Self {
        let selector = Selector::for_agent(&Config::parse(config, Path::new("test.toml")).unwrap());
        let (told, tables) =
            (Rc::<RefCell<Told>>::default(), Tables::new(Unwind::Auto, 16, Default::default()));
        let settings = Settings::new("host", 0, 10 * MS);
        let host = Arc::<FakeHost>::default();
        let cx = Context::new(Box::new(told.clone()), host.clone(), Workers::new(|| {}), 0);
        let pipeline = Pipeline::new(cx, selector, tables, Default::default(), settings).unwrap();
        let mut rig = Self { pipeline, told, host, is_patient: true };
        rig.told.borrow_mut().images.insert(PID, MS);
        rig.send(1, PID, EventKind::Execed(titled(title)));
        let id = rig.pipeline.cx.processes.by_pid(PID).unwrap().id;
        let space = crate::processes::AddressSpace::complete_at(MS);
        rig.pipeline.cx.processes.get_mut(id).unwrap().space = Some(space);
        rig.map(1, 1);
        rig
    }

    /// What `/proc` says of a process.
    fn list(&self, pid: u32, parent: u32, title: &str) {
        let facts = Facts { cmdline: title.into(), comm: "app".into(), ..Facts::default() };
        self.host
            .processes
            .lock()
            .unwrap()
            .insert(pid, FakeProcess { parent, facts, mappings: Vec::new() });
    }

    fn advance(&mut self, ms: u64) {
        self.pipeline.advance(ms * MS);
        if self.is_patient {
            self.pipeline.settle(Instant::now() + PATIENCE);
        }
    }

    fn rename(&mut self, ms: u64, tid: u32, name: &str) {
        self.send(ms, PID, EventKind::Renamed { tid, name: raw_sample(tid, name).thread_name });
    }

    fn send(&mut self, ms: u64, pid: u32, kind: EventKind) {
        if matches!(kind, EventKind::Forked { .. }) {
            self.told.borrow_mut().images.insert(pid, ms * MS);
        }
        let image = self.told.borrow().images.get(&pid).copied().unwrap_or(0);
        self.pipeline.handle(Event { time_ns: ms * MS, pid, image, kind });
        self.advance(ms);
    }

    fn map(&mut self, ms: u64, inode: u64) {
        let path = format!("/no/such/file-{inode}").into();
        let mapping =
            CodeMapping { start: 0x1000, end: 0x2000, inode, path, ..CodeMapping::default() };
        self.send(ms, PID, EventKind::Mapped(Box::new(mapping)));
    }

    fn sample(&mut self, ms: u64, pid: u32, tid: u32, name: &str) {
        self.send(ms, pid, EventKind::Sample(Box::new(raw_sample(tid, name))));
    }

    fn cut(&mut self, ms: u64) -> Batch {
        self.advance(ms);
        self.pipeline.cut(ms * MS, ms * MS).into_batches().remove(0)
    }
}

fn raw_sample(tid: u32, name: &str) -> RawSample {
    let mut thread_name = [0; 16];
    thread_name[..name.len()].copy_from_slice(name.as_bytes());
    RawSample {
        activation: Default::default(),
        wait_class: None,
        wakes: None,
        waited_since_ns: None,
        creator: None,
        memory: None,
        request: None,
        runtime: None,
        tid,
        inner_tid: 0,
        thread_start_ns: MS,
        thread_name,
        weight_ns: 10 * MS,
        annotated: Annotated::NoRegion,
        frames: vec![0x1100, 0x1200],
        kernel_frames: 0,
        generation: 0,
        user_stack: UserStack::Walked(StackEnd::Root),
    }
}

fn titled(title: &str) -> Box<Description> {
    Box::new(Description { title: title.into(), name: "app".into(), ..Description::default() })
}

/// Such as `worker/main 3`.
fn profiles(batch: &Batch) -> Vec<String> {
    let describe = |profile: &profiler_proto::Profile| {
        let process_type = batch.string(batch.processes[profile.process as usize].r#type);
        let count: u64 = profile.samples.iter().map(|sample| sample.count).sum();
        format!("{process_type}/{} {count}", batch.string(profile.thread_type))
    };
    let mut profiles: Vec<_> = batch.profiles.iter().map(describe).collect();
    profiles.sort();
    profiles
}

const BY_TITLE: &str = "[[type]]\nname = '$1'\nmatch.cmdline_regex = '^role (\\w+)'\n";

// 0 ms        1000 ms
// |─ a ─ b ────|── b ─ c ──►   the first change applies back, and the second does not
#[test]
fn a_new_type_applies_back_only_in_the_first_second() {
    let mut rig = Rig::new(BY_TITLE, "role a");
    rig.sample(100, PID, PID, "app");
    rig.send(900, PID, EventKind::Described(titled("role b")));
    rig.sample(1100, PID, PID, "app");
    rig.send(1200, PID, EventKind::Described(titled("role c")));
    rig.sample(1300, PID, PID, "app");
    assert_eq!(profiles(&rig.cut(2000)), ["b/main 2", "c/main 1"]);
}

#[test]
fn a_process_that_gets_no_type_leaves_no_trace_and_no_plan() {
    let mut rig = Rig::new(BY_TITLE, "nobody");
    rig.sample(100, PID, PID, "app");
    let batch = rig.cut(2000);
    assert_eq!((batch.samples_taken, batch.frames.len(), batch.processes.len()), (0, 0, 0));
    assert!(rig.told.borrow().plans.is_empty());
}

#[test]
fn a_cut_takes_what_is_selected_and_the_rest_may_come_later() {
    let mut rig = Rig::new(BY_TITLE, "nobody");
    rig.sample(100, PID, PID, "app");
    assert_eq!(rig.cut(200).samples_taken, 0);
    rig.send(300, PID, EventKind::Described(titled("role a")));
    assert_eq!(profiles(&rig.cut(400)), ["a/main 1"]);
}

#[test]
fn only_old_threads_of_other_types_are_muted() {
    let config = format!(
        "{BY_TITLE}only_threads = ['io']\n[[type.thread]]\nname = 'io'\nmatch.comm = 'reader'\n"
    );
    let mut rig = Rig::new(&config, "role a");
    rig.sample(100, PID, PID + 1, "app");
    assert!(rig.told.borrow().muted.is_empty());
    rig.sample(200, PID, PID + 1, "reader");
    rig.advance(1400);
    rig.sample(1500, PID, PID, "app");
    assert_eq!(rig.told.borrow().muted.keys().collect::<Vec<_>>(), [&PID]);
    assert_eq!(profiles(&rig.cut(2000)), ["a/io 2"]);
}

#[test]
fn a_walk_over_replaced_code_is_cut_and_named_by_the_new_file() {
    let mut rig = Rig::new(BY_TITLE, "role a");
    rig.map(1100, 2);
    rig.sample(1200, PID, PID, "app");
    let batch = rig.cut(2000);
    let paths: Vec<_> = batch.modules.iter().map(|module| batch.string(module.path)).collect();
    assert_eq!((paths, batch.frames.len()), (vec!["/no/such/file-2"], 1));
    assert!(batch.strings.iter().any(|text| text == "stale_mapping"));
}

#[test]
fn nothing_is_left_of_processes_that_have_ended() {
    let mut rig = Rig::new(BY_TITLE, "role a");
    for child in 1..=50 {
        let (pid, ms) = (PID + child, 100 + 10 * u64::from(child));
        rig.send(ms, pid, EventKind::Forked { parent: PID });
        rig.sample(ms + 1, pid, pid, "app");
        rig.send(ms + 2, pid, EventKind::Exited);
    }
    let batch = rig.cut(3000);
    assert_eq!((batch.samples_taken, batch.processes.len()), (50, 50));
    assert_eq!(rig.pipeline.cx.processes.iter().count(), 1);
    assert_eq!(rig.told.borrow().images.len(), 1);
}

#[test]
fn every_sample_that_the_kernel_took_is_in_the_books() {
    let mut rig = Rig::new(BY_TITLE, "role a");
    rig.sample(100, PID, PID, "app");
    rig.sample(200, PID + 1, PID + 1, "stranger");
    rig.pipeline
        .close(Counters { samples_taken: 9, ring_full: 4, ..Counters::default() }, PATIENCE);
    let batch = rig.cut(300);
    let mut lost: Vec<_> =
        batch.lost.iter().map(|loss| (loss.reason.as_str(), loss.count)).collect();
    lost.sort_unstable();
    assert_eq!(lost, [("process_unknown", 1), ("ring_full", 4), ("unaccounted", 3)]);
    assert!(batch.samples_taken == 9 && batch.is_balanced());
}

#[test]
fn a_tick_inside_the_execs_program_belongs_to_the_new_image() {
    let mut rig = Rig::new(BY_TITLE, "role a");
    rig.told.borrow_mut().images.insert(PID, 100 * MS);
    rig.send(100, PID, EventKind::Execed(titled("role b")));
    let user_stack = UserStack::Walked(StackEnd::NoUserStack);
    let sample = RawSample { frames: Vec::new(), user_stack, ..raw_sample(PID, "app") };
    let kind = EventKind::Sample(Box::new(sample));
    rig.pipeline.handle(Event { time_ns: 100 * MS + 1, pid: PID, image: MS, kind });
    let batch = rig.cut(2000);
    assert_eq!((profiles(&batch), batch.samples_lost()), (vec!["b/main 1".into()], 0));
}

#[test]
fn the_kernel_knows_whether_any_process_has_a_type() {
    let mut rig = Rig::new("[[type]]\nname = 'worker'\nmatch.cmdline_regex = '^worker'", "app");
    assert!(!rig.told.borrow().has_types);
    rig.send(2, PID, EventKind::Described(titled("worker")));
    rig.cut(10);
    assert!(rig.told.borrow().has_types);
    rig.send(20, PID, EventKind::Exited);
    rig.cut(2000);
    assert!(!rig.told.borrow().has_types);
}

#[test]
fn a_process_whose_exit_was_missed_is_forgotten() {
    let mut rig = Rig::new("[[type]]\nname = 'app'\nmatch.comm = 'app'", "app");
    rig.pipeline.account(Counters::default(), 1, false);
    let batch = rig.cut(2000);
    assert!(rig.told.borrow().images.is_empty());
    assert_eq!(rig.pipeline.cx.books.lost["events_lost"], 1, "{batch:?}");
}

#[test]
fn a_cut_sees_the_title_that_a_young_process_took_before_it_slept() {
    let mut rig = Rig::new(BY_TITLE, "role old");
    rig.sample(2, PID, PID, "app");
    rig.list(PID, 1, "role new");
    rig.pipeline.close(Counters { samples_taken: 1, ..Counters::default() }, PATIENCE);
    assert_eq!(profiles(&rig.cut(10)), ["new/main 1"]);
}

#[test]
fn a_title_that_is_read_at_the_end_of_youth_applies_back() {
    let mut rig = Rig::new(BY_TITLE, "nobody");
    rig.sample(100, PID, PID, "app");
    rig.list(PID, 1, "role a");
    rig.advance(1400);
    assert_eq!(profiles(&rig.cut(2000)), ["a/main 1"]);
}

#[test]
fn samples_wait_for_a_title_that_is_slow_to_read() {
    let mut rig = Rig::new(BY_TITLE, "role master");
    rig.list(PID, 1, "role worker");
    rig.host.set_stuck(Some(PID));
    rig.is_patient = false;
    rig.sample(1200, PID, PID, "app");
    rig.host.set_stuck(None);
    rig.is_patient = true;
    assert_eq!(profiles(&rig.cut(2000)), ["worker/main 1"]);
}

// 0 ms                                  1000 ms
// |─ app ─ job-a ─────── job-b ─ job-a ────|   the name that it began with becomes job-a
#[test]
fn only_a_threads_first_naming_applies_back() {
    let mut rig = Rig::new(BY_TITLE, "role a");
    rig.sample(10, PID, PID + 1, "app");
    for (ms, name) in [(20, "job-a"), (300, "job-b"), (500, "job-a")] {
        rig.rename(ms, PID + 1, name);
        rig.sample(ms + 1, PID, PID + 1, name);
    }
    let batch = rig.cut(2000);
    let of_profile = |it: &profiler_proto::Profile| {
        (batch.string(it.thread_name), it.samples.iter().map(|sample| sample.count).sum())
    };
    let counts: Vec<(&str, u64)> = batch.profiles.iter().map(of_profile).collect();
    assert_eq!(counts, [("job-a", 3), ("job-b", 1)]);
}

#[test]
fn the_samples_of_a_process_whose_fork_was_missed_wait_for_its_survey() {
    let mut rig = Rig::new(BY_TITLE, "role a");
    rig.told.borrow_mut().images.insert(PID + 1, 50 * MS);
    rig.list(PID + 1, PID, "child");
    rig.sample(100, PID + 1, PID + 1, "app");
    let batch = rig.cut(2000);
    assert_eq!((profiles(&batch), batch.samples_lost()), (vec!["a/main 1".into()], 0));
}

#[test]
fn a_window_is_sealed_without_the_process_that_holds_its_files_up() {
    let mut rig = Rig::new(BY_TITLE, "role stuck");
    rig.send(2, PID + 1, EventKind::Forked { parent: PID });
    rig.send(3, PID + 1, EventKind::Described(titled("role free")));
    // The child would open a file that they share.
    rig.map(4, 2);
    rig.advance(1100);
    rig.host.set_stuck(Some(PID));
    rig.is_patient = false;
    rig.sample(1200, PID, PID, "app");
    rig.sample(1201, PID + 1, PID + 1, "app");
    let first = (13..1200).map(|tenths| profiles(&rig.cut(100 * tenths))).find(|it| !it.is_empty());
    assert_eq!(first.unwrap(), ["free/main 1"]);

    rig.host.set_stuck(None);
    rig.is_patient = true;
    assert_eq!(profiles(&rig.cut(120_000)), ["stuck/main 1"]);
}
