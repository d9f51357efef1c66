//! Merges the ring buffer and perf's rings into one stream, in order of time.

use std::os::fd::{AsFd as _, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use aya::maps::{MapData, PerCpuArray, RingBuf};
use profiler_common::control::Counters;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, poll};

use super::decode;
use super::event::Event;
use super::pieces::Pieces;
use super::programs::{Programs, Shared};
use super::timers::Timers;
use crate::model::monotonic_ns;

/// How long an event waits for earlier ones from other CPUs. It can be short: a record is written
/// before its task goes on, so whatever an event depends on is in a ring before that event happens.
const REORDER_NS: u64 = 1_000_000;
/// One round takes no more than this from the ring, however fast it is refilled.
const MAX_ROUND_BYTES: usize = 64 << 20;
/// A hypervisor can pause a CPU in the middle of a record.
const WAIT_FOR_WRITER: Duration = Duration::from_micros(50);
const MAX_WAITS_FOR_WRITER: u32 = 100;

pub struct Source {
    ring: RingBuf<MapData>,
    counters: PerCpuArray<MapData, Shared<Counters>>,
    timers: Timers,
    epoll: OwnedFd,
    interrupter: Interrupter,
    pieces: Pieces,
    /// Read, but too recent to be passed on.
    waiting: Vec<Event>,
}

/// Ends [`Source::wait`] from another thread.
#[derive(Clone)]
pub struct Interrupter(Arc<OwnedFd>);

impl Interrupter {
    pub fn interrupt(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }
}

impl Source {
    /// Starts the timers.
    pub fn start(programs: &mut Programs, period_ns: u64) -> Result<Self> {
        let ring: RingBuf<_> = programs.take_map("EVENTS")?;
        let interrupter =
            rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        // Edge-triggered, so that only a record that asks for it wakes the agent.
        let readable = epoll::EventFlags::IN | epoll::EventFlags::ET;
        for source in [ring.as_fd(), interrupter.as_fd()] {
            epoll::add(&epoll, source, epoll::EventData::new_u64(0), readable)?;
        }
        let mut timers = Timers::new(programs, period_ns)?;
        timers.cover_cpus(epoll.as_fd())?;
        let (counters, interrupter) =
            (programs.take_map("COUNTERS")?, Interrupter(Arc::new(interrupter)));
        let (pieces, waiting) = Default::default();
        Ok(Self { ring, counters, timers, epoll, interrupter, pieces, waiting })
    }

    pub fn interrupter(&self) -> Interrupter {
        self.interrupter.clone()
    }

    /// Sleeps until something is urgent, or for `limit`.
    pub fn wait(&mut self, limit: Duration) {
        let limit = Timespec::try_from(limit).unwrap_or_default();
        let mut ready = [const { std::mem::MaybeUninit::uninit() }; 16];
        let woken = epoll::wait(&self.epoll, &mut ready, Some(&limit));
        if woken.is_ok_and(|(ready, _)| !ready.is_empty()) {
            Self::let_settle();
        }
    }

    /// Sleeps until what has happened so far is old enough to be passed on.
    pub fn let_settle() {
        std::thread::sleep(Duration::from_nanos(REORDER_NS));
    }

    /// Gives the time up to which the stream is now complete, and the new events before that time.
    pub fn drain(&mut self) -> (u64, impl Iterator<Item = Event>) {
        let complete_ns = monotonic_ns() - REORDER_NS;
        self.pieces.advance(complete_ns);
        let (mut bytes, mut waits) = (0, 0);
        while bytes < MAX_ROUND_BYTES {
            if let Some(record) = self.ring.next() {
                bytes += record.len();
                self.waiting.extend(decode::event(&record, &mut self.pieces));
                continue;
            }
            if waits == MAX_WAITS_FOR_WRITER || !self.has_unread() {
                break;
            }
            waits += 1;
            std::thread::sleep(WAIT_FOR_WRITER);
        }
        self.timers.drain(&mut self.waiting);
        self.waiting.sort_by_key(|event| event.time_ns);
        let ready = self.waiting.partition_point(|event| event.time_ns <= complete_ns);
        (complete_ns, self.waiting.drain(..ready))
    }

    /// Also where the next record is still being written, which hides those of other CPUs behind it.
    fn has_unread(&self) -> bool {
        let mut ring = [PollFd::new(&self.ring, PollFlags::IN)];
        poll(&mut ring, Some(&Timespec::default())) == Ok(1)
    }

    /// Stops the timers. The next `drain` gives their last samples.
    pub fn stop(&mut self) {
        self.timers.stop();
        // A loss is dated when it is found, so it too has to settle.
        self.timers.drain(&mut self.waiting);
        Self::let_settle();
    }

    pub fn set_period(&mut self, period_ns: u64) {
        self.timers.set_period(period_ns);
    }

    /// Gives how many CPUs have come online, whose side-band records until now are missing.
    pub fn cover_new_cpus(&mut self) -> Result<usize> {
        self.timers.cover_cpus(self.epoll.as_fd())
    }

    /// The sums over all CPUs, since the start.
    pub fn counters(&self) -> Result<Counters> {
        let mut sum = Counters::default();
        for Shared(cpu) in self.counters.get(&0, 0)?.iter() {
            sum.samples_taken += cpu.samples_taken;
            sum.ring_full += cpu.ring_full;
            sum.task_waits_missed += cpu.task_waits_missed;
            sum.memory_missed += cpu.memory_missed;
            sum.memory_limit += cpu.memory_limit;
            sum.events_lost += cpu.events_lost;
            sum.process_limit += cpu.process_limit;
            sum.events_limited += cpu.events_limited;
        }
        Ok(sum)
    }
}
