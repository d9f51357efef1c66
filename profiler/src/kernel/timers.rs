//! A `cpu-clock` event on every CPU. It runs the sampling program, and brings side-band records.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd as _, AsRawFd as _, BorrowedFd, FromRawFd as _, OwnedFd};

use anyhow::{Context as _, Result};
use aya::maps::{Array, MapData};
use perf_event_open_sys::bindings as perf;
use rustix::event::epoll;

use super::event::{Event, EventKind};
use super::features::Feature;
use super::mapping_shares::MappingShares;
use super::programs::Programs;
use super::side_band::{self, Ring};
use crate::model::monotonic_ns;

pub struct Timers {
    program: OwnedFd,
    period_ns: u64,
    /// Where the program reads it, to weigh its samples.
    shared_period: Array<MapData, u64>,
    has_lost_counts: bool,
    by_cpu: BTreeMap<u32, Timer>,
    shares: MappingShares,
}

struct Timer {
    event: OwnedFd,
    ring: Ring,
    has_lost_counts: bool,
    last: Reading,
}

/// What the kernel says of a timer, as its `read_format` asks.
#[derive(Default)]
struct Reading {
    enabled_ns: u64,
    records_lost: u64,
}

impl Timers {
    pub fn new(programs: &mut Programs, period_ns: u64) -> Result<Self> {
        let (program, shared_period) = (programs.timer_program()?, programs.take_map("PERIOD_NS")?);
        let has_lost_counts = programs.features().has(Feature::LostCounts);
        let mut timers = Self {
            program,
            period_ns,
            shared_period,
            has_lost_counts,
            by_cpu: BTreeMap::new(),
            shares: MappingShares::default(),
        };
        timers.shared_period.set(0, period_ns, 0)?;
        Ok(timers)
    }

    /// Opens a timer on each online CPU that has none running, and gives how many those were.
    pub fn cover_cpus(&mut self, epoll: BorrowedFd) -> Result<usize> {
        // The kernel stops an event for good when its CPU goes offline, however briefly.
        self.by_cpu.retain(|_, timer| timer.still_runs());
        let before = self.by_cpu.len();
        let online = aya::util::online_cpus().map_err(|(_, error)| error);
        let online = online.context("cannot list the CPUs: mount sysfs on /sys")?;
        let ring_bytes = profiler_common::sizes::side_band_bytes(online.len() as u32);
        for cpu in online {
            if self.by_cpu.contains_key(&cpu) {
                continue;
            }
            let timer = match Timer::open(cpu, self.period_ns, self.program.as_fd(), self.has_lost_counts, ring_bytes) {
                // It has just gone offline.
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => continue,
                Err(error) if error.raw_os_error() == Some(libc::EACCES) => anyhow::bail!(
                    "perf events are forbidden here: grant CAP_SYS_ADMIN, \
                     or run `sysctl kernel.perf_event_paranoid=2`"
                ),
                opened => opened.with_context(|| {
                    format!("cannot open a perf event on CPU {cpu} (is perf_event_open forbidden here, or `ulimit -n` too low?)")
                })?,
            };
            let readable = epoll::EventFlags::IN | epoll::EventFlags::ET;
            epoll::add(epoll, &timer.event, epoll::EventData::new_u64(0), readable)?;
            self.by_cpu.insert(cpu, timer);
        }
        Ok(self.by_cpu.len() - before)
    }

    /// Each timer starts its period anew.
    pub fn set_period(&mut self, period_ns: u64) {
        if self.shared_period.set(0, period_ns, 0).is_err() {
            return;
        }
        self.period_ns = period_ns;
        for timer in self.by_cpu.values() {
            // It fails only for a period of 0, or of 2^63 and more.
            // SAFETY: the request reads one `u64`.
            unsafe { libc::ioctl(timer.event.as_raw_fd(), perf::PERIOD.into(), &period_ns) };
        }
    }

    pub fn stop(&mut self) {
        for timer in self.by_cpu.values() {
            // SAFETY: the request takes no pointer.
            unsafe { perf_event_open_sys::ioctls::DISABLE(timer.event.as_raw_fd(), 0) };
        }
    }

    pub fn drain(&mut self, events: &mut Vec<Event>) {
        self.by_cpu.values_mut().for_each(|timer| timer.drain(&mut self.shares, events));
        self.shares.end_round(monotonic_ns(), events);
    }
}

impl Timer {
    fn open(
        cpu: u32,
        period_ns: u64,
        program: BorrowedFd,
        has_lost_counts: bool,
        ring_bytes: usize,
    ) -> io::Result<Self> {
        let lost = if has_lost_counts { perf::PERF_FORMAT_LOST } else { 0 };
        let mut attributes = perf::perf_event_attr {
            type_: perf::PERF_TYPE_SOFTWARE,
            size: size_of::<perf::perf_event_attr>() as u32,
            config: perf::PERF_COUNT_SW_CPU_CLOCK.into(),
            sample_type: perf::PERF_SAMPLE_TIME.into(),
            read_format: (perf::PERF_FORMAT_TOTAL_TIME_ENABLED | lost).into(),
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        };
        attributes.__bindgen_anon_1.sample_period = period_ns;
        attributes.__bindgen_anon_2.wakeup_watermark = ring_bytes as u32 / 4;
        attributes.set_watermark(1);
        attributes.set_disabled(1);
        attributes.set_exclude_idle(1);
        attributes.set_use_clockid(1);
        attributes.set_sample_id_all(1);
        attributes.set_mmap(1);
        attributes.set_mmap2(1);

        let checked =
            |result: i32| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
        let close_on_exec = perf::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are valid, and the descriptor that comes back is ours alone.
        let event = unsafe {
            let event = perf_event_open_sys::perf_event_open(
                &mut attributes,
                -1,
                cpu as i32,
                -1,
                close_on_exec,
            );
            OwnedFd::from_raw_fd(checked(event)?)
        };
        let ring = Ring::map(event.as_fd(), ring_bytes).map_err(|error| {
            io::Error::other(format!("cannot map its buffer (is `ulimit -l` too low?): {error}"))
        })?;
        // SAFETY: neither request takes a pointer.
        unsafe {
            checked(perf_event_open_sys::ioctls::SET_BPF(
                event.as_raw_fd(),
                program.as_raw_fd() as u32,
            ))?;
            checked(perf_event_open_sys::ioctls::ENABLE(event.as_raw_fd(), 0))?;
        }
        Ok(Self { event, ring, has_lost_counts, last: Reading::default() })
    }

    fn drain(&mut self, shares: &mut MappingShares, events: &mut Vec<Event>) {
        let filled = self.ring.drain(shares, events);
        // Perf's own record of a loss waits until this CPU has something else to tell.
        let lost = match self.has_lost_counts {
            true if filled > self.ring.bytes / 4 => self.read().map_or(0, |it| it.records_lost),
            true => 0,
            false => {
                let known = self.ring.told_lost().max(self.last.records_lost);
                known + u64::from(filled + side_band::LONGEST_RECORD > self.ring.bytes)
            }
        };
        if let records @ 1.. = lost.saturating_sub(self.last.records_lost) {
            self.last.records_lost = lost;
            let kind = EventKind::SideBandLost { records };
            events.push(Event { time_ns: monotonic_ns(), pid: 0, image: 0, kind });
        }
    }

    fn still_runs(&mut self) -> bool {
        let Some(Reading { enabled_ns, .. }) = self.read() else { return false };
        std::mem::replace(&mut self.last.enabled_ns, enabled_ns) < enabled_ns
    }

    fn read(&self) -> Option<Reading> {
        let mut words = [0u64; 3];
        rustix::io::read(&self.event, bytemuck::bytes_of_mut(&mut words)).ok()?;
        let [_count, enabled_ns, records_lost] = words;
        Some(Reading { enabled_ns, records_lost })
    }
}
