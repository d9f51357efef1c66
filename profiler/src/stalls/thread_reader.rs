//! Moves what the kernel has counted, thread by thread, into the groups' totals.

use std::sync::Arc;
use std::task::Poll;

use profiler_common::control::YOUNG_NS;
use profiler_common::region::{NameId, doorbell};
use profiler_common::scheduler::{Thread, WaitClass, WaitKey, Waits};
use rustc_hash::FxHashMap;

use super::group_totals::GroupTotals;
use super::last_reading::{LastReading, advance_waits};
use super::scheduler::Scheduler;
use super::thread_groups::{DeclaredNames, Owner, ThreadGroups};
use super::typed_processes::{TypedProcess, TypedProcesses};
use super::{Counters, PolicyCounters, Probes, Waited};

/// What one reading of all threads goes by.
pub struct Pass<'a> {
    pub processes: &'a TypedProcesses,
    pub names: &'a mut dyn DeclaredNames,
    /// The time up to which `processes` is complete.
    pub caught_up_ns: u64,
    /// Leaves for later what could still get another type. A total could not give it back.
    pub skips_young: bool,
}

struct FollowedThread {
    last: LastReading,
    /// `None` until it is first counted.
    groups: Option<ThreadGroups>,
    policy_probes: Option<Probes>,
    /// What `groups` was made from.
    basis: Option<(TypedProcess, [u64; 2], NameId)>,
    runtime_name: Option<Arc<str>>,
    last_pass: u64,
    is_finished: bool,
}

/// All that a thread's gains are added to.
#[derive(Default)]
pub struct Sums {
    pub by_group: GroupTotals,
    pub since_last_batch: PolicyCounters,
    pub since_start: PolicyCounters,
}

#[derive(Default)]
pub struct ThreadReader {
    pub sums: Sums,
    threads: FxHashMap<u64, FollowedThread>,
    /// With the pass that last found their thread.
    waits: FxHashMap<WaitKey, (Waits, u64)>,
    passes: u64,
}

impl ThreadReader {
    pub fn read(&mut self, scheduler: &mut Scheduler, mut pass: Pass) {
        self.passes += 1;
        for (key, thread) in scheduler.threads() {
            if thread.serial != 0 && self.read_thread(key, &thread, &mut pass) {
                scheduler.remove_thread(key);
            }
        }
        for (key, waits) in scheduler.waits() {
            if self.read_waits(key, &waits, &pass) {
                scheduler.remove_waits(key);
                self.waits.remove(&key);
            }
        }
        // An entry that is moving to its last key can be missed by one pass.
        self.threads.retain(|_, followed| followed.last_pass + 2 > self.passes);
        self.sums.by_group.trim(|owner| match owner {
            Owner::Lasting => true,
            Owner::Process { pid, image } => pass.processes.is_alive((pid, image)),
            Owner::Thread { serial } => self.threads.contains_key(&serial),
        });
    }

    /// The kernel's entries will be gone when it next counts.
    pub fn forget_threads(&mut self) {
        (self.threads, self.waits) = Default::default();
    }

    /// Gives whether the kernel's entry is done with.
    fn read_thread(&mut self, key: u64, thread: &Thread, pass: &mut Pass) -> bool {
        let followed = self.threads.entry(thread.serial).or_insert_with(|| FollowedThread {
            last: LastReading::default(),
            groups: None,
            policy_probes: None,
            basis: None,
            runtime_name: None,
            last_pass: 0,
            is_finished: false,
        });
        followed.last_pass = self.passes;
        let entry = pass.processes.0.get(&(thread.pid, thread.image));
        let is_young = pass.is_young(thread.image);
        let Some(entry) = entry.filter(|entry| entry.watched_since_ns.is_some()) else {
            followed.is_finished = !is_young;
            (followed.groups, followed.basis) = (None, None);
            return followed.is_finished;
        };
        let (TypedProcess { label, policy }, has_ended) = (&entry.process, key == thread.serial);
        let mut is_awaited = false;
        if policy.has_runtime_thread_rules() && followed.last.is_behind(thread) {
            match pass.names.runtime_name(label.image, thread) {
                Poll::Ready(name @ Some(_)) if name != followed.runtime_name => {
                    (followed.runtime_name, followed.basis) = (name, None);
                }
                name => is_awaited = name.is_pending() && !has_ended,
            }
        }
        if (is_young || is_awaited) && pass.skips_young && entry.ended_ns.is_none() {
            return false;
        }
        followed.is_finished = has_ended;
        followed.update_groups(thread, &entry.process, pass.names);
        let gain = followed.last.advance(thread);
        followed.add(&gain, &mut self.sums);
        followed.is_finished
    }

    fn read_waits(&mut self, key: WaitKey, waits: &Waits, pass: &Pass) -> bool {
        let (last, found) = self.waits.entry(key).or_insert((Waits::default(), self.passes));
        let Some(followed) = self.threads.get(&key.serial) else {
            // Its thread has been entered since the threads were read, or is long gone.
            return *found + 2 < self.passes;
        };
        *found = self.passes;
        let (pid, image) = (key.waker.pid, key.waker.image);
        let waker = pass.processes.0.get(&(pid, image));
        let may_be_named_later =
            image != 0 && pass.is_young(image) && (pass.skips_young || image > pass.caught_up_ns);
        if followed.groups.is_none() || (may_be_named_later && !followed.is_finished) {
            return followed.is_finished;
        }
        let waited = advance_waits(last, waits);
        if waited != Waited::default() {
            let (name, class) = (pass.processes.name_of(key.waker), WaitClass::name_of(key.class));
            followed.add(&Counters::of_waits(&name, class, waited), &mut self.sums);
        }
        let waker_is_gone = match waker {
            Some(entry) => entry.ended_ns.is_some() && waited == Waited::default(),
            None => pid != 0 && waited == Waited::default() && !exists(pid),
        };
        followed.is_finished || waker_is_gone
    }
}

fn exists(pid: u32) -> bool {
    let pid = rustix::process::Pid::from_raw(pid as i32);
    pid.is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
}

impl Pass<'_> {
    fn is_young(&self, image: u64) -> bool {
        self.caught_up_ns < image + YOUNG_NS
    }
}

impl FollowedThread {
    fn update_groups(
        &mut self,
        thread: &Thread,
        process: &TypedProcess,
        names: &mut dyn DeclaredNames,
    ) {
        let name: [u8; 16] = bytemuck::cast(thread.name);
        let is_unchanged = self.basis.as_ref().is_some_and(|(known, known_name, declared)| {
            Arc::ptr_eq(&known.label, &process.label)
                && Arc::ptr_eq(&known.policy, &process.policy)
                && (*known_name == thread.name || name.starts_with(&doorbell::PREFIX))
                && *declared == thread.declared_type
        });
        if is_unchanged {
            return;
        }
        self.groups = Some(ThreadGroups::of(thread, self.runtime_name.as_deref(), process, names));
        let policy = &process.policy;
        self.policy_probes = (!policy.probes.is_empty()).then(|| Probes::of(&policy.probes));
        self.basis = Some((process.clone(), thread.name, thread.declared_type));
    }

    fn add(&self, gain: &Counters, sums: &mut Sums) {
        let Some(groups) = self.groups.as_ref().filter(|_| !gain.is_zero()) else { return };
        sums.by_group.add(groups, gain);
        if let Some(probes) = self.policy_probes {
            sums.since_last_batch.add(groups, probes, gain);
            sums.since_start.add(groups, probes, gain);
        }
    }
}
