//! Gives each wait the stack of whoever ended it.
//!
//! The GIL and Java's monitors are waited for in short turns, most of which a timer ends. Those get the
//! stack of the thread that gave the lock up after the last turn.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::entries::HeldSample;
use super::sealed::Content;
use super::timeline::entries;
use super::wait_reasons::{GIL, WaitReasons};
use crate::model::{Detail, Stack};

/// A thread that waits for a lock again within this time has not had it in between.
const TURN_GAP_NS: u64 = 500_000;

/// By the waiting thread or 0 for a goroutine, and when its wait began.
pub struct Wakers<'a>(FxHashMap<(u32, u64), &'a Arc<Stack>>);

struct Turn<'a> {
    wait: &'a HeldSample,
    lock: &'static str,
    end_ns: u64,
    /// It stands for no other wait, so those next to it were taken too.
    is_alone: bool,
}

fn key_of(wait: &HeldSample) -> (u32, u64) {
    (wait.subject.tid, wait.time_ns)
}

impl Turn<'_> {
    fn leads_to(&self, next: &Self) -> bool {
        let [own, its] =
            [self, next].map(|turn| turn.wait.stack.frames.iter().map(|it| it.naming.wait()));
        self.wait.subject.tid == next.wait.subject.tid
            && next.wait.time_ns < self.end_ns + TURN_GAP_NS
            && own.eq(its)
    }
}

impl<'a> Wakers<'a> {
    pub fn of(content: &'a Content, reasons: &mut WaitReasons) -> Self {
        let known = entries(&content.asides).filter_map(|held| match &held.aside.detail {
            Detail::Waker(stack) if !stack.frames.is_empty() => {
                Some(((held.aside.tid, held.aside.time_ns), stack))
            }
            _ => None,
        });
        let mut wakers = Self(known.collect());
        let turn = |wait: &'a HeldSample| {
            let length_ns = wait.kind.wait()?.length_ns;
            Some(Turn {
                wait,
                lock: reasons.lock_of(wait)?,
                end_ns: wait.time_ns + length_ns,
                is_alone: wait.weight_ns == length_ns,
            })
        };
        let mut turns = Vec::from_iter(entries(&content.samples).filter_map(turn));
        turns.sort_by_key(|turn| key_of(turn.wait));
        // A hang's profile repeats waits.
        turns.dedup_by_key(|turn| key_of(turn.wait));
        wakers.fill_in(&Vec::from_iter(turns.chunk_by(Turn::leads_to)));
        wakers
    }

    pub fn of_wait(&self, wait: &HeldSample) -> Option<&'a Arc<Stack>> {
        self.0.get(&key_of(wait)).or_else(|| self.0.get(&(0, wait.time_ns))).copied()
    }

    /// Each run is one thread's turns for one lock.
    fn fill_in(&mut self, runs: &[&[Turn<'a>]]) {
        // The GIL's holder often lets go before the waiter is asleep again, and so wakes nobody. But it
        // then begins to wait itself, at the place where it held the GIL.
        let start_of = |turn: &Turn<'_>, time_ns| (turn.wait.subject.process.image, time_ns);
        let mut losers = Vec::from_iter(
            runs.iter().map(|run| &run[0]).filter(|it| it.lock == GIL && it.is_alone),
        );
        losers.sort_by_key(|turn| start_of(turn, turn.wait.time_ns));
        let loser_after = |last: &Turn<'_>| {
            let later = &losers[losers.partition_point(|it| {
                start_of(it, it.wait.time_ns) < start_of(last, last.end_ns)
            })..];
            let loser = later.first().filter(|it| {
                start_of(it, it.wait.time_ns) < start_of(last, last.end_ns + TURN_GAP_NS)
            })?;
            (last.lock == GIL && loser.wait.subject.tid != last.wait.subject.tid)
                .then_some(&loser.wait.stack)
        };
        for run in runs {
            let last = &run[run.len() - 1];
            if let Some(holder) = self.of_wait(last.wait).or_else(|| loser_after(last)) {
                run.iter().for_each(|turn| _ = self.0.entry(key_of(turn.wait)).or_insert(holder));
            }
        }
    }
}
