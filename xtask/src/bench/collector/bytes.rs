//! The bytes that SQLite writes as it fills. They do not depend on the build or on the machine's speed.
//!
//! They are all that the collector passes to `write`, for batches of 1,000 new stacks that come one at a time.

use anyhow::Result;
use profiler_proto::example::BatchBuilder;
use profiler_proto::{Batch, Sample, Stack};
use profiler_tests::collector::{Collector, Store};

const STACKS_PER_BATCH: u64 = 1000;
const BATCHES_PER_ROUND: u64 = 100;
const DEPTH: usize = 30;

pub fn run() -> Result<()> {
    let store = Store::sqlite();
    let collector = Collector::start(&store.location(), &[]);
    let rounds = (0..10).map(|round| {
        let before = collector.written_bytes();
        for window in round * BATCHES_PER_ROUND..(round + 1) * BATCHES_PER_ROUND {
            collector.upload_all(&[new_stacks(window)]);
        }
        format!("{:.1}", (collector.written_bytes() - before) as f64 / f64::from(1 << 20))
    });
    let rounds = Vec::from_iter(rounds).join(", ");
    println!(
        "written for each 100,000 new stacks: {rounds} MiB (goal: the last within twice the first)"
    );
    Ok(())
}

fn new_stacks(window: u64) -> Batch {
    let functions = Vec::from_iter((0..500).map(|number| format!("f{number}")));
    let mut batch =
        BatchBuilder::new(window).process(1, "app").sample(&functions.join(";"), 1).build();
    let mut random = fastrand::Rng::with_seed(window);
    for stack in 1..=STACKS_PER_BATCH as u32 {
        let frames = (0..DEPTH).map(|_| random.u32(..functions.len() as u32)).collect();
        batch.stacks.push(Stack { frames, end: batch.stacks[0].end, ..Stack::default() });
        let sample = Sample { stack, count: 1, weight_ns: batch.period_ns, ..Sample::default() };
        batch.profiles[0].samples.push(sample);
    }
    batch.samples_taken += STACKS_PER_BATCH;
    batch
}
