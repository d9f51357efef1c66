//! Tags by which a store finds the batches that have something of a request.
//!
//! An id or a length can differ from each sample to the next, so sums by them would be as many as the
//! samples, and far larger. The index only rules batches out: the filter is still put to those that are left.

use profiler_proto::{Batch, rough_ns};
use profiler_report::{Length, Requests};
use rustc_hash::FxHashSet;

use super::labels::{Facet, Tag};

/// A batch that lacks this tag has no index, and may hold anything. Nothing hashes to it.
pub const IS_INDEXED: Tag = 1;
/// A batch that would need more gets no index.
const MAX_TAGS: usize = 1 << 15;
/// Intervals are told apart by how often their length doubles this.
const SHORTEST_NS: u64 = 1 << 20;

/// What a batch can be found by.
#[derive(PartialEq, Eq, Hash)]
enum Entry<'a> {
    Trace(u128),
    Value(&'a str, i64),
    Label(&'a str, &'a str),
    /// Of at least so many doublings.
    Interval(&'a str, u32),
}

impl Entry<'_> {
    /// The part that a filter selects by its segments comes last.
    fn text(&self) -> (Facet, String) {
        match self {
            Self::Trace(id) => (Facet::Trace, format!("{id:x}")),
            Self::Value(name, value) => (Facet::Value, format!("{name}={value}")),
            Self::Label(key, value) => (Facet::Label, format!("{key}={value}")),
            Self::Interval(name, doublings) => (Facet::Interval, format!("{doublings}={name}")),
        }
    }

    fn tag(&self) -> Tag {
        let (facet, text) = self.text();
        facet.tag(&text)
    }
}

fn doublings(ns: u64) -> u32 {
    (rough_ns(ns) / SHORTEST_NS).checked_ilog2().map_or(0, |it| it + 1)
}

/// Empty if the batch has too much.
pub fn of(batch: &Batch) -> Vec<Tag> {
    let (mut entries, mut intervals) = (FxHashSet::default(), FxHashSet::default());
    for profile in &batch.profiles {
        intervals.extend(profile.markers.iter().map(|it| (it.name, doublings(it.duration_ns))));
        for change in profile.samples.iter().filter_map(|sample| sample.change.as_ref()) {
            entries.extend(
                change.values_set.iter().map(|it| Entry::Value(batch.string(it.name), it.value)),
            );
            let Some(request) = &change.request else { continue };
            entries.extend(request.trace_id().map(Entry::Trace));
            let labels = request.labels.iter();
            entries.extend(
                labels.map(|it| Entry::Label(batch.string(it.key), batch.string(it.value))),
            );
            intervals.extend(request.within.iter().map(|it| (it.name, doublings(it.rough_ns))));
        }
    }
    let intervals = intervals.into_iter().flat_map(|(name, most)| {
        (0..=most).map(move |doublings| Entry::Interval(batch.string(name), doublings))
    });
    let (mut tags, mut bytes) = (FxHashSet::from_iter([IS_INDEXED]), 0);
    for (facet, text) in entries.into_iter().chain(intervals).map(|entry| entry.text()) {
        tags.extend(facet.tags(&text).take(MAX_TAGS));
        bytes += text.len();
        if tags.len() > MAX_TAGS || bytes > MAX_TAGS << 8 {
            return Vec::new();
        }
    }
    Vec::from_iter(tags)
}

/// A batch that the filter selects from has one tag of each list.
pub fn wanted_by(requests: &Requests) -> Vec<Vec<Tag>> {
    let least =
        if let Some(Length::Nanoseconds(ns)) = requests.slower_than { doublings(ns) } else { 0 };
    let traces = requests.traces.iter().map(|id| Entry::Trace(*id).tag());
    let values = requests.values.iter().map(|(name, value)| Entry::Value(name, *value).tag());
    let labels = requests.labels.iter().map(|(key, value)| Entry::Label(key, value).tag());
    let intervals = requests.during.iter().map(|name| Entry::Interval(name, least).tag());
    let lists: [Vec<_>; 4] =
        [traces.collect(), values.collect(), labels.collect(), intervals.collect()];
    lists.into_iter().filter(|tags| !tags.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use profiler_proto::example::BatchBuilder;
    use profiler_report::Filter;

    use super::*;

    #[test]
    fn a_batch_is_found_by_what_it_has_and_by_nothing_else() {
        let builder = BatchBuilder::new(0).process(1, "app").values(&[("tenant", 7)]);
        let builder = builder.request(0xab, &[("http/get", 150_000_000)]).sample("main", 1);
        let tags = of(&builder.marker("flush", 3_000_000).build());
        let is_found = |flags: &str| {
            let pairs = flags.split(' ').map(|flag| flag.split_once('=').unwrap());
            let wanted = wanted_by(&Filter::from_pairs(pairs).unwrap().requests);
            wanted.iter().all(|any| any.iter().any(|tag| tags.contains(tag)))
        };
        for flags in [
            "trace=ab trace=cd",
            "value=tenant=7",
            "during=http slower-than=150ms",
            "during=flush faster-than=1s",
        ] {
            assert!(is_found(flags), "{flags}");
        }
        for flags in [
            "trace=cd",
            "trace=ab value=tenant=8",
            "during=http slower-than=300ms",
            "during=get",
            "label=a=b",
        ] {
            assert!(!is_found(flags), "{flags}");
        }
    }
}
