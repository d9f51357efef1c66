//! The threads of one process that have been seen lately.

use std::collections::VecDeque;
use std::sync::Arc;

use profiler_common::control::YOUNG_NS;
use profiler_common::region::{NO_NAME, NameId, doorbell};
use rustc_hash::FxHashMap;

use super::runtime_names::Schedule;
use crate::host::Host;
use crate::model::Subject;

/// Samples and markers get their labels within this time.
const NAMES_KEPT_NS: u64 = 3 * YOUNG_NS;
/// A thread that is renamed more often than this in that time keeps only its latest names.
const MOST_EARLIER_NAMES: usize = 4096;

#[derive(Default)]
pub struct Thread {
    /// 0 until it has been sampled.
    pub start_ns: u64,
    /// 0 where unknown.
    pub inner_tid: u32,
    name: ThreadName,
    /// Each with the time until which it held, oldest first.
    earlier_names: VecDeque<(u64, ThreadName)>,
    /// Its name is no longer the one that it began with.
    was_named: bool,
    declared: Option<(NameId, Arc<str>)>,
    runtime_name: Option<Arc<str>>,
    pub name_schedule: Schedule,
    /// The kernel has been told not to sample it.
    pub is_muted: bool,
    was_used: bool,
}

#[derive(Default)]
pub struct ThreadName {
    /// Empty where unknown.
    pub bytes: Vec<u8>,
    /// The thread's labels under this name, as last asked for.
    pub subject: Option<Arc<Subject>>,
}

impl Thread {
    /// A sample or a message has shown its name.
    pub fn has_name(&mut self, name: &[u8], time_ns: u64) {
        if self.name.bytes.is_empty() && !name.starts_with(&doorbell::PREFIX) {
            self.name = ThreadName { bytes: name.to_vec(), subject: None };
        } else if name != self.name.bytes {
            self.rename(name, time_ns);
        }
    }

    /// Only a young thread's first naming applies back, since a thread starts under its creator's
    /// name. The name that the library takes for an instant is not the thread's.
    pub fn rename(&mut self, name: &[u8], time_ns: u64) {
        if name.starts_with(&doorbell::PREFIX) {
            return;
        }
        let is_young = self.start_ns == 0 || time_ns < self.start_ns + YOUNG_NS;
        let applies_back = !std::mem::replace(&mut self.was_named, true) && is_young;
        if name == self.name.bytes {
            return;
        }
        let old =
            std::mem::replace(&mut self.name, ThreadName { bytes: name.to_vec(), subject: None });
        if !applies_back {
            let is_old = |(until_ns, _): &mut (u64, _)| *until_ns + NAMES_KEPT_NS < time_ns;
            while self.earlier_names.pop_front_if(is_old).is_some() {}
            if self.earlier_names.len() == MOST_EARLIER_NAMES {
                self.earlier_names.pop_front();
            }
            self.earlier_names.push_back((time_ns, old));
        }
    }

    /// With the type that it has declared, if any.
    pub fn name_at(&mut self, time_ns: u64) -> (&mut ThreadName, Option<&str>) {
        let at = self.earlier_names.partition_point(|(until_ns, _)| *until_ns <= time_ns);
        let name = self.earlier_names.get_mut(at).map_or(&mut self.name, |(_, name)| name);
        (name, self.declared.as_ref().map(|(_, name)| &**name))
    }

    /// An ending thread gives its slot back, and keeps its type.
    pub fn declare(&mut self, id: NameId, text: impl FnOnce() -> Option<Arc<str>>) {
        if id != NO_NAME
            && self.declared.as_ref().is_none_or(|(known, _)| *known != id)
            && let Some(text) = text()
        {
            self.declared = Some((id, text));
            self.forget_subjects();
        }
    }

    pub fn runtime_name(&self) -> Option<&Arc<str>> {
        self.runtime_name.as_ref()
    }

    pub fn set_runtime_name(&mut self, name: Arc<str>) {
        if self.runtime_name.as_ref() != Some(&name) {
            self.runtime_name = Some(name);
            self.forget_subjects();
        }
    }

    pub fn forget_subjects(&mut self) {
        self.name.subject = None;
        self.earlier_names.iter_mut().for_each(|(_, name)| name.subject = None);
    }
}

#[derive(Default)]
pub struct Threads {
    by_tid: FxHashMap<u32, Thread>,
    tids_by_inner: FxHashMap<u32, u32>,
}

impl Threads {
    pub fn get(&self, tid: u32) -> Option<&Thread> {
        self.by_tid.get(&tid)
    }

    pub fn entry(&mut self, tid: u32) -> &mut Thread {
        self.seen(tid, 0)
    }

    /// As [`Self::entry`], with the id that the thread has in its own PID namespace, or 0.
    pub fn seen(&mut self, tid: u32, inner_tid: u32) -> &mut Thread {
        let thread = self.by_tid.entry(tid).or_default();
        if inner_tid != 0 && thread.inner_tid != inner_tid {
            thread.inner_tid = inner_tid;
            thread.forget_subjects();
            self.tids_by_inner.insert(inner_tid, tid);
        }
        thread.was_used = true;
        thread
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u32, &mut Thread)> {
        self.by_tid.iter_mut().map(|(tid, thread)| (*tid, thread))
    }

    /// Finds a thread that may never have been sampled. One that has gone keeps its inner id.
    pub fn tid_of(&mut self, host: &dyn Host, pid: u32, inner_tid: u32) -> u32 {
        if let Some(tid) = self.tids_by_inner.get(&inner_tid) {
            return *tid;
        }
        let shares_our_ids =
            self.tids_by_inner.iter().next().is_some_and(|(inner, tid)| inner == tid);
        if shares_our_ids {
            self.learn(host, pid, inner_tid);
        } else {
            self.learn_all(host, pid);
        }
        let tid = self.tids_by_inner.get(&inner_tid).copied().unwrap_or(inner_tid);
        self.seen(tid, inner_tid);
        tid
    }

    pub fn learn_all(&mut self, host: &dyn Host, pid: u32) {
        for tid in host.tids(pid) {
            if self.get(tid).is_none_or(|thread| thread.inner_tid == 0) {
                self.learn(host, pid, tid);
            }
        }
    }

    fn learn(&mut self, host: &dyn Host, pid: u32, tid: u32) {
        let Some(task) = host.task(pid, tid) else { return };
        let thread = self.seen(tid, task.inner_tid);
        // `/proc` is ahead of the stream, which will tell of any later name.
        if thread.name.bytes.is_empty() {
            thread.has_name(&task.name, 0);
        }
    }

    /// Forgets the threads that were not used since the last call, but not the living ones whose type
    /// or muting would be lost. Gives those that were muted.
    pub fn sweep(
        &mut self,
        host: &dyn Host,
        pid: u32,
        is_awaited: impl Fn(u32) -> bool,
    ) -> Vec<u32> {
        let mut muted = Vec::new();
        self.by_tid.retain(|&tid, thread| {
            let stays = std::mem::take(&mut thread.was_used)
                || tid == pid
                || is_awaited(tid)
                || ((thread.is_muted || thread.declared.is_some())
                    && host.task(pid, tid).is_some());
            if !stays && thread.is_muted {
                muted.push(tid);
            }
            stays
        });
        self.tids_by_inner.retain(|_, tid| self.by_tid.contains_key(tid));
        muted
    }
}
