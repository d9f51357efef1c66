//! The stacks whose level of memory keeps growing.

use std::collections::BTreeMap;
use std::io;

use profiler_proto::Batch;
use rustc_hash::{FxHashMap, FxHashSet};

use super::increase;
use crate::levels::process_id;
use crate::stacks::{StackId, Stacks};
use crate::{Kind, Sample, Visitor};

/// For each process. They are spread over its time as evenly as they can be.
const MOST_LEVELS: usize = 16;
/// From where a stack first holds something, its levels are cut into this many parts. The lowest of each
/// must be above that of the part before, which neither a step nor a saw's teeth will do.
const PARTS: usize = 4;
/// Each of those rises must be one part in this many of all, since a steady level's estimate drifts too.
const LEAST_RISE: u64 = 16;
const LEAST_GROWTH_BYTES: u64 = 256 << 10;

/// By when their windows end.
type Levels = BTreeMap<u64, FxHashMap<StackId, u64>>;

pub struct Growth {
    pub stacks: Stacks,
    kind: Kind,
    by_process: FxHashMap<String, Levels>,
}

/// Of all the processes in which the stack grows.
#[derive(Clone, Copy, Debug)]
pub struct Grower {
    pub stack: StackId,
    pub processes: u64,
    pub last_bytes: u64,
    pub grown_bytes: u64,
    pub bytes_per_second: f64,
}

impl Grower {
    pub fn plus(mut self, other: Self) -> Self {
        self.processes += other.processes;
        increase(&mut self.last_bytes, other.last_bytes);
        increase(&mut self.grown_bytes, other.grown_bytes);
        self.bytes_per_second += other.bytes_per_second;
        self
    }
}

impl Growth {
    pub fn new(kind: Kind) -> Self {
        Self { stacks: Stacks::default(), kind, by_process: FxHashMap::default() }
    }

    /// Whether any process has enough levels to tell.
    pub fn can_tell(&self) -> bool {
        self.by_process.values().any(|levels| levels.len() >= PARTS)
    }

    /// The one that grew most comes first.
    pub fn growers(&self) -> Vec<Grower> {
        let mut growers = FxHashMap::<StackId, Grower>::default();
        for levels in self.by_process.values() {
            let held: FxHashSet<_> = levels.values().flat_map(|level| level.keys()).collect();
            for new in held.into_iter().filter_map(|stack| grower(levels, *stack)) {
                growers.entry(new.stack).and_modify(|sum| *sum = sum.plus(new)).or_insert(new);
            }
        }
        let mut growers = Vec::from_iter(growers.into_values());
        growers.sort_by_key(|it| {
            (std::cmp::Reverse(it.grown_bytes), self.stacks.sort_key(self.stacks.leaf(it.stack)))
        });
        growers
    }
}

fn grower(levels: &Levels, stack: StackId) -> Option<Grower> {
    let series =
        levels.iter().map(|(time_ns, level)| (level.get(&stack).copied().unwrap_or(0), *time_ns));
    let series = Vec::from_iter(series.skip_while(|(bytes, _)| *bytes == 0));
    let floor = |part: usize| {
        series[part * series.len() / PARTS..(part + 1) * series.len() / PARTS].iter().min()
    };
    let floors: Vec<_> = (0..PARTS).map(floor).collect::<Option<_>>()?;
    let ((first, last), last_bytes) = ((floors[0], floors[PARTS - 1]), series.last()?.0);
    let grown_bytes = last_bytes.checked_sub(first.0).filter(|it| *it >= LEAST_GROWTH_BYTES)?;
    let least_rise = last.0.checked_sub(first.0)? / LEAST_RISE;
    floors.is_sorted_by(|one, next| next.0.saturating_sub(one.0) > least_rise).then(|| {
        let bytes_per_second = (last.0 - first.0) as f64 * 1e9 / (last.1 - first.1) as f64;
        Grower { stack, processes: 1, last_bytes, grown_bytes, bytes_per_second }
    })
}

impl Visitor for Growth {
    fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        self.stacks.begin_batch(batch);
        for profile in batch.memory_profiles().filter(|profile| profile.kind() == self.kind) {
            let levels = self.by_process.entry(process_id(batch, profile).into()).or_default();
            levels.entry(batch.end_unix_ns).or_default();
            if levels.len() > MOST_LEVELS {
                let times = Vec::from_iter(levels.keys().copied());
                let most_crowded = times.windows(3).min_by_key(|it| it[2] - it[0]);
                levels.remove(&most_crowded.expect("more than three")[1]);
            }
        }
        Ok(())
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        let (batch, levels) =
            (sample.thread.batch, self.by_process.get_mut(sample.thread.process_id()));
        if let Some(level) = levels.and_then(|levels| levels.get_mut(&batch.end_unix_ns)) {
            increase(
                level.entry(self.stacks.add(batch, sample.stack)).or_default(),
                sample.weight_ns,
            );
        }
        Ok(())
    }
}
