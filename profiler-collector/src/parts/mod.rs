//! Takes a batch apart for the stores: symbols that batches share, rows that queries sum, and the
//! detail from which the batch can be put together again.

mod columns;
pub mod detail;
pub mod index;
pub mod labels;
pub mod rows;
pub mod symbols;

use std::ops::Range;

use profiler_proto::Batch;

use self::detail::{Detail, PackedDetail};
use self::labels::Tag;
use self::rows::{Row, Summer};
use self::symbols::{Bodies, Id, Packed};

/// The latest time that both stores can hold.
pub const MAX_UNIX_NS: u64 = i64::MAX as u64;
pub const MINUTE_NS: u64 = 60_000_000_000;
/// Over twice the most that an agent writes. Batches that are stored already may be deeper.
const MAX_STACK_FRAMES: usize = 8192;

/// Why a valid batch cannot be stored.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("the batch's id must be 16 bytes")]
    Id,
    #[error("the batch's wall-clock window ends before it starts, or after the year 2262")]
    Window,
    #[error("the batch's annotations take more than {limit_mib} MiB: send shorter windows")]
    Labels { limit_mib: usize },
    #[error("a stack has more than {MAX_STACK_FRAMES} frames: keep the innermost")]
    Depth,
}

/// Wall-clock time, with both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Span {
    pub const ALL: Self = Self { start_ns: 0, end_ns: MAX_UNIX_NS };

    pub fn of_minutes(minutes: &Range<u64>) -> Self {
        let end_ns = (minutes.end * MINUTE_NS - 1).min(MAX_UNIX_NS);
        Self { start_ns: minutes.start * MINUTE_NS, end_ns }
    }

    pub fn union(self, other: Self) -> Self {
        Self { start_ns: self.start_ns.min(other.start_ns), end_ns: self.end_ns.max(other.end_ns) }
    }
}

pub struct Parts {
    pub id: [u8; 16],
    pub span: Span,
    /// 0 where samples have no times. Otherwise all lie less than this far outside the span.
    pub reach_ns: u64,
    /// The books, and then the samples.
    pub rows: Vec<Row>,
    pub index: Vec<Tag>,
    pub detail: PackedDetail,
    pub symbols: Bodies,
}

impl Parts {
    /// The batch must be valid.
    pub fn of(batch: Batch) -> Result<Self, Unfit> {
        let id = batch.id[..].try_into().map_err(|_| Unfit::Id)?;
        let span = Span { start_ns: batch.start_unix_ns, end_ns: batch.end_unix_ns };
        if span.end_ns < span.start_ns || span.end_ns > MAX_UNIX_NS {
            return Err(Unfit::Window);
        }
        if batch
            .stacks
            .iter()
            .any(|stack| stack.frames.len().max(stack.waker_frames.len()) > MAX_STACK_FRAMES)
        {
            return Err(Unfit::Depth);
        }
        let (reach_ns, index) = (reach_ns(&batch, span), index::of(&batch));
        let Packed { stacks, name_places, bodies: mut symbols } = symbols::pack(&batch);
        let rows = Summer::new(&batch, &stacks, &mut symbols).sum(|_, _| true)?;
        let detail = Detail::new(batch, stacks, &name_places).pack();
        Ok(Self { id, span, reach_ns, rows, index, detail, symbols })
    }

    /// Those of the batch as a whole.
    pub fn tags(&self) -> Vec<Tag> {
        [&self.rows[0].tags[..], &self.index].concat()
    }

    /// Roughly.
    pub fn memory_bytes(&self) -> usize {
        let symbol = |body: &Vec<u8>| size_of::<(Id, Vec<u8>)>() + body.len();
        let row = |row: &Row| size_of::<Row>() + 8 * row.tags.len() + 32 * row.entries.len();
        let symbols: usize = self.symbols.values().map(symbol).sum();
        let detail = self.detail.bytes.len() + size_of_val(&self.detail.stacks[..]);
        detail + symbols + size_of_val(&self.index[..]) + self.rows.iter().map(row).sum::<usize>()
    }
}

fn reach_ns(batch: &Batch, Span { start_ns, end_ns }: Span) -> u64 {
    let ordered = batch.profiles.iter().filter(|profile| profile.ordered);
    let times = ordered.flat_map(|profile| batch.samples(profile)).filter_map(|it| it.time_ns);
    let outside = |time: u64| start_ns.saturating_sub(time).max(time.saturating_sub(end_ns));
    times.map(|time| 1 + outside(batch.unix_ns(time)).min(MAX_UNIX_NS / 2)).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use profiler_proto::example::{self, BatchBuilder};
    use profiler_proto::{Change, Sample};

    use super::symbols::{Kind, Symbols};
    use super::*;

    #[test]
    fn a_batch_comes_back_as_it_was() {
        for ordered in [false, true] {
            let batch = example::service_in(BatchBuilder::new(3).ordered(ordered));
            let parts = Parts::of(batch.clone()).unwrap();
            let (detail, mut symbols) = (parts.detail.unpack().unwrap(), Symbols::default());
            let mut fetch =
                |ids: &[Id]| Ok(ids.iter().map(|id| (*id, parts.symbols[id].clone())).collect());
            symbols.load(Kind::Stack, detail.stacks.clone(), &mut fetch).unwrap();
            assert_eq!(detail.restore(parts.span, &symbols).unwrap(), batch);
        }
    }

    #[test]
    fn symbols_do_not_depend_on_their_places_in_a_batch() {
        let start = || BatchBuilder::new(0).process(1, "app");
        let one = Parts::of(start().sample("main;a", 1).sample("main;b", 1).build()).unwrap();
        let other = Parts::of(start().sample("main;b", 2).sample("main;a", 2).build()).unwrap();
        assert_eq!(one.symbols, other.symbols);
    }

    #[test]
    fn annotations_that_spell_out_too_far_are_refused() {
        let mut batch = example::service(0);
        for number in 0..20_000 {
            let activities_begun = vec![batch.strings.len() as u32];
            batch.strings.push(format!("activity {number}"));
            let change = Some(Change { activities_begun, ..Change::default() });
            batch.profiles[0].samples.push(Sample {
                count: 1,
                change: change.map(Box::new),
                ..Sample::default()
            });
        }
        assert!(matches!(Parts::of(batch), Err(Unfit::Labels { .. })));
    }
}
