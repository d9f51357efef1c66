//! Sums from digests and from the gaps between them, and the form in which a digest holds sums.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use profiler_proto::Numbered;
use prost::Message;
use rustc_hash::FxHashMap;

use super::{Catalog, Content, DAMAGED};
use crate::parts::Span;
use crate::parts::detail::compress;
use crate::parts::labels::{self, ABSENT, BOOKS, Dimension, Family, Labels, family_of};
use crate::parts::rows::Amount;
use crate::parts::symbols::{Id, Symbols, id_of};
use crate::store::{Budget, Group, Grouping, Reader, Scope, Sums};

/// One family's sums.
#[derive(Message)]
struct Part {
    /// The bodies. A row counts them from 1, and has 0 for one that was not kept.
    #[prost(bytes = "vec", repeated, tag = "1")]
    labels: Vec<Vec<u8>>,
    /// Of the entries.
    #[prost(fixed64, repeated, tag = "2")]
    ids: Vec<Id>,
    /// Where the store has each of those, as a step from the one before.
    #[prost(uint64, repeated, tag = "3")]
    place_steps: Vec<u64>,
    #[prost(message, repeated, tag = "4")]
    rows: Vec<Row>,
}

#[derive(Message)]
struct Row {
    #[prost(uint32, repeated, tag = "1")]
    labels: Vec<u32>,
    #[prost(fixed64, tag = "2")]
    start_ns: u64,
    #[prost(fixed64, tag = "3")]
    end_ns: u64,
    /// From one entry's index in `ids` to the next.
    #[prost(uint32, repeated, tag = "4")]
    steps: Vec<u32>,
    #[prost(uint64, repeated, tag = "5")]
    counts: Vec<u64>,
    #[prost(uint64, repeated, tag = "6")]
    weights: Vec<u64>,
    #[prost(float, repeated, tag = "7")]
    spreads: Vec<f32>,
}

/// What a digest must hold to answer this, if any can.
fn content_for(scope: &Scope, grouping: &Grouping) -> Option<Content> {
    let needs = |dimension| grouping.dimensions.contains(&dimension) || scope.tests(dimension);
    if scope.families == [BOOKS] {
        // The one such test is that which leaves out snapshots.
        scope.tests(Dimension::Source).then_some(Content::Books)
    } else if !grouping.stacks {
        Some(Content::Labels)
    } else if needs(Dimension::Host) {
        None
    } else {
        Some(if needs(Dimension::Attribute) { Content::Attributes } else { Content::Stacks })
    }
}

/// What one query has, to get its sums with.
pub struct Gatherer<'a> {
    pub reader: &'a mut dyn Reader,
    pub budget: &'a Budget,
    pub catalog: &'a Catalog,
    /// It gains the labels that came from digests.
    pub symbols: &'a mut Symbols,
}

impl Gatherer<'_> {
    /// As [`Reader::sum`]. It also gives the gaps, which have all of the edges.
    pub fn sum(&mut self, scope: &Scope, grouping: &Grouping) -> Result<(Sums, Vec<Scope>)> {
        let (content, mut sums) = (content_for(scope, grouping), Sums::new(self.budget));
        let cover = self.catalog.cover(scope, |head| {
            content.is_some_and(|it| head.has(it))
                && (content != Some(Content::Attributes)
                    || head.has_keys(grouping.attribute_keys.as_deref()))
                && grouping.step_ns.is_none_or(|step| head.lies_in_one_step(step))
        });
        for gap in &cover.gaps {
            self.reader.sum(gap, grouping, &mut sums)?;
        }
        if let Some(content) = content {
            for body in cover.fetch(self.reader, content, &scope.families)? {
                let part = Part::decode(&zstd::decode_all(&body[..])?[..]).context(DAMAGED)?;
                self.add(&part, scope, grouping, &mut sums)?;
            }
        }
        Ok((sums, cover.gaps))
    }

    fn add(
        &mut self,
        part: &Part,
        scope: &Scope,
        grouping: &Grouping,
        to: &mut Sums,
    ) -> Result<()> {
        let mut place = 0;
        for (&id, step) in part.ids.iter().zip(&part.place_steps) {
            place += step;
            self.reader.learn_place(id, place)?;
        }
        let bodies =
            Vec::from_iter([&[][..]].into_iter().chain(part.labels.iter().map(|it| &it[..])));
        let ids =
            Vec::from_iter([ABSENT].into_iter().chain(part.labels.iter().map(|it| id_of(it))));
        let names = bodies.iter().map(|body| labels::decode(body)).collect::<Result<Vec<_>>>()?;
        let (tested, mut verdicts) =
            (Dimension::ALL.map(|it| scope.tests(it)), FxHashMap::default());
        for row in &part.rows {
            let indexes = <[u32; Dimension::ALL.len()]>::try_from(&row.labels[..]).ok();
            let indexes = indexes.filter(|all| all.iter().all(|&it| (it as usize) < ids.len()));
            let indexes = indexes.context(DAMAGED)?.map(|index| index as usize);
            let key =
                Dimension::ALL.map(|it| indexes[it as usize] * usize::from(tested[it as usize]));
            let admits = || scope.admits_names(|it| names[indexes[it as usize]].clone());
            if !*verdicts.entry(key).or_insert_with(admits) {
                continue;
            }
            for index in grouping.dimensions.iter().map(|&it| indexes[it as usize]) {
                if index != 0 && self.symbols.insert(ids[index], bodies[index]) {
                    self.budget.spend_on_symbol(bodies[index])?;
                }
            }
            let span = Span { start_ns: row.start_ns, end_ns: row.end_ns };
            let entries = row.entries(&part.ids).context(DAMAGED)?;
            to.add(grouping, &indexes.map(|index| ids[index]), span, entries.into_iter())?;
        }
        Ok(())
    }
}

impl Row {
    fn entries(&self, ids: &[Id]) -> Option<Vec<(Id, Amount)>> {
        let (mut entries, mut index) = (Vec::with_capacity(self.steps.len()), 0);
        for (at, &step) in self.steps.iter().enumerate() {
            index += step as usize;
            let mut amount = Amount::new(*self.counts.get(at)?, *self.weights.get(at)?);
            amount.squares += self.spreads.get(at).map_or(0.0, |&it| it.into());
            entries.push((*ids.get(index)?, amount));
        }
        Some(entries)
    }
}

/// The compressed parts for these sums. `symbols` must have their labels.
pub fn parts_of(
    sums: &Sums,
    symbols: &Symbols,
    reader: &dyn Reader,
) -> Result<Vec<(Family, Vec<u8>)>> {
    let mut families = BTreeMap::<Family, Vec<_>>::new();
    for ((_, labels), group) in &sums.groups {
        let family = match labels[Dimension::Type as usize] {
            ABSENT => BOOKS,
            id => family_of(labels::decode(symbols.body(id)?)?.first().context(DAMAGED)?),
        };
        families.entry(family).or_default().push((labels, group));
    }
    let part = |(family, groups): (_, Vec<_>)| Ok((family, encode(&groups, symbols, reader)?));
    families.into_iter().map(part).collect()
}

fn encode(groups: &[(&Labels, &Group)], symbols: &Symbols, reader: &dyn Reader) -> Result<Vec<u8>> {
    let ids = groups.iter().flat_map(|(_, group)| group.entries.keys());
    let mut places = Vec::from_iter(ids.map(|&id| (reader.place_of(id), id)));
    places.sort_unstable();
    places.dedup();
    let ids = Numbered::from_iter(places.iter().map(|&(_, id)| id));
    let mut labels = Numbered::from_iter([ABSENT]);
    let row = |(own, group): &(&Labels, &Group)| {
        let index = |id| ids.get_index_of(id).expect("all are there") as u64;
        let mut entries = Vec::from_iter(group.entries.iter().map(|(id, it)| (index(id), it)));
        entries.sort_unstable_by_key(|&(index, _)| index);
        let of_stacks = entries.iter().filter(|_| !group.entries.contains_key(&ABSENT));
        Row {
            labels: own.iter().map(|&id| labels.insert_full(id).0 as u32).collect(),
            start_ns: group.span.start_ns,
            end_ns: group.span.end_ns,
            steps: steps(entries.iter().map(|it| it.0)).map(|step| step as u32).collect(),
            counts: entries.iter().map(|it| it.1.count).collect(),
            weights: entries.iter().map(|it| it.1.weight_ns).collect(),
            spreads: of_stacks.map(|it| it.1.spread() as f32).collect(),
        }
    };
    let rows = groups.iter().map(row).collect();
    let labels = labels.iter().skip(1).map(|&id| Ok(symbols.body(id)?.to_vec()));
    let part = Part {
        labels: labels.collect::<Result<_>>()?,
        place_steps: steps(places.iter().map(|it| it.0)).collect(),
        ids: Vec::from_iter(ids),
        rows,
    };
    Ok(compress(&part.encode_to_vec()))
}

fn steps(rising: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    rising.scan(0, |previous, number| Some(number - std::mem::replace(previous, number)))
}
