//! How `batches.detail` names a batch's stacks. Ids do not compress, and the batch's rows in `sums`
//! have them already, so it says only in which order they stand in the batch's table.
//!
//! The rows' ids, each once, fall into a few *runs* that are in the table's order. Each stack of the
//! table has the number of its run. Sorted by that, the stacks are in the order of the rows.
//!
//! ```text
//! detail   MARK, the length of the order, the order, the rest
//! ```
//!
//! Release 0.1 wrote only the rest, with the ids inside.

use anyhow::{Context as _, Result, ensure};
use profiler_proto::Numbered;
use prost::Message;
use prost::encoding::{decode_varint, encode_varint};

use crate::parts::detail::{DAMAGED, PackedDetail, compress};
use crate::parts::rows::Row;
use crate::parts::symbols::Id;

/// No frame of zstd begins so, and release 0.1 therefore refuses what it cannot read.
const MARK: u8 = 2;

#[derive(Message)]
struct Order {
    /// From 1. A stack that no row has, or that the table has twice, has 0 and is among the others.
    #[prost(uint32, repeated, tag = "1")]
    runs: Vec<u32>,
    #[prost(fixed64, repeated, tag = "2")]
    others: Vec<Id>,
}

/// A batch's table of stacks.
pub struct Table<'a> {
    detail: &'a PackedDetail,
    distinct: Numbered<Id>,
}

/// Rows come back in any order.
fn distinct_ids(mut rows: Vec<Vec<Id>>) -> Numbered<Id> {
    rows.sort_unstable();
    rows.into_iter().flatten().collect()
}

impl<'a> Table<'a> {
    pub fn of(detail: &'a PackedDetail) -> Self {
        Self { detail, distinct: detail.stacks.iter().copied().collect() }
    }

    /// A row's stacks, counts and weights, in the order in which those repeat most, and runs are long.
    pub fn columns(&self, row: &Row) -> (Vec<Id>, Vec<u64>, Vec<u64>) {
        let mut entries = Vec::from_iter(&row.entries);
        entries.sort_by_cached_key(|&(id, it)| {
            (it.count, it.weight_ns, self.distinct.get_index_of(id))
        });
        entries.into_iter().map(|(&id, it)| (id, it.count, it.weight_ns)).collect()
    }

    /// `rows` has the stacks of each row of samples.
    pub fn encode(&self, rows: Vec<Vec<Id>>) -> Vec<u8> {
        let (mut runs, mut run, mut previous) = (vec![0; self.distinct.len()], 0, usize::MAX);
        for id in distinct_ids(rows) {
            let index = self.distinct.get_index_of(&id).expect("a sample's stack is in the table");
            run += u32::from(index < std::mem::replace(&mut previous, index));
            runs[index] = run;
        }
        let mut order = Order::default();
        for id in &self.detail.stacks {
            let run = self.distinct.get_index_of(id).map_or(0, |it| std::mem::take(&mut runs[it]));
            order.runs.push(run);
            order.others.extend((run == 0).then_some(id));
        }
        let (order, mut out) = (compress(&order.encode_to_vec()), vec![MARK]);
        encode_varint(order.len() as u64, &mut out);
        [&out[..], &order, &self.detail.bytes].concat()
    }
}

/// Without `rows`, the stacks are left out.
pub fn decode(stored: Vec<u8>, rows: Option<Vec<Vec<Id>>>) -> Result<PackedDetail> {
    let Some(mut rest) = stored.strip_prefix(&[MARK]) else {
        return Ok(PackedDetail::from_whole(stored));
    };
    let length = decode_varint(&mut rest).context(DAMAGED)? as usize;
    let order = rest.split_off(..length).context(DAMAGED)?;
    let Some(rows) = rows else { return Ok(PackedDetail { stacks: vec![], bytes: rest.into() }) };
    let Order { runs, others } = Order::decode(&zstd::decode_all(order)?[..]).context(DAMAGED)?;
    let ids = Vec::from_iter(others.into_iter().chain(distinct_ids(rows)));
    ensure!(ids.len() == runs.len(), "a batch expired while it was being read");
    let (mut indexes, mut stacks) = (Vec::from_iter(0..runs.len()), vec![0; runs.len()]);
    indexes.sort_by_key(|&index| runs[index]);
    indexes.into_iter().zip(ids).for_each(|(index, id)| stacks[index] = id);
    Ok(PackedDetail { stacks, bytes: rest.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_stacks_come_back() {
        let mut random = fastrand::Rng::with_seed(25);
        for length in 0..300 {
            let stacks = Vec::from_iter((0..length).map(|_| random.u64(..400)));
            let row = |_| random.choose_multiple(stacks.iter().copied(), length / 3);
            let mut rows = Vec::from_iter((0..3).map(row));
            let detail = PackedDetail { stacks, bytes: vec![7; 3] };
            let stored = Table::of(&detail).encode(rows.clone());
            assert_eq!(decode(stored.clone(), None).unwrap().bytes, detail.bytes);
            assert_eq!(decode(stored.clone(), Some(vec![])).is_ok(), length < 3);
            rows.reverse();
            assert_eq!(decode(stored, Some(rows)).unwrap().stacks, detail.stacks);
        }
    }
}
