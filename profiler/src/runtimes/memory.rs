//! A target's memory, for one job of a worker.

use profiler_common::runtime::Heap;
use rustc_hash::FxHashMap;

const PAGE: u64 = 4096;
/// Beyond these, nothing can be read. So no structure keeps a job going.
const MOST_PAGES: usize = 2048;
const MOST_READS: usize = 1 << 20;

type Fetch<'a> = Box<dyn Fn(u64, usize) -> Option<Vec<u8>> + 'a>;

/// Fetches whole pages, since a question costs far more than its bytes.
pub struct Pages<'a> {
    fetch: Fetch<'a>,
    pages: FxHashMap<u64, Option<Vec<u8>>>,
    reads: usize,
}

impl<'a> Pages<'a> {
    /// `fetch` is given an address and a length.
    pub fn new(fetch: impl Fn(u64, usize) -> Option<Vec<u8>> + 'a) -> Self {
        Self { fetch: Box::new(fetch), pages: FxHashMap::default(), reads: 0 }
    }

    /// What the job has cost so far, in pages fetched or their like.
    pub fn effort(&self) -> u64 {
        (self.pages.len() + self.reads / 256) as u64
    }

    pub fn fill(&mut self, mut to: &mut [u8], mut address: u64) -> Option<()> {
        self.reads += 1;
        while !to.is_empty() {
            let (start, within) = (address / PAGE * PAGE, (address % PAGE) as usize);
            if self.reads > MOST_READS || self.pages.len() > MOST_PAGES {
                return None;
            }
            let page =
                self.pages.entry(start).or_insert_with(|| (self.fetch)(start, PAGE as usize));
            let len = to.len().min(PAGE as usize - within);
            to.split_off_mut(..len)?.copy_from_slice(page.as_ref()?.get(within..within + len)?);
            address = address.checked_add(len as u64)?;
        }
        Some(())
    }
}

impl Heap for Pages<'_> {
    fn read<const N: usize>(&mut self, to: &mut [u64; N], address: u64, len: usize) -> bool {
        self.fill(&mut bytemuck::cast_slice_mut(to)[..len.min(N * 8)], address).is_some()
    }

    fn word(&mut self, address: u64) -> u64 {
        let mut word = [0];
        if self.read(&mut word, address, 8) { word[0] } else { 0 }
    }
}
