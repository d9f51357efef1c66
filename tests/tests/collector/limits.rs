//! Answers that reach the limits of a batch, and queries that pass the collector's own.

use std::process::Command;

use profiler_proto::example::BatchBuilder;
use profiler_proto::{Batch, Frame, Line, Sample, Stack, encode_body};
use profiler_tests::collector::{Collector, Store};
use profiler_tests::phaseprof;
use profiler_tests::process::stdout_of;

use crate::answers::DOWNLOADS;
use crate::fleet::{self, numbered};
use crate::on_every_store;

/// Of a set of batches.
#[derive(Clone, Copy, Debug)]
struct Shape {
    batches: u64,
    /// In each batch. No two stacks of a set share their three outermost frames.
    stacks: u64,
    frames: usize,
    /// In each frame.
    functions: usize,
    /// Each batch has 256 names of its own.
    name_bytes: usize,
}

impl Shape {
    const SMALL: Self = Self { batches: 1, stacks: 1, frames: 3, functions: 1, name_bytes: 0 };

    fn batch(self, window: u64) -> Batch {
        let mut random = fastrand::Rng::with_seed(window);
        let mut batch = BatchBuilder::new(window).process(1, "app").sample("main", 1).build();
        let (first_frame, end) = (batch.frames.len() as u32, batch.stacks[0].end);
        for number in 0..256 {
            let padding = window.to_string().repeat(self.name_bytes);
            let line = Line { function: batch.strings.len() as u32, ..Line::default() };
            batch.strings.push(format!("{number:x}{}", &padding[..self.name_bytes]));
            let lines = vec![line; self.functions];
            batch.frames.push(Frame { offset: number, lines, ..Frame::default() });
        }
        for number in window * self.stacks..(window + 1) * self.stacks {
            let inner = std::iter::repeat_with(|| random.u8(..4)).take(self.frames - 3);
            let outer = number.to_be_bytes().into_iter().skip(5);
            let frames = inner.chain(outer).map(|it| first_frame + u32::from(it)).collect();
            let (stack, count) = (batch.stacks.len() as u32, random.u64(1..9));
            batch.stacks.push(Stack { frames, end, ..Stack::default() });
            let weight_ns = count * 1000 + random.u64(..2);
            batch.profiles[0].samples.push(Sample { stack, count, weight_ns, ..Sample::default() });
        }
        batch.samples_taken = batch.samples_delivered();
        batch
    }

    fn upload(self, collector: &Collector) -> Vec<Batch> {
        let batches = Vec::from_iter((0..self.batches).map(|window| self.batch(window)));
        batches.chunks(1).for_each(|batch| collector.upload_all(batch));
        batches
    }
}

/// Sums are dealt into batches in the same way for every store.
fn check_equal_to_a_file(shape: Shape) {
    let (store, folder) = (Store::sqlite(), tempfile::tempdir().unwrap());
    let collector = Collector::start(&store.location(), &[]);
    let file = fleet::write(folder.path(), &shape.upload(&collector)).display().to_string();
    let [remote, local] = [collector.url(), file].map(|input| {
        let output = phaseprof().args(["export", &input, "--format=folded"]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{shape:?}");
        output.stdout
    });
    let lines = remote.iter().filter(|&&byte| byte == b'\n').count() as u64;
    assert_eq!(lines, shape.batches * shape.stacks + 1, "{shape:?}");
    assert!(remote == local, "{shape:?}");
    assert_eq!(collector.client().metric(DOWNLOADS), None);
}

#[test]
fn a_sum_with_more_functions_than_a_batch_may_have_is_whole() {
    let shape = Shape { batches: 3, stacks: 17_000, frames: 20, functions: 35, name_bytes: 0 };
    check_equal_to_a_file(shape);
}

#[test]
fn sums_of_any_shape_equal_those_from_a_file() {
    let mut random = fastrand::Rng::with_seed(25);
    // The first has more bytes of names than a batch may have.
    let long_names = Shape { batches: 5, stacks: 256, name_bytes: 60_000, ..Shape::SMALL };
    let any = |_| {
        let (frames, batches) = (3 + (1_usize << random.usize(..13)), random.u64(1..5));
        let functions = 1 << random.usize(..=(65_536 / frames).ilog2().min(6) as usize);
        // From a quarter to twice the functions at which the collector begins another batch.
        let stacks = (random.u64(1 << 20..1 << 23) / (frames * functions) as u64).min(200_000);
        Shape {
            batches,
            stacks: stacks / batches,
            frames,
            functions,
            name_bytes: random.usize(..3),
        }
    };
    for shape in [long_names].into_iter().chain((0..3).map(any)) {
        check_equal_to_a_file(shape);
    }
}

on_every_store!(a_query_past_its_memory_is_refused_and_batches_still_open: sqlite, clickhouse);
fn a_query_past_its_memory_is_refused_and_batches_still_open(store: Store) {
    let writer = Collector::start(&store.location(), &[]);
    let batches = Shape { batches: 12, stacks: 250, frames: 4000, ..Shape::SMALL }.upload(&writer);
    let collector = Collector::start(&store.location(), &["--max-query-memory", "20MiB"]);
    let client = collector.client();
    for route in ["/v1/sum", "/v1/page", "/v1/sum?pid=1"] {
        let answer = client.get(route).send().unwrap();
        assert_eq!(answer.status(), 422, "{route}");
        assert!(answer.text().unwrap().contains("more than 20 MiB"));
        // The stacks take 92 MiB.
        let limit_mib = if route.contains("pid") { 200 } else { 80 };
        assert!(collector.peak_memory_kib() < limit_mib << 10, "{}", collector.peak_memory_kib());
    }
    let one = client.batches("/v1/sum", &[("until", "2026-01-01T00:00:10Z")]);
    assert_eq!(one.iter().map(Batch::samples_delivered).sum::<u64>(), batches[0].samples_taken);
    let stored = client.batches("/v1/batches", &[]);
    assert!(stored.iter().map(|it| &it.profiles).eq(batches.iter().map(|it| &it.profiles)));
}

on_every_store!(a_sum_past_64_bits_stops_there);
fn a_sum_past_64_bits_stops_there(store: Store) {
    let batch = |window| {
        let process = BatchBuilder::new(window).process(1, "app");
        let mut batch = process.sample("main;a", 1).sample("main;b", 1).sample("main;c", 1).build();
        // The first two pass 2^64 inside one batch. The last stays just below it over all.
        let amounts = [1 << 63, 1 << 63, u64::MAX / 5 - 1];
        for (sample, amount) in batch.profiles[0].samples.iter_mut().zip(amounts) {
            (sample.count, sample.weight_ns) = (amount, amount);
        }
        Batch { samples_taken: u64::MAX, ..batch }
    };
    let collector = Collector::start(&store.location(), &[]);
    collector.upload_all(&Vec::from_iter((0..5).map(batch)));
    let sums = |parameters: &[(&str, &str)]| {
        let sum = &collector.client().batches("/v1/sum", parameters)[0];
        let samples = sum.profiles[0].samples.iter().map(|it| [it.count, it.weight_ns]);
        let mut amounts = Vec::from_iter(samples.flatten());
        amounts.sort_unstable();
        amounts
    };
    assert_eq!(sums(&[("keep", "stack")]), [&[u64::MAX - 5; 2][..], &[u64::MAX; 4]].concat());
    assert_eq!(sums(&[("keep", "")]), [u64::MAX; 2]);
    assert_eq!(sums(&[("keep", ""), ("until", "2026-01-01T00:00:10Z")]), [u64::MAX; 2]);
}

fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_call_tree_that_is_too_large_is_refused() {
    let (store, folder) = (Store::sqlite(), tempfile::tempdir().unwrap());
    let collector = Collector::start(&store.location(), &[]);
    let too_deep = encode_body(&Shape { frames: 60_000, ..Shape::SMALL }.batch(0));
    assert_eq!(collector.client().upload(too_deep).send().unwrap().status(), 413);

    let shape = Shape { stacks: 250, frames: 1000, functions: 60, ..Shape::SMALL };
    let file = fleet::write(folder.path(), &shape.upload(&collector));
    let message = refusal(phaseprof().args(["export", "--format=firefox"]).arg(&file));
    assert!(message.contains("select less"), "{message}");
    stdout_of(phaseprof().arg("report").arg(&file));
}

#[test]
fn a_batch_of_new_stacks_costs_no_more_in_a_large_store() {
    let store = Store::sqlite();
    let collector = Collector::start(&store.location(), &[]);
    let shape = Shape { stacks: 250, frames: 30, ..Shape::SMALL };
    let cost = |windows: std::ops::Range<u64>| {
        let before = collector.written_bytes();
        windows.for_each(|window| collector.upload_all(&[shape.batch(window)]));
        collector.written_bytes() - before
    };
    let (first, _, tenth) = (cost(0..40), cost(40..360), cost(360..400));
    assert!(tenth < 2 * first, "{first} bytes, and then {tenth}");
    collector.upload_all(&[numbered(500)]);
    assert_eq!(fleet::stored_numbers(&collector.client()), [500]);
}
