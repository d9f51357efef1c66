//! Remembers what the hash maps said of a task, until there is news of any process.
//!
//! A lookup in a hash map is a few calls, which speculation barriers make dear. One in an array is
//! none, so a switch of a thread that is not counted calls nothing.

use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;

use crate::maps;
use crate::task::Task;

const SLOTS: usize = 4096;

/// Changes after a process has called exec, made a region, declared a type or come to be watched.
/// The agent writes it too.
#[btf_map]
static NEWS_NS: Array<u64, 1> = Array::new();
/// Tags, with a [`Verdict`] in the lowest two bits. One that is overwritten costs the lookups again.
#[btf_map]
static VERDICTS: Array<u64, SLOTS> = Array::new();

#[derive(Clone, Copy)]
pub enum Verdict {
    NotCounted,
    /// Its entry is of its present image, and has its slot if there is a region.
    Settled,
    /// The same, and the end of its present wait is of no interest unless all waits are counted.
    Unheeded,
    /// The same, and it waits for work so often that most of those waits get no look at all.
    Thinned,
}

pub struct Memo<'a> {
    word: &'a mut u64,
    tag: u64,
}

#[inline(always)]
pub fn note_news(now_ns: u64) {
    if let Some(news_ns) = maps::entry(NEWS_NS.get_ptr_mut(0)) {
        *news_ns = now_ns;
    }
}

impl Memo<'_> {
    /// `None` for a task that is known not to be counted. Call it before the lookups, so that news
    /// during them voids their verdict.
    #[inline(always)]
    pub fn unless_uncounted(task: Task) -> Option<Self> {
        let tid = Some(task.host_tid()).filter(|idle| *idle != 0)?;
        let tag = (task.start_ns() ^ u64::from(tid) << 41).wrapping_add(*NEWS_NS.get(0)?) << 2;
        let word = maps::entry(VERDICTS.get_ptr_mut(tid % SLOTS as u32))?;
        Some(Self { word, tag }).filter(|memo| !memo.says(Verdict::NotCounted))
    }

    #[inline(always)]
    pub fn says(&self, verdict: Verdict) -> bool {
        *self.word == self.tag | verdict as u64
    }

    #[inline(always)]
    pub fn is_at_least(&self, verdict: Verdict) -> bool {
        (verdict as u64..=Verdict::Thinned as u64).contains(&(*self.word ^ self.tag))
    }

    /// For a thread that is settled. It writes only a change, since other CPUs read the word and its neighbours.
    #[inline(always)]
    pub fn revise(self, verdict: Verdict) {
        if self.is_at_least(Verdict::Settled) && !self.says(verdict) {
            self.keep(verdict);
        }
    }

    #[inline(always)]
    pub fn keep(self, verdict: Verdict) {
        *self.word = self.tag | verdict as u64;
    }
}
