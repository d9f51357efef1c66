//! Levels of memory as rows that last: each holds from its window's start until it changes.

use profiler_proto::Batch;
use rustc_hash::FxHashMap;

use super::document::Samples;
use super::rows::{Row, Rows};
use super::time::Span;
use crate::levels::process_id;
use crate::{Kind, Sample};

/// The last levels go on for this long after the page's end, so that its last instant has them.
const BEYOND_NS: u64 = 1_000_000;

/// A context, a node and a request.
type Key = [u32; 3];
/// Samples and bytes.
type Amount = (u64, u64);

struct Process {
    window: Span,
    /// That window's level, so far.
    latest: FxHashMap<Key, Amount>,
    /// The one before, and since when each part of it has been so.
    standing: FxHashMap<Key, (Amount, u64)>,
}

pub struct Levels {
    kind: Kind,
    processes: FxHashMap<String, Process>,
    ended: Rows,
    open_rows: usize,
}

impl Levels {
    pub fn new(kind: Kind) -> Self {
        Self { kind, processes: FxHashMap::default(), ended: Rows::new(usize::MAX), open_rows: 0 }
    }

    pub fn count(&self) -> usize {
        self.ended.count() + 2 * self.open_rows
    }

    pub fn begin_batch(&mut self, batch: &Batch) {
        let window = Span::new(batch.start_unix_ns, batch.end_unix_ns);
        for profile in batch.memory_profiles().filter(|profile| profile.kind() == self.kind) {
            let new =
                || Process { window, latest: FxHashMap::default(), standing: FxHashMap::default() };
            let process =
                self.processes.entry(process_id(batch, profile).into()).or_insert_with(new);
            if process.window.end < window.end {
                self.open_rows -= process.latest.len();
                process.settle(&mut self.ended);
                process.window = window;
            }
        }
    }

    /// A level that comes after a later one is left out.
    pub fn add(&mut self, sample: &Sample<'_>, key: Key) {
        let process = self.processes.get_mut(sample.thread.process_id());
        if let Some(process) = process.filter(|it| it.window.end == sample.thread.batch.end_unix_ns)
        {
            self.open_rows += usize::from(!process.latest.contains_key(&key));
            let (count, bytes) = process.latest.entry(key).or_default();
            (*count, *bytes) =
                (count.saturating_add(sample.count), bytes.saturating_add(sample.weight_ns));
        }
    }

    pub fn finish(mut self, whole: Span, positions: &[u32]) -> Samples {
        for process in self.processes.values_mut() {
            process.settle(&mut self.ended);
            process.window.start = whole.end.saturating_add(BEYOND_NS);
            process.settle(&mut self.ended);
        }
        self.ended.finish(whole, positions)
    }
}

impl Process {
    fn settle(&mut self, ended: &mut Rows) {
        let (latest, now) = (std::mem::take(&mut self.latest), self.window.start);
        let has_changed =
            |key: &Key, (amount, _): &mut (Amount, u64)| latest.get(key) != Some(amount);
        for ([context, node, request], ((count, bytes), since)) in
            self.standing.extract_if(has_changed)
        {
            ended.add(
                context,
                node,
                Row::new(Span::new(since, now), count, bytes).of_request(request),
            );
        }
        latest
            .into_iter()
            .for_each(|(key, amount)| _ = self.standing.entry(key).or_insert((amount, now)));
    }
}
