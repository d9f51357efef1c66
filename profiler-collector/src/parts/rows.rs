//! A batch's samples, summed by stack under each set of labels.

use profiler_proto::{AnnotatedSample, Annotations, Batch, Phase, Process, Profile, Sample};
use rustc_hash::FxHashMap;

use super::Unfit;
use super::labels::{self, ABSENT, BOOKS, Dimension, Facet, Family, Labels, Tag, UNKNOWN};
use super::symbols::{Bodies, Id, id_of};

/// Annotations arrive as changes, so a small batch can spell out to a huge one.
const MAX_LABEL_BYTES: usize = 32 << 20;

/// Labels the entry of a [`BOOKS`] row that counts batches. The others are losses, which are
/// labelled with their unit and their reason.
pub const BATCHES: &str = "batches";
pub const SNAPSHOT: &str = "snapshot";
pub const HANG: &str = "hang";

/// A sum stops at the greatest number, as a reader's does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub count: u64,
    pub weight_ns: u64,
    /// Of the samples' weights, for `diff`. In a stored row, all samples of a stack count as alike.
    pub squares: f64,
}

impl Amount {
    /// Of samples that are alike.
    pub fn new(count: u64, weight_ns: u64) -> Self {
        Self { count, weight_ns, squares: (weight_ns as f64).powi(2) / count.max(1) as f64 }
    }

    pub fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.weight_ns = self.weight_ns.saturating_add(other.weight_ns);
        self.squares += other.squares;
    }

    /// The squared distances of the weights from their mean, added up.
    pub fn spread(self) -> f64 {
        (self.squares - Self::new(self.count, self.weight_ns).squares).max(0.0)
    }

    /// As one heavier sample and others that are alike, which together have the same spread.
    pub fn split(self) -> impl Iterator<Item = Self> {
        let Self { count, weight_ns, .. } = self;
        let extra_ns = (self.spread() * (1.0 - 1.0 / count as f64)).sqrt();
        let heavier = (count > 1 && extra_ns >= 1.0).then(|| {
            let heavier_ns = (weight_ns as f64 / count as f64 + extra_ns).round() as u64;
            Self::new(1, heavier_ns.min(weight_ns))
        });
        let rest = heavier.map_or(self, |it| Self::new(count - 1, weight_ns - it.weight_ns));
        heavier.into_iter().chain([rest])
    }
}

pub struct Row {
    pub family: Family,
    pub labels: Labels,
    /// Sorted.
    pub tags: Vec<Tag>,
    /// By stack.
    pub entries: FxHashMap<Id, Amount>,
}

/// Rows keep no values or requests apart, of which there can be one for each sample.
fn in_rows(all: &Annotations) -> Annotations {
    let Annotations { phases_reached, parent_phases_reached, unknown, .. } = *all;
    Annotations {
        phases_reached,
        parent_phases_reached,
        unknown,
        activities: all.activities.clone(),
        ..Annotations::default()
    }
}

/// Sums the samples of one batch.
pub struct Summer<'a> {
    batch: &'a Batch,
    stacks: &'a [Id],
    bodies: &'a mut Bodies,
    rows: Vec<Row>,
    places: FxHashMap<Labels, usize>,
    label_bytes: usize,
    /// Whether processes and threads stay apart by their ids. The stores' rows never keep them so.
    pub by_ids: bool,
}

impl<'a> Summer<'a> {
    /// `stacks` has the ids of the batch's stacks. Labels are added to `bodies`.
    pub fn new(batch: &'a Batch, stacks: &'a [Id], bodies: &'a mut Bodies) -> Self {
        let (rows, places) = Default::default();
        Self { batch, stacks, bodies, rows, places, label_bytes: 0, by_ids: false }
    }

    /// The books come first.
    pub fn sum(
        mut self,
        wanted: impl Fn(&Profile, &AnnotatedSample) -> bool,
    ) -> Result<Vec<Row>, Unfit> {
        self.add_books()?;
        for profile in &self.batch.profiles {
            let mut rows: FxHashMap<(Annotations, u32, u32), usize> = FxHashMap::default();
            let mut last = None;
            for annotated in self.batch.samples(profile) {
                let Sample { stack, count, weight_ns, waker, wait_class, ref change, .. } =
                    *annotated.sample;
                if change.is_some() {
                    let Annotations { activities, values, .. } = &*annotated.annotations;
                    self.spend(activities.len() + values.len())?;
                    last = None;
                }
                if !wanted(profile, &annotated) {
                    continue;
                }
                let row = match last {
                    Some((wait, row)) if wait == (waker, wait_class) => row,
                    _ => {
                        let key = (in_rows(&annotated.annotations), waker, wait_class);
                        match rows.get(&key) {
                            Some(&row) => row,
                            None => *rows.entry(key).or_insert(self.row(profile, &annotated)?),
                        }
                    }
                };
                last = Some(((waker, wait_class), row));
                let entry = self.rows[row].entries.entry(self.stacks[stack as usize]);
                entry.or_default().add(Amount::new(count, weight_ns));
            }
        }
        Ok(self.rows)
    }

    fn add_books(&mut self) -> Result<(), Unfit> {
        let batch = self.batch;
        let mut entries: FxHashMap<Id, Amount> = FxHashMap::default();
        entries.insert(self.label(&[BATCHES])?, Amount::new(1, batch.period_ns));
        for loss in &batch.lost {
            let label = self.label(&[&loss.unit.to_string(), &loss.reason])?;
            entries.entry(label).or_default().add(Amount::new(loss.count, 0));
        }
        let mut labels: Labels = [ABSENT; _];
        labels[Dimension::Host as usize] = self.label(&[&batch.host])?;
        // A snapshot's books repeat those of other batches.
        let is_snapshot = |profile: &Profile| batch.string(profile.trigger) == SNAPSHOT;
        let is_snapshot = !batch.profiles.is_empty() && batch.profiles.iter().all(is_snapshot);
        let trigger = is_snapshot.then_some((Facet::Trigger, SNAPSHOT));
        let tags = self.tags(trigger.into_iter().chain([(Facet::Host, batch.host.as_str())]))?;
        self.rows.push(Row { family: BOOKS, labels, tags, entries });
        Ok(())
    }

    fn row(&mut self, profile: &Profile, annotated: &AnnotatedSample) -> Result<usize, Unfit> {
        let batch = self.batch;
        let text = |index: u32| batch.string(index);
        let process: &Process = &batch.processes[profile.process as usize];
        let (sample, annotations) = (annotated.sample, &annotated.annotations);
        let reached = |phases: &[Phase], count: u32| -> Vec<&str> {
            phases[..count as usize].iter().map(|phase| text(phase.name)).collect()
        };
        let phases = reached(&process.phases, annotations.phases_reached);
        let parent_phases = reached(&process.parent_phases, annotations.parent_phases_reached);
        let mut activities: Vec<_> = annotations.activities.iter().map(|&it| text(it)).collect();
        activities.sort_unstable();
        let mut attributes: Vec<_> =
            process.attributes.iter().map(|it| [text(it.key), text(it.value)]).collect();
        attributes.sort_unstable();
        let (process_type, pid) = (text(process.r#type), process.pid.to_string());
        let (trigger, kind) = (text(profile.trigger), profile.kind.to_string());
        let thread = [profile.thread_name, profile.thread_type, profile.runtime_thread].map(text);
        let (tid, thread_names) = (profile.tid.to_string(), 2 + usize::from(!thread[2].is_empty()));
        let thread_label = [thread[0], thread[1], thread[2], &tid];
        let state = [if annotations.unknown { UNKNOWN } else { "" }];
        let ids = usize::from(self.by_ids);

        let names: [&[&str]; Dimension::ALL.len()] = [
            &[trigger, &kind],
            &[&batch.host],
            &[process_type, &pid][..1 + ids],
            &thread_label[..if self.by_ids { 4 } else { thread_names }],
            &phases,
            &parent_phases,
            &[&state, &activities[..]].concat(),
            attributes.as_flattened(),
            &[text(sample.waker), text(sample.wait_class)],
        ];
        let mut labels: Labels = [ABSENT; _];
        for (label, names) in labels.iter_mut().zip(names) {
            *label = self.label(names)?;
        }
        if let Some(&place) = self.places.get(&labels) {
            return Ok(place);
        }
        let facets = Dimension::ALL.into_iter().flat_map(|it| it.facets(names[it as usize]));
        let facets = Vec::from_iter(facets);
        let tags = self.tags(facets.iter().map(|(facet, name)| (*facet, &**name)))?;
        let family = labels::family_of(process_type);
        self.places.insert(labels, self.rows.len());
        self.rows.push(Row { family, labels, tags, entries: FxHashMap::default() });
        Ok(self.rows.len() - 1)
    }

    fn label(&mut self, names: &[&str]) -> Result<Id, Unfit> {
        self.spend(names.iter().map(|name| 1 + name.len()).sum())?;
        let body = labels::encode(names);
        let id = id_of(&body);
        self.bodies.insert(id, body);
        Ok(id)
    }

    fn tags<'n>(
        &mut self,
        names: impl IntoIterator<Item = (Facet, &'n str)>,
    ) -> Result<Vec<Tag>, Unfit> {
        self.spend(size_of::<Row>())?;
        let mut tags = Vec::new();
        for tag in names.into_iter().flat_map(|(facet, name)| facet.tags(name)) {
            self.spend(size_of::<Tag>())?;
            tags.push(tag);
        }
        tags.sort_unstable();
        tags.dedup();
        Ok(tags)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Unfit> {
        self.label_bytes += bytes;
        if self.label_bytes > MAX_LABEL_BYTES {
            return Err(Unfit::Labels { limit_mib: MAX_LABEL_BYTES >> 20 });
        }
        Ok(())
    }
}
