//! Picks each process's last level of memory. Which that is shows only at the end of the input, so the
//! batches wait until then.

use std::io;

use anyhow::Result;
use profiler_proto::{Batch, Memory, Profile};
use rustc_hash::FxHashMap;

use crate::input::Held;
use crate::{Filter, Kind, Sample, Thread, Visitor};

struct Picker<'a> {
    visitor: &'a mut dyn Visitor,
    kind: Kind,
    held: Held,
    /// By process: when the window of its last level ends.
    last_ns: FxHashMap<String, u64>,
}

/// Calls `read` with a visitor that stands in for `visitor`, if `filter` asks for levels and it adds
/// them up.
pub fn with_last_levels<T>(
    filter: &Filter,
    visitor: &mut dyn Visitor,
    read: impl FnOnce(&mut dyn Visitor) -> Result<T>,
) -> Result<T> {
    let Some(kind) = filter.kind.filter(|kind| kind.is_level() && !visitor.follows_levels()) else {
        return read(visitor);
    };
    let mut picker = Picker { visitor, kind, held: Held::new()?, last_ns: FxHashMap::default() };
    let outcome = read(&mut picker)?;
    let Picker { visitor, mut held, last_ns, .. } = picker;
    held.release(|batch| {
        let is_last = |profile: &&Profile| {
            profile.kind() == kind && last_ns[process_id(batch, profile)] == batch.end_unix_ns
        };
        let profiles = Vec::from_iter(batch.memory_profiles().filter(is_last).cloned());
        if !profiles.is_empty() {
            // The visitor has had its books already.
            let memory = Some(Memory { profiles, ..Memory::default() });
            filter.visit(&Batch { id: Vec::new(), memory, ..batch.clone() }, visitor)?;
        }
        Ok(())
    })?;
    Ok(outcome)
}

pub(crate) fn process_id<'a>(batch: &'a Batch, profile: &Profile) -> &'a str {
    batch.string(batch.processes[profile.process as usize].id)
}

impl Visitor for Picker<'_> {
    fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        let mut has_level = false;
        for profile in batch.memory_profiles().filter(|profile| profile.kind() == self.kind) {
            let last_ns = self.last_ns.entry(process_id(batch, profile).into()).or_default();
            (*last_ns, has_level) = (batch.end_unix_ns.max(*last_ns), true);
        }
        if has_level {
            self.held.push(batch).map_err(io::Error::other)?;
        }
        let (id, host, lost) = (batch.id.clone(), batch.host.clone(), batch.memory_losses().into());
        let samples_taken = batch.memory.as_ref().map_or(0, |memory| memory.samples_taken);
        let memory = Some(Memory { profiles: Vec::new(), samples_taken, lost });
        let Batch { start_unix_ns, end_unix_ns, .. } = *batch;
        self.visitor.batch(&Batch {
            id,
            host,
            start_unix_ns,
            end_unix_ns,
            memory,
            ..Batch::default()
        })?;
        self.visitor.history().map_or(Ok(()), |history| history.batch(batch))
    }

    fn thread(&mut self, thread: Thread<'_>) -> io::Result<()> {
        self.visitor.history().map_or(Ok(()), |history| history.thread(thread))
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        self.visitor.history().map_or(Ok(()), |history| history.sample(sample))
    }
}
