//! Makes [digests](crate::digest) in the background, of the stretches of time that are over.

mod attributes;
mod make;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;

use crate::digest::{Catalog, Census, DAY, LENGTHS};
use crate::parts::{MAX_UNIX_NS, MINUTE_NS, Span};
use crate::retention::unix_seconds;
use crate::store::{Budget, Scope, Store};

/// After its end, a stretch's last windows still have to be sealed and sent.
const SETTLE_SECONDS: u64 = 20;
const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// Counting takes longer in a larger store. So it is done less often there, and recent time apart.
const PAUSE_PER_COUNT: u32 = 50;
const PAUSE_PER_COUNT_WHILE_DUE: u32 = 10;
const RECENT_MINUTES: u64 = 240;

#[derive(Clone, Default)]
pub struct Progress {
    pub made: Counter,
    pub due: Gauge,
}

/// Its first minute, and how many it has.
type Stretch = (u64, u64);

struct Digester {
    store: Arc<dyn Store>,
    least_batches: u64,
    memory_bytes: usize,
    /// As they were last seen. One whose batches are still arriving has to wait.
    due: BTreeMap<Stretch, Census>,
    progress: Progress,
}

pub fn start(store: Arc<dyn Store>, least_batches: u64, memory_bytes: usize) -> Result<Progress> {
    let (progress, due) = (Progress::default(), BTreeMap::new());
    if least_batches > 0 {
        let progress = progress.clone();
        let digester = Digester { store, least_batches, memory_bytes, due, progress };
        std::thread::Builder::new().name("digest".into()).spawn(|| digester.run())?;
    }
    Ok(progress)
}

fn minutes_of((first, length): Stretch) -> Range<u64> {
    first..first + length
}

fn now_unix_s() -> u64 {
    unix_seconds(SystemTime::now())
}

impl Digester {
    fn run(mut self) {
        let (mut next_whole, mut pause, mut was_failing) = (Instant::now(), LEAST_PAUSE, false);
        loop {
            std::thread::sleep(pause);
            let is_whole = Instant::now() >= next_whole;
            let recent = (now_unix_s() / 60 / RECENT_MINUTES).saturating_sub(1) * RECENT_MINUTES;
            let outcome = self.look(if is_whole { 0 } else { recent });
            let times =
                if self.due.is_empty() { PAUSE_PER_COUNT } else { PAUSE_PER_COUNT_WHILE_DUE };
            match (&outcome, is_whole) {
                (Ok(counting), true) => next_whole = Instant::now() + *counting * times,
                (Ok(counting), false) => pause = LEAST_PAUSE.max(*counting * times),
                (Err(error), _) if !was_failing => log::warn!("cannot make a digest: {error:#}"),
                (Err(_), _) => {}
            }
            was_failing = outcome.is_err();
        }
    }

    /// Gives the time that counting took.
    fn look(&mut self, first_minute: u64) -> Result<Duration> {
        let started = Instant::now();
        let starts = Span { start_ns: first_minute * MINUTE_NS, end_ns: MAX_UNIX_NS };
        let budget = Budget::new(self.memory_bytes);
        let catalog = Catalog::counted(&mut *self.store.reader(budget), &Scope::starting(starts))?;
        let counting = started.elapsed();

        let (earlier, due) = (self.due.split_off(&(first_minute, 0)), self.find_due(&catalog));
        self.due.extend(due.into_iter().filter(|((first, _), _)| *first >= first_minute));
        let ready = self.due.iter().filter(|&(&stretch, census)| {
            earlier.get(&stretch) == Some(census) && has_waited(&catalog, stretch)
        });
        let mut ready = Vec::from_iter(ready.map(|(&stretch, _)| stretch));
        // Long ones are made from short ones. Chance keeps collectors from doing the same work.
        ready.sort_by_cached_key(|&(first, length)| {
            (Reverse(first / DAY), length, fastrand::u32(..))
        });
        self.progress.due.set(self.due.len() as i64);
        for stretch in ready {
            // Should this one fail every time, the next look does the others.
            self.due.remove(&stretch);
            let made = make::digest(&*self.store, self.memory_bytes, minutes_of(stretch))?;
            self.progress.made.inc_by(made.into());
            self.progress.due.set(self.due.len() as i64);
        }
        Ok(counting)
    }

    fn find_due(&self, catalog: &Catalog) -> BTreeMap<Stretch, Census> {
        let (mut due, now) = (BTreeMap::new(), now_unix_s());
        for length in LENGTHS {
            let mut firsts = Vec::from_iter(catalog.minutes().map(|it| it / length * length));
            firsts.dedup();
            for first in firsts {
                let minutes = minutes_of((first, length));
                let census = catalog.census(&minutes);
                // A shorter stretch that has all of the batches serves as well.
                let mut shorter = due.range((first, 0)..(minutes.end, 0));
                if minutes.end * 60 + SETTLE_SECONDS <= now
                    && census.batches >= self.least_batches
                    && !make::is_done(catalog, &minutes)
                    && !shorter.any(|(_, its)| *its == census)
                {
                    due.insert((first, length), census);
                }
            }
        }
        due
    }
}

/// A host whose clock is behind spoils one digest after another, and each stays until it expires. So
/// from the third on, each waits for a quarter of its length more than the last.
fn has_waited(catalog: &Catalog, stretch: Stretch) -> bool {
    let minutes = minutes_of(stretch);
    let earlier = catalog.heads_in(&minutes).iter().filter(|head| head.minutes == minutes);
    let pause_s = (earlier.clone().count() as u64).saturating_sub(1) * stretch.1 * 60 / 4;
    earlier.map(|head| head.made_unix_s).max().is_none_or(|made| made + pause_s <= now_unix_s())
}
