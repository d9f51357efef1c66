//! Profiles that Pyroscope takes with its default limits.
//!
//! It makes a series of each combination of text labels, ignores numeric ones, and refuses a whole
//! profile for one label that Prometheus would not allow.

use profiler_proto::Batch;
use prost::Message as _;

use super::{Encoder, span_label};
use crate::export::labels::{Label, Value};
use crate::export::merged::SampleKey;
use crate::export::parts::{self, ID_KEYS, Ids, MAX_BYTES, MAX_SAMPLES, Part};
use crate::summary::Weight;

/// Of the 30 that a series may have, the request and the server add some.
const MAX_LABELS: usize = 20;
const MAX_VALUE_BYTES: usize = 2048;
/// The request has the first two. The others would multiply the series, of which 5,000 are allowed.
const LEFT_OUT: [&str; 7] =
    ["type", "host", "thread", "runtime_thread", "stack_end", "runtime_gap", "trace_id"];

/// The CPU samples of one process type, as gzipped profiles. There is none if it has no samples.
pub fn encode(batch: &Batch, process_type: &str, ids: Ids) -> Vec<Vec<u8>> {
    let make = |merger, number| {
        let mut encoder = Encoder::new(merger);
        encoder.merged.relabel(|labels, strings, add| series_labels(labels, strings, add, ids));
        // It keeps this one label out of the series, and finds a span's samples by it.
        encoder.merged.spell_links(|link| vec![span_label(link)]);
        encoder.merged.mark_as_part(number);
        encoder
    };
    let mut profiles = Vec::new();
    let write = |encoder: Encoder| {
        let bytes = profiles.push_mut(Vec::new());
        encoder.write(&encoder.merged.samples, bytes).expect("writing to memory");
    };
    parts::split(
        batch,
        None,
        |it| it.process_type() == process_type && !it.is_off_cpu(),
        make,
        write,
    );
    profiles
}

impl Part for Encoder {
    fn fits(&self) -> bool {
        let samples = &self.merged.samples;
        let bytes = |&(key, weight): &(SampleKey, Weight)| {
            prost::encoding::message::encoded_len(2, &self.sample(key, weight))
        };
        samples.len() <= MAX_SAMPLES
            && self.tables().encoded_len() + samples.iter().map(bytes).sum::<usize>() <= MAX_BYTES
    }
}

fn series_labels(
    labels: &[Label],
    strings: &[String],
    add: &mut dyn FnMut(String) -> u32,
    ids: Ids,
) -> Vec<Label> {
    let key_of = |label: &Label| strings[label.key as usize].as_str();
    let id = |label: &Label| match label.value {
        Value::Number(id) if ids == Ids::Kept && ID_KEYS.contains(&key_of(label)) => {
            Some((key_of(label), id.to_string()))
        }
        _ => None,
    };
    let text = |label: &Label| match label.value {
        Value::Text(text) if !LEFT_OUT.contains(&key_of(label)) => {
            let text = &strings[text as usize];
            Some((key_of(label), text[..text.floor_char_boundary(MAX_VALUE_BYTES)].to_owned()))
        }
        _ => None,
    };
    let mut kept: Vec<Label> = Vec::new();
    for (key, text) in labels.iter().filter_map(id).chain(labels.iter().filter_map(text)) {
        if kept.len() == MAX_LABELS {
            break;
        }
        let key = add(label_name(key));
        if kept.iter().all(|earlier| earlier.key != key) {
            kept.push(Label { key, value: Value::Text(add(text)) });
        }
    }
    kept
}

/// Names that start with `__` steer the server, so a program may not choose them.
fn label_name(key: &str) -> String {
    let name = key.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let is_free = name.starts_with(|first: char| first.is_ascii_alphabetic());
    if is_free && name != "service_name" { name } else { format!("attribute_{name}") }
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
        encode(&batch.build(), "app", Ids::LeftOut).iter().map(decode).collect()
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
