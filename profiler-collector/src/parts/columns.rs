//! The numbers of a batch's samples, taken out of them. Side by side they compress to very little.

use anyhow::{Context as _, Result};
use profiler_proto::{Batch, Sample};
use prost::Message;

#[derive(Message)]
pub struct Columns {
    /// 0 for the first stack that no earlier sample has, and otherwise the index plus 1.
    #[prost(uint32, repeated, tag = "1")]
    stacks: Vec<u32>,
    #[prost(uint64, repeated, tag = "2")]
    counts: Vec<u64>,
    /// Beyond what the previous sample's period would give.
    #[prost(sint64, repeated, tag = "3")]
    extra_weights: Vec<i64>,
}

/// What the samples so far say of the next.
#[derive(Default)]
struct Guess {
    stack: u32,
    period_ns: u64,
}

impl Guess {
    fn learn(&mut self, sample: &Sample) {
        self.stack = self.stack.max(sample.stack.wrapping_add(1));
        self.period_ns = sample.weight_ns / sample.count.max(1);
    }
}

fn samples(batch: &mut Batch) -> impl Iterator<Item = &mut Sample> {
    batch.profiles.iter_mut().flat_map(|profile| &mut profile.samples)
}

impl Columns {
    pub fn take_from(batch: &mut Batch) -> Self {
        let (mut columns, mut guess) = (Self::default(), Guess::default());
        for sample in samples(batch) {
            let extra = sample.weight_ns.wrapping_sub(sample.count.wrapping_mul(guess.period_ns));
            columns.stacks.push(if sample.stack == guess.stack { 0 } else { sample.stack + 1 });
            columns.counts.push(sample.count);
            columns.extra_weights.push(extra as i64);
            guess.learn(sample);
            (sample.stack, sample.count, sample.weight_ns) = (0, 0, 0);
        }
        columns
    }

    pub fn put_into(self, batch: &mut Batch) -> Result<()> {
        let mut rows = self.stacks.into_iter().zip(self.counts).zip(self.extra_weights);
        let mut guess = Guess::default();
        for sample in samples(batch) {
            let ((stack, count), extra) = rows.next().context("it lacks samples")?;
            sample.stack = stack.checked_sub(1).unwrap_or(guess.stack);
            sample.count = count;
            sample.weight_ns = count.wrapping_mul(guess.period_ns).wrapping_add_signed(extra);
            guess.learn(sample);
        }
        Ok(())
    }
}
