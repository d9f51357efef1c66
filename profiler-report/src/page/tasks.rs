//! The processes and threads that the timeline has lanes for.

use std::collections::BTreeMap;

use profiler_proto::{self as proto, Batch};
use rustc_hash::FxHashMap;

use super::document::{Phase, Process, Thread};
use super::time::Span;
use crate::Key;

/// Later processes share one entry for each type.
const MOST_PROCESSES: usize = 2_000;
/// Later threads share one entry for each process and thread type.
const MOST_THREADS: usize = 10_000;

struct Known {
    process: Process,
    /// When each phase was reached, in Unix nanoseconds.
    phases: BTreeMap<String, u64>,
    last_seen: u64,
}

#[derive(Default)]
pub struct Tasks {
    /// At least the bytes of the names that are held.
    pub name_bytes: usize,
    /// The attribute that takes the place of types, as the top lanes.
    pub by: Option<String>,
    processes: Vec<Known>,
    /// By type and key.
    process_indexes: FxHashMap<(String, String), u32>,
    threads: Vec<Thread>,
    /// By process and key.
    thread_indexes: FxHashMap<(u32, String), u32>,
}

impl Tasks {
    pub fn thread(&mut self, thread: crate::Thread<'_>) -> u32 {
        let (profile, process) = (thread.profile, self.process(thread.batch, thread.process));
        let own = (process, profile.tid.to_string());
        let has_own = self.processes[process as usize].process.pid.is_some()
            && (self.threads.len() < MOST_THREADS || self.thread_indexes.contains_key(&own));
        let (thread_type, name) = (thread.thread_type(), thread.shown_name());
        let key = if has_own { own } else { (process, format!("*{thread_type}")) };
        let index = *self.thread_indexes.entry(key).or_insert_with_key(|(_, key)| {
            self.name_bytes += 2 * key.len();
            let tid = has_own.then_some(profile.tid);
            self.threads.push(Thread { key: key.clone(), process, tid, name: String::new() });
            self.threads.len() as u32 - 1
        });
        // A thread goes by its latest name.
        let name = if has_own && !name.is_empty() { &name } else { thread_type };
        let known = &mut self.threads[index as usize].name;
        self.name_bytes += name.len().saturating_sub(known.len());
        name.clone_into(known);
        index
    }

    fn process(&mut self, batch: &Batch, process: &proto::Process) -> u32 {
        let type_name = batch.string(process.r#type);
        let group = self.by.as_ref().map_or(type_name, |by| {
            let pair = process.attributes.iter().find(|pair| batch.string(pair.key) == by);
            pair.map_or(Key::NONE, |pair| batch.string(pair.value))
        });
        let (shared_key, shared_name) = match self.by {
            Some(_) => (format!("*{type_name}"), type_name),
            None => ("*".to_owned(), "other processes"),
        };
        let own = (group.to_owned(), format!("{}@{}", batch.string(process.id), process.pid));
        // A collector's sums have no process ids.
        let has_own = process.pid != 0
            && (self.processes.len() < MOST_PROCESSES || self.process_indexes.contains_key(&own));
        let key = if has_own { own } else { (own.0, shared_key) };
        let index = *self.process_indexes.entry(key).or_insert_with_key(|(group, key)| {
            self.name_bytes += 2 * (group.len() + key.len()) + batch.host.len();
            let process = Process {
                key: key.clone(),
                r#type: group.clone(),
                pid: has_own.then_some(process.pid),
                name: shared_name.to_owned(),
                host: if has_own { batch.host.clone() } else { String::new() },
                end: 0.0,
                phases: Vec::new(),
            };
            self.processes.push(Known { process, phases: BTreeMap::new(), last_seen: 0 });
            self.processes.len() as u32 - 1
        });
        if has_own {
            let known = &mut self.processes[index as usize];
            let name = batch.string(process.name);
            self.name_bytes += name.len().saturating_sub(known.process.name.len());
            name.clone_into(&mut known.process.name);
            for phase in &process.phases {
                let name = batch.string(phase.name).to_owned();
                known.phases.entry(name).or_insert_with_key(|name| {
                    self.name_bytes += name.len() + size_of::<Phase>();
                    batch.unix_ns(phase.time_ns)
                });
            }
        }
        index
    }

    /// The thread's process lived at least until then.
    pub fn seen(&mut self, thread: u32, unix_ns: u64) {
        let known = &mut self.processes[self.threads[thread as usize].process as usize];
        known.last_seen = known.last_seen.max(unix_ns);
    }

    pub fn finish(self, whole: Span) -> (Vec<Process>, Vec<Thread>) {
        let mut hosts = self.processes.iter().map(|known| &known.process.host);
        let first = hosts.next();
        let has_one_host = hosts.all(|host| host.is_empty() || Some(host) == first);
        let finish = |Known { mut process, phases, last_seen }| {
            let mut phases: Vec<(String, u64)> = phases.into_iter().collect();
            phases.sort_by_key(|&(_, time)| time);
            let phase = |(name, time)| Phase { name, time: whole.offset_ms(time) };
            process.phases = phases.into_iter().map(phase).collect();
            process.end = whole.offset_ms(last_seen.max(whole.start));
            if has_one_host {
                process.host.clear();
            }
            process
        };
        (self.processes.into_iter().map(finish).collect(), self.threads)
    }
}
