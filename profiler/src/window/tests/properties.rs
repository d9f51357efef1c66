//! Random streams, checked against a direct reading of the rules.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::rig::*;
use crate::model::Annotated;

const NAMES: &[&str] = &["a", "b", "c/d", "e"];
const END: u64 = 10_000;

#[derive(Clone, Debug)]
enum Event {
    Sample { tid: u32, leaf: &'static str, open: Vec<&'static str>, value: Option<i64> },
    Unreadable { tid: u32 },
    Phase(&'static str),
    Completed { tid: u32, name: &'static str, length: u64 },
    Marker { tid: u32, length: u64 },
}

fn stream() -> impl Strategy<Value = Vec<(u64, Event)>> {
    let value = proptest::option::of(select(&[i64::MIN, -1, 0, i64::MAX][..]));
    let event = prop_oneof![
        8 => (1..3u32, select(&NAMES[..2]), subsequence(NAMES, 0..3), value)
            .prop_map(|(tid, leaf, open, value)| Event::Sample { tid, leaf, open, value }),
        1 => (1..3u32).prop_map(|tid| Event::Unreadable { tid }),
        1 => select(NAMES).prop_map(Event::Phase),
        2 => (1..3u32, select(NAMES), 0..40u64)
            .prop_map(|(tid, name, length)| Event::Completed { tid, name, length }),
        2 => (1..3u32, 0..40u64).prop_map(|(tid, length)| Event::Marker { tid, length }),
    ];
    vec(event, 0..200).prop_map(|events| (START + 1..).zip(events).collect())
}

fn fed(mut rig: Rig, ordered: bool, stream: &[(u64, Event)]) -> Rig {
    rig.ordered = ordered;
    rig.intern(APP, NAMES);
    for &(time, ref event) in stream {
        match *event {
            Event::Sample { tid, leaf, ref open, value } => {
                let state = state(open, value.map(|value| ("e", value)).as_slice());
                rig.sample_of(APP, tid, time, leaf, Annotated::Read(state.into()));
            }
            Event::Unreadable { tid } => rig.sample_of(APP, tid, time, "a", Annotated::Unreadable),
            Event::Phase(name) => rig.phase(APP, name, time),
            Event::Completed { tid, name, length } => rig.completed(tid, name, time - length, time),
            Event::Marker { tid, length } => rig.mark(APP, tid, "mark", time - length, time),
        }
    }
    rig
}

fn expected(stream: &[(u64, Event)]) -> Vec<SeenSample> {
    let (mut phases, mut samples) = (Vec::new(), Vec::new());
    for &(time, ref event) in stream {
        let (tid, leaf, open, value) = match *event {
            Event::Sample { tid, leaf, ref open, value } => (tid, leaf, &open[..], value),
            Event::Unreadable { tid } => (tid, "a", &[][..], None),
            Event::Phase(name) if !phases.contains(&name.to_owned()) => {
                phases.push(name.to_owned());
                continue;
            }
            _ => continue,
        };
        let backward = stream.iter().filter_map(|&(end, ref event)| match *event {
            Event::Completed { tid: of, name, length } if of == tid => {
                (end - length..=end).contains(&time).then_some(name)
            }
            _ => None,
        });
        let activities: BTreeSet<_> = open.iter().copied().chain(backward).collect();
        samples.push(SeenSample {
            pid: 1,
            tid,
            time_ns: Some(time),
            leaf: leaf.into(),
            phases: phases.clone(),
            parent_phases: Vec::new(),
            activities: activities.into_iter().map(String::from).collect(),
            values: value.map(|value| ("e".into(), value)).into_iter().collect(),
            unknown: matches!(event, Event::Unreadable { .. }),
            count: 1,
            weight_ns: 10,
        });
    }
    samples.sort();
    samples
}

fn aggregated(samples: Vec<SeenSample>) -> Vec<SeenSample> {
    let mut totals = BTreeMap::<_, (u64, u64)>::new();
    for sample in samples {
        let (count, weight_ns) = (sample.count, sample.weight_ns);
        let key = SeenSample { time_ns: None, count: 0, weight_ns: 0, ..sample };
        let total = totals.entry(key).or_default();
        *total = (total.0 + count, total.1 + weight_ns);
    }
    let merge = |(key, (count, weight_ns))| SeenSample { count, weight_ns, ..key };
    totals.into_iter().map(merge).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_samples_annotations_come_back_from_the_changes(stream in stream()) {
        prop_assert_eq!(fed(Rig::new(), true, &stream).cut(END).samples, expected(&stream));
    }

    #[test]
    fn aggregating_an_ordered_recording_gives_the_aggregated_one(stream in stream()) {
        let [ordered, merged] = [true, false].map(|order| fed(Rig::new(), order, &stream).cut(END));
        // Samples in markers of different lengths stay apart.
        prop_assert_eq!(aggregated(ordered.samples), aggregated(merged.samples));
        prop_assert_eq!(ordered.markers, merged.markers);
    }

    #[test]
    fn splitting_changes_nothing(stream in stream(), ordered: bool, limit in 1..2000usize) {
        let whole = fed(Rig::new(), ordered, &stream).cut(END);
        let rig = Rig::with(|settings| settings.batch_bytes = limit);
        let split = fed(rig, ordered, &stream).cut(END);
        let ids: BTreeSet<_> = split.batches.iter().map(|batch| &batch.id).collect();
        prop_assert_eq!(ids.len(), split.batches.len());
        for batch in &split.batches {
            prop_assert!(prost::Message::encoded_len(batch) < limit + 500);
        }
        prop_assert_eq!(aggregated(split.samples), aggregated(whole.samples));
        prop_assert_eq!(split.markers, whole.markers);
    }

    #[test]
    fn cuts_lose_and_repeat_nothing(stream in stream(), mut cuts in vec(START..START + 200, 0..5)) {
        let whole = fed(Rig::new(), true, &stream).cut(END);
        let mut rig = fed(Rig::new(), true, &stream);
        let (mut samples, mut markers) = (Vec::new(), Vec::new());
        cuts.sort_unstable();
        for end in cuts.into_iter().chain([END]) {
            let seen = rig.cut(end);
            prop_assert!(seen.samples.iter().all(|sample| sample.time_ns <= Some(end)));
            prop_assert!(seen.markers.iter().all(|marker| marker.end_ns <= end));
            samples.extend(seen.samples);
            markers.extend(seen.markers);
        }
        samples.sort();
        markers.sort();
        prop_assert_eq!((&samples, &markers), (&whole.samples, &whole.markers));
        let snapshot = Seen::of(rig.snapshot(u64::MAX, END));
        prop_assert_eq!((snapshot.samples, snapshot.markers), (whole.samples, whole.markers));
    }
}
