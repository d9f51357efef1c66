//! Profiles that Pyroscope takes with its default limits.
//!
//! It makes a series of each combination of text labels, ignores numeric ones, and refuses a whole
//! profile for one label that Prometheus would not allow.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use profiler_proto::{Batch, Numbered};
use prost::Message as _;

use super::Encoder;
use crate::export::labels::{Activities, Label, Value};
use crate::export::merged::{Merged, Merger, SampleKey};
use crate::summary::Weight;
use crate::{Filter, Sample, Thread, Visitor};

const MAX_SAMPLES: usize = 16_000;
/// Uncompressed. The limit is 4 MiB, but one above the rate limiter's burst of 2 gets 429 for ever.
const MAX_BYTES: usize = 1 << 20;
/// Of the 30 that a series may have, the request and the server add some.
const MAX_LABELS: usize = 20;
const MAX_VALUE_BYTES: usize = 2048;
/// The request has the first two. The others would multiply the series, of which 5,000 are allowed.
const LEFT_OUT: [&str; 4] = ["type", "host", "thread", "stack_end"];

/// The CPU samples of one process type, as gzipped profiles. There is none if it has no samples.
pub fn encode(batch: &Batch, process_type: &str) -> Vec<Vec<u8>> {
    let mut profiles = Vec::new();
    encode_range(batch, process_type, 0..usize::MAX, &mut profiles);
    profiles
}

/// Each half is merged anew, so that it holds only its own frames and names.
fn encode_range(
    batch: &Batch,
    process_type: &str,
    range: Range<usize>,
    profiles: &mut Vec<Vec<u8>>,
) {
    let mut part = Part { merger: Merger::new(Activities::Joined), process_type, range, seen: 0 };
    Filter::default().visit(batch, &mut part).expect("merging does not fail");
    let range = part.range.start..part.range.end.min(part.seen);
    if range.is_empty() {
        return;
    }
    let mut encoder = Encoder::new(part.merger);
    relabel(&mut encoder.merged);
    // Profiles of one series and one millisecond are taken for copies of each other.
    encoder.merged.start_unix_ns += profiles.len() as u64 * 1_000_000;
    if range.len() > 1 && !fits(&encoder) {
        drop(encoder);
        let middle = range.start.midpoint(range.end);
        let halves = [range.start..middle, middle..range.end];
        return halves
            .into_iter()
            .for_each(|half| encode_range(batch, process_type, half, profiles));
    }
    let mut bytes = Vec::new();
    encoder.write(&encoder.merged.samples, &mut bytes).expect("writing to memory");
    profiles.push(bytes);
}

fn fits(encoder: &Encoder) -> bool {
    let samples = &encoder.merged.samples;
    let bytes = |&(key, weight): &(SampleKey, Weight)| {
        prost::encoding::message::encoded_len(2, &encoder.sample(key, weight))
    };
    samples.len() <= MAX_SAMPLES
        && encoder.tables().encoded_len() + samples.iter().map(bytes).sum::<usize>() <= MAX_BYTES
}

/// Samples that then have the same labels become one.
fn relabel(merged: &mut Merged) {
    let (mut sets, mut added) = (Numbered::default(), Numbered::<String>::default());
    let strings = &mut merged.tables.strings;
    let mut index = |text: String| (strings.len() + added.insert_full(text).0) as u32;
    let mut rewrite = |labels: &Vec<Label>| {
        let mut kept: Vec<Label> = Vec::new();
        for label in labels {
            let (Value::Text(text), key) = (label.value, &strings[label.key as usize]) else {
                continue;
            };
            if LEFT_OUT.contains(&key.as_str()) || kept.len() == MAX_LABELS {
                continue;
            }
            let (key, text) = (index(label_name(key)), &strings[text as usize]);
            if kept.iter().all(|earlier| earlier.key != key) {
                let text = index(text[..text.floor_char_boundary(MAX_VALUE_BYTES)].to_owned());
                kept.push(Label { key, value: Value::Text(text) });
            }
        }
        sets.insert_full(kept).0 as u32
    };
    let new_sets: Vec<u32> = merged.label_sets.iter().map(&mut rewrite).collect();
    let mut samples = BTreeMap::<SampleKey, Weight>::new();
    for &(key, weight) in &merged.samples {
        let key = SampleKey { labels: new_sets[key.labels as usize], ..key };
        *samples.entry(key).or_default() += weight;
    }
    strings.extend(added);
    (merged.label_sets, merged.samples) = (Vec::from_iter(sets), samples.into_iter().collect());
}

/// Names that start with `__` steer the server, so a program may not choose them.
fn label_name(key: &str) -> String {
    let name = key.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let is_free = name.starts_with(|first: char| first.is_ascii_alphabetic());
    if is_free && name != "service_name" { name } else { format!("attribute_{name}") }
}

/// Takes a range of one type's CPU samples, counted in the batch's order.
struct Part<'a> {
    merger: Merger,
    process_type: &'a str,
    range: Range<usize>,
    seen: usize,
}

impl Part<'_> {
    fn keeps(&self, thread: Thread<'_>) -> bool {
        thread.process_type() == self.process_type && !thread.is_off_cpu()
    }
}

impl Visitor for Part<'_> {
    fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        self.merger.batch(batch)
    }

    fn thread(&mut self, thread: Thread<'_>) -> io::Result<()> {
        if self.keeps(thread) { self.merger.thread(thread) } else { Ok(()) }
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        if !self.keeps(sample.thread) {
            return Ok(());
        }
        let is_in_range = self.range.contains(&self.seen);
        self.seen += 1;
        if is_in_range { self.merger.sample(sample) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read as _;

    use profiler_proto::example::BatchBuilder;

    use super::super::schema::Profile;
    use super::*;

    fn profiles(batch: BatchBuilder) -> Vec<Profile> {
        let decode = |gzipped: &Vec<u8>| {
            let mut bytes = Vec::new();
            flate2::read::GzDecoder::new(&gzipped[..]).read_to_end(&mut bytes).unwrap();
            assert!(bytes.len() <= MAX_BYTES);
            Profile::decode(&bytes[..]).unwrap()
        };
        encode(&batch.build(), "app").iter().map(decode).collect()
    }

    #[test]
    fn a_large_profile_is_split_and_loses_nothing() {
        for (stacks, name_bytes) in [(16_001, 1), (1500, 2000)] {
            let add = |batch: BatchBuilder, n: i64| {
                batch.sample(&format!("a{};b{:name_bytes$}", n % 100, n / 100 + n % 2 * n), 2)
            };
            let parts = profiles((0..stacks).fold(BatchBuilder::new(0).process(1, "app"), add));
            assert!(parts.len() > 1 && parts.iter().all(|it| it.samples.len() <= MAX_SAMPLES));
            assert!(parts.is_sorted_by(|a, b| a.time_nanos + 1_000_000 <= b.time_nanos));
            let counts = parts.iter().flat_map(|it| &it.samples).map(|it| it.values[0]);
            assert_eq!(counts.sum::<i64>(), 2 * stacks);
        }
    }

    #[test]
    fn labels_are_few_and_valid() {
        let mut batch =
            BatchBuilder::new(0).process(1, "other").sample("main", 1).process(2, "app");
        for key in ["build-id", "build.id", "__name__", "9th", "service.name"] {
            batch = batch.attribute(key, &"é".repeat(1500));
        }
        batch = (0..40).fold(batch, |batch, n| batch.attribute(&format!("z{n}"), "x"));
        let [profile] =
            &profiles(batch.sample("main", 3).thread(3, "pool-1", "main").sample("main", 4))[..]
        else {
            panic!("one profile");
        };
        let [sample] = &profile.samples[..] else { panic!("threads of one type are merged") };
        let text = |index: u32| profile.strings[index as usize].as_str();
        let keys: Vec<&str> = sample.labels.iter().map(|label| text(label.key)).collect();
        assert_eq!((sample.values[0], keys.len()), (7, MAX_LABELS));
        for key in ["build_id", "attribute___name__", "attribute_9th", "attribute_service_name"] {
            assert_eq!(keys.iter().filter(|it| **it == key).count(), 1, "{keys:?}");
        }
        assert!(sample.labels.iter().all(|label| text(label.text).len() <= MAX_VALUE_BYTES));
    }
}
