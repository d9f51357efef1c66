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
    pub count: u64,
    pub weight_ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    context: u32,
    node: u32,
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
        };
        self.rows.entry(Key { context, node, cell }).and_modify(merge).or_insert(row);
    }

    /// `places` gives each node's place in the document's tree.
    pub fn finish(self, whole: Span, places: &[u32]) -> Samples {
        let mut rows: Vec<(Key, Row)> = self.rows.into_iter().collect();
        // In this order the columns compress well, and the page reads its tree from end to end.
        rows.sort_unstable_by_key(|(key, _)| (places[key.node as usize], key.context, key.cell));
        let mut samples = Samples::default();
        for (key, row) in rows {
            samples.context.push(key.context);
            samples.node.push(places[key.node as usize]);
            samples.start.push(whole.offset_ms(row.span.start));
            samples.end.push(whole.offset_ms(row.span.end));
            samples.count.push(row.count);
            samples.weight.push(row.weight_ns as f64 / 1e6);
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
            let row = Row { span: Span::new(time, time), count: 1, weight_ns: 1_000_000 };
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
        let places: Vec<u32> = (0..50).collect();
        for &node in &places {
            rows.add(0, node, Row { span: Span::new(5, 9), count: 1, weight_ns: 1 });
        }
        assert_eq!(rows.finish(Span::new(0, 9), &places).node, places);
    }
}
