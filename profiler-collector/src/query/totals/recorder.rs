//! Enters batches in a ledger. It looks at no stack.

use std::collections::BTreeSet;
use std::io;

use anyhow::Result;
use profiler_proto::{Annotations, Batch, Phase};
use profiler_report::diff::Exposure;
use profiler_report::{Marker, Sample, Thread, Visitor};
use rustc_hash::FxHashMap;

use super::Question;
use super::ledger::{LabelNames, Ledger, Name, Series, add_exposure};
use crate::digest::Needs;
use crate::parts::labels::Dimension;
use crate::store::TooLarge;

/// Of one batch. Uploads bound those of its samples, and not those of its markers.
const MAX_SPELLED_BYTES: usize = 64 << 20;

pub struct Recorder<'a> {
    ledger: &'a mut Ledger,
    question: &'a Question<'a>,
    /// The windows that start at one time, by host, start and end. Batches may share one.
    windows: FxHashMap<(String, u64, u64), BTreeSet<Series>>,
    windows_start_unix_ns: u64,
    /// These are of the present batch.
    names: Vec<Option<Name>>,
    on_cpu: BTreeSet<Series>,
    spelled_bytes: usize,
    /// These are of the present thread.
    process: (Name, Name, u64),
    thread_labels: LabelNames,
    /// The latest samples, whose annotations are alike, with their time.
    run: Option<(Annotations, Series, u64)>,
    marker_series: FxHashMap<([usize; 2], Option<Name>), Series>,
}

impl<'a> Recorder<'a> {
    pub fn new(ledger: &'a mut Ledger, question: &'a Question<'a>) -> Self {
        let (windows, windows_start_unix_ns, names, on_cpu, spelled_bytes) = Default::default();
        let (process, thread_labels, run, marker_series) = Default::default();
        Self {
            ledger,
            question,
            windows,
            windows_start_unix_ns,
            names,
            on_cpu,
            spelled_bytes,
            process,
            thread_labels,
            run,
            marker_series,
        }
    }

    pub fn ledger(&self) -> &Ledger {
        self.ledger
    }

    /// Batches must come in order of time. It gives the bytes that the batch's labels took.
    pub fn add(&mut self, batch: &Batch) -> Result<usize> {
        let filter = self.question.filter;
        filter.visit(batch, self).map_err(|_| TooLarge::Rows)?;
        self.end_run();
        let on_cpu = std::mem::take(&mut self.on_cpu);
        if self.question.with_windows && !on_cpu.is_empty() {
            if batch.start_unix_ns != self.windows_start_unix_ns {
                self.close_windows();
                self.windows_start_unix_ns = batch.start_unix_ns;
            }
            let key = (batch.host.clone(), batch.start_ns, batch.end_ns);
            self.windows.entry(key).or_default().extend(&on_cpu);
            let exposure = self.ledger.windows.entry(Vec::from_iter(on_cpu)).or_default();
            exposure.add_losses(&batch.without_unknown_kinds());
        }
        Ok(std::mem::take(&mut self.spelled_bytes))
    }

    pub fn finish(mut self) {
        self.close_windows();
    }

    fn close_windows(&mut self) {
        for ((_, start_ns, end_ns), series) in self.windows.drain() {
            let window = Exposure { recorded_ns: (end_ns - start_ns).into(), ..<_>::default() };
            add_exposure(self.ledger.windows.entry(Vec::from_iter(series)).or_default(), window);
        }
    }

    fn end_run(&mut self) {
        if let Some((annotations, series, ns)) = self.run.take() {
            let process = self.ledger.processes.entry(self.process).or_default();
            process.add_time(series, annotations.phases_reached as usize, ns);
            self.on_cpu.insert(series);
        }
    }

    fn name(&mut self, batch: &Batch, index: u32) -> Name {
        *self.names[index as usize].get_or_insert_with(|| self.ledger.name(batch.string(index)))
    }

    fn names(&mut self, batch: &Batch, indexes: impl IntoIterator<Item = u32>) -> Vec<Name> {
        indexes.into_iter().map(|index| self.name(batch, index)).collect()
    }

    fn spell(&mut self, names: usize) -> io::Result<()> {
        self.spelled_bytes += names * size_of::<Name>();
        match self.spelled_bytes {
            ..MAX_SPELLED_BYTES => Ok(()),
            _ => Err(io::ErrorKind::OutOfMemory.into()),
        }
    }

    /// Of the present thread, when its process and the parent have reached so many phases.
    fn series(
        &mut self,
        Thread { batch, process, .. }: Thread<'_>,
        [own, parents]: [usize; 2],
        activities: impl IntoIterator<Item = Name>,
    ) -> io::Result<Series> {
        if !self.question.is_for_digest {
            return Ok(0);
        }
        let mut labels = self.thread_labels.clone();
        let mut reached = |phases: &[Phase]| self.names(batch, phases.iter().map(|it| it.name));
        labels[Dimension::Phase as usize] = reached(&process.phases[..own]);
        labels[Dimension::ParentPhase as usize] = reached(&process.parent_phases[..parents]);
        let activities = BTreeSet::from_iter(activities);
        labels[Dimension::Activity as usize] =
            [self.name(batch, 0)].into_iter().chain(activities).collect();
        self.spell(labels.iter().map(Vec::len).sum())?;
        Ok(self.ledger.series(labels))
    }
}

impl Visitor for Recorder<'_> {
    fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        self.names = vec![None; batch.strings.len()];
        self.ledger.books.add(batch);
        for group in &batch.counters {
            let counters = self.ledger.counters.entry(batch.string(group.name).into());
            counters.or_default().add(batch, group);
        }
        Ok(())
    }

    fn thread(&mut self, thread: Thread<'_>) -> io::Result<()> {
        let Thread { batch, process, profile } = thread;
        self.end_run();
        self.marker_series.clear();
        self.process =
            (self.name(batch, process.r#type), self.name(batch, process.id), process.start_ns);
        if self.question.is_for_digest {
            let names = [profile.thread_name, profile.thread_type, profile.runtime_thread];
            let attributes = process.attributes.iter().flat_map(|it| [it.key, it.value]);
            for (dimension, names) in [
                (Dimension::Source, self.names(batch, [profile.trigger])),
                (Dimension::Type, vec![self.process.0]),
                (Dimension::Thread, self.names(batch, names)),
                (Dimension::Attribute, self.names(batch, attributes)),
            ] {
                self.thread_labels[dimension as usize] = names;
            }
        }
        let series = self.series(thread, [0, 0], [])?;
        let known = self.ledger.processes.get(&self.process).map_or(0, |it| it.phases.len());
        let phase =
            |it: &Phase| (self.name(batch, it.name), it.time_ns.saturating_sub(process.start_ns));
        let phases = Vec::from_iter(process.phases.iter().skip(known).map(phase));
        let own = self.ledger.processes.entry(self.process).or_default();
        own.phases.extend(phases);
        own.add_thread(series, process.phases.len());
        Ok(())
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        let Sample { thread, annotations, weight_ns, .. } = *sample;
        match &mut self.run {
            _ if thread.is_off_cpu() => {}
            Some((last, _, ns)) if last == annotations => *ns = ns.saturating_add(weight_ns),
            _ => {
                self.end_run();
                let reached = [annotations.phases_reached, annotations.parent_phases_reached];
                let activities = self.names(thread.batch, annotations.activities.iter().copied());
                let series = self.series(thread, reached.map(|it| it as usize), activities)?;
                self.run = Some((annotations.clone(), series, weight_ns));
            }
        }
        Ok(())
    }

    /// A marker has the phases of its end. It has no activities, unless it stands for one.
    fn marker(&mut self, marker: &Marker<'_>) -> io::Result<()> {
        let (Thread { batch, process, .. }, name) = (marker.thread, self.ledger.name(marker.name));
        let reached = [&process.phases, &process.parent_phases]
            .map(|phases| phases.partition_point(|it| it.time_ns <= marker.end_ns));
        let key = (reached, marker.backward.then_some(name));
        let series = match self.marker_series.get(&key) {
            Some(&series) => series,
            None => self.series(marker.thread, reached, key.1)?,
        };
        self.marker_series.insert(key, series);
        self.ledger.needs = self.ledger.needs.and(Needs::of_instant(batch.unix_ns(marker.end_ns)));
        self.ledger.markers.entry((series, name, marker.backward)).or_default().add(marker);
        Ok(())
    }
}
