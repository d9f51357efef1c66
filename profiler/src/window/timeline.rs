//! Entries in immutable blocks, so that sharing them copies nothing and blocks nobody.

use std::sync::Arc;

const BLOCK_LEN: usize = 2048;

pub trait Timed: Clone {
    /// Decides which window holds the entry.
    fn time_ns(&self) -> u64;
    /// The memory that it accounts for beyond its own size.
    fn extra_bytes(&self) -> usize;

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.extra_bytes()
    }
}

/// Entries in order of arrival, which is only roughly that of time.
#[derive(Clone)]
pub struct Block<T> {
    pub entries: Arc<Vec<T>>,
    pub last_ns: u64,
    pub bytes: usize,
}

impl<T: Timed> Block<T> {
    fn of(mut entries: Vec<T>) -> Option<Self> {
        let last_ns = entries.iter().map(T::time_ns).max()?;
        let bytes = entries.iter().map(T::bytes).sum();
        entries.shrink_to_fit();
        Some(Self { entries: Arc::new(entries), last_ns, bytes })
    }
}

pub fn entries<T>(blocks: &[Block<T>]) -> impl Iterator<Item = &T> {
    blocks.iter().flat_map(|block| block.entries.iter())
}

pub struct Timeline<T> {
    blocks: Vec<Block<T>>,
    tail: Vec<T>,
    bytes: usize,
}

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self { blocks: Vec::new(), tail: Vec::new(), bytes: 0 }
    }
}

impl<T: Timed> Timeline<T> {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, entry: T) {
        self.bytes += entry.bytes();
        self.tail.push(entry);
        if self.tail.len() == BLOCK_LEN {
            self.freeze_tail();
            self.tail.reserve_exact(BLOCK_LEN);
        }
    }

    pub fn blocks(&mut self) -> &[Block<T>] {
        self.freeze_tail();
        &self.blocks
    }

    /// Removes the entries up to and including `end_ns`. Only blocks that straddle it are copied.
    pub fn take_until(&mut self, end_ns: u64) -> Vec<Block<T>> {
        self.freeze_tail();
        let mut taken = Vec::with_capacity(self.blocks.len());
        for block in std::mem::take(&mut self.blocks) {
            if block.last_ns <= end_ns {
                taken.push(block);
                continue;
            }
            let entries = Arc::unwrap_or_clone(block.entries).into_iter();
            let (early, late) = entries.partition(|entry| entry.time_ns() <= end_ns);
            taken.extend(Block::of(early));
            self.blocks.extend(Block::of(late));
        }
        self.bytes = self.blocks.iter().map(|block| block.bytes).sum();
        taken
    }

    fn freeze_tail(&mut self) {
        self.blocks.extend(Block::of(std::mem::take(&mut self.tail)));
    }
}
