//! Samples over time, in bounded memory: where there are too many, neighbours in time merge.

use rustc_hash::FxHashMap;

use super::document::Samples;
use super::time::Span;

/// The first step from exact times is to about a millisecond.
const FINEST_SHIFT: u32 = 20;
/// With this shift, all time is one cell.
const COARSEST_SHIFT: u32 = 64;

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub span: Span,
    request: u32,
    count: u64,
    weight_ns: u64,
    /// Of the samples' weights in milliseconds.
    squares: f64,
}

impl Row {
    pub fn new(span: Span, count: u64, weight_ns: u64) -> Self {
        let squares = (weight_ns as f64 / 1e6).powi(2) / count.max(1) as f64;
        Self { span, request: 0, count, weight_ns, squares }
    }

    pub fn of_request(self, request: u32) -> Self {
        Self { request, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    context: u32,
    node: u32,
    request: u32,
    cell: u64,
}

pub struct Rows {
    rows: FxHashMap<Key, Row>,
    limit: usize,
    /// A cell of time is 2^shift nanoseconds long.
    shift: u32,
}

impl Rows {
    /// More than `limit` rows are kept only where they differ in more than time.
    pub fn new(limit: usize) -> Self {
        Self { rows: FxHashMap::default(), limit, shift: 0 }
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn is_exact(&self) -> bool {
        self.shift == 0
    }

    pub fn add(&mut self, context: u32, node: u32, row: Row) {
        self.insert(context, node, row);
        while self.rows.len() > self.limit && self.shift < COARSEST_SHIFT {
            self.shift = (self.shift + 2).max(FINEST_SHIFT);
            for (key, row) in std::mem::take(&mut self.rows) {
                self.insert(key.context, key.node, row);
            }
        }
    }

    fn insert(&mut self, context: u32, node: u32, row: Row) {
        let cell = row.span.start.midpoint(row.span.end).checked_shr(self.shift).unwrap_or(0);
        let merge = |known: &mut Row| {
            known.span = known.span.cover(row.span);
            known.count = known.count.saturating_add(row.count);
            known.weight_ns = known.weight_ns.saturating_add(row.weight_ns);
            known.squares += row.squares;
        };
        self.rows
            .entry(Key { context, node, request: row.request, cell })
            .and_modify(merge)
            .or_insert(row);
    }

    /// `positions` says where each node is in the document's tree.
    pub fn finish(self, whole: Span, positions: &[u32]) -> Samples {
        let mut rows: Vec<(Key, Row)> = self.rows.into_iter().collect();
        // In this order the columns compress well, and the page reads its tree from end to end.
        rows.sort_unstable_by_key(|(key, _)| {
            (positions[key.node as usize], key.context, key.cell, key.request)
        });
        let mut samples = Samples::default();
        for (key, row) in rows {
            samples.context.push(key.context);
            samples.request.push(key.request);
            samples.node.push(positions[key.node as usize]);
            samples.start.push(whole.offset_ms(row.span.start));
            samples.end.push(whole.offset_ms(row.span.end));
            samples.count.push(row.count);
            samples.weight.push(row.weight_ns as f64 / 1e6);
            samples.squares.push(row.squares as f32);
        }
        samples
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_time_gets_coarser_and_nothing_is_lost() {
        let (mut rows, second) = (Rows::new(100), 1_000_000_000);
        for time in (0..10_000).map(|index| index * second) {
            let row = Row::new(Span::new(time, time), 1, 1_000_000);
            rows.add(0, (time / second % 3) as u32, row);
        }
        assert!(!rows.is_exact());
        let samples = rows.finish(Span::new(0, 10_000 * second), &[0, 1, 2]);
        assert!((20..=100).contains(&samples.node.len()), "{} rows", samples.node.len());
        assert_eq!(samples.count.iter().sum::<u64>(), 10_000);
        assert_eq!(samples.weight.iter().sum::<f64>(), 10_000.0);
    }

    #[test]
    fn distinct_stacks_stay_apart_past_the_limit() {
        let mut rows = Rows::new(10);
        let positions: Vec<u32> = (0..50).collect();
        for &node in &positions {
            rows.add(0, node, Row::new(Span::new(5, 9), 1, 1));
        }
        assert_eq!(rows.finish(Span::new(0, 9), &positions).node, positions);
    }
}
