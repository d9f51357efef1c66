//! Writes the file, one thread at a time.

use std::io::{self, Write};
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::lined_stacks::LinedStacks;
use super::tables::{CATEGORIES, Category, Tables};
use super::{Process, Track};

/// The viewer upgrades any earlier version of its format.
const VERSION: u32 = 55;
const NS_PER_MS: u64 = 1_000_000;

pub struct Document<'a> {
    out: &'a mut dyn Write,
    stacks: &'a LinedStacks,
    origin: u64,
    off_cpu: bool,
    pids: Ids,
    tids: Ids,
    has_threads: bool,
}

/// The viewer needs them to be unique, so an id's second use is written `7.1`.
#[derive(Default)]
struct Ids(FxHashMap<u32, u32>);

impl Ids {
    fn unique(&mut self, id: u32) -> String {
        match *self.0.entry(id).and_modify(|earlier| *earlier += 1).or_default() {
            0 => id.to_string(),
            earlier => format!("{id}.{earlier}"),
        }
    }
}

#[derive(Serialize)]
struct Thread<'a> {
    #[serde(flatten)]
    facts: Value,
    #[serde(flatten)]
    tables: Tables<'a>,
}

fn ms(ns: u64) -> f64 {
    ns as f64 / NS_PER_MS as f64
}

impl<'a> Document<'a> {
    pub fn begin(
        out: &'a mut dyn Write,
        stacks: &'a LinedStacks,
        span: Range<u64>,
        period_ns: u64,
        off_cpu: bool,
    ) -> io::Result<Self> {
        let schema = |category: Category| {
            let display = ["marker-chart", "marker-table", "timeline-overview"];
            json!({"name": category.name(), "display": display, "chartLabel": "{marker.name}", "fields": []})
        };
        let category =
            |(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]});
        let meta = json!({
            "product": "phaseprof",
            "version": 24,
            "preprocessedProfileVersion": VERSION,
            "processType": 0,
            "startTime": ms(span.start),
            // Without these the viewer hides the markers outside the time that has samples.
            "profilingStartTime": 0,
            "profilingEndTime": ms(span.end.saturating_sub(span.start)),
            "interval": ms(if period_ns == 0 { NS_PER_MS } else { period_ns }),
            "sampleUnits": {"eventDelay": "ms", "threadCPUDelta": "µs", "time": "ms"},
            "categories": CATEGORIES.map(category),
            "markerSchema": ([Category::Marker, Category::Phase].map(schema)),
            "extensions": {"baseURL": [], "id": [], "length": 0, "name": []},
            "pausedRanges": [],
            "debug": false,
            "symbolicated": true,
            "usesOnlyOneStackType": true,
            "sourceCodeIsNotOnSearchfox": true,
        });
        write!(out, r#"{{"meta":{meta},"libs":[],"threads":["#)?;
        let (pids, tids, has_threads) = Default::default();
        Ok(Self { out, stacks, origin: span.start, off_cpu, pids, tids, has_threads })
    }

    /// A phase is an interval on the main thread, or on the first where that has no samples.
    pub fn add_process(
        &mut self,
        pid: u32,
        process_type: &str,
        mut process: Process,
    ) -> io::Result<()> {
        let (unique_pid, start) = (self.pids.unique(pid), self.time(process.start));
        process.threads.retain(|_, it| it.samples.len() + it.markers.len() > 0);
        process.threads.values_mut().for_each(|it| it.samples.sort_by_key(|sample| sample.0));
        let first = process.threads.keys().copied().min_by_key(|tid| *tid != pid);
        let mut threads = Vec::from_iter(&process.threads);
        threads.sort_by_key(|&(tid, track)| (*tid != pid, &track.name));
        for (&tid, track) in threads {
            let mut tables = self.tables(track);
            let ends = process.phases.iter().skip(1).map(|next| next.1).chain([process.last_seen]);
            for ((name, start), end) in
                process.phases.iter().zip(ends).filter(|_| first == Some(tid))
            {
                tables.add_marker(Category::Phase, name, self.time(*start), self.time(end));
            }
            let facts = json!({
                "name": if tid == pid { process_type } else { &track.name },
                "tid": self.tids.unique(tid),
                "isMainThread": tid == pid,
                "registerTime": start,
                "unregisterTime": null,
                "pid": unique_pid,
                "processName": process_type,
                "processType": "default",
                "processStartupTime": start,
                "processShutdownTime": null,
                "showMarkersInTimeline": true,
                "pausedRanges": [],
                "nativeSymbols": {"length": 0, "address": [], "functionSize": [], "libIndex": [], "name": []},
                "resourceTable": {"length": 0, "lib": [], "name": [], "host": [], "type": []},
            });
            if std::mem::replace(&mut self.has_threads, true) {
                write!(self.out, ",")?;
            }
            serde_json::to_writer(&mut self.out, &Thread { facts, tables })?;
        }
        Ok(())
    }

    pub fn end(self) -> io::Result<()> {
        write!(self.out, r#"],"pages":[],"profilerOverhead":[],"counters":[]}}"#)
    }

    fn time(&self, unix_ns: u64) -> f64 {
        ms(unix_ns.saturating_sub(self.origin))
    }

    fn tables<'b>(&self, track: &'b Track) -> Tables<'b>
    where
        'a: 'b,
    {
        let mut tables = Tables::new(if self.off_cpu { "tracing-ms" } else { "samples" });
        let (mut last_ns, mut spare_ns) = (self.origin, 0_u64);
        for &(time_ns, stack, ref weight) in &track.samples {
            let (cpu_ns, weight) = if self.off_cpu {
                // Weights are whole milliseconds, so the rest is carried to the next wait.
                let waited_ns = spare_ns.saturating_add(weight.ns);
                spare_ns = waited_ns % NS_PER_MS;
                (0, waited_ns / NS_PER_MS)
            } else {
                (weight.ns, weight.samples)
            };
            let stack = tables.stack(self.stacks, stack);
            let later_ns = time_ns - std::mem::replace(&mut last_ns, time_ns);
            tables.add_sample(stack, ms(later_ns), weight, cpu_ns / 1000);
        }
        for (name, start, end) in &track.markers {
            tables.add_marker(Category::Marker, name, self.time(*start), self.time(*end));
        }
        tables
    }
}
