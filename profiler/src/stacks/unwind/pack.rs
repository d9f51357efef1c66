//! Lays a span's rows out in pages, as [`profiler_common::unwind::table`] reads them.

use profiler_common::unwind::Rule;
use profiler_common::unwind::table::{BLOCK_BYTES, BLOCKS, Block, PAGE_WORDS, Page, row};

pub struct Packed {
    /// The first starts with room for the directory.
    pages: Vec<Page>,
    /// Each block's page among those, first word, and number of rows.
    blocks: Vec<(usize, usize, usize)>,
}

impl Packed {
    /// `rows` are in order, and the first is at `span_start`.
    pub fn new(span_start: u64, rows: &[(u64, Rule)]) -> Self {
        let mut packed = Self { pages: vec![[0; PAGE_WORDS]], blocks: Vec::with_capacity(BLOCKS) };
        let (mut used, mut current) = (BLOCKS, 0);
        let (mut words, mut previous) = (Vec::new(), Vec::new());
        for start in (0..BLOCKS as u64).map(|block| span_start + block * BLOCK_BYTES) {
            current +=
                rows[current..].iter().skip(1).take_while(|(from, _)| *from <= start).count();
            let in_block =
                rows[current..].iter().take_while(|(from, _)| *from < start + BLOCK_BYTES);
            words.clear();
            words
                .extend(in_block.map(|(from, rule)| row(from.saturating_sub(start) as u32, *rule)));
            // Long functions and uncovered code have the same row in block after block.
            if words == previous {
                packed.blocks.push(packed.blocks[packed.blocks.len() - 1]);
                continue;
            }
            if used + words.len() > PAGE_WORDS {
                packed.pages.push([0; PAGE_WORDS]);
                used = 0;
            }
            let page = packed.pages.len() - 1;
            packed.pages[page][used..used + words.len()].copy_from_slice(&words);
            packed.blocks.push((page, used, words.len()));
            used += words.len();
            std::mem::swap(&mut words, &mut previous);
        }
        packed
    }

    pub fn page_count(&self) -> usize {
        self.pages.len()
    }

    /// The pages, for when they lie at `numbers` in the pool.
    pub fn place(mut self, numbers: &[u32]) -> Vec<Page> {
        for (entry, (page, first_word, rows)) in self.pages[0].iter_mut().zip(self.blocks) {
            *entry = Block::new(numbers[page], first_word, rows).0;
        }
        self.pages
    }
}

#[cfg(test)]
mod tests {
    use profiler_common::unwind::table::{Pool, SPAN_BYTES, Slot, find_rule};

    use super::*;

    const SPAN: u32 = 7;

    struct OneSpan(Vec<Page>);

    impl Pool for OneSpan {
        fn slot(&self, _: u32) -> Option<Slot> {
            Some(Slot { span: SPAN, page: 0 })
        }

        fn page(&self, index: u32) -> Option<&Page> {
            self.0.get(index as usize)
        }
    }

    #[test]
    fn the_kernels_lookup_finds_every_bytes_rule() {
        let start = u64::from(SPAN) * SPAN_BYTES;
        let mut random = fastrand::Rng::with_seed(1);
        // From a row at every byte to rows that are many blocks long.
        for longest in [1, 3, 40, 5000] {
            let (mut rows, mut at) = (Vec::new(), start);
            while at < start + SPAN_BYTES {
                rows.push((at, Rule::from_bits(random.u32(..))));
                at += random.u64(1..=longest);
            }
            let packed = Packed::new(start, &rows);
            let numbers: Vec<u32> = (0..packed.page_count() as u32).collect();
            let pool = OneSpan(packed.place(&numbers));
            for position in start..start + SPAN_BYTES {
                let (_, rule) = rows[rows.partition_point(|(from, _)| *from <= position) - 1];
                assert_eq!(find_rule(&pool, position), Some(rule));
            }
            assert_eq!(find_rule(&pool, start + SPAN_BYTES), None);
        }
    }
}
