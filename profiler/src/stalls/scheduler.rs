//! Loads and unloads the scheduler's programs, and reads their maps.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::{Context as _, Result};
use aya::maps::{Array, HashMap, MapData};
use aya::programs::BtfTracePoint;
use profiler_common::scheduler::{Control, Thread, WaitKey, Waits, Watch, off_cpu, stacks};

use crate::kernel::{Programs, Shared, interrupts, read_all, with_kernel_types};
use crate::model::monotonic_ns;

/// How much the kernel does. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Off,
    Activations,
    Waits,
    /// The stacks of waits in an activity, for types that have a hang threshold.
    HangStacks,
    /// Those of any wait of the types that ask for them, and their wakers'.
    SomeStacks,
    AllStacks,
}

/// The levels that need each program, and its tracepoint. They are attached in this order.
const PROGRAMS: [(RangeInclusive<Level>, &str, &str); 7] = [
    (Level::Activations..=Level::Waits, "on_switch", "sched_switch"),
    (Level::HangStacks..=Level::AllStacks, "on_wait", "sched_switch"),
    (Level::Waits..=Level::AllStacks, "on_softirq_exit", "softirq_exit"),
    (Level::Waits..=Level::AllStacks, "on_packet", "netif_receive_skb"),
    (Level::Waits..=Level::AllStacks, "on_packet_sent", "netif_rx"),
    (Level::Waits..=Level::HangStacks, "on_waking", "sched_waking"),
    (Level::SomeStacks..=Level::AllStacks, "on_waker", "sched_waking"),
];

type Table<K, V> = HashMap<MapData, Shared<K>, Shared<V>>;

pub struct Scheduler {
    attached: BTreeSet<&'static str>,
    control: Control,
    control_map: Array<MapData, Shared<Control>>,
    uncounted: Array<MapData, u64>,
    /// A new value makes the kernel look at every thread's watch again.
    news_ns: Array<MapData, u64>,
    watches: Table<u32, Watch>,
    threads: Table<u64, Thread>,
    waits: Table<WaitKey, Waits>,
}

impl Scheduler {
    pub fn take(programs: &mut Programs) -> Result<Self> {
        Ok(Self {
            attached: BTreeSet::new(),
            control: Control::default(),
            control_map: programs.take_map("SCHEDULER")?,
            uncounted: programs.take_map("UNCOUNTED")?,
            news_ns: programs.take_map("NEWS_NS")?,
            watches: programs.take_map("WATCHES")?,
            threads: programs.take_map("THREADS")?,
            waits: programs.take_map("WAITS")?,
        })
    }

    /// It takes effect with the next level.
    pub fn count_waits(&mut self, is_wanted: bool) {
        self.control.counts_waits = is_wanted.into();
    }

    /// After a failure, set the level that there was before.
    pub fn set_level(&mut self, level: Level, programs: &mut Programs) -> Result<()> {
        let lacking = PROGRAMS
            .into_iter()
            .filter(|(levels, name, _)| levels.contains(&level) && !self.attached.contains(name));
        let lacking = Vec::from_iter(lacking.map(|(_, name, tracepoint)| (name, tracepoint)));
        if !lacking.is_empty() {
            self.attach(&lacking, level, programs)?;
        }
        let now = monotonic_ns();
        let since = |from: Level, since_ns: u64| match since_ns {
            _ if level < from => 0,
            0 => now,
            _ => since_ns,
        };
        self.control.since_ns = since(Level::Activations, self.control.since_ns);
        self.control.waits_since_ns = since(Level::Waits, self.control.waits_since_ns);
        self.control.off_cpu = match level {
            Level::AllStacks => off_cpu::ALL,
            Level::SomeStacks => off_cpu::SOME,
            _ => off_cpu::NOBODYS,
        };
        self.control.takes_stacks = match level {
            Level::SomeStacks | Level::AllStacks => stacks::OF_WAKERS,
            Level::HangStacks => stacks::OF_WAITS,
            _ => stacks::NONE,
        };
        self.control_map.set(0, Shared(self.control), 0)?;
        for (levels, name, _) in PROGRAMS.into_iter().rev() {
            if !levels.contains(&level) && self.attached.remove(name) {
                programs.program::<BtfTracePoint>(name)?.unload()?;
            }
        }
        Ok(())
    }

    fn attach(
        &mut self,
        lacking: &[(&'static str, &str)],
        level: Level,
        programs: &mut Programs,
    ) -> Result<()> {
        let btf = with_kernel_types(|kernel| {
            if level >= Level::Waits {
                self.control.interrupts = interrupts(kernel).context(
                    "cannot tell wakers from interrupts on this kernel: timing waits needs \
                 CONFIG_FAIR_GROUP_SCHED, and per-CPU variables in BTF or in /proc/kallsyms \
                 (`--probes jank` does not)",
                )?;
            }
            kernel.for_attaching(&Vec::from_iter(lacking.iter().map(|(_, tracepoint)| *tracepoint)))
        })?;
        if self.attached.is_empty() {
            // Since these were counted, their tasks may have gone and others have their addresses.
            self.threads().into_iter().for_each(|(key, _)| self.remove_thread(key));
            self.waits().into_iter().for_each(|(key, _)| self.remove_waits(key));
        }
        for (name, tracepoint) in lacking {
            programs.attach_to_tracepoint(name, tracepoint, &btf)?;
            self.attached.insert(name);
        }
        Ok(())
    }

    pub fn set_watch(&mut self, pid: u32, watch: Option<Watch>) {
        // There is room for every process that can be followed.
        let _ = match watch {
            Some(watch) => self.watches.insert(Shared(pid), Shared(watch), 0),
            None => self.watches.remove(&Shared(pid)),
        };
        let _ = self.news_ns.set(0, monotonic_ns(), 0);
    }

    pub fn uncounted(&self) -> u64 {
        self.uncounted.get(&0, 0).unwrap_or(0)
    }

    pub fn threads(&self) -> Vec<(u64, Thread)> {
        read_all(&self.threads)
    }

    pub fn waits(&self) -> Vec<(WaitKey, Waits)> {
        read_all(&self.waits)
    }

    pub fn remove_thread(&mut self, key: u64) {
        let _ = self.threads.remove(&Shared(key));
    }

    pub fn remove_waits(&mut self, key: WaitKey) {
        let _ = self.waits.remove(&Shared(key));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::Options;

    #[test]
    fn every_level_passes_the_verifier_and_unloads() {
        let options = Options::SMALLEST;
        let mut programs = Programs::load(&options).unwrap();
        let mut scheduler = Scheduler::take(&mut programs).unwrap();
        for (level, loaded) in
            [(Level::AllStacks, 5), (Level::Activations, 1), (Level::Waits, 5), (Level::Off, 0)]
        {
            scheduler.set_level(level, &mut programs).unwrap();
            let mut is_loaded =
                |name| programs.program::<BtfTracePoint>(name).unwrap().fd().is_ok();
            assert_eq!(PROGRAMS.iter().filter(|(_, name, _)| is_loaded(name)).count(), loaded);
        }
    }
}
