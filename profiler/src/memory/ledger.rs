//! The sampled blocks that one process holds, of one kind, in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use profiler_common::memory::LEAST_BYTES;

use crate::labels::annotations::Activities;
use crate::model::{Stack, Subject};

/// What a block counts for at least. So a limit on memory is one on the kernel's table too.
const BLOCK_BYTES: usize = 512;
const COARSEST_BYTES: u32 = 1 << 31;

/// Who took a block.
#[derive(Clone)]
pub struct Owner {
    pub subject: Arc<Subject>,
    pub stack: Arc<Stack>,
    pub activities: Activities,
}

pub struct Block {
    /// What it stands for.
    pub bytes: u64,
    /// `None` until its sample has a stack and labels, which it may never get.
    pub owner: Option<Owner>,
}

impl Block {
    fn own_bytes(&self) -> usize {
        let of = |it: &Owner| size_of_val(&*it.stack.frames) + it.activities.heap_bytes();
        self.owner.as_ref().map_or(0, of).max(BLOCK_BYTES)
    }
}

pub struct Ledger {
    /// By the times of their samples.
    blocks: BTreeMap<u64, Block>,
    /// The memory that they take here.
    pub own_bytes: usize,
    /// What the kernel is to let a new sample stand for, at least.
    pub least_bytes: u32,
}

impl Default for Ledger {
    fn default() -> Self {
        Self { blocks: BTreeMap::new(), own_bytes: 0, least_bytes: LEAST_BYTES }
    }
}

impl Ledger {
    pub fn enter(&mut self, time_ns: u64, block: Block) {
        self.own_bytes += block.own_bytes();
        self.own_bytes -= self.blocks.insert(time_ns, block).map_or(0, |old| old.own_bytes());
    }

    pub fn release(&mut self, time_ns: u64) -> Option<Block> {
        self.blocks.remove(&time_ns).inspect(|block| self.own_bytes -= block.own_bytes())
    }

    pub fn assign(&mut self, time_ns: u64, owner: Owner) {
        if let Some(block) = self.release(time_ns) {
            self.enter(time_ns, Block { owner: Some(owner), ..block });
        }
    }

    pub fn holds(&self, time_ns: u64) -> bool {
        self.blocks.contains_key(&time_ns)
    }

    pub fn blocks(&self) -> impl Iterator<Item = (u64, &Block)> {
        self.blocks.iter().map(|(time_ns, block)| (*time_ns, block))
    }

    pub fn estimate(&self) -> u64 {
        self.blocks.values().map(|block| block.bytes).fold(0, u64::saturating_add)
    }

    /// Says whether any was dropped.
    pub fn retain(&mut self, mut keeps: impl FnMut(u64, &mut Block) -> bool) -> bool {
        let before = self.blocks.len();
        self.blocks.retain(|time_ns, block| keeps(*time_ns, block));
        self.own_bytes = self.blocks.values().map(Block::own_bytes).sum();
        self.blocks.len() < before
    }

    /// Drops a quarter of its memory or more. A block stays with a chance that follows its weight, and then
    /// weighs that much more.
    pub fn coarsen(&mut self, random: &mut fastrand::Rng) {
        let (goal, mut least) = (self.own_bytes / 4 * 3, u64::from(self.least_bytes));
        while self.own_bytes > goal && least < 1 << 62 {
            least *= 2;
            let mut carried = random.u64(..least);
            self.retain(|_, block| {
                carried += block.bytes.min(least);
                block.bytes = block.bytes.max(least);
                carried.checked_sub(least).inspect(|rest| carried = *rest).is_some()
            });
        }
        self.least_bytes = least.min(COARSEST_BYTES.into()) as u32;
    }

    /// Says whether samples can be finer again.
    pub fn refine(&mut self) -> bool {
        let was_coarse = self.least_bytes > LEAST_BYTES;
        self.least_bytes = (self.least_bytes / 2).max(LEAST_BYTES);
        was_coarse
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coarsening_keeps_each_blocks_expected_weight() {
        let bytes_of = |time_ns: u64| (1 + time_ns % 3) * u64::from(LEAST_BYTES);
        let (mut random, mut sums) = (fastrand::Rng::with_seed(1), [0; 3]);
        for _ in 0..1000 {
            let mut ledger = Ledger::default();
            (0..30).for_each(|it| ledger.enter(it, Block { bytes: bytes_of(it), owner: None }));
            (0..3).for_each(|_| ledger.coarsen(&mut random));
            assert!(ledger.own_bytes <= 13 * BLOCK_BYTES && ledger.least_bytes > LEAST_BYTES);
            ledger.blocks().for_each(|(it, block)| sums[it as usize % 3] += block.bytes);
        }
        for (sum, truth) in sums.into_iter().zip((0..3).map(|it| 10_000 * bytes_of(it))) {
            assert!(sum.abs_diff(truth) < truth / 10, "{sums:?}");
        }
    }
}
