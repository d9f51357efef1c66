//! The sealed windows that snapshots can still repeat, in bounded memory.

use std::collections::VecDeque;

use super::sealed::Content;

struct Kept {
    content: Content,
    end_ns: u64,
    bytes: usize,
}

pub struct History {
    limit: usize,
    windows: VecDeque<Kept>,
    bytes: usize,
    whole_since_ns: u64,
}

impl History {
    pub fn new(limit: usize, start_ns: u64) -> Self {
        Self { limit, windows: VecDeque::new(), bytes: 0, whole_since_ns: start_ns }
    }

    /// Nothing later than this has been evicted, of any thread. A snapshot starts no earlier, so a
    /// quiet thread does not reach further back than a busy one.
    pub fn whole_since_ns(&self) -> u64 {
        self.whole_since_ns
    }

    pub fn push(&mut self, content: &Content, end_ns: u64) {
        let bytes = size_of::<Kept>() + content.bytes();
        self.windows.push_back(Kept { content: content.clone(), end_ns, bytes });
        self.bytes += bytes;
        while self.bytes > self.limit && self.evict() {}
    }

    /// Every block that may hold something later than `start_ns`.
    pub fn since(&self, start_ns: u64) -> Content {
        let mut content = Content::default();
        for kept in self.windows.iter().filter(|kept| kept.end_ns > start_ns) {
            content.extend_since(&kept.content, start_ns);
        }
        content
    }

    /// Drops the oldest window, or its older part if that frees enough.
    fn evict(&mut self) -> bool {
        let Some(oldest) = self.windows.pop_front() else { return false };
        let excess = self.bytes - self.limit;
        self.bytes -= oldest.bytes;
        let enough_ns = oldest.content.time_that_frees(excess).filter(|&ns| ns < oldest.end_ns);
        self.whole_since_ns = self.whole_since_ns.max(enough_ns.unwrap_or(oldest.end_ns));
        if let Some(start_ns) = enough_ns {
            let mut content = Content::default();
            content.extend_since(&oldest.content, start_ns);
            let bytes = size_of::<Kept>() + content.bytes();
            self.bytes += bytes;
            self.windows.push_front(Kept { content, bytes, ..oldest });
        }
        true
    }
}
