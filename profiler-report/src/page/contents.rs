//! Gathers samples, markers and hangs into a document.

use std::collections::BTreeSet;
use std::io;

use profiler_proto::Batch;
use rustc_hash::FxHashMap;

use super::Part;
use super::calls::{Calls, ROOT, Tables};
use super::document::{self, Context, Document, Hang, Loss, Measure};
use super::levels::Levels;
use super::requests::Requests;
use super::rows::{Row, Rows};
use super::tasks::Tasks;
use super::time::Span;
use crate::frames::{Level, Place, Role};
use crate::summary::BatchTotals;
use crate::{Kind, Marker, Sample, Thread, Visitor};

const MOST_ROWS: usize = 400_000;
const MOST_MARKERS: usize = 200_000;
const MOST_BYTES: usize = 256 << 20;
/// About what a row or a context takes, without its names.
const ENTRY_BYTES: usize = 96;

/// Indexes into one batch's tables that decide a context: phases reached, stack end, activities; and the measure.
type Labels = (u32, u32, BTreeSet<u32>, Measure);

/// What has been worked out for the profile that is being visited.
#[derive(Default)]
struct Current {
    thread: Option<u32>,
    context: Option<(Labels, u32)>,
    hang: Option<usize>,
    /// An ordered wait, with its context and node, whose end the next one may tell.
    wait: Option<(u32, u32, Row)>,
}

pub struct Contents {
    pub part: Part,
    pub calls: Calls,
    pub tasks: Tasks,
    contexts: FxHashMap<Context, u32>,
    requests: Requests,
    /// Both sides hold what `diff` compares, so idle waits are not kept apart.
    is_comparison: bool,
    is_of_memory: bool,
    samples: Rows,
    /// In their place, where the page shows a level of memory over time.
    levels: Option<Levels>,
    /// The same with no stacks, so its times stay fine for much longer.
    load: Rows,
    /// Once a timeline comes on its own, the selection's times say nothing.
    own_load: Option<Rows>,
    markers: Vec<(u32, Span, String)>,
    markers_left_out: u64,
    hangs: Vec<(u32, Span)>,
    books: BatchTotals,
    baseline_books: BatchTotals,
    /// Of the names that have been copied for contexts and markers.
    label_bytes: usize,
    current: Current,
}

impl Contents {
    pub fn new(is_comparison: bool, memory_kind: Option<Kind>) -> Self {
        Self {
            is_of_memory: memory_kind.is_some(),
            levels: memory_kind.filter(|kind| kind.is_level() && !is_comparison).map(Levels::new),
            part: Part::Selection,
            calls: Calls::new(is_comparison),
            requests: Requests::default(),
            is_comparison,
            tasks: Tasks::default(),
            contexts: FxHashMap::default(),
            samples: Rows::new(MOST_ROWS),
            load: Rows::new(MOST_ROWS),
            own_load: None,
            markers: Vec::new(),
            markers_left_out: 0,
            hangs: Vec::new(),
            books: BatchTotals::default(),
            baseline_books: BatchTotals::default(),
            label_bytes: 0,
            current: Current::default(),
        }
    }

    pub fn begin_batch(&mut self, batch: &Batch) {
        self.calls.begin_batch(batch);
        self.levels.iter_mut().for_each(|levels| levels.begin_batch(batch));
        let add = if self.is_of_memory { BatchTotals::add_memory } else { BatchTotals::add };
        match self.part {
            Part::Selection => add(&mut self.books, batch),
            Part::Baseline => add(&mut self.baseline_books, batch),
            Part::Timeline => {}
        }
    }

    /// A thread of which nothing is selected gets no lane.
    fn thread_index(&mut self, thread: Thread<'_>) -> u32 {
        *self.current.thread.get_or_insert_with(|| self.tasks.thread(thread))
    }

    /// A small batch can stand for a vast tree, as where deep stacks differ at their roots.
    fn check_size(&self) -> io::Result<()> {
        let entries = self.samples.count()
            + self.load.count()
            + self.contexts.len()
            + self.levels.as_ref().map_or(0, Levels::count);
        if self.calls.bytes()
            + self.tasks.name_bytes
            + self.label_bytes
            + self.requests.bytes
            + ENTRY_BYTES * entries
            <= MOST_BYTES
        {
            return Ok(());
        }
        let message = "the page would need more than 256 MiB: select less with filters, or use --format folded";
        Err(io::Error::new(io::ErrorKind::OutOfMemory, message))
    }

    fn context(&mut self, sample: &Sample<'_>, thread: u32, measure: Measure) -> u32 {
        let (reached, activities) =
            (sample.annotations.phases_reached, &sample.annotations.activities);
        let end = sample.thread.batch.stacks[sample.stack as usize].end;
        if let Some((labels, index)) = &self.current.context
            && (labels.0, labels.1, &labels.2, labels.3) == (reached, end, activities, measure)
        {
            return *index;
        }
        let context = Context {
            thread,
            measure,
            phase: sample.phases().next_back().unwrap_or_default().to_owned(),
            activities: sample.activities().into_iter().map(str::to_owned).collect(),
            stack_end: sample.stack_end().to_owned(),
            ordered: sample.time_ns.is_some(),
            baseline: self.part == Part::Baseline,
        };
        let next = self.contexts.len() as u32;
        let index = *self.contexts.entry(context).or_insert_with_key(|it| {
            let names = it.activities.iter().chain([&it.phase, &it.stack_end]);
            self.label_bytes += names.map(|name| name.len() + size_of::<String>()).sum::<usize>();
            next
        });
        self.current.context = Some(((reached, end, activities.clone(), measure), index));
        index
    }

    fn note_on_wait(&self, wait: &Sample<'_>) -> String {
        let mut places =
            wait.waker_frames().flat_map(|frame| Place::all_of(wait.thread.batch, frame));
        let waker = wait.waker.trim_matches(['[', ']']);
        match (
            wait.lock(),
            places.find(|place| !place.name.is_empty() && self.calls.mine.holds(place)),
        ) {
            ("", _) => format!("[{}, woken by {waker}]", wait.wait_class),
            (lock, Some(holder)) => format!("[{lock}, held by {}]", holder.name),
            (lock, None) => format!("[{lock}, woken by {waker}]"),
        }
    }

    fn extend_hang(&mut self, thread: u32, span: Span) {
        let index = *self.current.hang.get_or_insert_with(|| {
            self.hangs.push((thread, span));
            self.hangs.len() - 1
        });
        self.hangs[index].1 = self.hangs[index].1.cover(span);
    }

    fn add_row(&mut self, context: u32, node: u32, row: Row) {
        self.samples.add(context, node, row);
        self.load.add(context, ROOT, row.of_request(0));
    }

    /// A wait that stands for several weighs more than its length, but is over when the next begins.
    fn end_wait(&mut self, latest_unix_ns: u64) {
        if let Some((context, node, mut row)) = self.current.wait.take() {
            row.span = row.span.until(latest_unix_ns);
            self.add_row(context, node, row);
        }
    }

    pub fn finish(mut self, title: String, baseline: Option<String>, frames: Level) -> Document {
        self.end_wait(u64::MAX);
        let whole = Span::new(self.books.start_unix_ns, self.books.end_unix_ns);
        let ms = |unix_ns| whole.offset_ms(unix_ns);
        let Tables { functions, files, places, tree, positions } = self.calls.finish();
        let by = self.tasks.by.clone();
        let (processes, threads) = self.tasks.finish(whole);
        let mut contexts: Vec<(Context, u32)> = self.contexts.into_iter().collect();
        contexts.sort_unstable_by_key(|&(_, index)| index);
        let load = self
            .own_load
            .or((!self.samples.is_exact() || self.levels.is_some()).then_some(self.load));
        let marker = |(thread, Span { start, end }, name)| document::Marker {
            thread,
            start: ms(start),
            end: ms(end),
            name,
        };
        let hang = |(thread, Span { start, end })| Hang { thread, start: ms(start), end: ms(end) };
        Document {
            title,
            baseline,
            judgement: None,
            start_unix_ms: whole.start as f64 / 1e6,
            duration_ms: ms(whole.end),
            frames,
            functions,
            files,
            places,
            tree,
            sources: Vec::new(),
            by,
            processes,
            threads,
            contexts: contexts.into_iter().map(|(context, _)| context).collect(),
            requests_left_out: self.requests.left_out,
            requests: self.requests.finish(),
            samples: match self.levels {
                Some(levels) => levels.finish(whole, &positions),
                None => self.samples.finish(whole, &positions),
            },
            load: load.map(|load| load.finish(whole, &positions)),
            markers: self.markers.into_iter().map(marker).collect(),
            markers_left_out: self.markers_left_out,
            hangs: self.hangs.into_iter().map(hang).collect(),
            lost: losses(self.books, false).chain(losses(self.baseline_books, true)).collect(),
        }
    }
}

impl Visitor for Contents {
    fn thread(&mut self, _: Thread<'_>) -> io::Result<()> {
        self.end_wait(u64::MAX);
        self.current = Current::default();
        Ok(())
    }

    fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        self.check_size()?;
        let measure = match sample.thread.trigger() {
            "hang" => Measure::Hang,
            _ if sample.is_idle() && !self.is_comparison => Measure::Idle,
            _ => sample.thread.profile.kind().into(),
        };
        let thread = self.thread_index(sample.thread);
        let context = self.context(sample, thread, measure);
        let span = Span::of_sample(sample);
        let row = Row::new(span, sample.count, sample.weight_ns);
        self.tasks.seen(thread, span.end);
        if self.part == Part::Timeline {
            self.own_load.get_or_insert_with(|| Rows::new(MOST_ROWS)).add(context, ROOT, row);
            return Ok(());
        }
        let (request, batch) = (self.requests.index_of(sample), sample.thread.batch);
        let (row, mut node) = (row.of_request(request), self.calls.leaf(batch, sample.stack));
        if let Some(levels) = &mut self.levels {
            levels.add(sample, [context, node, request]);
            // The timeline divides a weight by its milliseconds.
            let window = Span::new(batch.start_unix_ns, batch.end_unix_ns);
            let area = sample.weight_ns as f64 * window.offset_ms(window.end);
            self.load.add(context, ROOT, Row::new(window, sample.count, area as u64));
            self.tasks.seen(thread, window.end);
            return Ok(());
        }
        if !sample.wait_class.is_empty() || !sample.waker.is_empty() {
            node = self.calls.note(node, &self.note_on_wait(sample), Role::WAKER);
        }
        // A collector's sums do not say when a hang was.
        if measure == Measure::Hang && sample.thread.process.pid != 0 {
            self.extend_hang(thread, span);
        }
        if matches!(measure, Measure::OffCpu | Measure::Idle) && sample.time_ns.is_some() {
            self.end_wait(span.start);
            self.current.wait = Some((context, node, row));
        } else {
            self.add_row(context, node, row);
        }
        Ok(())
    }

    fn marker(&mut self, marker: &Marker<'_>) -> io::Result<()> {
        if self.part == Part::Baseline {
            return Ok(());
        }
        if self.markers.len() == MOST_MARKERS {
            self.markers_left_out += 1;
            return Ok(());
        }
        let (thread, batch) = (self.thread_index(marker.thread), marker.thread.batch);
        let span = Span::new(batch.unix_ns(marker.start_ns), batch.unix_ns(marker.end_ns));
        self.tasks.seen(thread, span.end);
        self.markers.push((thread, span, marker.name.to_owned()));
        self.label_bytes += marker.name.len();
        self.check_size()
    }
}

fn losses(books: BatchTotals, baseline: bool) -> impl Iterator<Item = Loss> {
    let lost = books.lost.into_iter();
    lost.map(move |(reason, lost)| Loss { reason, unit: lost.unit, count: lost.count, baseline })
}
