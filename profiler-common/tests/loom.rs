//! The region's protocols under loom's interleavings and reorderings.

use std::sync::Arc;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed};

use loom::sync::atomic::{AtomicU64, fence};
use loom::thread::{self, JoinHandle};
use profiler_common::region::log::{self, Cursor, Kind, RECORD_WORDS, Record};
use profiler_common::region::shared::{self, Activities, Values};
use profiler_common::region::state::Value;
use profiler_common::region::word::{Source as _, Word};
use profiler_common::region::{NO_NAME, NameId, names};

struct Modelled(AtomicU64);

impl Word for Modelled {
    fn load(&self, order: Ordering) -> u64 {
        self.0.load(order)
    }

    fn store(&self, value: u64, order: Ordering) {
        self.0.store(value, order);
    }

    fn fetch_add(&self, amount: u64, order: Ordering) -> u64 {
        self.0.fetch_add(amount, order)
    }

    fn replace(&self, current: u64, new: u64) -> Result<u64, u64> {
        self.0.compare_exchange(current, new, AcqRel, Acquire)
    }
}

type Words = Arc<[Modelled]>;

const A: NameId = names::id_of(b"a");
const B: NameId = names::id_of(b"b");

fn zeros(count: usize) -> Words {
    (0..count).map(|_| Modelled(AtomicU64::new(0))).collect()
}

fn spawn<T: 'static>(
    words: &Words,
    work: impl FnOnce(&[Modelled]) -> T + 'static,
) -> JoinHandle<T> {
    let words = Arc::clone(words);
    thread::spawn(move || work(&words))
}

fn model(test: impl Fn() + Send + Sync + 'static) {
    model_with_preemptions(3, test);
}

fn model_with_preemptions(bound: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(bound);
    builder.check(test);
}

fn record(inner_tid: u32, time_ns: u64) -> Record {
    Record { inner_tid, kind: Kind::Instant, name: A, start_ns: time_ns, end_ns: time_ns }
}

/// Polls once beside the writers and once after them. Gives what was delivered, and the loss.
fn follow_log<const CELLS: usize>(writers: &[&[Record]]) -> (Vec<Record>, u64) {
    let words = zeros(1 + CELLS * RECORD_WORDS);
    let (mut cursor, mut delivered) = (Cursor::<CELLS>::at(0), Vec::new());
    let start = |records: &&[Record]| {
        let records = records.to_vec();
        spawn(&words, move |words| {
            records.iter().for_each(|record| log::append(&words[0], &words[1..], record));
        })
    };
    let writers: Vec<_> = writers.iter().map(start).collect();
    let mut poll = || cursor.poll(words.read(0), &words[1..], |record| delivered.push(record));
    thread::yield_now();
    let mut lost = poll();
    writers.into_iter().for_each(|writer| writer.join().unwrap());
    lost += poll();
    (delivered, lost + cursor.give_up())
}

#[test]
fn a_log_with_room_delivers_a_threads_records_once_and_in_order() {
    model(|| {
        let written = [record(1, 10), record(1, 20)];
        assert_eq!(follow_log::<2>(&[&written]), (written.to_vec(), 0));
    });
}

#[test]
fn writers_that_share_a_cell_never_deliver_a_mixture_and_the_loss_is_exact() {
    // Three threads: each further preemption multiplies the time.
    model_with_preemptions(2, || {
        let (first, second) = (record(1, 10), record(2, 20));
        let (mut delivered, lost) = follow_log::<1>(&[&[first], &[second]]);
        assert!(delivered.iter().all(|record| [first, second].contains(record)));
        delivered.dedup();
        assert_eq!(delivered.len() as u64 + lost, 2);
    });
}

#[test]
fn names_that_are_added_at_once_to_one_chain_are_both_kept() {
    let is_in_as_chain = |text: &String| names::id_of(text.as_bytes()) % 2048 == A % 2048;
    let rival = (0..).map(|number| format!("{number}")).find(is_in_as_chain).unwrap();
    let rival: &[u8] = rival.leak().as_bytes();
    model(move || {
        let table = zeros(names::ENTRIES + 6);
        let other = spawn(&table, |table| names::insert(table, names::id_of(rival), rival));
        names::insert(&table, A, b"a");
        other.join().unwrap();
        assert_eq!(*names::lookup(&*table, A).unwrap(), *b"a");
        assert_eq!(*names::lookup(&*table, names::id_of(rival)).unwrap(), *rival);
    });
}

fn activities(words: &[Modelled]) -> Activities<'_, Modelled> {
    Activities { claims: &words[..2], names: &words[2..] }
}

#[test]
fn a_process_activity_shows_from_its_begin_to_its_end() {
    for other_name in [A, B] {
        model(move || {
            let words = zeros(4);
            let span = |words: &[Modelled], name| {
                activities(words).begin(name).unwrap();
                assert!((2..4).any(|index| words.read(index) == name));
                activities(words).end(name).unwrap();
            };
            let other = spawn(&words, move |words| span(words, other_name));
            span(&words, A);
            other.join().unwrap();
            assert!(words.iter().all(|word| word.load(Relaxed) == 0));
        });
    }
}

fn values(words: &[Modelled]) -> Values<'_, Modelled> {
    Values { claims: &words[..2], entries: words[2..].as_chunks().0 }
}

fn values_set(words: &[Modelled]) -> Vec<(NameId, u64)> {
    let entries = [2, 4].map(|index| (words.read(index), words.read(index + 1)));
    entries.into_iter().filter(|&(name, _)| name != NO_NAME).collect()
}

#[test]
fn a_process_value_that_two_threads_set_has_one_entry() {
    model(|| {
        let words = zeros(6);
        let other = spawn(&words, |words| values(words).set(A, 1).unwrap());
        values(&words).set(A, 2).unwrap();
        other.join().unwrap();
        assert!(matches!(values_set(&words)[..], [(A, 1 | 2)]));
    });
}

#[test]
fn clearing_one_process_value_leaves_another() {
    model(|| {
        let words = zeros(6);
        values(&words).set(A, 1).unwrap();
        let other = spawn(&words, |words| values(words).clear(A));
        values(&words).set(B, 2).unwrap();
        other.join().unwrap();
        assert_eq!(values_set(&words), [(B, 2)]);
    });
}

/// As the kernel reads it: a copy in no order, and then two loads whose addresses depend on earlier ones.
fn sampled_value(entry: &[Modelled]) -> (NameId, i64) {
    let value = entry[1].load(Relaxed) as i64;
    let mut copy = Value { name: entry[0].load(Relaxed), value };
    copy.settle(|offset, _| {
        fence(Acquire);
        entry[offset / 8].load(Relaxed)
    });
    (copy.name, copy.value)
}

#[test]
fn a_sample_on_another_cpu_never_has_one_names_value_under_another() {
    model(|| {
        let words = zeros(6);
        let writer = spawn(&words, |words| {
            values(words).set(A, 1).unwrap();
            values(words).clear(A);
            values(words).set(B, 2).unwrap();
        });
        let sampler = spawn(&words, |words| sampled_value(&words[2..4]));
        let sampled = sampler.join().unwrap();
        assert!(matches!(sampled, (NO_NAME, _) | (A, 1) | (B, 2)), "{sampled:?}");
        writer.join().unwrap();
    });
}

#[test]
fn a_name_that_a_sample_has_seen_has_its_text() {
    model(|| {
        let words = zeros(4 + names::ENTRIES + 3);
        let writer = spawn(&words, |words| {
            names::insert(&words[4..], A, b"a");
            activities(&words[..4]).begin(A).unwrap();
        });
        let reader = spawn(&words, |words| {
            let sampled = words[2].load(Relaxed);
            // The kernel releases the sample to its ring, and the agent acquires it.
            fence(Acquire);
            assert!(sampled == NO_NAME || names::lookup(&words[4..], sampled).is_some());
        });
        [writer, reader].into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn phases_that_race_are_each_reached_once_with_times_in_order() {
    model(|| {
        // The last word is the clock.
        let words = zeros(5);
        let reach = |words: &[Modelled], name| {
            let now = || words[4].fetch_add(1, AcqRel) + 1;
            usize::from(shared::reach_phase(words.as_chunks().0, name, now).unwrap().is_some())
        };
        let other = spawn(&words, move |words| reach(words, B) + reach(words, A));
        assert_eq!(reach(&words, A) + other.join().unwrap(), 2);
        assert!(matches!([words.read(0), words.read(2)], [A, B] | [B, A]));
        assert!([1, words.read(1), words.read(3)].is_sorted());
    });
}
