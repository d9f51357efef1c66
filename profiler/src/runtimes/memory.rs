//! A target's memory, for one job of a worker.

use bytemuck::Pod;
use profiler_common::runtime::Heap;
use rustc_hash::FxHashMap;

const PAGE: u64 = 4096;
/// Beyond these, nothing can be read. So no structure keeps a job going.
const MOST_PAGES: usize = 2048;
const MOST_READS: usize = 1 << 20;
/// So many are kept from one task of a job for the next.
const KEPT_PAGES: usize = 256;

type Fetch<'a> = Box<dyn Fn(u64, usize) -> Option<Vec<u8>> + 'a>;

/// Fetches whole pages, since a question costs far more than its bytes.
#[derive(Default)]
pub struct Pages<'a> {
    /// `None` on a thread that may not wait for a target.
    fetch: Option<Fetch<'a>>,
    pages: FxHashMap<u64, Option<Vec<u8>>>,
    reads: usize,
    /// Halves of words that must not have changed by the end of the task, by their addresses.
    pinned: Vec<(u64, u32)>,
}

impl<'a> Pages<'a> {
    /// `fetch` is given an address and a length.
    pub fn new(fetch: impl Fn(u64, usize) -> Option<Vec<u8>> + 'a) -> Self {
        Self { fetch: Some(Box::new(fetch)), ..Self::default() }
    }

    /// By default it is not: nothing can be read.
    pub fn is_connected(&self) -> bool {
        self.fetch.is_some()
    }

    pub fn was_needed(&self) -> bool {
        self.reads > 0
    }

    /// What the job has cost so far, in pages fetched or their like.
    pub fn effort(&self) -> u64 {
        (self.pages.len() + self.reads / 256) as u64
    }

    /// Begins another task, which gets the whole limits.
    pub fn renew(&mut self) {
        (self.reads, self.pinned) = (0, Vec::new());
        if self.pages.len() > KEPT_PAGES {
            self.pages.clear();
        }
    }

    /// For objects that move: an old page may have what lay in an object's place before it came.
    pub fn forget(&mut self) {
        self.pages.clear();
    }

    pub fn value<T: Pod>(&mut self, address: u64) -> Option<T> {
        let mut value = T::zeroed();
        self.fill(bytemuck::bytes_of_mut(&mut value), address).map(|()| value)
    }

    pub fn member<T: Pod>(&mut self, object: u64, offset: u64) -> Option<T> {
        self.value(object.checked_add(offset)?)
    }

    /// What is long is fetched at once, and not kept.
    pub fn bytes(&mut self, address: u64, len: usize) -> Option<Vec<u8>> {
        if len > 2 * PAGE as usize {
            self.reads += 1;
            return self.fetch.as_ref()?(address, len).filter(|bytes| bytes.len() == len);
        }
        let mut bytes = vec![0; len];
        self.fill(&mut bytes, address).map(|()| bytes)
    }

    /// Up to a NUL, which must come within `limit` bytes.
    pub fn c_string(&mut self, address: u64, limit: u64) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        for at in 0..limit {
            match self.value(address.checked_add(at)?)? {
                0 => return Some(bytes),
                byte => bytes.push(byte),
            }
        }
        None
    }

    /// Reads a word on which the rest depends.
    pub fn pin(&mut self, address: u64) -> Option<u64> {
        let low = self.pin_half(address)?;
        Some(u64::from(self.pin_half(address.checked_add(4)?)?) << 32 | u64::from(low))
    }

    pub fn pin_half(&mut self, address: u64) -> Option<u32> {
        let half = self.value(address)?;
        self.pinned.push((address, half));
        Some(half)
    }

    /// Whether the pinned words are still as they were read. The target runs on meanwhile, and may have
    /// moved or freed what they led to. If it has ended, it has done neither.
    pub fn is_steady(&mut self) -> bool {
        let pinned = std::mem::take(&mut self.pinned);
        pinned.iter().for_each(|(address, _)| drop(self.pages.remove(&(address / PAGE * PAGE))));
        let is_steady =
            pinned.iter().all(|(at, word)| self.value(*at).is_none_or(|now: u32| now == *word));
        if !is_steady {
            self.pages.clear();
        }
        is_steady
    }

    pub fn fill(&mut self, mut to: &mut [u8], mut address: u64) -> Option<()> {
        self.reads += 1;
        while !to.is_empty() {
            let (start, within) = (address / PAGE * PAGE, (address % PAGE) as usize);
            if self.reads > MOST_READS || self.pages.len() > MOST_PAGES {
                return None;
            }
            let fetch = self.fetch.as_ref()?;
            let page = self.pages.entry(start).or_insert_with(|| fetch(start, PAGE as usize));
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

/// Pins each single word that is read through it.
pub struct Pinning<'a, 'b>(pub &'a mut Pages<'b>);

impl Heap for Pinning<'_, '_> {
    fn read<const N: usize>(&mut self, to: &mut [u64; N], address: u64, len: usize) -> bool {
        self.0.read(to, address, len)
    }

    fn word(&mut self, address: u64) -> u64 {
        self.0.pin(address).unwrap_or(0)
    }
}
