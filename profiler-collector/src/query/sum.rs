//! Writes selected sums as batches.

use anyhow::Result;
use profiler_proto::{
    Annotations, Attribute, BATCH_VERSION, Batch, ChangeEncoder, Phase, Process, Profile, Sample,
    Stack, loss,
};
use profiler_report::Filter;
use rustc_hash::FxHashMap;

use super::selected_sums::SelectedSums;
use super::sheets::{self, Sheet};
use super::{Answer, Source, scope};
use crate::parts::Span;
use crate::parts::labels::{ABSENT, Dimension, Labels, UNKNOWN};
use crate::parts::rows::{Amount, BATCHES};
use crate::parts::symbols::{Id, Unpacker, push};
use crate::store::Grouping;

pub struct Sum {
    selected: SelectedSums,
    sheets: Vec<Sheet>,
    with_spread: bool,
}

impl Sum {
    /// `grouping` gains what the filter tests.
    pub fn of(source: Source, filter: &Filter, grouping: &Grouping) -> Result<Self> {
        let is_kept =
            |it: &Dimension| grouping.dimensions.contains(it) || scope::is_tested(filter, *it);
        let dimensions = Dimension::ALL.into_iter().filter(is_kept).collect();
        let keys = grouping.attribute_keys.clone();
        let keys =
            if grouping.dimensions.contains(&Dimension::Attribute) { keys } else { Some(vec![]) };
        let tested = filter.attributes.iter().map(|(key, _)| key.clone());
        let attribute_keys = keys.map(|keys| keys.into_iter().chain(tested).collect());
        let grouping = &Grouping { dimensions, attribute_keys, ..*grouping };
        let mut selected = SelectedSums::of(source, filter, grouping)?;
        let sheets = sheets::deal(&mut selected)?;
        Ok(Self { selected, sheets, with_spread: grouping.spread })
    }

    pub fn span(&self) -> Option<Span> {
        self.sheets.iter().map(|sheet| sheet.span).reduce(Span::union)
    }
}

impl Answer for Sum {
    fn batch_count(&self) -> usize {
        self.sheets.len()
    }

    fn for_each(&self, each: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()> {
        self.sheets.iter().try_for_each(|sheet| each(Builder::build(self, sheet)?))
    }
}

struct Builder<'a> {
    selected: &'a SelectedSums,
    with_spread: bool,
    tables: Unpacker<'a>,
    stacks: FxHashMap<Id, u32>,
    processes: FxHashMap<[Id; 4], u32>,
}

fn nth<'a>(names: &[&'a str], index: usize) -> &'a str {
    names.get(index).copied().unwrap_or_default()
}

impl<'a> Builder<'a> {
    fn build(sum: &'a Sum, sheet: &Sheet) -> Result<Batch> {
        let Sum { ref selected, with_spread, .. } = *sum;
        let Span { start_ns, end_ns } = sheet.span;
        let batch = Batch {
            version: BATCH_VERSION,
            id: fastrand::u128(..).to_le_bytes().into(),
            host: nth(&selected.names(sheet.host)?, 0).into(),
            writer: concat!("phaseprof collect ", env!("CARGO_PKG_VERSION")).into(),
            // Many hosts have no monotonic clock in common.
            start_ns,
            end_ns,
            start_unix_ns: start_ns,
            end_unix_ns: end_ns,
            strings: vec![String::new()],
            ..Batch::default()
        };
        let (stacks, processes) = Default::default();
        let tables = Unpacker::new(&selected.symbols, batch, vec![]);
        let mut builder = Self { selected, with_spread, tables, stacks, processes };
        for (labels, entries) in &sheet.runs {
            builder.add_profile(labels, entries)?;
        }
        let mut batch = builder.tables.batch;
        batch.samples_taken = batch.samples_delivered();
        for &(label, Amount { count, weight_ns, .. }) in &sheet.books {
            match selected.names(label)?[..] {
                [BATCHES] => batch.period_ns = weight_ns / count.max(1),
                [unit, reason] => {
                    let unit = loss::Unit::try_from(unit.parse::<i32>()?);
                    batch.add_loss(reason, unit.unwrap_or(loss::Unit::Events), count);
                }
                _ => anyhow::bail!("the store's books are damaged"),
            }
        }
        batch.validate()?;
        Ok(batch)
    }

    fn names(&self, labels: &Labels, dimension: Dimension) -> Result<Vec<&'a str>> {
        self.selected.names(labels[dimension as usize])
    }

    fn add_profile(&mut self, labels: &Labels, entries: &[(Id, Amount)]) -> Result<()> {
        let source = self.names(labels, Dimension::Source)?;
        let thread = self.names(labels, Dimension::Thread)?;
        let activities = self.names(labels, Dimension::Activity)?;
        let wait = self.names(labels, Dimension::Wait)?;
        let process = self.process(labels)?;
        let Process { phases, parent_phases, .. } = &self.tables.batch.processes[process as usize];
        let annotations = Annotations {
            phases_reached: phases.len() as u32,
            parent_phases_reached: parent_phases.len() as u32,
            activities: activities.iter().skip(1).map(|name| self.tables.string(name)).collect(),
            unknown: nth(&activities, 0) == UNKNOWN,
            ..Annotations::default()
        };
        let mut change = ChangeEncoder::new().encode(&annotations);
        let [waker, wait_class] = [0, 1].map(|index| self.tables.string(nth(&wait, index)));
        let with_spread = self.with_spread;
        let entries = entries.iter().flat_map(|&(stack, amount)| {
            let amount = if with_spread { amount } else { Amount { squares: 0.0, ..amount } };
            amount.split().map(move |amount| (stack, amount))
        });
        let samples = entries.map(|(stack, Amount { count, weight_ns, .. })| {
            let (stack, change) = (self.stack(stack)?, change.take());
            Ok(Sample { stack, count, weight_ns, time_delta_ns: 0, change, waker, wait_class })
        });
        let profile = Profile {
            samples: samples.collect::<Result<_>>()?,
            process,
            tid: nth(&thread, 3).parse().unwrap_or(0),
            thread_name: self.tables.string(nth(&thread, 0)),
            thread_type: self.tables.string(nth(&thread, 1)),
            runtime_thread: self.tables.string(nth(&thread, 2)),
            trigger: self.tables.string(nth(&source, 0)),
            kind: nth(&source, 1).parse()?,
            ..Profile::default()
        };
        self.tables.batch.profiles.push(profile);
        Ok(())
    }

    fn process(&mut self, labels: &Labels) -> Result<u32> {
        let key = [Dimension::Type, Dimension::Phase, Dimension::ParentPhase, Dimension::Attribute]
            .map(|dimension| labels[dimension as usize]);
        if let Some(&index) = self.processes.get(&key) {
            return Ok(index);
        }
        let [process_type, phases, parent_phases, attributes] =
            key.map(|id| self.selected.names(id));
        let (process_type, time_ns) = (process_type?, self.tables.batch.start_ns);
        let mut string = |name: &str| self.tables.string(name);
        let mut reached = |names: Vec<&str>| -> Vec<Phase> {
            names.iter().map(|name| Phase { name: string(name), time_ns }).collect()
        };
        let (phases, parent_phases) = (reached(phases?), reached(parent_phases?));
        let attribute =
            |&[key, value]: &[&str; 2]| Attribute { key: string(key), value: string(value) };
        let process = Process {
            attributes: attributes?.as_chunks().0.iter().map(attribute).collect(),
            pid: nth(&process_type, 1).parse().unwrap_or(0),
            r#type: string(nth(&process_type, 0)),
            start_ns: time_ns,
            phases,
            parent_phases,
            ..Process::default()
        };
        Ok(*self.processes.entry(key).or_insert(push(&mut self.tables.batch.processes, process)))
    }

    fn stack(&mut self, id: Id) -> Result<u32> {
        if let Some(&index) = self.stacks.get(&id) {
            return Ok(index);
        }
        let index = match id {
            ABSENT => push(&mut self.tables.batch.stacks, Stack::default()),
            _ => self.tables.push_stack(id)?,
        };
        Ok(*self.stacks.entry(id).or_insert(index))
    }
}
