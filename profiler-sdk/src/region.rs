//! Makes this process's region, and writes the parts of it that all threads share.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use profiler_common::region::doorbell::{MAX_TEXT, kind};
use profiler_common::region::layout::{self, Misuse, PAGE, WORD};
use profiler_common::region::log::{self, Record};
use profiler_common::region::names::{self, Inserted};
use profiler_common::region::shared::{self, Activities, Values};
use profiler_common::region::state::{self, MAX_ACTIVITIES, MAX_VALUES, ProcessState};
use profiler_common::region::{FILE_NAME, MAGIC, NO_NAME, NameId, VERSION};

use crate::anchor::Anchor;
use crate::doorbell::{self, News};
use crate::os;

/// Names are sent through the kernel for processes that end before a profiler opens their region.
/// Only this many are, so that a large vocabulary neither floods the profiler nor slows each fork.
const ANNOUNCED_NAMES: u64 = 256;

/// A mapping of [`layout::SIZE`] bytes that lasts as long as the process, and is gone in its child.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Region(*mut u8);

impl Region {
    /// `None` if there is no memory for it, or if a signal handler has interrupted its making.
    pub fn of_this_process(anchor: &Anchor, tid: u32) -> Option<Self> {
        let own = &anchor.own;
        while own.generation.load(Acquire) == 0 {
            match own.maker.compare_exchange(0, tid, Acquire, Relaxed) {
                Ok(_) => {
                    let made = own.generation.load(Acquire) != 0 || Self::make(anchor).is_some();
                    own.maker.store(0, Release);
                    made.then_some(())?;
                }
                Err(maker) if maker == tid => return None,
                // A sleep lets a maker of lower priority run, which a yield does not.
                Err(_) => os::sleep_briefly(),
            }
        }
        Some(Self(own.region.load(Relaxed)))
    }

    fn make(anchor: &Anchor) -> Option<()> {
        // Samples can carry the state from private memory too. Only the log needs the memfd.
        let start =
            os::map_sealed(FILE_NAME, layout::SIZE).or_else(|| os::map_private(layout::SIZE))?;
        // A child must not pass for its parent, but it needs the parent's names.
        // Large pages begin before the names do.
        let before_names = layout::NAMES & os::page_size().wrapping_sub(1);
        os::advise(start, layout::NAMES.wrapping_sub(before_names), libc::MADV_DONTFORK);
        os::advise(start, layout::SIZE, libc::MADV_NOHUGEPAGE);
        os::advise(start, layout::SIZE, libc::MADV_DONTDUMP);

        let region = Self(start);
        for page in (state::DIRECTORY_OFFSET..state::SLOTS_OFFSET).step_by(PAGE) {
            region.half_word(page).store(0, Relaxed);
        }
        region.half_word(offset_of!(ProcessState, version)).store(VERSION, Relaxed);
        region.word(offset_of!(ProcessState, magic)).store(MAGIC, Release);
        region.ring(kind::REGION, News::default());

        let ancestors = anchor.inherited.names.load(Acquire);
        if !ancestors.is_null() {
            // SAFETY: the fork kept this mapping, and only the maker uses it.
            let table =
                unsafe { std::slice::from_raw_parts(ancestors.cast::<AtomicU64>(), names::WORDS) };
            for (_, text) in names::all(table) {
                region.intern(&text);
            }
        }
        anchor.inherited.names.store(region.at(layout::NAMES), Release);
        if !ancestors.is_null() {
            let len = before_names.wrapping_add(names::WORDS * WORD);
            // SAFETY: nothing points to it any more.
            unsafe { os::unmap(ancestors.wrapping_sub(before_names), len) };
        }
        anchor.own.region.store(start, Relaxed);
        anchor
            .own
            .generation
            .store(anchor.inherited.generations.fetch_add(1, Relaxed) + 1, Release);
        Some(())
    }

    #[inline]
    pub fn at(self, offset: usize) -> *mut u8 {
        self.0.wrapping_add(offset)
    }

    #[inline]
    fn words(self, offset: usize, count: usize) -> &'static [AtomicU64] {
        assert!(offset.is_multiple_of(WORD) && offset + count * WORD <= layout::SIZE);
        // SAFETY: the words are aligned and inside the mapping, which is accessed only atomically.
        unsafe { std::slice::from_raw_parts(self.at(offset).cast(), count) }
    }

    #[inline]
    fn word(self, offset: usize) -> &'static AtomicU64 {
        &self.words(offset, 1)[0]
    }

    fn pairs(self, offset: usize, count: usize) -> &'static [[AtomicU64; 2]] {
        self.words(offset, 2 * count).as_chunks().0
    }

    pub fn half_word(self, offset: usize) -> &'static AtomicU32 {
        assert!(offset.is_multiple_of(size_of::<u32>()) && offset < layout::SIZE);
        // SAFETY: as for `words`.
        unsafe { AtomicU32::from_ptr(self.at(offset).cast()) }
    }

    pub fn ring(self, kind: u32, news: News<'_>) {
        doorbell::ring(self.0.addr(), kind, news);
    }

    #[inline]
    pub fn count(self, misuse: Misuse) {
        self.word(misuse.offset()).fetch_add(1, Relaxed);
    }

    fn names(self) -> &'static [AtomicU64] {
        self.words(layout::NAMES, names::WORDS)
    }

    /// Cuts text that is too long, between two characters if it is UTF-8. Refuses empty text.
    #[inline(never)]
    pub fn accept(self, text: &[u8]) -> Result<&[u8], Misuse> {
        if text.len() <= MAX_TEXT {
            return if text.is_empty() { Err(Misuse::BadArgument) } else { Ok(text) };
        }
        self.count(Misuse::TextCut);
        let starts_character = |end: &usize| text.get(*end).is_some_and(|byte| byte & 0xc0 != 0x80);
        let boundary = (MAX_TEXT - 3..=MAX_TEXT).rfind(starts_character);
        text.get(..boundary.unwrap_or(MAX_TEXT)).ok_or(Misuse::BadArgument)
    }

    /// `text` has at most [`MAX_TEXT`] bytes. Gives [`NO_NAME`] if the table is full.
    #[inline(never)]
    pub fn intern(self, text: &[u8]) -> NameId {
        let name = names::id_of(text);
        match names::insert(self.names(), name, text) {
            Inserted::New(..ANNOUNCED_NAMES) => {
                self.ring(kind::NAME, News { name, text, ..News::default() });
            }
            Inserted::New(_) | Inserted::Known => {}
            Inserted::Full => {
                self.count(Misuse::NameLimit);
                return NO_NAME;
            }
        }
        name
    }

    pub fn set_process_type(self, text: &[u8]) -> Result<(), Misuse> {
        let text = self.accept(text)?;
        let name = self.intern(text);
        if self.word(layout::PROCESS_TYPE).swap(name, Release) != name || name == NO_NAME {
            self.ring(kind::PROCESS_TYPE, News { name, text, ..News::default() });
        }
        Ok(())
    }

    pub fn set_attribute(self, key: &[u8], value: &[u8]) -> Result<(), Misuse> {
        let text = self.accept(key)?;
        let value = if value.is_empty() { value } else { self.accept(value)? };
        let (key_name, value_name) = (self.intern(text), self.intern(value));
        let attributes = self.pairs(layout::ATTRIBUTES, layout::MAX_ATTRIBUTES);
        let is_named = key_name != NO_NAME && value_name != NO_NAME;
        if is_named && shared::set_attribute(attributes, key_name, value_name)? {
            self.ring(kind::ATTRIBUTE, News { text, value, ..News::default() });
        }
        Ok(())
    }

    pub fn reach_phase(self, name: NameId) -> Result<(), Misuse> {
        let phases = self.pairs(layout::PHASES, layout::MAX_PHASES);
        if let Some((index, time_ns)) = shared::reach_phase(phases, name, os::now)? {
            if let Some(text) = names::lookup(self.names(), name) {
                self.ring(kind::NAME, News { name, text: &text, ..News::default() });
            }
            let index = index as u32;
            self.ring(kind::PHASE, News { name, index, time_ns, ..News::default() });
            // Last, so that a profiler has heard of a phase before a sample counts it.
            self.half_word(offset_of!(ProcessState, phases)).fetch_max(index + 1, Release);
        }
        Ok(())
    }

    pub fn activities(self) -> Activities<'static, AtomicU64> {
        Activities {
            claims: self.words(layout::ACTIVITY_CLAIMS, MAX_ACTIVITIES),
            names: self.words(offset_of!(ProcessState, open.activities), MAX_ACTIVITIES),
        }
    }

    pub fn values(self) -> Values<'static, AtomicU64> {
        Values {
            claims: self.words(layout::VALUE_CLAIMS, MAX_VALUES),
            entries: self.pairs(offset_of!(ProcessState, open.values), MAX_VALUES),
        }
    }

    #[inline]
    pub fn append(self, record: &Record) {
        let cells = self.words(layout::LOG, log::CAPACITY * log::RECORD_WORDS);
        log::append(self.word(layout::LOG_HEAD), cells, record);
    }
}
